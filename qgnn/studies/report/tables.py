"""The tables of a sweep's report."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from qgnn.studies.report import findings, style
from qgnn.studies.report.curves import Curve, Summary, summaries_of
from qgnn.studies.report.findings import deviation, mean
from qgnn.studies.report.page import Table, cell
from qgnn.studies.settings import describe, is_seed, spoken
from qgnn.studies.validation.entries import better_than
from qgnn.tasks import Metric, scoring_of

_MOST_POINTS = 200
_SCORES = {"cv": "Held-out", "train": "Train", "test": "Test"}


def optima(curves: Sequence[Curve]) -> Table:
    """Each curve's best test score, how well its place is known, and what it gains on the axis's 0."""
    axis, metric = curves[0].axis, curves[0].scoring.primary
    rows, title = [], _title("Test", metric, summaries_of(curves))
    for curve in curves:
        best, against_zero = findings.optimum(curve), curve.starts_at_zero
        gamma = findings.normalised(curve, "gamma_mean")
        gamma_at_best = math.nan if gamma is None else mean(gamma)[best.point]
        at_edge = not axis.names and len(curve.x) > 1 and best.x in curve.x[[0, -1]] and best.x != 0
        spread = "" if math.isnan(deviation(best.scores)) else f" ± {deviation(best.scores):.2g}"
        interval = () if axis.names else best.interval or ()
        gain = best.gain if best.interval else replace(best.gain, error=math.nan)
        row = {
            "Setting": curve.label,
            "Runs": len(curve.finished),
            f"Best {axis.symbol}": axis.text(best.x) + " (edge of the grid)" * at_edge if axis.key else None,
            "95% interval": " to ".join(dict.fromkeys(map(axis.text, interval))) or None,
            title: cell(best.score) + spread,
            f"At {axis.symbol} = 0": mean(curve.values("test"))[0] if against_zero else None,
            "Better by": gain if against_zero and not math.isnan(gain.fraction) else None,
            "Controls that do better": ", ".join(better_than(metric, best.score, best.controls)) or None,
            "γ regime": None if math.isnan(gamma_at_best) else findings.regime(gamma_at_best),
        }
        rows.append(row)
    return _table(
        rows,
        f"A score is the mean over seeds ± one standard deviation. From {findings.SEEDS_FOR_INTERVAL} seeds "
        "on, an interval holds the best grid value of 95% of their bootstrap resamples, and a gain has the "
        "standard error of its paired differences. Neither covers the choice of data, unless the split was "
        "swept.",
    )


def gate_counts(curves: Sequence[Curve]) -> list[Table]:
    """g beside the fitted g_eff, physical and surrogate. No table if the theory fits no curve."""
    extended = any(map(findings.extends_theory, curves))
    fits = ((one, findings.collapse(one), findings.collapse(one, "d_eff_surrogate")) for one in curves)
    rows = [
        {
            "Setting": curve.label,
            "g": findings.locations(curve),
            "Noiseless d_eff": mean(curve.values("d_eff"))[0],
            "g_eff": physical.g_eff,
            "g_eff at its bound": "yes" if physical.is_at_bound else None,
            "RMS distance": round(physical.distance, 3),
            "Follows s₂": _verdict(physical) if extended else None,
            "Unfitted RMS distance": round(findings.unfitted_distance(curve) or 0, 3) if extended else None,
            "Surrogate g_eff": surrogate and surrogate.g_eff,
            "Surrogate at its bound": "yes" if surrogate and surrogate.is_at_bound else None,
            "Surrogate RMS distance": surrogate and round(surrogate.distance, 3),
        }
        for curve, physical, surrogate in fits
        if physical
    ]
    caption = (
        "g counts the noisy locations. g_eff is the whole number whose s₂(β, g_eff) is nearest to the "
        "normalised d_eff for β ≤ ½, and the distance is what remains between them."
    )
    if extended:
        caption += (
            " For noise that is not uniform, β is the rate that gives g locations the same s₂. A curve "
            f"follows s₂ if it is within {findings.ON_DIAGONAL}. A g_eff at its bound is no fit. The "
            "unfitted distance is from the locations' own s₂."
        )
    return [_table(rows, caption)] if rows else []


def _verdict(fit: findings.Collapse) -> str:
    return "no fit" if fit.is_at_bound else "yes" if fit.is_close else "no"


def points(curves: Sequence[Curve]) -> list[Table]:
    """The mean of every test score and logged value at each point. No table if there are none."""
    axis, summaries = curves[0].axis, summaries_of(curves)
    names = {_title("Test", one, summaries): f"test_{one.name}" for one in curves[0].scoring.shown}
    names |= {name: name for curve in curves for name in curve.logged}
    rows = []
    for curve in curves:
        means = {title: mean(curve.values(name)) for title, name in names.items() if curve.has(name)}
        for point, x in enumerate(curve.x if means else ()):
            own = {title: means[title][point] if title in means else None for title in names}
            rows.append({"Setting": curve.label, axis.symbol: axis.text(x) if axis.key else None} | own)
    more = f" These are the first {_MOST_POINTS} of {len(rows):,} points." * (len(rows) > _MOST_POINTS)
    return [_table(rows[:_MOST_POINTS], f"Means over seeds; results.csv has each run.{more}")] if rows else []


def comparison(
    entries: Sequence[Summary], metric: Metric, runs: Sequence[Summary], caption: str = ""
) -> Table:
    """Models and controls side by side, in ``metric`` and then in the other metrics of these ``runs``.

    Entries that differ only in seeds share a row, with their means.
    """
    columns = {_title(title, metric, runs): f"{key}_{metric.name}" for key, title in _SCORES.items()}
    columns |= {_title("Test", one, runs): f"test_{one.name}" for one in scoring_of(runs[0]).shown}
    alike = defaultdict(list)
    for one in entries:
        grid = {key: value for key, value in one.get("grid", {}).items() if not is_seed(key)}
        alike[one["name"], describe(grid)].append(one)
    rows = []
    for (name, beside), own in alike.items():
        setting = own[0]["setting"] if len({one["setting"] for one in own}) == 1 else "tuned for each seed"
        row = {"Model": name, "For": beside or None, "Setting": setting}
        for title, key in columns.items():
            scores = [one[key] for one in own if one.get(key) is not None]
            row[title] = sum(scores) / len(scores) if scores else None
        rows.append(row)
    return _table(rows, caption)


def _title(split: str, metric: Metric, runs: Sequence[Summary]) -> str:
    return style.with_unit(f"{split} {spoken(metric)}", metric, runs)


def _table(rows: Sequence[Mapping[str, object]], caption: str) -> Table:
    """Leaves out the columns that no row fills."""
    columns = [column for column in rows[0] if any(row[column] is not None for row in rows)]
    return Table(columns, [[row[column] for column in columns] for row in rows], caption)
