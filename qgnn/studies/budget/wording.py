"""A noise budget in sentences and tables, for the terminal and the page alike."""

import numpy as np

from qgnn.studies.budget.measuring import SPLITS, Budget
from qgnn.studies.budget.protection import HARMFUL, NONE, RANDOM, Protection
from qgnn.studies.report.findings import SEEDS_FOR_INTERVAL, mean
from qgnn.studies.report.page import Table
from qgnn.studies.settings import as_loss, spoken

FIXED_WEIGHTS = (
    "A slope is taken at fixed weights. It does not say what training under other noise would give: "
    "--protect measures that."
)
METHOD = (
    "A slope is the derivative of the task's loss by a factor on one location's noise. Where it is positive, "
    "noise hurts, and to first order removing it lowers the loss by that much. The slopes sum to the "
    "derivative by a factor on all the noise. Shots are left out, and drift is averaged over. "
    "No slope uses the test set."
)
SPLIT_NAMES = {**SPLITS, "test": "test"}
ARM_NAMES = {NONE: "Nothing", RANDOM: "Random", HARMFUL: "Most harmful"}
GROUP_NAMES = {"gate": "gate type", "qubit": "qubit", "layer": "layer", "source": "source"}


def answer(budget: Budget) -> list[str]:
    on, total = SPLITS[budget.ranked_on], len(budget.locations)
    sentences = [
        f"On the {on} set, noise hurts at {len(budget.strongest(1))} of {total} locations "
        f"and helps at {len(budget.strongest(-1))}."
    ]
    for split, own in budget.splits.items():
        sentences.append(
            f"The {SPLITS[split]} loss is {own.loss:.4g}, and its slopes sum to {own.slopes.sum():.3g}."
        )
    if "val" not in budget.splits:
        sentences.append("The run has no validation split, so these slopes say nothing of generalization.")
    return sentences


def extremes(budget: Budget, sign: int, count: int) -> Table:
    columns = ["Location", "Chance of an error"]
    figures = [budget.chances]
    if budget.shares.min() < 1:
        columns, figures = [*columns, "Share of samples"], [*figures, budget.shares]
    for split, own in budget.splits.items():
        columns += [f"{SPLITS[split].capitalize()} slope", "± standard error"]
        figures += [own.slopes, own.errors]
    ranked = budget.splits[budget.ranked_on]
    # One sample gives no standard error, and then every slope is listed.
    # A location that only one of several samples has equals its error, but for rounding.
    clear = [k for k in budget.strongest(sign) if not abs(ranked.slopes[k]) <= ranked.errors[k] * (1 + 1e-6)]
    rows = [[str(budget.locations[k]), *[own[k] for own in figures]] for k in clear[:count]]
    effect = "hurts" if sign > 0 else "helps"
    caption = f"Where noise {effect} most, on the {SPLITS[budget.ranked_on]} set"
    return Table(columns, rows, f"{caption}, among slopes beyond their standard error")


def sums(budget: Budget, group: str) -> Table:
    name = GROUP_NAMES[group]
    columns = [
        name.capitalize(),
        "Locations",
        *[f"{SPLITS[split].capitalize()} slope" for split in budget.splits],
    ]
    rows = [[key, count, *slopes.values()] for key, (count, slopes) in budget.sums(group).items()]
    return Table(columns, rows, f"Summed by {name}")


def arms(protection: Protection) -> Table:
    scored = [(split, metric) for metric in protection.metrics for split in protection.splits(metric)]
    columns = [f"{SPLIT_NAMES[split].capitalize()} {spoken(metric)}" for split, metric in scored]
    rows = []
    for arm, name in ARM_NAMES.items():
        removed = [run.removed for run in protection.runs if run.arm == arm]
        scores = [float(mean(protection.scores(arm, f"{split}_{metric.name}"))) for split, metric in scored]
        rows.append([name, len(removed), float(np.mean(removed)), *scores])
    caption = "Means over runs. Errors removed is the protected locations' summed chance of an error."
    return Table(["Protected", "Runs", "Errors removed", *columns], rows, caption)


def verdict(budget: Budget, protection: Protection) -> list[str]:
    sentences, count, margins = [], protection.plan.count, []
    for metric in protection.metrics:
        split = protection.splits(metric)[-1]
        for other, rival in {RANDOM: f"{count} at random", NONE: "none"}.items():
            found = protection.difference(f"{split}_{metric.name}", other)
            text = (
                f"Protecting the {count} most harmful, rather than {rival}, changes the "
                f"{SPLIT_NAMES[split]} {spoken(metric)} by {found.mean:+.3g}"
            )
            if found.margin is not None:
                judged = "better" if as_loss(metric, found.mean) < 0 else "worse"
                judged = judged if abs(found.mean) > found.margin else "no clear difference"
                text += f" ± {found.margin:.2g} (95% over {found.seeds} seeds): {judged}"
            sentences.append(f"{text}.")
            margins.append(found.margin)
    if (hurting := len(budget.strongest(1))) < count:
        sentences.append(
            f"Noise hurts at only {hurting} of those {count}; the others are where it helps least."
        )
    if None in margins:
        sentences.append(f"Fewer than {SEEDS_FOR_INTERVAL} seeds give no interval, so this may be chance.")
    if split != "test":
        sentences.append(
            "The data has no test split, so the samples that chose the locations also score them."
        )
    return sentences


def protection_method(budget: Budget, protection: Protection) -> str:
    return (
        f"The locations were chosen on the {SPLITS[budget.ranked_on]} set, at the checkpoint's weights. "
        f"Every run trains from the start, and each seed has its own random sets, {protection.plan.draws} "
        "of them. The test set only scores the finished models. An interval is Student's, of the differences "
        "within a seed. All seeds share one split of the data, so it leaves out the luck of that split."
    )


def failures(protection: Protection) -> list[str]:
    return [f"Some runs failed and were left out: {reason}" for reason in protection.failures]
