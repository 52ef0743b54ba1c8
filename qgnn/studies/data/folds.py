"""Cross-validation folds of a training set, one for each member of a stack."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from qgnn.data import History, Molecules, Samples, Scaling, Split, SplitDataModule, group_numbers
from qgnn.errors import InputError
from qgnn.tasks import Metric

_PARTITION_STREAM = 7


class Fold(NamedTuple):
    """Part ``part`` of ``parts`` in the shuffle numbered ``repeat``."""

    parts: int
    repeat: int
    part: int

    def rows(self, n_samples: int, groups: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The rows to train on and the rows held out, which share none of the ``groups``.

        Of n equal groups, or n rows without any, a shuffle's last ``n % parts`` are never held out, so that
        the parts are of one size and train as one stack.
        """
        groups = np.arange(n_samples) if groups is None else groups
        sizes, rng = np.bincount(groups), np.random.default_rng([self.repeat, _PARTITION_STREAM])
        order = rng.permutation(len(sizes))
        if sizes.min() == sizes.max():
            count = len(sizes) // self.parts
            held_out = np.flatnonzero(np.isin(groups, order[self.part * count : (self.part + 1) * count]))
            return np.setdiff1d(np.arange(n_samples), held_out), held_out
        from sklearn.model_selection import GroupKFold  # slow to import, and most data has no groups

        # It deals the largest group left to the smallest part. Their shuffled numbers break the ties.
        return list(GroupKFold(self.parts).split(groups, groups=order[groups]))[self.part]


@dataclass(frozen=True, eq=False)
class Partition:
    """A fold of a training set, and the scaling of the rows that it keeps. None if the set has none."""

    kept: np.ndarray
    held_out: np.ndarray
    scaling: Scaling | None = None
    unit: float = 1.0  # one unit of the target under that scaling, in units of the whole set's

    def factor(self, metric: Metric) -> float:
        """Takes a score under ``scaling`` to the whole set's, in which all scores are compared."""
        return self.unit**metric.unit_power

    def rescaled(self, samples: Samples) -> Samples:
        """Samples under the whole set's scaling, under this one."""
        if self.scaling is None:
            return samples
        return Samples.scaled(*_unscaled(samples), self.scaling, task=samples.task)


def partitions(train: Samples, folds: Sequence[Fold]) -> list[Partition]:
    groups, whole, made = group_numbers(train.ties), train.scaling, {}
    if (count := groups.max() + 1) < folds[0].parts:
        raise InputError(
            f"{count} distinct training samples or groups are too few for {folds[0].parts} folds"
        )
    for fold in dict.fromkeys(folds):
        kept, held_out = fold.rows(len(train), groups)
        made[fold] = Partition(kept, held_out)
        if whole is not None:
            inputs, targets = _unscaled(train.take(kept))
            features = np.empty((len(kept), 0)) if isinstance(inputs, Molecules) else inputs
            own = Scaling.fit(whole.features, features, targets, whole.clip, train.task)
            made[fold] = Partition(kept, held_out, own, own.target_radius / whole.target_radius)
    return [made[fold] for fold in folds]


def shares(parts: Sequence[Partition]) -> np.ndarray:
    """Each fold's weight in a score. Every held-out row counts alike, as every row of a test set does."""
    sizes = np.array([len(part.held_out) for part in parts])
    return sizes / sizes.sum()


def _unscaled(samples: Samples) -> tuple[np.ndarray | Molecules, np.ndarray]:
    scaling, inputs = samples.scaling, samples.inputs
    assert scaling is not None
    values = inputs if isinstance(inputs, Molecules) else scaling.unscale_features(inputs.numpy())
    return values, scaling.unscale_targets(samples.targets.numpy())


class FoldsDataModule(SplitDataModule):
    """Member m trains without fold m of ``train`` and is tested on it. The real test set is not here.

    Each fold that has its own scaling has its own copy of the samples. ``val`` is passed on for callbacks
    that monitor it.
    """

    def __init__(
        self, train: Samples, val: Samples | None, folds: Sequence[Fold], batch_size: int | None
    ) -> None:
        super().__init__(batch_size)
        self._given = {"train": train, "val": val}
        self._parts, self._task = partitions(train, folds), train.task

    def of_members(self, members: Sequence[int]) -> Self:
        chosen = copy.copy(self)
        chosen._parts = [self._parts[member] for member in members]
        vars(chosen).pop("_copies", None)
        return chosen

    def samples(self, split: Split) -> Samples | None:
        return self._copies["val" if split == "val" else "train"]

    def member_rows(self, split: Split) -> np.ndarray | None:
        given = self._given["val" if split == "val" else "train"]
        if given is None:
            return None
        starts = {part: index * len(given) for index, part in enumerate(self._rescaling)}
        rows = [
            {"train": part.kept, "test": part.held_out}.get(split, np.arange(len(given)))
            for part in self._parts
        ]
        return np.stack(rows) + [[starts.get(part, 0)] for part in self._parts]

    def history(self) -> History:
        """The first member's. The rows that it holds out count as trained on, since they chose its noise."""
        rows = {name: given.keys for name, given in self._given.items() if given and given.keys is not None}
        return History(self._parts[0].scaling, rows, self._task)

    @property
    def _rescaling(self) -> list[Partition]:
        return [part for part in dict.fromkeys(self._parts) if part.scaling]

    @cached_property
    def _copies(self) -> dict[str, Samples | None]:
        return {name: given and self._copied(given) for name, given in self._given.items()}

    def _copied(self, given: Samples) -> Samples:
        if not self._rescaling:
            return given
        copies: list[Any] = [part.rescaled(given) for part in self._rescaling]
        if isinstance(given.inputs, Molecules):
            inputs: Any = given.inputs.take(np.tile(np.arange(len(given)), len(copies)))
        else:
            inputs = torch.cat([one.inputs for one in copies])
        return Samples(inputs, torch.cat([one.targets for one in copies]), task=given.task)
