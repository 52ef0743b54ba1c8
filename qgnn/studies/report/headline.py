"""A sweep's result in sentences: each curve's best point, and the controls that match it."""

import numpy as np
from scipy.special import stdtrit

from qgnn.studies.report.curves import Curve, Curves, summaries_of
from qgnn.studies.report.findings import collapse, extends_theory, mean, optimum
from qgnn.studies.settings import spoken
from qgnn.studies.validation.bonds import NO_BONDS, about_bonds
from qgnn.studies.validation.entries import against_controls, better_than, unscored

_MOST_LINES, _MOST_METRICS, _MOST_FITS = 6, 4, 8


def best_points(curves: Curves) -> list[str]:
    """A line for each curve that has a test score, or one for all if they are many."""
    tested = [curve for curve in curves if curve.has("test")]
    if len(tested) <= _MOST_LINES:
        return [f"{curve.label}: " * (len(tested) > 1) + _line(curve) for curve in tested]
    metric, optima = tested[0].scoring.primary, [best for best in map(optimum, tested) if best.controls]
    beaten = sum(bool(better_than(metric, best.score, best.controls)) for best in optima)
    return [f"A control beats the best point of {beaten} of the {len(optima)} settings."] if optima else []


def headline(curves: Curves) -> list[str]:
    """The best points, and what a reader must know before quoting them."""
    lines, tested = best_points(curves), [curve for curve in curves if curve.has("test")]
    if tested and tested[0].axis.key:
        lines.append(
            f"The best {tested[0].axis.symbol} is read off the test set, so it only describes this sweep, "
            "and its score is optimistic. To choose the noise without the test set, run qgnn tune."
        )
    if not all(optimum(curve).controls for curve in tested):
        lines.append("Controls are missing, so a classical model may well do better.")
    controls = [control for curve in tested for control in curve.controls()]
    return lines + _bonds(tested) + unscored(summaries_of(controls)) + _distances(curves)


def _bonds(tested: Curves) -> list[str]:
    """A line for each curve that has the control without bonds, set against no noise where it can be."""
    lines = []
    for curve in tested[:_MOST_LINES]:
        is_noiseless = curve.starts_at_zero and not curve.kept_noise
        point, model = (
            (0, "the noiseless model") if is_noiseless else (optimum(curve).point, "the best point")
        )
        controls = {
            one.label: one for one in curve.controls() if np.isfinite(mean(one.values("test"))[point])
        }
        if NO_BONDS in controls:
            entries = {id(row[point]): row[point] for row in controls[NO_BONDS].summaries}
            seeds = [score for one in entries.values() for score in one.get("seeds", ())]
            scores = {name: mean(one.values("test"))[point] for name, one in controls.items()}
            text = about_bonds(curve.scoring.primary, seeds, scores, model, mean(curve.values("test"))[point])
            lines.append(f"{curve.label}: " * (len(tested) > 1) + text)
    return lines


def _distances(curves: Curves) -> list[str]:
    """The test of s₂, where some noise is not uniform."""
    fits = [(curve.label, fit) for curve in curves if (fit := collapse(curve))]
    if not any(map(extends_theory, curves)) or not 0 < len(fits) <= _MOST_FITS:
        return []
    parts = [f"{label}: {f'{fit.distance:.3f}' if not fit.is_at_bound else 'no fit'}" for label, fit in fits]
    return [f"RMS distance of the normalised d_eff from s₂, with g_eff fitted. {'; '.join(parts)}."]


def _line(curve: Curve) -> str:
    best, metric, axis = optimum(curve), curve.scoring.primary, curve.axis
    others = [
        f"{spoken(one)} {mean(curve.values(key))[best.point]:.4g}"
        for one in curve.scoring.shown[: _MOST_METRICS * (2 if curve.scoring.mixed else 1)]
        if one != metric and curve.has(key := f"test_{one.name}")
    ]
    text = f"test {spoken(metric)} is {best.score:.4g}" + f" ({', '.join(others)})" * bool(others)
    text = f"The best {text}, at {axis.symbol} = {axis.text(best.x)}" if axis.key else f"The {text}"
    if curve.starts_at_zero and not best.point:
        text += f": {'more ' * bool(curve.kept_noise)}noise does not help"
        text += ", from a single seed" * int(np.isfinite(best.scores).sum() == 1)
    elif curve.starts_at_zero and best.gain.fraction > 0:
        text += f", against {mean(curve.values('test'))[0]:.4g} at {axis.symbol} = 0"
        seeds = np.isfinite(best.scores - curve.values("test")[:, 0]).sum()
        if seeds == 1:
            text += ", from a single seed"
        elif not best.gain.fraction > stdtrit(seeds - 1, 0.975) * best.gain.error:
            text += ", a difference that the seeds alone could make"
    rivals = f" {against_controls(metric, best.score, best.controls)}" if best.controls else ""
    if curve.starts_at_zero and curve.kept_noise:
        text += f". At {axis.symbol} = 0, {curve.kept_noise} remains"
    return f"{text}.{rivals}"
