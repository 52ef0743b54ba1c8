"""The tasks that data can name."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from qgnn.errors import InputError, check_choice
from qgnn.tasks.controls import RIDGE, TRAINING_MEAN, Control
from qgnn.tasks.scoring import Metric, Scoring

if TYPE_CHECKING:
    from torch import Tensor

TASKS: dict[str, type[Task]] = {}
"""Every task, by the name that ``data.task`` gives it."""


@dataclass(frozen=True)
class Task:
    """What is predicted, and how well. A subclass can be used as ``data.task``, by its ``name``.

    A target goes through ``encode``, and then ``target_range`` is mapped to [−1, 1] if the data is scaled.
    Dataclass fields hold what ``fit`` learns, such as classes, and are saved in checkpoints.

    Example:
        >>> class AbsoluteError(Regression, name="absolute_error"):
        ...     metrics = (Metric("mae", "MAE", unit_power=1),)
        ...     def loss(self, predictions, targets):
        ...         return (predictions[..., 0] - targets).abs().mean(1)
        ...     def scores(self, predictions, targets):
        ...         return {"mae": np.abs(predictions[:, 0] - targets).mean()}
    """

    name: ClassVar[str]
    metrics: ClassVar[tuple[Metric, ...]]
    """The first is the primary one."""
    gap_metric: ClassVar[Metric | None] = None
    """The one that ``gen_gap`` is in, if not the primary."""
    controls: ClassVar[tuple[Control, ...]] = ()

    def __init_subclass__(cls, name: str | None = None) -> None:
        # Never its parent's name, under which a checkpoint would open with the parent's loss.
        cls.name = name or cls.__name__
        TASKS[cls.name] = cls

    @staticmethod
    def named(name: str, **learnt: Any) -> Task:
        check_choice("data.task, unless the module that defines it is imported first,", name, TASKS)
        return TASKS[name](**learnt)

    def as_dict(self) -> dict[str, Any]:
        """The arguments of ``named``."""
        return {"name": self.name, **asdict(self)}

    @property
    def scoring(self) -> Scoring:
        return Scoring(self.name, self.metrics, self.metrics[0], self.gap_metric or self.metrics[0])

    @property
    def n_outputs(self) -> int:
        """The numbers that a model gives for each sample."""
        return 1

    def fit(self, targets: np.ndarray) -> Self:
        """The task for these training targets, which are as the file has them."""
        return self

    def encode(self, targets: np.ndarray) -> np.ndarray:
        """The file's targets as numbers, (samples,) or (samples, targets)."""
        return targets

    def target_range(self, encoded: np.ndarray) -> tuple[float, float]:
        """The values that scaling takes to −1 and 1."""
        return -1.0, 1.0

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        """(samples,) predictions in the file's terms, from unscaled (samples, outputs)."""
        return outputs[:, 0]

    def check_targets(self, targets: Tensor) -> None:
        """Refuses a split's targets if they are not of this task's kind."""
        if targets.ndim != 1:
            raise InputError(f"{self.name} predicts one target; the data has {targets.shape[1]}")

    def start_bias(self, targets: Tensor) -> Tensor | float:
        """The best constant prediction, (outputs,) or one for all, for these training targets."""
        return 0.0

    def loss(self, predictions: Tensor, targets: Tensor) -> Tensor:
        """(members,), from (members, samples, outputs) predictions and (members, samples) targets."""
        raise NotImplementedError

    def scores(self, predictions: np.ndarray, targets: np.ndarray) -> dict[str, float]:
        """Each metric by name, from one model's (samples, outputs) predictions of a whole split."""
        raise NotImplementedError

    def member_scores(self, predictions: Tensor, targets: Tensor) -> dict[str, np.ndarray]:
        """``scores`` as (members,) arrays, from the arguments of ``loss``."""
        pairs = zip(predictions.double().numpy(force=True), targets.cpu(), strict=True)
        each = [self.scores(own, (y.double() if y.is_floating_point() else y).numpy()) for own, y in pairs]
        return {metric.name: np.array([scores[metric.name] for scores in each]) for metric in self.metrics}


class Regression(Task, name="regression"):
    """One number, by the mean squared error."""

    metrics = (Metric("mse", "MSE", unit_power=2, is_mean=True),)
    controls = (TRAINING_MEAN, RIDGE)

    def target_range(self, encoded: np.ndarray) -> tuple[float, float]:
        return float(encoded.min()), float(encoded.max())

    def start_bias(self, targets: Tensor) -> Tensor:
        return targets.double().mean(0)

    def loss(self, predictions: Tensor, targets: Tensor) -> Tensor:
        import torch  # a report reads tasks without it

        targets = targets.unsqueeze(2).to(predictions.dtype)
        return torch.nn.functional.mse_loss(predictions, targets, reduction="none").mean((1, 2))

    def scores(self, predictions: np.ndarray, targets: np.ndarray) -> dict[str, float]:
        return {"mse": float(np.mean((predictions[:, 0] - targets) ** 2))}


def scoring_of(summary: Mapping[str, Any]) -> Scoring:
    """That of a run, from its summary alone, so that its task's code is not needed."""
    if not (saved := summary.get("scoring")):
        return Regression().scoring
    metrics = tuple(Metric(**metric) for metric in saved["metrics"])
    return Scoring(saved["task"], metrics, Metric(**saved["primary"]), Metric(**saved["gap"]))
