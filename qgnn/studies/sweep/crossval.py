"""Repeated k-fold cross-validation as tasks for the runner."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from qgnn.errors import check_integer
from qgnn.studies.sweep.folds import Fold, Partition
from qgnn.studies.sweep.plan import Task
from qgnn.studies.sweep.store import RunStore

MAX_FOLDS, MAX_REPEATS = 100, 100


@dataclass(frozen=True)
class CrossValidation:
    """Each repeat shuffles the training set into folds anew, and starts the model from the next seed."""

    folds: int = 5
    repeats: int = 2

    def __post_init__(self) -> None:
        check_integer("--folds", self.folds, least=2, most=MAX_FOLDS)
        check_integer("--repeats", self.repeats, most=MAX_REPEATS)

    def all_folds(self) -> list[Fold]:
        return [
            Fold(self.folds, repeat, part) for repeat in range(self.repeats) for part in range(self.folds)
        ]

    def tasks(self, task: Task) -> list[Task]:
        return [
            replace(task, fold=fold, seed=None if task.seed is None else task.seed + fold.repeat)
            for fold in self.all_folds()
        ]

    def measured(self, task: Task, store: RunStore, name: str) -> np.ndarray:
        """A measurement on each fold. NaN where it failed or was not taken."""
        summaries = (store.summary(member.id) or {} for member in self.tasks(task))
        return np.array([summary.get(name, np.nan) for summary in summaries])

    def errors(
        self, task: Task, store: RunStore, parts: Sequence[Partition], name: str = "test_mse"
    ) -> np.ndarray:
        """Each fold's MSE, by default the held-out one, under the whole training set's scaling."""
        return self.measured(task, store, name) * [part.mse_factor for part in parts]
