"""The steps of tuning: cross-validate, choose, refit, and only then look at the test set."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qgnn.data import Samples
from qgnn.errors import InputError, check_choice
from qgnn.noise import CHANNELS, Channel
from qgnn.noise.hardware import check_scale
from qgnn.runs import RunConfig
from qgnn.studies.data.folds import Partition
from qgnn.studies.scheduling.runner import Runner
from qgnn.studies.scheduling.trials import Trial
from qgnn.studies.settings import BETA, CHANNEL, SCALE, SIGMA
from qgnn.studies.tune import device
from qgnn.studies.tune.choosing import chosen
from qgnn.studies.tune.forecast import Forecast, forecast
from qgnn.studies.validation import controls
from qgnn.studies.validation.controls import TunedControl
from qgnn.studies.validation.cross_validation import CrossValidation, Scan, Search
from qgnn.studies.validation.entries import Entry
from qgnn.tasks import Metric, Scoring, scoring_of

RATES = (0.0, 1e-3, 3e-3, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 0.75)
SIGMAS = tuple(2.0**-power for power in range(1, 11))
CHOICES = {"beta": BETA, "sigma": SIGMA, "scale": SCALE}  # what --choose can name


def _rates(config: RunConfig) -> list[float]:
    """Up to the rate at which the channel has erased what it can."""
    noise = config.noise
    strongest = CHANNELS[noise.channel].strongest / max(noise.scale, 1) if noise else Channel.strongest
    return [*(rate for rate in RATES if rate < strongest), strongest]


@dataclass(frozen=True)
class Choice:
    """What the training set says. ``scans`` has ``setting``, and "scale" for a device of fixed noise.

    ``others`` are the scans of ``setting`` in the metrics that were not optimised.
    """

    setting: str
    scans: dict[str, Scan]
    native: float | None = None  # the config's own scale, if that was scanned
    channel: str | None = None
    forecast: Forecast | None = None
    others: Sequence[Scan] = ()
    unit_rate: float = 1.0  # the β that 1 stands for in the scan of the forecast

    @property
    def scan(self) -> Scan:
        return self.scans[self.setting]

    @property
    def value(self) -> float:
        if self.setting == "scale" and (found := self.standing):
            return found.own if found.position == "unknown" else found.best
        return chosen(self.scan)

    @property
    def standing(self) -> device.Standing | None:
        return device.standing(self.scans["scale"], self.native) if self.native else None

    @property
    def noise_scan(self) -> Scan | None:
        """That of the noise's strength, which the forecast is about."""
        return self.scans.get("beta") or self.scans.get("scale")

    @property
    def untuned(self) -> float:
        """The value that leaves a device as it is."""
        return self.native if self.native and self.setting == "scale" else 0.0


@dataclass(frozen=True)
class Result:
    """``fits`` has the summaries of the tuned model, the untuned one if it has noise, and the noiseless."""

    choice: Choice
    validation: CrossValidation
    tuned: Trial
    fits: dict[str, dict[str, Any]]
    controls: list[Entry]
    failures: list[str]  # why any candidates were left out

    @property
    def scoring(self) -> Scoring:
        return scoring_of(self.fits["tuned"])


def tune(
    runner: Runner,
    given: Trial,
    validation: CrossValidation,
    setting: str = "beta",
    values: Sequence[float] = (),
    metric_name: str | None = None,
    with_controls: bool = True,
) -> Result:
    """Chooses one of ``CHOICES`` among ``values``, or its default candidates, and 0."""
    config = given.config
    searches = _searches(runner, given, validation, setting, values)
    runner.check_any_can_run([given])
    if len(train := runner.data.training_set(given.group)) < 2 * validation.folds:
        raise InputError(f"{len(train)} training samples are too few for --folds {validation.folds}")
    parts = runner.data.partitions(given.group, validation.all_folds())
    metric = _metric(metric_name, train, parts)
    variants = _variants(runner, given, validation, metric) if with_controls else []

    trials = [trial for search in searches.values() for trial in search.trials]
    of_controls = [trial for one in variants for trial in one.search.trials]
    reasons = runner.compute(trials + of_controls, "Cross-validating")
    failures = list(dict.fromkeys(reasons[trial.id] for trial in trials if trial.id in reasons))
    every = {name: search.scans() for name, search in searches.items()}
    scans = {name: own[metric] for name, own in every.items()}
    if lost := [scan.axis.symbol for scan in scans.values() if not np.isfinite(scan.held_out[0]).all()]:
        raise InputError(": ".join([f"cross-validation failed at {lost[0]} = 0", *failures[:1]]))
    noise, found, unit_rate = config.noise, None, 1.0
    native = noise.scale if noise and "scale" in scans else None
    if native and not np.isfinite(scans["scale"].score(native)):
        raise InputError(": ".join(["cross-validation failed at the device's own noise", *failures[:1]]))
    strengths = every.get("beta") or every.get("scale")
    if strengths and config.is_quantum and noise and noise.is_uniform and train.task.n_outputs == 1:
        errors, unit_rate = strengths[train.task.scoring.gap], noise.beta if native else 1.0
        by_rate = replace(errors, values=[unit_rate * value for value in errors.values])
        n_kept = round(np.mean([len(part.kept) for part in parts]))
        found = forecast(by_rate, float(train.targets.double().var()), n_kept)
    others = [scan for scan in every[setting].values() if scan.metric != metric]
    choice = Choice(setting, scans, native, config.get(CHANNEL), found, others, unit_rate)

    candidates, noiseless = searches[setting].candidates, controls.without_noise(runner.planner, given)
    refits = {
        "tuned": candidates[choice.value],
        "untuned": candidates[choice.untuned],
        "noiseless": noiseless,
    }
    if refits["untuned"].id == noiseless.id:
        del refits["untuned"]
    of_controls = [trial for one in variants for trial in one.refits()]
    reasons = runner.compute([*refits.values(), *of_controls], "Refitting")
    if failed := [reasons[trial.id] for trial in refits.values() if trial.id in reasons]:
        raise InputError(f"the refit failed: {failed[0]}")
    fits = {name: runner.store.summary(trial.id) or {} for name, trial in refits.items()}
    entries = []
    if with_controls:
        entries = controls.classical_entries(runner, given.group, validation, metric, score_all=True)
    entries += [one.entry() for one in variants]
    return Result(choice, validation, refits["tuned"], fits, entries, failures)


def _metric(name: str | None, train: Samples, parts: Sequence[Partition]) -> Metric:
    """By default that of the gap: a classifier's accuracy often ties, and its cross-entropy does not."""
    task, rng = train.task, np.random.default_rng(0)
    metrics, name = {metric.name: metric for metric in task.metrics}, name or task.scoring.gap.name
    check_choice("--metric", name, metrics)
    for targets in (train.targets[part.held_out].numpy(force=True) for part in parts):
        if np.isnan(task.scores(rng.random((len(targets), task.n_outputs)), targets)[name]):
            raise InputError(
                f"{name} is undefined on a fold whose targets are all alike or missing; use fewer --folds"
            )
    return metrics[name]


def _variants(runner: Runner, given: Trial, folds: CrossValidation, metric: Metric) -> list[TunedControl]:
    """The controls that are trained as the model is."""
    seeds, found = [given.seed], []
    for name, bare in controls.reduced_models(runner.planner, given).items():
        search = Search(runner, bare, SIGMA, [0.0], folds)  # nothing to choose, but it gives a held-out score
        found.append(TunedControl(runner, name, search, metric, seeds))
    decayed = controls.with_weight_decay(runner, given, folds, metric, seeds)
    return [*found, decayed] if decayed else found


def _searches(
    runner: Runner, given: Trial, validation: CrossValidation, setting: str, values: Sequence[float]
) -> dict[str, Search]:
    """That of ``setting``, and without it that of the device's own noise."""
    check_choice("--choose", setting, CHOICES)
    config, key = given.config, CHOICES[setting]
    if not config.gap["enabled"]:
        raise InputError("tuning compares held-out scores, so gap.enabled must be true")
    if config.get(key) is None:
        raise InputError(f"{config.model.class_path} has no {key}; try --choose sigma")
    if config.get(SCALE) == 0:
        raise InputError("model.noise.scale is 0, so every noise rate gives the same run; set it above 0")
    if setting == "scale":
        if config.get("programming.sigma"):
            raise InputError("--choose scale judges the device's own noise; set --programming.sigma=0")
        return {setting: _scale_search(runner, given, validation, values)}
    defaults = _rates(config) if setting == "beta" else SIGMAS
    searches = {setting: Search(runner, given, key, [0.0, *(values or defaults)], validation)}
    if setting == "sigma" and device.has_noise(config.noise):
        searches["scale"] = _scale_search(runner, searches[setting].candidates[0.0], validation)
    return searches


def _scale_search(
    runner: Runner, given: Trial, folds: CrossValidation, values: Sequence[float] = ()
) -> Search:
    if not (noise := given.config.noise) or not device.has_noise(noise):
        raise InputError("--choose scale needs noise to scale: set model.noise.calibration, beta or rules")
    channels = device.device_channels(runner, given)
    highest = min((channel.highest_scale for channel in channels), default=np.inf)
    check_scale(max([noise.scale, *values]), highest)
    return Search(
        runner, given, SCALE, [0.0, noise.scale, *(values or device.scales(noise, channels))], folds
    )
