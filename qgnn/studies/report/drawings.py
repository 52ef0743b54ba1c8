"""The figures of a sweep's report: for some curves, a caption and the panels that their runs allow."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from qgnn.studies.report import findings, panels
from qgnn.studies.report.curves import SPLITS, Curves, group
from qgnn.studies.report.style import Panel
from qgnn.studies.settings import SIGMA, describe, is_seed

_MOST_MAPS = 12

Controls = Sequence[Mapping[str, Any]]
Drawing = tuple[str, list[Panel]]


def scores(curves: Curves, controls: Controls) -> Drawing:
    levels = _levels(controls, f"test_{curves[0].scoring.primary.name}")
    drawn = [
        panels.measurement(curves, name, levels=levels if name == "test" else {})
        for name in _having(curves, *SPLITS, "gen_gap")
    ]
    caption = f"The gap is how much worse the {curves[0].scoring.gap.label} is in testing than in training."
    if _normalises(curves, "gen_gap"):
        drawn.append(panels.normalised(curves, "gen_gap", beside_purity=True))
        caption += f" Normalised, it is a fraction of each run's value at {curves[0].axis.symbol} = 0."
    return caption, drawn


def _levels(controls: Controls, key: str) -> dict[str, float]:
    """Each control's score, averaged over split seeds. Other swept data leaves no one level to draw."""
    scores, data = defaultdict(list), set()
    for entry in controls:
        data.add(
            describe({name: value for name, value in entry.get("data", {}).items() if not is_seed(name)})
        )
        if entry[key] is not None:
            scores[entry["name"]].append(entry[key])
    return {name: float(np.mean(values)) for name, values in scores.items()} if len(data) == 1 else {}


def programming(curves: Curves) -> Drawing:
    families = list(group([curve for curve in curves if curve.has("test")], SIGMA).items())
    caption = f"The mean test score over {curves[0].axis.symbol} and σ. The other figures show the lowest σ."
    if len(families) > _MOST_MAPS:
        caption += f" These are the first {_MOST_MAPS} of {len(families)} maps."
    return caption, panels.programming_maps(dict(families[:_MOST_MAPS])) if families else []


def complexity(curves: Curves) -> Drawing:
    drawn = []
    for name in _having(curves, "d_eff", "d_eff_surrogate"):
        drawn.append(panels.measurement(curves, name))
        if any(findings.collapse(curve, name) for curve in curves):
            drawn.append(panels.collapse(curves, name))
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
