"""PCQM4Mv2, by Hu, Fey, Ren, Nakata, Dong and Leskovec, in OGB's folder layout."""

from __future__ import annotations

import logging
from pathlib import Path

from datamodules import pcqm4mv2_download
from datamodules.pcqm4mv2_selection import cached_selection
from datamodules.pool import PoolDataModule
from datamodules.selection import Selection

logger = logging.getLogger(__name__)


class PCQM4Mv2DataModule(PoolDataModule):
    """The HOMO–LUMO gap, in eV, of PCQM4Mv2's molecules of one size.

    Args:
        root: the folder that holds pcqm4m-v2/.
        heavy_atoms: the size. None for all sizes.
        n_train: training molecules, a prefix of the pool.
        pool: the largest training set that this draw allows.
        n_test: test molecules, the same for every n_train and pool.
        split_seed: seeds the draw.
        batch_size: None for full-batch training.
        n_val: validation molecules, from outside the pool and the test set.
        download: fetches the data from OGB if it is missing.
    """

    def __init__(
        self,
        root: str = "data",
        heavy_atoms: int | None = 9,
        n_train: int = 80,
        pool: int = 320,
        n_test: int = 1500,
        split_seed: int = 0,
        batch_size: int | None = 16,
        n_val: int = 0,
        download: bool = True,
    ) -> None:
        super().__init__(heavy_atoms, n_train, pool, n_test, split_seed, batch_size, n_val)
        self.root, self.download = root, download

    def source_files(self) -> list[Path]:
        return [pcqm4mv2_download.locate(Path(self.root).expanduser(), self.download)]

    def select(self) -> Selection:
        selection = cached_selection(self.source_files()[0], self.heavy_atoms)
        left_out = ", ".join(f"{count:,} {cause}" for cause, count in selection.left_out.items())
        logger.info(
            "PCQM4Mv2: %s molecules kept; left out: %s", f"{len(selection.smiles):,}", left_out or "none"
        )
        return selection
