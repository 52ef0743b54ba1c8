"""Predicting one of two or more classes."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from qgnn.errors import InputError
from qgnn.reading.labels import distinct_labels, label_key
from qgnn.reading.reader import listed
from qgnn.tasks.controls import Control, classifiers
from qgnn.tasks.scoring import Metric
from qgnn.tasks.task import Task

if TYPE_CHECKING:
    from torch import Tensor

_CROSS_ENTROPY = Metric("loss", "Cross-entropy", is_mean=True)


@dataclass(frozen=True)
class Classification(Task, name="classification"):
    """One of the ``classes``, by the cross-entropy in nats. A model gives a logit for each class.

    The target that it trains on is the class's position. With two classes, a user's module may give one
    logit, that of the second. ``auc`` is the mean of each class against the rest, over those in the split.

    Example:
        >>> task = Classification().fit(np.array(["yes", "no", "Yes ", "yes"]))
        >>> task.classes, task.encode(np.array(["YES", "no"])), task.decode(np.array([[2.0, 0.0]])).tolist()
        (('no', 'yes'), array([1, 0]), ['no'])
    """

    classes: tuple[str, ...] = ()
    metrics = (
        Metric("accuracy", "Accuracy", higher_is_better=True, is_mean=True),
        Metric("auc", "AUC", higher_is_better=True),
        _CROSS_ENTROPY,
    )
    gap_metric = _CROSS_ENTROPY
    takes_labels = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "classes", tuple(map(str, self.classes)))

    @cached_property
    def controls(self) -> tuple[Control, ...]:  # type: ignore[override]
        return classifiers(self.n_outputs)

    @property
    def n_outputs(self) -> int:
        return len(self.classes)

    @property
    def n_effective_outputs(self) -> int:
        return 1 if self.n_outputs == 2 else self.n_outputs

    def effective_outputs(self, outputs: Tensor) -> Tensor:
        """The logits less their mean, since a shift of all changes nothing. Of two, the one difference."""
        if outputs.shape[-1] > 2:
            return outputs - outputs.mean(-1, keepdim=True)
        return outputs if outputs.shape[-1] == 1 else outputs[..., 1:] - outputs[..., :1]

    def fit(self, targets: np.ndarray) -> Self:
        if targets.ndim != 1:
            raise InputError(f"classification predicts one target; the data has {targets.shape[1]}")
        classes = self.classes or distinct_labels(Counter(map(str, targets.tolist())))
        if len(classes) < 2:
            raise InputError(
                f"the training rows hold only one class, {listed(classes)}; it takes two or more"
            )
        return replace(self, classes=tuple(classes))

    def for_encoded(self, targets: np.ndarray) -> Self:
        if self.classes:
            return self
        labels = np.unique(targets)
        if len(labels) > 1 and not np.array_equal(labels, np.arange(len(labels))):
            raise InputError(
                "a datamodule's training labels must be 0, 1, 2 and so on, with none left out; "
                f"got {listed([f'{label:g}' for label in labels], 10)}"
            )
        return self.fit(targets.astype(np.int64))

    def encode(self, targets: np.ndarray) -> np.ndarray:
        return np.array([self.position(str(label)) for label in targets.tolist()], np.int64)

    def position(self, label: str) -> int:
        """Of a label among the ``classes``, whatever its letter case and spacing."""
        if (position := self._positions.get(label_key(label))) is None:
            raise InputError(
                f"the class {listed([label])} is in no training row; those hold {listed(self.classes)}"
            )
        return position

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {label_key(label): position for position, label in enumerate(self.classes)}

    def strata(self, targets: np.ndarray) -> np.ndarray:
        return np.asarray(targets).astype(np.int64)

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        return np.array(self.classes, object)[_log_probabilities(outputs).argmax(axis=1)]

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        """(samples, classes), from (samples, outputs) logits."""
        return np.exp(_log_probabilities(outputs))

    def prediction_columns(self, outputs: np.ndarray) -> dict[str, np.ndarray]:
        each = zip(self.classes, self.probabilities(outputs).T, strict=True)
        return super().prediction_columns(outputs) | {f"probability_{name}": own for name, own in each}

    def check_targets(self, targets: Tensor) -> None:
        super().check_targets(targets)
        if len(others := targets[(targets < 0) | (targets >= self.n_outputs) | (targets != targets.long())]):
            raise InputError(
                f"the labels of {self.n_outputs} classes must be whole numbers from 0 to "
                f"{self.n_outputs - 1}; the data holds {others[0].item():g}"
            )

    def check_outputs(self, count: int) -> None:
        if (count, self.n_outputs) != (1, 2):
            super().check_outputs(count)

    def start_bias(self, targets: Tensor) -> Tensor:
        logs = targets.long().bincount(minlength=self.n_outputs).clamp(min=1).double().log()
        return logs - logs.mean()

    def loss(self, predictions: Tensor, targets: Tensor) -> Tensor:
        if predictions.shape[2] == 1:
            predictions = predictions * predictions.new_tensor([0, 1])
        return -predictions.log_softmax(2).gather(2, targets.long().unsqueeze(2)).mean((1, 2))

    def scores(self, predictions: np.ndarray, targets: np.ndarray) -> dict[str, float]:
        # scikit-learn's checks of its arguments cost a hundred times these sums, for each member and split.
        logs, targets = _log_probabilities(predictions), targets.astype(np.int64)
        present = np.flatnonzero(np.bincount(targets))
        if len(present) < 2:
            areas = [math.nan]
        elif logs.shape[1] == 2:
            areas = [_area_under_roc(logs[:, 1] - logs[:, 0], targets == 1)]
        else:
            areas = [_area_under_roc(logs[:, label], targets == label) for label in present]
        return {
            "accuracy": float(np.mean(logs.argmax(axis=1) == targets)),
            "auc": sum(areas) / len(areas),
            "loss": float(-logs[np.arange(len(targets)), targets].mean()),
        }


def _log_probabilities(logits: np.ndarray) -> np.ndarray:
    logits = logits * [0, 1] if logits.shape[1] == 1 else logits
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def _area_under_roc(scores: np.ndarray, is_positive: np.ndarray) -> float:
    """The share of (positive, negative) pairs in the right order. A tie counts half."""
    positives, negatives = scores[is_positive], np.sort(scores[~is_positive])
    below = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    return float(below.sum() / (2 * len(positives) * len(negatives)))
