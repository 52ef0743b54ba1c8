"""Predicting one number, or several."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from qgnn.errors import InputError
from qgnn.tasks.controls import FOREST, RIDGE, TRAINING_MEAN
from qgnn.tasks.scoring import Metric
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
class Regression(Task, name="regression"):
    """Numbers, by the mean squared error. ``targets`` names them if there are several.

    With several, ``rmse``, ``mae`` and ``r2`` are means over the targets, and each has its own as well.

    Example:
        >>> [metric.name for metric in Regression(("gap", "log P")).metrics]
        ['mse', 'rmse', 'mae', 'r2', 'rmse_gap', 'rmse_log_P', 'mae_gap', 'mae_log_P', 'r2_gap', 'r2_log_P']
    """

    targets: tuple[str, ...] = ()
    controls = (TRAINING_MEAN, RIDGE, FOREST)

    def __post_init__(self) -> None:
        object.__setattr__(self, "targets", tuple(self.targets) if len(self.targets) > 1 else ())

    @cached_property
    def metrics(self) -> tuple[Metric, ...]:  # type: ignore[override]
        each = (
            replace(metric, name=f"{metric.name}_{key}", label=f"{metric.label} of {target}")
            for metric in _OF_EACH_TARGET
            for key, target in zip(self._keys, self.targets, strict=True)
        )
        return _MSE, *_OF_EACH_TARGET, *each

    @cached_property
    def _keys(self) -> list[str]:
        """The targets' names as parts of a metric's, or their positions if two would be alike."""
        keys = [re.sub(r"\W+", "_", target).strip("_") for target in self.targets]
        return keys if all(keys) and len(set(keys)) == len(keys) else list(map(str, range(len(keys))))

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
        return encoded.min(axis=0).astype(float).tolist(), encoded.max(axis=0).astype(float).tolist()

    def prediction_columns(self, outputs: np.ndarray) -> dict[str, np.ndarray]:
        if not self.targets:
            return super().prediction_columns(outputs)
        return {f"prediction_{name}": column for name, column in zip(self.targets, outputs.T, strict=True)}

    def check_targets(self, targets: Tensor) -> None:
        if targets.ndim > 2 or (count := targets[0].numel()) != self.n_outputs:
            found = f"shape {tuple(targets.shape)}" if targets.ndim > 2 else count
            raise InputError(f"the model predicts {self.n_outputs} target(s); the data has {found}")

    def start_bias(self, targets: Tensor) -> Tensor:
        return targets.double().mean(0)

    def loss(self, predictions: Tensor, targets: Tensor) -> Tensor:
        import torch  # a report reads tasks without it

        targets = targets.reshape(predictions.shape).to(predictions.dtype)
        return torch.nn.functional.mse_loss(predictions, targets, reduction="none").mean((1, 2))

    def scores(self, predictions: np.ndarray, targets: np.ndarray) -> dict[str, float]:
        # scikit-learn's checks of its arguments cost a hundred times these sums, for each member and split.
        targets, count = targets.reshape(predictions.shape), len(targets)
        errors, shifted = predictions - targets, targets - targets[0]
        squares = np.square(errors).sum(axis=0)
        spread = np.square(shifted - shifted.sum(axis=0) / count).sum(axis=0)
        each = {
            "rmse": np.sqrt(squares / count).tolist(),
            "mae": (np.abs(errors).sum(axis=0) / count).tolist(),
            "r2": (1 - squares / np.where(spread > 0, spread, np.nan)).tolist(),
        }
        scores = {"mse": float(squares.sum() / errors.size)}
        for name, values in each.items():
            scores[name] = sum(values) / len(values)
            scores |= {f"{name}_{key}": value for key, value in zip(self._keys, values, strict=False)}
        return scores

    def rescaled(
        self,
        scores: Mapping[str, float],
        metric: Metric,
        old: TargetScaling | None,
        new: TargetScaling | None,
    ) -> float:
        if not (self.targets and metric == _MSE and new):
            return super().rescaled(scores, metric, old, new)
        errors = np.array([scores[f"rmse_{key}"] for key in self._keys])
        return float(np.mean((errors / new.target_radius) ** 2))
