"""Repeated k-fold cross-validation as trials for the runner."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from qgnn.errors import check_integer
from qgnn.studies.data.folds import Fold, Partition
from qgnn.studies.scheduling.trials import Trial
from qgnn.studies.storage.run_store import RunStore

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

    def trials(self, trial: Trial) -> list[Trial]:
        return [
            replace(trial, fold=fold, seed=None if trial.seed is None else trial.seed + fold.repeat)
            for fold in self.all_folds()
        ]

    def measured(self, trial: Trial, store: RunStore, name: str) -> np.ndarray:
        """A measurement on each fold. NaN where it failed or was not taken."""
        summaries = (store.summary(member.id) or {} for member in self.trials(trial))
        return np.array([summary.get(name, np.nan) for summary in summaries])

    def errors(
        self, trial: Trial, store: RunStore, parts: Sequence[Partition], name: str = "test_mse"
    ) -> np.ndarray:
        """Each fold's MSE, by default the held-out one, under the whole training set's scaling."""
        return self.measured(trial, store, name) * [part.mse_factor for part in parts]
