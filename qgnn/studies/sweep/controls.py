"""A sweep's controls. Each entry has the ``grid`` values of the runs that it stands beside."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from qgnn.errors import InputError
from qgnn.studies.data.loading import DATA_KEYS, data_key, digest
from qgnn.studies.scheduling.runner import Runner
from qgnn.studies.scheduling.trials import Trial
from qgnn.studies.settings import SEED, SIGMA, is_below
from qgnn.studies.sweep.output import Row
from qgnn.studies.validation import controls
from qgnn.studies.validation.cross_validation import CrossValidation, reseeded
from qgnn.studies.validation.entries import Entry, entry
from qgnn.tasks import Metric

Alike = tuple[dict[str, Any], list[Trial]]  # grid values, and the trials that have them
_FOLDS = CrossValidation()


class SweepControls:
    """Fits them after the runs. Sweeps that share their data share the classical ones."""

    def __init__(self, runner: Runner, weight_decay: bool) -> None:
        self._runner, self._weight_decay = runner, weight_decay
        self._fitted: dict[str, list[Entry]] = {}

    def of(self, rows: Sequence[Row]) -> list[Entry]:
        by_data = _alike(rows, lambda key: is_below(key, *DATA_KEYS))
        return [
            *(one | {"grid": grid} for grid, trials in by_data for one in self._classical(trials[0])),
            *self._reduced_models(rows),
            *(self._with_weight_decay(by_data) if self._weight_decay else ()),
        ]

    def _metric(self, trial: Trial) -> Metric:
        with trial.group.user_code.running():
            return self._runner.data.training_set(trial.group).task.scoring.primary

    def _classical(self, trial: Trial) -> list[Entry]:
        group, metric = trial.group, self._metric(trial)
        key = digest([data_key(group.config), group.data_fingerprint, metric.name])
        if key not in self._fitted:
            try:
                with group.user_code.running():
                    found = controls.classical_entries(self._runner, group, _FOLDS, metric)
            except InputError as error:  # too few rows for folds must not cost the sweep its report
                found = [entry("Classical models", str(error))]
            self._fitted[key] = found
        return self._fitted[key]

    def _reduced_models(self, rows: Sequence[Row]) -> Iterator[Entry]:
        """One for each combination of what is swept besides the noise, as the mean over stacked seeds."""
        ignored = ["model.noise", SIGMA, *([SEED] if all(row.trial.seed is not None for row in rows) else [])]
        wanted = [
            (name, grid, [reseeded(bare, seed) for seed in dict.fromkeys(trial.seed for trial in trials)])
            for grid, trials in _alike(rows, lambda key: not is_below(key, *ignored))
            for name, bare in controls.reduced_models(self._runner.planner, trials[0]).items()
        ]
        self._runner.compute([trial for *_, trials in wanted for trial in trials], "Training controls")
        for name, grid, trials in wanted:
            yield controls.trained_entry(self._runner, name, trials) | {"grid": grid}

    def _with_weight_decay(self, by_data: Sequence[Alike]) -> Iterator[Entry]:
        """On each data set, with the model of its first run and all of its seeds."""
        runner, each = self._runner, []
        for _, trials in by_data:
            first, seeds = trials[0], [trial.seed for trial in trials]
            each.append(controls.with_weight_decay(runner, first, _FOLDS, self._metric(first), seeds))
        runner.compute([trial for one in each if one for trial in one.search.trials], "Tuning weight decay")
        runner.compute([trial for one in each if one for trial in one.refits()], "Refitting")
        for (grid, _), one in zip(by_data, each, strict=True):
            yield (one.entry() if one else controls.NO_DECAY) | {"grid": grid}


def _alike(rows: Sequence[Row], matters: Callable[[str], bool]) -> list[Alike]:
    groups: dict[str, Alike] = {}
    for settings, trial in rows:
        grid = {key: value for key, value in settings.items() if matters(key)}
        groups.setdefault(repr(grid), (grid, []))[1].append(trial)
    return list(groups.values())
