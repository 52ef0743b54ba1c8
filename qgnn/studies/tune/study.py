"""The steps of tuning: cross-validate, choose, refit, and only then look at the test set."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from qgnn.errors import InputError, check_choice
from qgnn.noise import Noise
from qgnn.runs import member_settings, with_member
from qgnn.runs.config import is_quantum
from qgnn.studies.data.folds import Partition, partitions, shares
from qgnn.studies.scheduling.runner import Runner
from qgnn.studies.scheduling.trials import Planner, Trial, noise_of
from qgnn.studies.storage.run_store import RunStore
from qgnn.studies.tune.forecast import Forecast, forecast
from qgnn.studies.tune.search import BETAS, DAMPING_BETAS, SIGMAS, Scan
from qgnn.studies.validation.controls import Controls, without_noise
from qgnn.studies.validation.cross_validation import CrossValidation


@dataclass(frozen=True)
class Choice:
    """What the training set says. ``betas`` is the scan over β, made in either mode if the model has one."""

    setting: str
    scan: Scan
    betas: Scan | None
    native_beta: float | None
    forecast: Forecast | None
    trial: Trial

    @property
    def value(self) -> float:
        return self.scan.best

    @property
    def past_optimum(self) -> bool:
        """Whether a device of fixed β would do better with less of it."""
        if self.betas is None or not self.native_beta:
            return False
        return self.betas.best < self.native_beta and self.betas.beats(self.betas.best, self.native_beta)


class Study:
    """The trials of tuning one config, and what their results say. Several can share one runner.

    Args:
        setting: ``beta``, or ``sigma`` to keep the config's β as a device's native rate.
        values: the candidates, in place of the default ones. 0 is always among them.
    """

    def __init__(
        self,
        planner: Planner,
        base: str | Path | dict[str, Any],
        overrides: Mapping[str, Any],
        validation: CrossValidation,
        setting: str = "beta",
        values: Sequence[float] | None = None,
    ) -> None:
        check_choice("--choose", setting, ("beta", "sigma"))
        self.setting, self.validation = setting, validation
        self.given = planner.trial(base, overrides)
        config = self.given.config
        if not config["gap"]["enabled"]:
            raise InputError("tuning compares held-out errors, so gap.enabled must be true")
        beta = member_settings(config)[1]
        if setting == "beta" and beta is None:
            raise InputError(f"{config['model']['class_path']} has no model.noise.beta; try --choose sigma")
        self._native_beta = beta if setting == "sigma" else None
        self._noiseless = planner.resolved(without_noise(config))

        def along(name: str, candidates: Sequence[float], **fixed: Any) -> dict[float, Trial]:
            rising: list[Any] = sorted({0.0, *map(float, candidates)})
            return {
                value: planner.resolved(with_member(config, **fixed, **{name: value})) for value in rising
            }

        betas = DAMPING_BETAS if "damping" in str(noise_of(config).get("channel")) else BETAS
        if setting == "beta":
            self._candidates = self._betas = along("beta", values or betas)
        else:
            self._candidates = along("sigma", values or SIGMAS)
            self._betas = {} if beta is None else along("beta", [*betas, beta], sigma=0.0)

    def search_trials(self) -> list[Trial]:
        trials = [*self._candidates.values(), *self._betas.values()]
        return [member for trial in trials for member in self.validation.trials(trial)]

    def check_data(self, runner: Runner) -> None:
        runner.check_any_can_run([self.given])
        n_train = len(runner.data.training_set(self.given.group))
        if n_train < 2 * self.validation.folds:
            raise InputError(f"{n_train} training samples are too few for --folds {self.validation.folds}")
        self._partitions(runner)

    def choose(self, runner: Runner) -> Choice:
        """After the search trials."""
        parts = self._partitions(runner)
        scan = self._scan("β" if self.setting == "beta" else "σ", self._candidates, runner.store, parts)
        betas = self._scan("β", self._betas, runner.store, parts) if self._betas else None
        prediction, config = None, self.given.group.config
        if betas is not None and is_quantum(config) and Noise(**noise_of(config)).is_uniform:
            targets = runner.data.training_set(self.given.group).targets
            n_kept = round(np.mean([len(part.kept) for part in parts]))
            prediction = forecast(betas, float(targets.double().var()), n_kept)
        return Choice(self.setting, scan, betas, self._native_beta, prediction, self._candidates[scan.best])

    def refit_trials(self, choice: Choice) -> dict[str, Trial]:
        """The tuned model, the untuned one if it has noise of its own, and the noiseless one."""
        trials = {"tuned": choice.trial, "untuned": self._candidates[0.0], "noiseless": self._noiseless}
        if trials["untuned"].id == self._noiseless.id:
            del trials["untuned"]
        return trials

    def _partitions(self, runner: Runner) -> list[Partition]:
        return partitions(runner.data.training_set(self.given.group), self.validation.all_folds())

    def _scan(self, symbol: str, trials: dict[float, Trial], store: RunStore, parts: list[Partition]) -> Scan:
        held_out, train = (
            np.array([self.validation.errors(trial, store, parts, name) for trial in trials.values()])
            for name in ("test_mse", "train_mse")
        )
        d_eff = np.array([self.validation.measured(trial, store, "d_eff") for trial in trials.values()])
        return Scan(symbol, list(trials), held_out, train, d_eff, self.validation.folds, shares(parts))


@dataclass(frozen=True)
class Result:
    """``fits`` has the summary and ``folders`` the files of each of ``Study.refit_trials``."""

    choice: Choice
    validation: CrossValidation
    fits: dict[str, dict[str, Any]]
    folders: dict[str, Path]
    controls: list[dict[str, Any]]
    failures: list[str]
    """Why any candidates were left out."""


def run_studies(
    studies: Sequence[Study], planner: Planner, runner: Runner, with_controls: bool = True
) -> list[Result]:
    store = runner.store
    controls = [
        [Controls(planner, study.given, study.validation, [study.given.seed])] if with_controls else []
        for study in studies
    ]
    searches = [study.search_trials() for study in studies]
    extra = [trial for some in controls for one in some for trial in one.search_trials()]
    reasons = runner.compute(
        [*(trial for trials in searches for trial in trials), *extra], "Cross-validating"
    )
    failures = [list(dict.fromkeys(reasons[t.id] for t in trials if t.id in reasons)) for trials in searches]
    choices = [_choose(study, runner, failed) for study, failed in zip(studies, failures, strict=True)]

    refits = [study.refit_trials(choice) for study, choice in zip(studies, choices, strict=True)]
    needed = [trial for trials in refits for trial in trials.values()]
    extra = [trial for some in controls for one in some for trial in one.refit_trials(runner)]
    reasons = runner.compute([*needed, *extra], "Refitting")
    if failed := [reasons[trial.id] for trial in needed if trial.id in reasons]:
        raise InputError(f"the refit failed: {failed[0]}")
    return [
        Result(
            choice,
            study.validation,
            {name: store.summary(trial.id) or {} for name, trial in trials.items()},
            {name: store.folder(trial.id) for name, trial in trials.items()},
            [entry for one in some for entry in one.entries(runner)],
            failed,
        )
        for study, choice, trials, some, failed in zip(
            studies, choices, refits, controls, failures, strict=True
        )
    ]


def _choose(study: Study, runner: Runner, failures: list[str]) -> Choice:
    try:
        return study.choose(runner)
    except InputError as error:
        raise InputError(f"{error}: {failures[0]}" if failures else str(error)) from error
