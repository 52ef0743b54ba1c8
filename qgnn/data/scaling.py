"""Min-max scaling of a table, kept as plain data so that a checkpoint can carry it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from qgnn.tasks import Regression, Task


@dataclass(frozen=True)
class Scaling:
    """Maps each feature's training range to [0, π] and each target's to [−1, 1].

    A column that is constant in training tells the model nothing, so it maps to 0 whatever its value.
    With ``clip``, a feature beyond its range is held at the edge, since an angle would wrap around.
    ``categories`` has the labels of each category column, whose indicators are the last of the ``features``.
    ``column_order`` then has all input columns as the file had them.
    """

    features: list[str]
    feature_low: list[float]
    feature_high: list[float]
    target_low: float | list[float]
    target_high: float | list[float]
    clip: bool = False
    categories: dict[str, list[str]] = field(default_factory=dict)
    column_order: list[str] = field(default_factory=list)

    @classmethod
    def fit(
        cls, names: Sequence[str], features: Any, targets: Any, clip: bool = False, task: Task | None = None
    ) -> Self:
        """From (rows, features) values and encoded targets, whose range is the task's to choose."""
        low, high = features.min(axis=0).tolist(), features.max(axis=0).tolist()
        return cls(list(names), low, high, *(task or Regression()).target_range(targets), clip)

    def refit(self, features: np.ndarray, targets: np.ndarray, task: Task) -> Self:
        """The scaling of other rows of the same columns."""
        ranges = self.fit(self.features, features, targets, self.clip, task)
        return replace(ranges, categories=self.categories, column_order=self.column_order)

    @property
    def columns(self) -> list[str]:
        """The file's input columns."""
        return self.column_order or self.features

    @property
    def number_columns(self) -> list[str]:
        """The ``features`` that are columns of the file."""
        return [name for name in self.columns if name not in self.categories]

    @property
    def edges(self) -> np.ndarray:
        """(2, features + targets): the lowest and the highest training values, the targets' last."""
        low, high = (
            np.append(self.feature_low, self.target_low),
            np.append(self.feature_high, self.target_high),
        )
        return np.array([low, high])

    def scale_features(self, features: np.ndarray) -> np.ndarray:
        span = np.subtract(self.feature_high, self.feature_low)
        scaled = (features - self.feature_low) / np.where(span > 0, span, np.inf) * np.pi
        return scaled.clip(0, np.pi) if self.clip else scaled

    def unscale_features(self, scaled: np.ndarray) -> np.ndarray:
        return scaled / np.pi * np.subtract(self.feature_high, self.feature_low) + self.feature_low

    def outside(self, features: np.ndarray) -> np.ndarray:
        """Whether each of the (rows, features) values lies beyond the training range."""
        return (features < self.feature_low) | (features > self.feature_high)

    def outside_columns(self, features: np.ndarray) -> np.ndarray:
        """(rows, columns): whether a number is beyond its range, or a category is none of the known ones."""
        start = len(self.number_columns)
        found = dict(zip(self.number_columns, self.outside(features).T, strict=False))
        for name, labels in self.categories.items():
            found[name] = ~features[:, start : start + len(labels)].any(axis=1)
            start += len(labels)
        return np.column_stack([found[name] for name in self.columns])

    def scale_targets(self, targets: np.ndarray) -> np.ndarray:
        return (targets - self._target_centre) / self.target_radius if self._moves_targets else targets

    def unscale_targets(self, scaled: np.ndarray) -> np.ndarray:
        return scaled * self.target_radius + self._target_centre if self._moves_targets else scaled

    @property
    def _moves_targets(self) -> bool:
        """False for classes, whose numbers must stay whole."""
        return (self.target_low, self.target_high) != (-1, 1)

    @cached_property
    def _target_centre(self) -> Any:
        return np.add(self.target_low, self.target_high) / 2

    @cached_property
    def target_radius(self) -> Any:
        """One scaled unit of the target in its own units: a number, or (targets,) for several."""
        radius = np.subtract(self.target_high, self.target_low) / 2
        return np.where(radius > 0, radius, 1.0)[()]
