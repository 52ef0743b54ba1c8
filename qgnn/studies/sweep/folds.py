"""Cross-validation folds of a training set, one for each member of a stack."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qgnn.data import Samples, Split, SplitDataModule

_PARTITION_STREAM = 7


class Fold(NamedTuple):
    """Part ``part`` of ``parts`` in the shuffle numbered ``repeat``."""

    parts: int
    repeat: int
    part: int

    def rows(self, n_samples: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows to train on and the rows held out.

        A stack needs parts of one size, so a shuffle's last ``n_samples % parts`` rows are never held out.
        """
        order = np.random.default_rng([self.repeat, _PARTITION_STREAM]).permutation(n_samples)
        size = n_samples // self.parts
        held_out = np.sort(order[self.part * size : (self.part + 1) * size])
        return np.setdiff1d(order, held_out), held_out


class FoldsDataModule(SplitDataModule):
    """Member m trains without fold m of ``train`` and is tested on it. The real test set is not here.

    ``val`` is passed on for callbacks that monitor it.
    """

    def __init__(
        self, train: Samples, val: Samples | None, folds: Sequence[Fold], batch_size: int | None
    ) -> None:
        super().__init__(batch_size)
        self._samples = {"train": train, "val": val, "test": train}
        kept, held_out = zip(*(fold.rows(len(train)) for fold in folds), strict=True)
        self._rows = {"train": np.stack(kept), "test": np.stack(held_out)}

    def samples(self, split: Split) -> Samples | None:
        return self._samples[split]

    def member_rows(self, split: Split) -> np.ndarray | None:
        return self._rows.get(split)
