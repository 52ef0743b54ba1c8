"""Baselines that show whether noise does more than an ordinary regulariser, all tuned on the same folds."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from qgnn.noise import Noise
from qgnn.runs import member_settings, with_member
from qgnn.runs.config import is_quantum
from qgnn.studies.data.folds import partitions, shares
from qgnn.studies.scheduling.runner import Runner
from qgnn.studies.scheduling.trials import Planner, Trial, noise_of, setting_of
from qgnn.studies.validation.cross_validation import CrossValidation
from qgnn.studies.validation.ridge import absent_control, mean_control, ridge_control

WEIGHT_DECAYS = (0.0, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3)
_DECAY_NAME = "Noiseless, tuned weight decay"


def without_noise(config: dict[str, Any]) -> dict[str, Any]:
    """The same run with no gate or readout noise and no noise programming."""
    config = with_member(config, beta=None if member_settings(config)[1] is None else 0.0, sigma=0.0)
    if is_quantum(config):
        noise_of(config).update(Noise(noise_of(config)["channel"]).as_dict())
    return config


class Controls:
    """The controls for one trial's data. The weight-decay control is refitted from each of ``seeds``."""

    def __init__(
        self, planner: Planner, trial: Trial, validation: CrossValidation, seeds: Iterable[int | None]
    ) -> None:
        self._group, self._validation = trial.group, validation
        self._seeds = list(dict.fromkeys(seeds))
        self._decays: dict[float, Trial] = {}
        for decay in WEIGHT_DECAYS:
            config = without_noise(trial.config)
            if setting_of(config, "optimizer.weight_decay") is not None:
                config["optimizer"]["init_args"]["weight_decay"] = decay
                self._decays[decay] = planner.resolved(config)

    def search_trials(self) -> list[Trial]:
        return [member for trial in self._decays.values() for member in self._validation.trials(trial)]

    def refit_trials(self, runner: Runner) -> list[Trial]:
        """After the search."""
        scores = self._scores(runner)
        best = [self._decays[min(scores, key=scores.__getitem__)]] if scores else []
        return [replace(trial, seed=seed) for trial in best for seed in self._seeds]

    def entries(self, runner: Runner) -> list[dict[str, Any]]:
        """After the refit: each control's name, setting, cv_mse, train_mse and test_mse."""
        train = runner.data.training_set(self._group)
        test, folds = runner.data.samples(self._group, "test"), self._validation.all_folds()
        return [
            mean_control(train, test, folds),
            ridge_control(train, test, folds),
            self._decay_entry(runner),
        ]

    def _scores(self, runner: Runner) -> dict[float, float]:
        parts = partitions(runner.data.training_set(self._group), self._validation.all_folds())
        scores = {
            decay: shares(parts) @ self._validation.errors(trial, runner.store, parts)
            for decay, trial in self._decays.items()
        }
        return {decay: float(score) for decay, score in scores.items() if np.isfinite(score)}

    def _decay_entry(self, runner: Runner) -> dict[str, Any]:
        if not self._decays:
            return absent_control(_DECAY_NAME, "needs an optimizer with weight_decay in the config")
        summaries = [runner.store.summary(trial.id) for trial in self.refit_trials(runner)]
        finished = [summary for summary in summaries if summary]
        if not finished or len(finished) < len(summaries):
            return absent_control(_DECAY_NAME, "its training failed")
        decay, score = min(self._scores(runner).items(), key=lambda item: item[1])
        means = {
            key: float(np.mean([summary[key] for summary in finished])) if key in finished[0] else None
            for key in ("train_mse", "test_mse")
        }
        return {"name": _DECAY_NAME, "setting": f"weight decay {decay:g}", "cv_mse": score, **means}


def fit_controls(wanted: Sequence[Controls], runner: Runner) -> list[list[dict[str, Any]]]:
    runner.compute([trial for one in wanted for trial in one.search_trials()], "Tuning the controls")
    runner.compute([trial for one in wanted for trial in one.refit_trials(runner)], "Fitting the controls")
    return [one.entries(runner) for one in wanted]
