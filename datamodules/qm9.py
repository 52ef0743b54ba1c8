"""QM9, by Ramakrishnan, Dral, Rupp and von Lilienfeld, from the table that ships with this package."""

import lzma
from collections import Counter
from functools import lru_cache
from pathlib import Path

from datamodules.molecule_protocol import PoolDataModule, PoolSource, PoolSplit
from datamodules.selection import Selection

TABLE = Path(__file__).with_name("qm9.csv.xz")
EV_PER_HARTREE = 27.211386245988


class QM9DataModule(PoolDataModule):
    """The HOMO–LUMO gap, in eV, of QM9's molecules of one size.

    Args:
        heavy_atoms: the size, 1 to 9. None for all sizes.
        n_train: training molecules, a prefix of the pool.
        pool: the largest training set that this draw allows.
        n_test: test molecules, the same for every n_train and pool.
        split_seed: seeds the draw.
        batch_size: None for full-batch training.
        n_val: validation molecules, from outside the pool and the test set.

    Example:
        >>> QM9DataModule(n_train=16, n_test=10).samples("train").targets.shape
        torch.Size([16])
    """

    def __init__(
        self,
        heavy_atoms: int | None = 8,
        n_train: int = 80,
        pool: int = 2000,
        n_test: int = 1500,
        split_seed: int = 0,
        batch_size: int | None = 16,
        n_val: int = 0,
    ) -> None:
        splitter = PoolSplit(heavy_atoms, n_train, pool, n_test, split_seed, n_val)
        super().__init__(PoolSource(_locate, _select, heavy_atoms), splitter, None, batch_size)


def _locate() -> Path:
    return TABLE


@lru_cache(maxsize=2)
def _select(table: Path, heavy_atoms: int | None) -> Selection:
    size = str(heavy_atoms)
    kept, gaps, left_out = [], [], Counter[str]()
    # No cell is quoted, and splitting only the wanted rows in full is faster than the csv module.
    for line in lzma.decompress(table.read_bytes()).decode().splitlines()[1:]:
        published, atoms, cause = line.rsplit(",", 2)
        if atoms != size and heavy_atoms is not None:
            left_out["other sizes"] += 1
        elif cause:
            left_out[cause] += 1
        else:
            _index, smiles, _homo, _lumo, gap = published.split(",")
            kept.append(smiles)
            gaps.append(float(gap) * EV_PER_HARTREE)
    return Selection(kept, gaps, dict(left_out))
