"""The tables of a sweep's report."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from qgnn.studies.report import findings
from qgnn.studies.report.curves import Curve, describe
from qgnn.studies.report.findings import mean
from qgnn.studies.report.page import Table, cell


def optima(curves: Sequence[Curve]) -> Table:
    """Each curve's lowest test MSE, how well its place is known, and what it gains on no noise."""
    axis = curves[0].axis
    rows = []
    for curve in curves:
        best, against_zero = findings.optimum(curve), curve.starts_noiseless
        gamma = findings.normalised(curve, "gamma_mean")
        gamma_at_best = math.nan if gamma is None else mean(gamma)[best.point]
        at_edge = not axis.names and len(curve.x) > 1 and best.x in (curve.x[0] or None, curve.x[-1])
        spread = "" if math.isnan(best.deviation) else f" ± {best.deviation:.2g}"
        rows.append(
            {
                "Setting": curve.label,
                "Runs": len(curve.finished),
                f"Best {axis.symbol}": axis.text(best.x) + " (edge of the grid)" * at_edge
                if axis.key
                else None,
                "95% interval": _interval(curve, best),
                "Test MSE": cell(best.mse) + spread,
                f"At {axis.symbol} = 0": mean(curve.values("test_mse"))[0] if against_zero else None,
                "Lower by": best.gain if against_zero and not math.isnan(best.gain.fraction) else None,
                "γ regime": None if math.isnan(gamma_at_best) else findings.regime(gamma_at_best),
            }
        )
    return _table(
        rows,
        "Test MSE is the mean over seeds ± one standard deviation. With several seeds, the interval holds "
        "the best grid value of 95% of their bootstrap resamples, and a gain has the standard error of its "
        "paired differences. Neither covers the choice of data, unless the split was swept.",
    )


def gate_counts(curves: Sequence[Curve]) -> Table:
    """g beside the fitted g_eff, physical and surrogate."""
    rows = []
    for curve in curves:
        physical, surrogate = findings.collapse(curve), findings.collapse(curve, "d_eff_surrogate")
        rows.append(
            {
                "Setting": curve.label,
                "g": findings.locations(curve),
                "Noiseless d_eff": mean(curve.values("d_eff"))[0],
                "g_eff": physical and physical.g_eff,
                "RMS distance": physical and round(physical.distance, 3),
                "Surrogate g_eff": surrogate and surrogate.g_eff,
                "Surrogate RMS distance": surrogate and round(surrogate.distance, 3),
            }
        )
    return _table(
        rows,
        "g counts the noisy locations. g_eff is the whole number whose s₂(β, g_eff) is nearest to the "
        "normalised d_eff for β ≤ ½, and the distance is what remains between them.",
    )


def controls(entries: Sequence[Mapping[str, Any]]) -> Table:
    rows = [
        {
            "Control": entry["name"],
            "Data": describe(entry.get("data") or {}) or None,
            "Setting": entry.get("setting") or None,
            "Cross-validated MSE": entry.get("cv_mse"),
            "Training MSE": entry.get("train_mse"),
            "Test MSE": entry.get("test_mse"),
        }
        for entry in entries
    ]
    return _table(
        rows,
        "On the same splits as the runs. They show whether noise does more than an ordinary regulariser.",
    )


def _interval(curve: Curve, best: findings.Optimum) -> str | None:
    if best.interval is None or curve.axis.names:
        return None
    return " to ".join(dict.fromkeys(map(curve.axis.text, best.interval)))


def _table(rows: Sequence[Mapping[str, object]], caption: str) -> Table:
    """Leaves out the columns that no row fills."""
    columns = [column for column in rows[0] if any(row[column] is not None for row in rows)]
    return Table(columns, [[row[column] for column in columns] for row in rows], caption)
