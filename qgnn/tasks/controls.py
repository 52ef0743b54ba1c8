"""Classical models that a task sets beside a quantum one."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

Predictor = Callable[[Any], np.ndarray]
"""From (samples, features) inputs, dense or sparse, to (samples, outputs) predictions."""
PENALTIES = tuple(float(f"{10 ** (power / 2):.0e}") for power in range(-6, 9))


class Control(NamedTuple):
    """A model whose ``candidates``, by the words for their settings, map (inputs, targets) to a predictor.

    Cross-validation chooses among them. One without ``uses_inputs`` reads only the number of rows.
    """

    name: str
    candidates: Mapping[str, Callable[[Any, np.ndarray], Predictor]]
    uses_inputs: bool = True


def _fit_mean(inputs: Any, targets: np.ndarray) -> Predictor:
    return lambda new: np.tile(targets.mean(axis=0), (new.shape[0], 1))


def _fit_ridge(penalty: float, inputs: Any, targets: np.ndarray) -> Predictor:
    from sklearn.linear_model import Ridge  # slow to import, and most runs have no controls

    model = Ridge(penalty, tol=1e-8).fit(inputs, targets)
    return lambda new: model.predict(new).reshape(new.shape[0], -1)


TRAINING_MEAN = Control("Training mean", {"": _fit_mean}, uses_inputs=False)
RIDGE = Control("Ridge regression", {f"penalty {value:g}": partial(_fit_ridge, value) for value in PENALTIES})
