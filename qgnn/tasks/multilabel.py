"""Predicting several targets that are each yes or no."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from qgnn.errors import InputError
from qgnn.tasks.classification import Classification
from qgnn.tasks.controls import yes_or_no_classifiers
from qgnn.tasks.scoring import Metric
from qgnn.tasks.targets import NamedTargets, mean_over_labels, mean_where
from qgnn.tasks.task import Task

if TYPE_CHECKING:
    from torch import Tensor

_AUC, _CROSS_ENTROPY = Metric("auc", "AUC", higher_is_better=True), Metric("loss", "Cross-entropy")
_MEANS = (_AUC, Metric("accuracy", "Accuracy", higher_is_better=True), _CROSS_ENTROPY)
_ONE_TARGET = Classification(("0", "1"))


@dataclass(frozen=True)
class MultiLabel(NamedTargets, Task, name="multilabel"):
    """Several ``targets`` of 1 or 0, or NaN for a missing label, by the cross-entropy in nats.

    A model gives one logit for each, that of 1. Each metric is a mean over the targets for which it is
    defined, and each target has its own ``auc``.

    Example:
        >>> task = MultiLabel(("toxic", "bitter"))
        >>> scores = task.scores(np.array([[2.0, 1.0], [-1.0, 3.0]]), np.array([[1, 1], [0, np.nan]]))
        >>> scores["auc_toxic"], scores["auc_bitter"], scores["auc"]
        (1.0, nan, 1.0)
    """

    targets: tuple[str, ...] = ()
    gap_metric = _CROSS_ENTROPY
    controls = yes_or_no_classifiers()

    def __post_init__(self) -> None:
        object.__setattr__(self, "targets", tuple(self.targets))

    @cached_property
    def metrics(self) -> tuple[Metric, ...]:  # type: ignore[override]
        return *_MEANS, *self._of_each_target([_AUC])

    @property
    def n_outputs(self) -> int:
        return len(self.targets)

    def fit(self, targets: np.ndarray) -> Self:
        if targets.ndim != 2:
            raise InputError("multilabel needs several targets; for one, set data.task to classification")
        return self if self.targets else replace(self, targets=tuple(map(str, range(targets.shape[1]))))

    for_encoded = fit

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """Each row's rarest label, so that the few actives of an assay reach every split."""
        has = np.hstack([targets == 1, targets == 0])
        return np.unique(np.where(has, has.sum(axis=0), np.inf).argmin(axis=1), return_inverse=True)[1]

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        """(samples, targets) chances of 1, from (samples, targets) logits."""
        return np.exp(-np.logaddexp(0, -outputs))

    def prediction_columns(self, outputs: np.ndarray) -> dict[str, np.ndarray]:
        kinds = {"prediction": (outputs > 0).astype(int), "probability": self.probabilities(outputs)}
        return {
            f"{kind}_{name}": values[:, target]
            for target, name in enumerate(self.targets)
            for kind, values in kinds.items()
        }

    def check_targets(self, targets: Tensor) -> None:
        super().check_targets(targets)
        if len(others := targets[(targets != 0) & (targets != 1) & ~targets.isnan()]):
            raise InputError(f"multilabel targets must be 1, 0 or NaN; the data holds {others[0].item():g}")

    def start_bias(self, targets: Tensor) -> Tensor:
        yes, no = ((targets == label).sum(0).clamp(min=1).double() for label in (1, 0))
        return (yes / no).log()

    def loss(self, predictions: Tensor, targets: Tensor) -> Tensor:
        import torch  # a report reads tasks without it

        return mean_over_labels(torch.nn.functional.binary_cross_entropy_with_logits, predictions, targets)

    def scores(self, predictions: np.ndarray, targets: np.ndarray) -> dict[str, float]:
        known, each = ~np.isnan(targets), {metric.name: np.full(self.n_outputs, np.nan) for metric in _MEANS}
        for target in np.flatnonzero(known.any(axis=0)):
            rows = known[:, target]
            for name, score in _ONE_TARGET.scores(
                predictions[rows, target, None], targets[rows, target]
            ).items():
                each[name][target] = score
        means = {name: mean_where(values, ~np.isnan(values)) for name, values in each.items()}
        return means | self._by_target({"auc": each["auc"]})
