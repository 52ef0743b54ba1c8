"""Repeated k-fold cross-validation along one setting. Nothing here reads a test set."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np

from qgnn.errors import check_integer
from qgnn.studies.data.folds import Fold, shares
from qgnn.studies.scheduling.runner import Runner
from qgnn.studies.scheduling.trials import Trial
from qgnn.studies.settings import SEED, Axis, as_loss, best_of
from qgnn.tasks import Metric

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
        return [Fold(self.folds, *place) for place in np.ndindex(self.repeats, self.folds)]


@dataclass(frozen=True)
class Scan:
    """The results of a search. The arrays are (values, folds × repeats), with NaN where a run failed.

    Scores are in ``metric``, under the whole training set's scaling. ``shares`` weights the folds.
    """

    axis: Axis
    metric: Metric
    values: Sequence[float]
    folds: int
    shares: np.ndarray
    held_out: np.ndarray
    train: np.ndarray
    d_eff: np.ndarray
    d_eff_circuit: np.ndarray

    @property
    def scores(self) -> np.ndarray:
        """(values,): the mean over the held-out rows."""
        return np.average(self.held_out, axis=1, weights=self.shares)

    def score(self, value: float) -> float:
        return float(self.scores[self.values.index(value)])

    @property
    def best(self) -> float:
        return self.values[best_of(self.metric, self.scores)]

    def gain(self, value: float, over: float = 0.0) -> tuple[float, float]:
        """How much better the score is at ``value`` than at ``over``, and the standard error of that.

        Repeats hold out the same samples again, so they do not count as further folds.
        """
        differences = self.held_out[self.values.index(over)] - self.held_out[self.values.index(value)]
        variance = np.cov(differences, aweights=self.shares)
        return as_loss(self.metric, self.score(over) - self.score(value)), math.sqrt(variance / self.folds)


class Search:
    """A trial at each of ``values`` of one setting: the ``candidates``, and their ``trials`` on the folds."""

    def __init__(
        self, runner: Runner, base: Trial, key: str, values: Iterable[float], folds: CrossValidation
    ):
        self._runner, self._axis, self._folds = runner, Axis(key), folds.all_folds()
        self.candidates = {value: runner.planner.trial(base, {key: value}) for value in sorted(set(values))}
        self.trials = [
            replace(reseeded(trial, (trial.seed or 0) + fold.repeat), fold=fold)
            for trial in self.candidates.values()
            for fold in self._folds
        ]

    def scans(self) -> dict[Metric, Scan]:
        """One in each of the task's metrics, once the runner has computed ``trials``."""
        data, group = self._runner.data, self.trials[0].group
        whole, parts = data.training_set(group), data.partitions(group, self._folds)
        task, summaries = whole.task, [self._runner.store.summary(trial.id) or {} for trial in self.trials]

        def scores(split: str, metric: Metric) -> np.ndarray:
            values = []
            for summary, part in zip(summaries, cycle(parts)):
                own = {one.name: summary.get(f"{split}_{one.name}", math.nan) for one in task.metrics}
                values.append(task.rescaled(own, metric, part.scaling, whole.scaling))
            return np.reshape(values, (-1, len(parts)))

        dimensions = [
            np.reshape([summary.get(name, np.nan) for summary in summaries], (-1, len(parts)))
            for name in ("d_eff", "d_eff_circuit")
        ]
        layout = list(self.candidates), self._folds[0].parts, shares(parts)
        return {
            metric: Scan(
                self._axis, metric, *layout, scores("test", metric), scores("train", metric), *dimensions
            )
            for metric in task.metrics
        }


def reseeded(trial: Trial, seed: int | None) -> Trial:
    """The trial from another ``model.seed``, if it stacks."""
    return trial if trial.seed is None else replace(trial, member=trial.member | {SEED: seed})
