"""Cross-validation folds of a training set, one for each member of a stack."""

import copy
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from qgnn.data import History, Molecules, Samples, Scaling, Split, SplitDataModule, group_numbers
from qgnn.data.keys import SCAFFOLD
from qgnn.errors import InputError
from qgnn.streams import Stream


class Fold(NamedTuple):
    """Part ``part`` of ``parts`` in the shuffle numbered ``repeat``."""

    parts: int
    repeat: int
    part: int

    def deal(self, groups: np.ndarray, strata: np.ndarray | None = None) -> np.ndarray:
        """(samples,): the part that holds each row out, or −1. Groups stay whole, and classes in proportion.

        Of n rows, or n equal groups without classes, ``n % parts`` are never held out, so that the parts
        are of one size and train as one stack.
        """
        sizes, rng = np.bincount(groups), Stream.FOLDS.of(self.repeat)
        order, places = rng.permutation(len(sizes)), np.full(len(groups), -1)
        count = len(sizes) // self.parts
        if strata is None and sizes.min() == sizes.max():
            places[order[: count * self.parts]] = np.repeat(range(self.parts), count)
            return places[groups]
        if strata is not None and sizes.max() == 1:
            # Class by class, the rarest first, so that only the commonest has rows left over.
            order = order[np.lexsort([strata[order], np.bincount(strata)[strata[order]]])]
            places[order[: count * self.parts]] = np.tile(range(self.parts), count)
            return places
        from sklearn.model_selection import GroupKFold, StratifiedGroupKFold  # slow to import

        # Both deal the groups greedily. Their shuffled numbers break the ties.
        splitter = GroupKFold if strata is None else StratifiedGroupKFold
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class")
            for part, (_, held_out) in enumerate(splitter(self.parts).split(groups, strata, order[groups])):
                places[held_out] = part
        return places


@dataclass(frozen=True, eq=False)
class Partition:
    """A fold of a training set, and the scaling of the rows that it keeps. None if the set has none."""

    kept: np.ndarray
    held_out: np.ndarray
    scaling: Scaling | None

    def rescaled(self, samples: Samples) -> Samples:
        """Samples under the whole set's scaling, under this one."""
        if self.scaling == samples.scaling:
            return samples
        return Samples.scaled(*_unscaled(samples), self.scaling, task=samples.task)


def partitions(train: Samples, folds: Sequence[Fold], own_scaling: bool = True) -> list[Partition]:
    """One for each fold. With ``own_scaling`` each fits the scaling to the rows that it keeps."""
    groups, strata = group_numbers(train.ties), train.task.strata(train.targets.numpy(force=True))
    parts, dealt, kind = folds[0].parts, np.arange(len(train)), "distinct training samples or groups"
    if train.keys is not None and train.keys[:, SCAFFOLD].any():
        # As in the test split, the commonest scaffolds always train. One would dominate a fold.
        dealt = np.flatnonzero(np.bincount(groups)[groups] <= max(len(train) / parts / 2, 1))
        groups, kind = np.unique(groups[dealt], return_inverse=True)[1], "scaffolds small enough to hold out"
        strata = None if strata is None else strata[dealt]
    if (count := groups.max(initial=-1) + 1) < parts:
        raise InputError(f"{count} {kind} are too few for {parts} folds")
    if strata is not None and (count := np.bincount(strata).max()) < parts:
        raise InputError(f"the largest class has {count} training samples, too few for {parts} folds")
    shuffles = {fold.repeat: fold for fold in folds}
    places, made = {repeat: fold.deal(groups, strata) for repeat, fold in shuffles.items()}, {}
    for fold in dict.fromkeys(folds):
        held_out, scaling = dealt[places[fold.repeat] == fold.part], train.scaling
        kept = np.delete(np.arange(len(train)), held_out)
        try:
            train.task.check_training(train.targets.numpy(force=True)[kept])
        except InputError as error:
            raise InputError(f"in one of the folds, {error}") from None
        if scaling and own_scaling:
            inputs, targets = _unscaled(train.take(kept))
            features = np.empty((len(kept), 0)) if isinstance(inputs, Molecules) else inputs
            scaling = scaling.refit(features, targets, train.task)
        made[fold] = Partition(kept, held_out, scaling)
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
    """Member m trains without part m of ``train`` and is tested on it. The real test set is not here.

    Each fold that has its own scaling has its own copy of the samples. ``val`` is passed on for callbacks
    that monitor it.
    """

    def __init__(
        self, train: Samples, val: Samples | None, parts: Sequence[Partition], batch_size: int | None
    ) -> None:
        super().__init__(batch_size)
        self._given = {"train": train, "val": val}
        self._parts, self._task = parts, train.task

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
