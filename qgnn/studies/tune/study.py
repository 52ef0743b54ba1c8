"""The steps of tuning: cross-validate, choose, refit, and only then look at the test set."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qgnn.data import Samples
from qgnn.errors import InputError, check_choice
from qgnn.noise import CHANNELS, Channel
from qgnn.runs import RunConfig
from qgnn.studies.data.folds import Partition
from qgnn.studies.scheduling.runner import Runner
from qgnn.studies.scheduling.trials import Trial
from qgnn.studies.settings import BETA, CHANNEL, SIGMA
from qgnn.studies.tune.forecast import Forecast, forecast
from qgnn.studies.validation import controls
from qgnn.studies.validation.controls import TunedControl
from qgnn.studies.validation.cross_validation import CrossValidation, Scan, Search
from qgnn.studies.validation.entries import Entry
from qgnn.tasks import Metric, Scoring, scoring_of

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
    """What the training set says. ``scans`` has ``setting``, and ``DEVICE`` if the model has that.

    ``others`` are the scans of ``setting`` in the metrics that were not optimised.
    """

    setting: str
    scans: dict[str, Scan]
    native: float | None = None  # the config's own value of DEVICE, if another setting is chosen
    channel: str | None = None
    forecast: Forecast | None = None
    others: Sequence[Scan] = ()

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
    controls: list[Entry]
    failures: list[str]  # why any candidates were left out

    @property
    def scoring(self) -> Scoring:
        return scoring_of(self.fits["tuned"])


def tune(
    runner: Runner,
    given: Trial,
    validation: CrossValidation,
    setting: str = DEVICE,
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
    noise, native = config.noise, None if setting == DEVICE else config.get(CHOICES[DEVICE][0])
    found = None
    if config.is_quantum and noise and noise.is_uniform and train.task.n_outputs == 1:
        n_kept = round(np.mean([len(part.kept) for part in parts]))
        found = forecast(every["beta"][train.task.scoring.gap], float(train.targets.double().var()), n_kept)
    others = [scan for scan in every[setting].values() if scan.metric != metric]
    choice = Choice(setting, scans, native, config.get(CHANNEL), found, others)

    candidates, noiseless = searches[setting].candidates, controls.without_noise(runner.planner, given)
    refits = {"tuned": candidates[choice.value], "untuned": candidates[0.0], "noiseless": noiseless}
    if refits["untuned"].id == noiseless.id:
        del refits["untuned"]
    of_controls = [trial for one in variants for trial in one.refits()]
    reasons = runner.compute([*refits.values(), *of_controls], "Refitting")
    if failed := [reasons[trial.id] for trial in refits.values() if trial.id in reasons]:
        raise InputError(f"the refit failed: {failed[0]}")
    fits = {name: runner.store.summary(trial.id) or {} for name, trial in refits.items()}
    entries = controls.classical_entries(runner, given.group, validation, metric) if with_controls else []
    entries += [one.entry() for one in variants]
    return Result(choice, validation, refits["tuned"], fits, entries, failures)


def _metric(name: str | None, train: Samples, parts: Sequence[Partition]) -> Metric:
    """By default that of the gap: a classifier's accuracy often ties, and its cross-entropy does not."""
    task, rng = train.task, np.random.default_rng(0)
    metrics, name = {metric.name: metric for metric in task.metrics}, name or task.scoring.gap.name
    check_choice("--metric", name, metrics)
    for targets in (train.targets[part.held_out].numpy(force=True) for part in parts):
        if np.isnan(task.scores(rng.random((len(targets), task.n_outputs)), targets)[name]):
            raise InputError(f"{name} is undefined on a fold whose targets are all alike; use fewer --folds")
    return metrics[name]


def _variants(runner: Runner, given: Trial, folds: CrossValidation, metric: Metric) -> list[TunedControl]:
    """The controls that are trained as the model is."""
    seeds, found = [given.seed], []
    if bare := controls.without_circuit(runner.planner, given):
        search = Search(runner, bare, SIGMA, [0.0], folds)  # nothing to choose, but it gives a held-out score
        found.append(TunedControl(runner, controls.NO_CIRCUIT, search, metric, seeds))
    decayed = controls.with_weight_decay(runner, given, folds, metric, seeds)
    return [*found, decayed] if decayed else found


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
