"""Predicting one number, or several."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from qgnn.errors import InputError
from qgnn.tasks.controls import FOREST, RIDGE, TRAINING_MEAN, allowing_gaps
from qgnn.tasks.scoring import Metric
from qgnn.tasks.targets import NamedTargets, mean_over_labels, mean_where
from qgnn.tasks.task import TargetScaling, Task

if TYPE_CHECKING:
    from torch import Tensor

_MSE = Metric("mse", "MSE", unit_power=2, is_mean=True)
_OF_EACH_TARGET = (
    Metric("rmse", "RMSE", unit_power=1, own_units=True),
    Metric("mae", "MAE", unit_power=1, own_units=True, is_mean=True),
    Metric("r2", "R²", higher_is_better=True),
)


@dataclass(frozen=True)
class Regression(NamedTargets, Task, name="regression"):
    """Numbers, by the mean squared error. ``targets`` names them if there are several.

    With several, each metric is a mean over the targets, and each has its own ``rmse``, ``mae`` and ``r2``.
    A NaN among several targets is a missing label, which counts in no loss or metric.

    Example:
        >>> [metric.name for metric in Regression(("gap", "log P")).metrics]
        ['mse', 'rmse', 'mae', 'r2', 'rmse_gap', 'rmse_log_P', 'mae_gap', 'mae_log_P', 'r2_gap', 'r2_log_P']
    """

    targets: tuple[str, ...] = ()
    controls = tuple(map(allowing_gaps, (TRAINING_MEAN, RIDGE, FOREST)))

    def __post_init__(self) -> None:
        object.__setattr__(self, "targets", tuple(self.targets) if len(self.targets) > 1 else ())

    @cached_property
    def metrics(self) -> tuple[Metric, ...]:  # type: ignore[override]
        if not self.targets:
            return _MSE, *_OF_EACH_TARGET
        # Batches differ in how many labels they have, so none is a mean over them.
        metrics = [replace(metric, is_mean=False) for metric in (_MSE, *_OF_EACH_TARGET)]
        return *metrics, *self._of_each_target(metrics[1:])

    @property
    def n_outputs(self) -> int:
        return len(self.targets) or 1

    def fit(self, targets: np.ndarray) -> Self:
        if targets.ndim == 1 or self.targets:
            return self
        return replace(self, targets=tuple(map(str, range(targets.shape[1]))))

    def for_encoded(self, targets: np.ndarray) -> Self:
        return Regression.fit(self, targets)

    def check_outputs(self, count: int) -> None:
        if count > self.n_outputs == 1:
            raise InputError(
                f"regression needs 1 output a sample; the model gives {count}. "
                "If the targets are classes, set data.task to classification"
            )
        super().check_outputs(count)

    def target_range(self, encoded: np.ndarray) -> tuple[Any, Any]:
        return np.nanmin(encoded, 0).astype(float).tolist(), np.nanmax(encoded, 0).astype(float).tolist()

    def prediction_columns(self, outputs: np.ndarray) -> dict[str, np.ndarray]:
        if not self.targets:
            return super().prediction_columns(outputs)
        return {f"prediction_{name}": column for name, column in zip(self.targets, outputs.T, strict=True)}

    def start_bias(self, targets: Tensor) -> Tensor:
        return targets.double().nanmean(0)

    def loss(self, predictions: Tensor, targets: Tensor) -> Tensor:
        import torch  # a report reads tasks without it

        targets = targets.reshape(predictions.shape).to(predictions.dtype)
        if predictions.shape[2] > 1:
            return mean_over_labels(torch.nn.functional.mse_loss, predictions, targets)
        return torch.nn.functional.mse_loss(predictions, targets, reduction="none").mean((1, 2))

    def scores(self, predictions: np.ndarray, targets: np.ndarray) -> dict[str, float]:
        # scikit-learn's checks of its arguments cost a hundred times these sums, for each member and split.
        targets = targets.reshape(predictions.shape)
        known = ~np.isnan(targets)
        counts = known.sum(axis=0)
        divisors = np.where(counts, counts, np.nan)
        errors, shifted = (
            np.where(known, own - targets, 0) for own in (predictions, np.fmin.reduce(targets))
        )
        squares = np.square(errors).sum(axis=0) / divisors
        spread = np.square((shifted - shifted.sum(axis=0) / divisors) * known).sum(axis=0) / divisors
        each = {
            "rmse": np.sqrt(squares),
            "mae": np.abs(errors).sum(axis=0) / divisors,
            "r2": 1 - squares / np.where(spread > 0, spread, np.nan),
        }
        means = {name: mean_where(own, counts > 0) for name, own in {"mse": squares, **each}.items()}
        return means | {"r2": mean_where(each["r2"], counts > 1)} | self._by_target(each)

    def rescaled(
        self,
        scores: Mapping[str, float],
        metric: Metric,
        old: TargetScaling | None,
        new: TargetScaling | None,
    ) -> float:
        if not (self.targets and metric.name == _MSE.name and new):
            return super().rescaled(scores, metric, old, new)
        errors = np.array([scores[f"rmse_{key}"] for key in self._keys])
        return mean_where((errors / new.target_radius) ** 2, ~np.isnan(errors))
