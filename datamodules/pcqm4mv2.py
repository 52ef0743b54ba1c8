"""PCQM4Mv2, by Hu, Fey, Ren, Nakata, Dong and Leskovec, in OGB's folder layout."""

import logging
from functools import partial
from pathlib import Path

from datamodules import pcqm4mv2_download
from datamodules.molecule_protocol import PoolDataModule, PoolSource, PoolSplit
from datamodules.pcqm4mv2_selection import cached_selection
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
        source = PoolSource(
            partial(pcqm4mv2_download.locate, Path(root).expanduser(), download), _select, heavy_atoms
        )
        splitter = PoolSplit(heavy_atoms, n_train, pool, n_test, split_seed, n_val)
        super().__init__(source, splitter, None, batch_size)


def _select(table: Path, heavy_atoms: int | None) -> Selection:
    selection = cached_selection(table, heavy_atoms)
    left_out = ", ".join(f"{count:,} {cause}" for cause, count in selection.left_out.items())
    logger.info("PCQM4Mv2: %s molecules kept; left out: %s", f"{len(selection.smiles):,}", left_out or "none")
    return selection
