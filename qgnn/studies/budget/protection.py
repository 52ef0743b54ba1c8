"""Retraining without the noise of the most harmful locations, against that of as many random ones."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from qgnn.data import SPLITS as EVERY_SPLIT
from qgnn.data import Samples, Split, samples_of
from qgnn.errors import InputError, check_integer
from qgnn.runs import RunConfig
from qgnn.studies.budget.measuring import SPLITS, Budget
from qgnn.studies.report.findings import SEEDS_FOR_INTERVAL, deviation, mean
from qgnn.studies.scheduling.runner import Runner
from qgnn.studies.scheduling.trials import Trial
from qgnn.studies.settings import SEED
from qgnn.tasks import Metric, scoring_of
from qgnn.theory import Floats

NONE, HARMFUL, RANDOM = ARMS = "none", "harmful", "random"
_PROTECTED = "model.noise.protected"
_MOST_REPEATS = 1000


@dataclass(frozen=True)
class Plan:
    """How many locations to protect, with how many seeds, and how many random sets each seed gets."""

    count: int
    seeds: int
    draws: int

    def __post_init__(self) -> None:
        check_integer("--protect", self.count)
        check_integer("--seeds", self.seeds, most=_MOST_REPEATS)
        check_integer("--draws", self.draws, most=_MOST_REPEATS)


class Retrained(NamedTuple):
    """``removed`` is the number of errors that its protection spares a sample, on average."""

    arm: str
    seed: int
    locations: list[str]
    removed: float
    id: str
    summary: dict[str, Any]


class Difference(NamedTuple):
    """A mean over ``seeds``, and the half width of its 95% interval, which too few seeds do not give."""

    mean: float
    margin: float | None
    seeds: int


@dataclass(frozen=True)
class Protection:
    """The ``runs`` that finished, and why any did not."""

    plan: Plan
    runs: list[Retrained]
    failures: list[str]

    @property
    def metrics(self) -> list[Metric]:
        scoring = scoring_of(self.runs[0].summary)
        return [*dict.fromkeys([scoring.primary, scoring.gap])]

    def splits(self, metric: Metric) -> list[Split]:
        """Those that were scored; the last is the one to go by."""
        keys = {key for run in self.runs for key in run.summary}
        return [split for split in EVERY_SPLIT if f"{split}_{metric.name}" in keys]

    def scores(self, arm: str, key: str) -> Floats:
        """(seeds,), as a mean over each seed's draws."""
        own = [run for run in self.runs if run.arm == arm]
        seeds = sorted({run.seed for run in self.runs})
        each = [[run.summary.get(key) for run in own if run.seed == seed] for seed in seeds]
        return np.array([mean(np.array(values, dtype=float)) for values in each])

    def difference(self, key: str, other: str) -> Difference:
        """The score with the harmful locations protected, less that of another arm, paired by seed."""
        differences = self.scores(HARMFUL, key) - self.scores(other, key)
        seeds, margin = int(np.isfinite(differences).sum()), None
        if seeds >= SEEDS_FOR_INTERVAL:
            margin = float(stats.t.ppf(0.975, seeds - 1) * deviation(differences) / np.sqrt(seeds))
        return Difference(float(mean(differences)), margin, seeds)


def protect(runner: Runner, config: RunConfig, budget: Budget, plan: Plan) -> Protection:
    """Trains every arm from the start, with the run's own seed and those that follow it."""
    if config.noise is None:
        raise InputError(
            f"--protect sets {_PROTECTED}, but {config.model.class_path} has no qgnn.Noise there"
        )
    if plan.count >= len(budget.locations):
        raise InputError(f"--protect must be less than the run's {len(budget.locations)} noisy locations")
    harmful = np.argsort(-budget.splits[budget.ranked_on].slopes, kind="stable").tolist()
    seed_key = SEED if config.get(SEED) is not None else "seed_everything"
    base, planned = config.with_settings({"gap.enabled": True}).as_dict(), []
    for seed in range(first := int(config.get(seed_key)), first + plan.seeds):
        # A location that few molecules have is seldom drawn, as it would be too easy a rival.
        rng, odds = np.random.default_rng([seed, plan.count]), budget.shares / budget.shares.sum()
        draws = [rng.choice(len(odds), plan.count, replace=False, p=odds).tolist() for _ in range(plan.draws)]
        arms: list[tuple[str, list[int]]] = [(NONE, []), (HARMFUL, harmful[: plan.count])]
        for arm, chosen in arms + [(RANDOM, own) for own in draws]:
            names = [str(budget.locations[k]) for k in sorted(chosen)]
            settings = {seed_key: seed, _PROTECTED: [*(config.noise.protected or ()), *names]}
            trial, removed = (
                runner.planner.trial(base, settings),
                (budget.chances * budget.shares)[chosen].sum(),
            )
            planned.append((Retrained(arm, seed, names, float(removed), trial.id, {}), trial))
    trials = [trial for _, trial in planned]
    runner.check_any_can_run(trials)
    _check_same_data(runner, trials, budget)
    failures = [*dict.fromkeys(runner.compute(trials, "Retraining").values())]
    runs = [run._replace(summary=found) for run, _ in planned if (found := runner.store.summary(run.id))]
    if {run.arm for run in runs} != set(ARMS):
        raise InputError(f"retraining failed: {failures[0]}")
    return Protection(plan, runs, failures)


def _check_same_data(runner: Runner, trials: list[Trial], budget: Budget) -> None:
    """Under another split, the samples that chose the locations could be among those that score them."""
    if any(trial.group.data_fingerprint != trials[0].group.data_fingerprint for trial in trials):
        raise InputError(
            "--protect: the data changes with seed_everything; give the model a setting named seed, "
            "or the data a seed of its own, or use --seeds 1"
        )
    with trials[0].group.user_code.running():
        datamodule = runner.data.datamodule(trials[0].group)
        for split, own in budget.splits.items():
            if not np.array_equal(_identity(samples_of(datamodule, split)), _identity(own.samples)):
                raise InputError(
                    f"--protect: a new fit would not get the checkpoint's {SPLITS[split]} samples; "
                    "use the data and the data settings that it was trained with"
                )


def _identity(samples: Samples | None) -> Any:
    return samples and (
        samples.targets.nan_to_num().numpy() if samples.keys is None else np.sort(samples.keys, 0)
    )
