"""The figures of a sweep's report: for some curves, a caption and the panels that their runs allow."""

import numpy as np

from qgnn.studies.report import findings, panels
from qgnn.studies.report.curves import SPLITS, Curves, group
from qgnn.studies.report.style import Panel
from qgnn.studies.settings import SIGMA, spoken

_MOST_PANELS = 12

Drawing = tuple[str, list[Panel]]


def scores(curves: Curves) -> Drawing:
    names = _having(curves, *SPLITS, "gen_gap")
    drawn = [panels.measurement(curves, name, controls=name == "test") for name in names]
    caption = f"The gap is how much worse the {spoken(curves[0].scoring.gap)} is in testing than in training."
    if _normalises(curves, "gen_gap"):
        drawn.append(panels.normalised(curves, "gen_gap", beside_purity=True))
        caption += f" Normalised, it is a fraction of each run's value at {curves[0].axis.symbol} = 0."
    return caption, drawn


def other_metrics(curves: Curves) -> Drawing:
    scoring = curves[0].scoring
    names = [f"test_{metric.name}" for metric in scoring.metrics if metric != scoring.primary]
    return _each_of(curves, _having(curves, *names), "The test set in the task's other metrics.")


def logged(curves: Curves) -> Drawing:
    names = dict.fromkeys(name for curve in curves for name in curve.logged)
    return _each_of(curves, _having(curves, *names), "What the module logged, as it stood at the end.")


def _each_of(curves: Curves, names: list[str], caption: str) -> Drawing:
    if len(names) > _MOST_PANELS:
        caption += f" These are the first {_MOST_PANELS} of {len(names)}; the last table has all."
    return caption, [panels.measurement(curves, name, controls=True) for name in names[:_MOST_PANELS]]


def programming(curves: Curves) -> Drawing:
    families = list(group([curve for curve in curves if curve.has("test")], SIGMA).items())
    caption = f"The mean test score over {curves[0].axis.symbol} and σ. The other figures show the lowest σ."
    if len(families) > _MOST_PANELS:
        caption += f" These are the first {_MOST_PANELS} of {len(families)} maps."
    return caption, panels.programming_maps(dict(families[:_MOST_PANELS])) if families else []


def complexity(curves: Curves) -> Drawing:
    drawn = []
    for name in _having(curves, "d_eff", "d_eff_surrogate"):
        drawn.append(panels.measurement(curves, name))
        if any(findings.collapse(curve, name) for curve in curves):
            drawn.append(panels.collapse(curves, name))
    if any(findings.extends_theory(curve) and findings.collapse(curve) for curve in curves):
        drawn.append(panels.against_own_purity(curves))
    circuits = [curve for curve in curves if curve.has("d_eff_circuit")]
    if not all(
        np.allclose(one.values("d_eff_circuit"), one.values("d_eff"), equal_nan=True) for one in circuits
    ):
        drawn.append(panels.measurement(curves, "d_eff_circuit"))
    if len(_having(curves, "d_eff", "gen_gap")) == 2 and curves[0].axis.key:
        drawn.append(panels.gap_against_dimension(curves))
    return "d_eff counts the parameter directions that move the predictions on the training set.", drawn


def gradients(curves: Curves) -> Drawing:
    drawn = panels.gamma_profiles(curves)
    caption = "γᵢ is the root mean square, over the training set, of the prediction's slope in parameter i."
    if drawn:
        caption += " The maps leave out a classical readout."
    if _normalises(curves, "gamma_mean"):
        drawn.append(panels.regimes(curves))
        caption += (
            f" The mean over all parameters is flat above {findings.FLAT_ABOVE} of its value at 0, "
            f"collapsed below {findings.COLLAPSED_BELOW}, and falling between."
        )
    elif _having(curves, "gamma_mean"):
        drawn.append(panels.measurement(curves, "gamma_mean"))
    return caption, drawn


def epochs(curves: Curves) -> Drawing:
    return "The same runs, read at several epochs.", panels.by_epoch(curves, "test")


def _having(curves: Curves, *names: str) -> list[str]:
    return [name for name in names if any(curve.has(name) for curve in curves)]


def _normalises(curves: Curves, name: str) -> bool:
    return any(findings.normalised(curve, name) is not None for curve in curves)
