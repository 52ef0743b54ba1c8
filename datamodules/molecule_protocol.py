"""The paper's protocol for molecules: nested training sets from a pool, and a fixed test set."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from datamodules.assembled import AssembledDataModule
from datamodules.featurisation import graph_of
from datamodules.records import Columns, Contents, Record, Source
from datamodules.selection import Selection
from datamodules.splitting import FixedSplit
from qgnn.data import Split
from qgnn.errors import InputError, check_integer

# The runs of a sweep draw the same molecules again and again.
_remembered_graph = lru_cache(maxsize=16_384)(graph_of)


@dataclass(frozen=True)
class PoolSource(Source):
    """The molecules of one size that ``select`` finds in the table that ``locate`` gives."""

    locate: Callable[[], Path]
    select: Callable[[Path, int | None], Selection]
    heavy_atoms: int | None

    def __post_init__(self) -> None:
        if self.heavy_atoms is not None:
            check_integer("data.heavy_atoms", self.heavy_atoms)

    @cached_property
    def selection(self) -> Selection:
        return self.select(self.locate(), self.heavy_atoms)

    def read(self, columns: Columns) -> Contents:
        return Contents(_Featurised(self.selection))

    def files(self) -> list[Path]:
        return [self.locate()]


class _Featurised(Sequence[Record]):
    """Only the molecules that are drawn become graphs."""

    def __init__(self, selection: Selection) -> None:
        self._smiles, self._gaps, _ = selection

    def __len__(self) -> int:
        return len(self._smiles)

    def __getitem__(self, row: Any) -> Any:
        return Record(f"selected molecule {row}", _remembered_graph(self._smiles[row]), self._gaps[row])


@dataclass(frozen=True)
class PoolSplit(FixedSplit):
    """Shuffles a selection, then takes the pool from its start and the test set from its end.

    Neither depends on the other's size. Validation molecules follow the pool.
    """

    heavy_atoms: int | None
    n_train: int
    pool: int
    n_test: int
    split_seed: int
    n_val: int

    def __post_init__(self) -> None:
        for name in ("n_train", "pool", "n_test"):
            check_integer(f"data.{name}", getattr(self, name))
        check_integer("data.n_val", self.n_val, least=0)
        check_integer("data.split_seed", self.split_seed, least=0)
        if self.n_train > self.pool:
            raise InputError(
                f"data.n_train ({self.n_train}) is above data.pool ({self.pool}), which it is drawn from"
            )

    def rows(self, count: int) -> dict[Split, np.ndarray]:
        if self.pool + self.n_val + self.n_test > count:
            raise InputError(
                f"data.pool ({self.pool}), data.n_val ({self.n_val}) and data.n_test ({self.n_test}) add up "
                f"to more than the {count} molecules with data.heavy_atoms = {self.heavy_atoms}"
            )
        order = np.random.default_rng(self.split_seed).permutation(count)
        return {
            "train": order[: self.n_train],
            "val": order[self.pool : self.pool + self.n_val],
            "test": order[::-1][: self.n_test],
        }


class PoolDataModule(AssembledDataModule):
    """Gaps in eV, which are scaled only for a model that was trained on scaled targets."""

    _source: PoolSource

    @property
    def target_unit(self) -> str | None:  # type: ignore[override]
        return None if self.scaling else "eV"

    @property
    def selection(self) -> Selection:
        return self._source.selection
