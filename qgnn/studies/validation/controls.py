"""Baselines that show whether noise does more than an ordinary regulariser, all tuned on the same folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from qgnn.data import samples_of
from qgnn.noise import Noise
from qgnn.studies.scheduling.runner import Runner
from qgnn.studies.scheduling.trials import Group, Planner, Trial
from qgnn.studies.settings import BETA, SIGMA
from qgnn.studies.validation.bonds import NO_BONDS
from qgnn.studies.validation.classical import classical_controls
from qgnn.studies.validation.cross_validation import CrossValidation, Scan, Search, reseeded
from qgnn.studies.validation.entries import Entry, entry
from qgnn.tasks import Metric, scoring_of

WEIGHT_DECAYS = (0.0, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3)
DECAY, _DECAY_NAME = "optimizer.weight_decay", "Noiseless, tuned weight decay"
NO_DECAY = entry(_DECAY_NAME, "needs an optimizer with weight_decay")
NO_CIRCUIT = "Network without the circuit"


def without_noise(planner: Planner, trial: Trial) -> Trial:
    """The same run with no gate or readout noise and no noise programming."""
    config = trial.config
    settings: dict[str, Any] = {key: 0.0 for key in (BETA, SIGMA) if config.get(key) is not None}
    if config.noise and not config.noise.is_uniform:
        settings["model.noise"] = Noise(config.noise.channel).as_dict()
    return planner.trial(trial, settings)


def reduced_models(planner: Planner, trial: Trial) -> dict[str, Trial]:
    """By name, the same network without noise, and without its circuit or its bonds if its class says how."""
    with trial.group.user_code.running():
        kind = trial.config.model.imported()
        changes = {NO_CIRCUIT: getattr(kind, "without_circuit", None)}
        if hasattr(kind, "without_bonds"):
            changes[NO_BONDS] = kind.without_bonds(trial.config.model.init_args)
        return {
            name: planner.trial(without_noise(planner, trial), own) for name, own in changes.items() if own
        }


def classical_entries(
    runner: Runner, group: Group, folds: CrossValidation, metric: Metric, score_all: bool = False
) -> list[Entry]:
    data = runner.data
    train, test = data.training_set(group), samples_of(data.datamodule(group), "test")
    return [*classical_controls(train, test, data.partitions(group, folds.all_folds()), metric, score_all)]


def trained_entry(
    runner: Runner, name: str, trials: Sequence[Trial], setting: str = "", cv: Mapping[str, float] = {}
) -> Entry:
    """The mean over trials that the runner has computed, with each one's primary test score as ``seeds``."""
    fits = [runner.store.summary(trial.id) or {} for trial in trials]
    if not (fits and all(fits)):
        return entry(name, "its training failed")
    scoring = scoring_of(fits[0])
    scores = (fit.get(f"test_{scoring.primary.name}") for fit in fits)
    seeds = [score for score in scores if score is not None and np.isfinite(score)]
    return entry(name, setting, scoring.metrics, cv, fits) | {"seeds": seeds}


@dataclass
class TunedControl:
    """A variant of the model. Compute its ``search``, then its ``refits``, and then ask for its ``entry``."""

    runner: Runner
    name: str
    search: Search
    metric: Metric
    seeds: Sequence[int | None]
    setting: str = ""  # takes the chosen value, by str.format

    @cached_property
    def _scans(self) -> dict[Metric, Scan]:
        return self.search.scans()

    def refits(self) -> list[Trial]:
        if np.isnan((scan := self._scans[self.metric]).scores).all():
            return []
        return [reseeded(self.search.candidates[scan.best], seed) for seed in dict.fromkeys(self.seeds)]

    def entry(self) -> Entry:
        if not (refits := self.refits()):
            return trained_entry(self.runner, self.name, refits)
        best = self._scans[self.metric].best
        cv = {metric.name: scan.score(best) for metric, scan in self._scans.items()}
        return trained_entry(self.runner, self.name, refits, self.setting.format(best), cv)


def with_weight_decay(
    runner: Runner, trial: Trial, validation: CrossValidation, metric: Metric, seeds: Sequence[int | None]
) -> TunedControl | None:
    """The noiseless model with tuned weight decay, its own included. None if its optimizer has none."""
    if (own := trial.setting(DECAY)) is None:
        return None
    with trial.group.user_code.running():
        search = Search(
            runner, without_noise(runner.planner, trial), DECAY, [*WEIGHT_DECAYS, own], validation
        )
    return TunedControl(runner, _DECAY_NAME, search, metric, seeds, "weight decay {:g}")
