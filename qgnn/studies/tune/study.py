"""The steps of tuning: cross-validate, choose, refit, and only then look at the test set."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qgnn.errors import InputError, check_choice
from qgnn.noise import CHANNELS, Channel
from qgnn.runs import RunConfig
from qgnn.studies.data.folds import partitions
from qgnn.studies.scheduling.runner import Runner
from qgnn.studies.scheduling.trials import Trial
from qgnn.studies.settings import BETA, CHANNEL, SIGMA
from qgnn.studies.tune.forecast import Forecast, forecast
from qgnn.studies.validation.controls import Controls, without_noise
from qgnn.studies.validation.cross_validation import CrossValidation, Scan, Search

RATES = (0.0, 1e-3, 3e-3, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 0.75)
MIN_GAIN = 0.01  # the share by which noise must improve the held-out score to be worth adding


def _rates(config: RunConfig) -> list[float]:
    """Up to the rate at which the channel has erased what it can."""
    noise = config.noise
    strongest = CHANNELS[noise.channel].strongest / max(noise.scale, 1) if noise else Channel.strongest
    return [*(rate for rate in RATES if rate < strongest), strongest]


# What --choose can name: its key, and its default candidates for a config.
CHOICES = {
    "beta": (BETA, _rates),
    "sigma": (SIGMA, lambda config: [2.0**-power for power in range(1, 11)]),
}
DEVICE = "beta"  # the choice that stands for the strength of a device's own noise


def beats(scan: Scan, value: float, other: float) -> bool:
    return scan.gain(value, other)[0] > MIN_GAIN * abs(scan.score(other))


def chosen(scan: Scan) -> float:
    """The value with the best held-out score, or 0 if it gains next to nothing."""
    return scan.best if beats(scan, scan.best, 0.0) else 0.0


@dataclass(frozen=True)
class Choice:
    """What the training set says. ``scans`` has ``setting``, and ``DEVICE`` if the model has that."""

    setting: str
    scans: dict[str, Scan]
    native: float | None = None  # the config's own value of DEVICE, if another setting is chosen
    channel: str | None = None
    forecast: Forecast | None = None

    @property
    def scan(self) -> Scan:
        return self.scans[self.setting]

    @property
    def value(self) -> float:
        return chosen(self.scan)

    @property
    def past_optimum(self) -> bool:
        """Whether a device of fixed noise would do better with less of it."""
        if not self.native:
            return False
        best = chosen(self.scans[DEVICE])
        return best < self.native and beats(self.scans[DEVICE], best, self.native)


@dataclass(frozen=True)
class Result:
    """``fits`` has the summaries of the tuned model, the untuned one if it has noise, and the noiseless."""

    choice: Choice
    validation: CrossValidation
    tuned: Trial
    fits: dict[str, dict[str, Any]]
    controls: list[dict[str, Any]]
    failures: list[str]  # why any candidates were left out


def tune(
    runner: Runner,
    given: Trial,
    validation: CrossValidation,
    setting: str = DEVICE,
    values: Sequence[float] = (),
    with_controls: bool = True,
) -> Result:
    """Chooses one of ``CHOICES`` among ``values``, or its default candidates, and 0."""
    config = given.config
    searches = _searches(runner, given, validation, setting, values)
    runner.check_any_can_run([given])
    if len(train := runner.data.training_set(given.group)) < 2 * validation.folds:
        raise InputError(f"{len(train)} training samples are too few for --folds {validation.folds}")
    n_kept = round(np.mean([len(part.kept) for part in partitions(train, validation.all_folds())]))
    controls = Controls(runner, given, validation, [given.seed])
    noiseless = without_noise(runner.planner, given)

    trials = [trial for search in searches.values() for trial in search.trials]
    reasons = runner.compute(trials + (controls.search.trials if with_controls else []), "Cross-validating")
    failures = list(dict.fromkeys(reasons[trial.id] for trial in trials if trial.id in reasons))
    scans = {name: search.scan() for name, search in searches.items()}
    if lost := [scan.axis.symbol for scan in scans.values() if not np.isfinite(scan.held_out[0]).all()]:
        raise InputError(": ".join([f"cross-validation failed at {lost[0]} = 0", *failures[:1]]))
    noise, native = config.noise, None if setting == DEVICE else config.get(CHOICES[DEVICE][0])
    in_theory = config.is_quantum and noise and noise.is_uniform
    found = forecast(scans["beta"], float(train.targets.double().var()), n_kept) if in_theory else None
    choice = Choice(setting, scans, native, config.get(CHANNEL), found)

    candidates = searches[setting].candidates
    refits = {"tuned": candidates[choice.value], "untuned": candidates[0.0], "noiseless": noiseless}
    if refits["untuned"].id == noiseless.id:
        del refits["untuned"]
    reasons = runner.compute(
        [*refits.values(), *(controls.refit_trials() if with_controls else ())], "Refitting"
    )
    if failed := [reasons[trial.id] for trial in refits.values() if trial.id in reasons]:
        raise InputError(f"the refit failed: {failed[0]}")
    fits = {name: runner.store.summary(trial.id) or {} for name, trial in refits.items()}
    entries = list(controls.entries()) if with_controls else []
    return Result(choice, validation, refits["tuned"], fits, entries, failures)


def _searches(
    runner: Runner, given: Trial, validation: CrossValidation, setting: str, values: Sequence[float]
) -> dict[str, Search]:
    """That of ``setting``, and without it that of the device's own noise."""
    check_choice("--choose", setting, CHOICES)
    config, (key, defaults), (device_key, device_values) = given.config, CHOICES[setting], CHOICES[DEVICE]
    if not config.gap["enabled"]:
        raise InputError("tuning compares held-out scores, so gap.enabled must be true")
    if config.get(key) is None:
        raise InputError(f"{config.model.class_path} has no {key}; try --choose sigma")
    if config.get("model.noise.scale") == 0:
        raise InputError("model.noise.scale is 0, so every noise rate gives the same run; set it above 0")
    searches = {setting: Search(runner, given, key, [0.0, *(values or defaults(config))], validation)}
    if setting != DEVICE and (native := config.get(device_key)) is not None:
        others = [0.0, native, *device_values(config)]
        searches[DEVICE] = Search(runner, searches[setting].candidates[0.0], device_key, others, validation)
    return searches
