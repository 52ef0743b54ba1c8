"""What the control without bonds says of a molecule model."""

from collections.abc import Mapping, Sequence

import numpy as np

from qgnn.studies.settings import as_loss, spoken
from qgnn.tasks import Metric

NO_BONDS = "Network without bonds"
_BLIND_CONTROLS = ("Training mean", "Majority class")


def about_bonds(
    metric: Metric, seeds: Sequence[float], controls: Mapping[str, float], model: str, score: float
) -> str:
    """What that control is, its score, and how much of the gain of the ``model`` with bonds it reaches.

    Args:
        seeds: its test score from each seed.
        controls: the test score of every control, by name.
    """
    bare, spread = controls[NO_BONDS], ", from a single seed"
    if len(seeds) > 1:
        spread = f" ± {np.std(seeds, ddof=1):.2g}, the mean and standard deviation of {len(seeds)} seeds"
    text = (
        f"{NO_BONDS} is this model without bond gates or noise: nothing is entangled, so it is classical. "
        f"Its test {spoken(metric)} is {bare:.4g}{spread}."
    )
    if (blind := next((name for name in _BLIND_CONTROLS if name in controls), None)) is None:
        return text
    whole, part = (as_loss(metric, controls[blind] - own) for own in (score, bare))
    baseline = f"the {blind.lower()} ({controls[blind]:.4g})"
    if not whole > 0:
        return f"{text} With bonds, {model} ({score:.4g}) gains nothing over {baseline}."
    share = "all" if part >= whole else f"{part / whole:.0%}" if part > 0 else "none"
    return f"{text} Of the gain of {model} ({score:.4g}) over {baseline}, {share} is reached without bonds."
