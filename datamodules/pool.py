"""The paper's protocol for molecules: nested training sets from a pool, and a fixed test set."""

from __future__ import annotations

from functools import cached_property, lru_cache

import numpy as np

from datamodules.featurisation import graph_of
from datamodules.scaled import ScaledDataModule, Unscaled
from datamodules.selection import Selection
from qgnn.data import Molecules, Split
from qgnn.errors import InputError, check_integer

# The runs of a sweep draw the same molecules again and again.
_remembered_graph = lru_cache(maxsize=16_384)(graph_of)


class PoolDataModule(ScaledDataModule):
    """Shuffles a selection, then takes the pool from its start and the test set from its end.

    Neither depends on the other's size. Validation molecules follow the pool.
    """

    def __init__(
        self,
        heavy_atoms: int | None,
        n_train: int,
        pool: int,
        n_test: int,
        split_seed: int,
        batch_size: int | None,
        n_val: int,
    ) -> None:
        super().__init__(batch_size, fit_scaling=False)
        if heavy_atoms is not None:
            check_integer("data.heavy_atoms", heavy_atoms)
        for name, count in {"n_train": n_train, "pool": pool, "n_test": n_test}.items():
            check_integer(f"data.{name}", count)
        check_integer("data.n_val", n_val, least=0)
        check_integer("data.split_seed", split_seed, least=0)
        if n_train > pool:
            raise InputError(f"data.n_train ({n_train}) is above data.pool ({pool}), which it is drawn from")
        self.heavy_atoms, self.split_seed = heavy_atoms, split_seed
        self.n_train, self.pool, self.n_val, self.n_test = n_train, pool, n_val, n_test

    @property
    def target_unit(self) -> str | None:  # type: ignore[override]
        return None if self.scaling else "eV"

    def select(self) -> Selection:
        raise NotImplementedError

    @cached_property
    def selection(self) -> Selection:
        return self.select()

    def unscaled(self, split: Split) -> Unscaled | None:
        smiles, gaps, _ = self.selection
        if self.pool + self.n_val + self.n_test > len(smiles):
            raise InputError(
                f"data.pool ({self.pool}), data.n_val ({self.n_val}) and data.n_test ({self.n_test}) add up "
                f"to more than the {len(smiles)} molecules with data.heavy_atoms = {self.heavy_atoms}"
            )
        order = np.random.default_rng(self.split_seed).permutation(len(smiles))
        rows = {
            "train": order[: self.n_train],
            "val": order[self.pool : self.pool + self.n_val],
            "test": order[::-1][: self.n_test],
        }[split].tolist()
        if not rows:
            return None
        molecules = Molecules.pack([_remembered_graph(smiles[row]) for row in rows])
        return Unscaled(molecules, np.array([gaps[row] for row in rows]))
