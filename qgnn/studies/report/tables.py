"""The tables of a sweep's report."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from qgnn.studies.report import findings
from qgnn.studies.report.curves import Curve
from qgnn.studies.report.findings import deviation, mean
from qgnn.studies.report.page import Table, cell
from qgnn.studies.settings import describe
from qgnn.tasks import Metric


def optima(curves: Sequence[Curve]) -> Table:
    """Each curve's best test score, how well its place is known, and what it gains on the axis's 0."""
    axis, metric = curves[0].axis, curves[0].scoring.primary
    rows = []
    for curve in curves:
        best, against_zero = findings.optimum(curve), curve.starts_at_zero
        gamma = findings.normalised(curve, "gamma_mean")
        gamma_at_best = math.nan if gamma is None else mean(gamma)[best.point]
        at_edge = not axis.names and len(curve.x) > 1 and best.x in curve.x[[0, -1]] and best.x != 0
        spread = "" if math.isnan(deviation(best.scores)) else f" ± {deviation(best.scores):.2g}"
        interval = () if axis.names else best.interval or ()
        row = {
            "Setting": curve.label,
            "Runs": len(curve.finished),
            f"Best {axis.symbol}": axis.text(best.x) + " (edge of the grid)" * at_edge if axis.key else None,
            "95% interval": " to ".join(dict.fromkeys(map(axis.text, interval))) or None,
            f"Test {metric.label}": cell(float(mean(best.scores))) + spread,
            f"At {axis.symbol} = 0": mean(curve.values("test"))[0] if against_zero else None,
            "Better by": best.gain if against_zero and not math.isnan(best.gain.fraction) else None,
            "γ regime": None if math.isnan(gamma_at_best) else findings.regime(gamma_at_best),
        }
        rows.append(row)
    return _table(
        rows,
        "A score is the mean over seeds ± one standard deviation. With several seeds, the interval holds "
        "the best grid value of 95% of their bootstrap resamples, and a gain has the standard error of its "
        "paired differences. Neither covers the choice of data, unless the split was swept.",
    )


def gate_counts(curves: Sequence[Curve]) -> list[Table]:
    """g beside the fitted g_eff, physical and surrogate. No table if the theory fits no curve."""
    fits = ((one, findings.collapse(one), findings.collapse(one, "d_eff_surrogate")) for one in curves)
    rows = [
        {
            "Setting": curve.label,
            "g": findings.locations(curve),
            "Noiseless d_eff": mean(curve.values("d_eff"))[0],
            "g_eff": physical.g_eff,
            "RMS distance": round(physical.distance, 3),
            "Surrogate g_eff": surrogate and surrogate.g_eff,
            "Surrogate RMS distance": surrogate and round(surrogate.distance, 3),
        }
        for curve, physical, surrogate in fits
        if physical
    ]
    caption = (
        "g counts the noisy locations. g_eff is the whole number whose s₂(β, g_eff) is nearest to the "
        "normalised d_eff for β ≤ ½, and the distance is what remains between them."
    )
    return [_table(rows, caption)] if rows else []


def comparison(entries: Sequence[Mapping[str, Any]], metric: Metric, caption: str = "") -> Table:
    """Models and controls side by side."""
    scores = {"cv": "Held-out", "train": "Train", "test": "Test"}
    rows = [
        {"Model": entry["name"], "Data": describe(entry.get("data", {})) or None, "Setting": entry["setting"]}
        | {f"{title} {metric.label}": entry.get(f"{key}_{metric.name}") for key, title in scores.items()}
        for entry in entries
    ]
    return _table(rows, caption)


def _table(rows: Sequence[Mapping[str, object]], caption: str) -> Table:
    """Leaves out the columns that no row fills."""
    columns = [column for column in rows[0] if any(row[column] is not None for row in rows)]
    return Table(columns, [[row[column] for column in columns] for row in rows], caption)
