"""What every task provides, and the names by which data chooses one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

import numpy as np

from qgnn.errors import InputError, check_choice
from qgnn.tasks.controls import Control
from qgnn.tasks.scoring import Metric, Scoring

if TYPE_CHECKING:
    from torch import Tensor

TASKS: dict[str, type[Task]] = {}
"""Every task, by the name that ``data.task`` gives it."""


class TargetScaling(Protocol):
    """The part of ``qgnn.data.Scaling`` that scores depend on."""

    @property
    def target_radius(self) -> Any: ...

    def unscale_targets(self, scaled: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class Task:
    """What is predicted, and how well. A subclass can be used as ``data.task``, by its ``name``.

    A target goes through ``encode``, and then ``target_range`` is mapped to [−1, 1] if the data is scaled.
    Dataclass fields hold what ``fit`` learns, such as classes, and are saved in checkpoints.

    Example:
        >>> from qgnn.tasks import Regression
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
    takes_labels: ClassVar[bool] = False
    """Whether a file's targets reach ``fit`` and ``encode`` as text, and are split class by class."""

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

    @property
    def n_effective_outputs(self) -> int:
        return self.n_outputs

    def effective_outputs(self, outputs: Tensor) -> Tensor:
        """(..., n_effective_outputs): the linear map of (..., outputs) whose Jacobian gives d_eff and γ."""
        return outputs

    def fit(self, targets: np.ndarray) -> Self:
        """The task for these training targets, which are as the file has them."""
        return self

    def for_encoded(self, targets: np.ndarray) -> Self:
        """The task for a user's datamodule, whose targets are already as the model takes them."""
        return self

    def encode(self, targets: np.ndarray) -> np.ndarray:
        """The file's targets as numbers, (samples,) or (samples, targets)."""
        return targets

    def strata(self, targets: np.ndarray) -> np.ndarray | None:
        """(samples,) class numbers of encoded targets, which folds keep in proportion, or None."""
        return None

    def target_range(self, encoded: np.ndarray) -> tuple[Any, Any]:
        """The values that scaling takes to −1 and 1: two numbers, or for several targets two lists."""
        return -1.0, 1.0

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        """(samples,) predictions in the file's terms, from unscaled (samples, outputs)."""
        return outputs[:, 0]

    def prediction_columns(self, outputs: np.ndarray) -> dict[str, np.ndarray]:
        """The (samples,) columns that ``predict`` gives, by name, from unscaled (samples, outputs)."""
        return {"prediction": self.decode(outputs)}

    def check_outputs(self, count: int) -> None:
        """Refuses a model that gives this many numbers a sample, if they cannot be scored."""
        if count != self.n_outputs:
            raise InputError(
                f"{self.name} on this data needs {self.n_outputs} output(s) a sample; the model gives {count}"
            )

    def check_targets(self, targets: Tensor) -> None:
        """Refuses a split's targets if they are not of this task's kind."""
        if targets.ndim != 1:
            raise InputError(f"{self.name} predicts one target; the data has {targets.shape[1]}")

    def check_training(self, targets: np.ndarray) -> None:
        """Refuses encoded training targets from which an output could not be learnt."""

    def start_bias(self, targets: Tensor) -> Tensor | float:
        """The best constant prediction, (outputs,) or one for all, for these training targets."""
        return 0.0

    def loss(self, predictions: Tensor, targets: Tensor) -> Tensor:
        """(members,), from (members, samples, outputs) predictions and (members, samples, ...) targets."""
        raise NotImplementedError

    def scores(self, predictions: np.ndarray, targets: np.ndarray) -> dict[str, float]:
        """Each metric by name, from one model's (samples, outputs) predictions. NaN where it is undefined."""
        raise NotImplementedError

    def evaluate(
        self, predictions: np.ndarray, targets: np.ndarray, scaling: TargetScaling | None = None
    ) -> dict[str, float]:
        """``scores`` of scaled values, with the metrics that ask for it in the data's ``own_units``."""
        scores = self.scores(predictions, targets)
        if scaling and (names := [metric.name for metric in self.metrics if metric.own_units]):
            own = self.scores(scaling.unscale_targets(predictions), scaling.unscale_targets(targets))
            scores |= {name: own[name] for name in names}
        return scores

    def member_scores(
        self, predictions: Tensor, targets: Tensor, scalings: Sequence[TargetScaling | None]
    ) -> dict[str, np.ndarray]:
        """``evaluate`` as (members,) arrays, from the arguments of ``loss`` and each member's scaling."""
        targets = targets.double() if targets.is_floating_point() else targets
        arrays = predictions.double().numpy(force=True), targets.numpy(force=True)
        each = [self.evaluate(*member) for member in zip(*arrays, scalings, strict=True)]
        return {metric.name: np.array([scores[metric.name] for scores in each]) for metric in self.metrics}

    def rescaled(
        self,
        scores: Mapping[str, float],
        metric: Metric,
        old: TargetScaling | None,
        new: TargetScaling | None,
    ) -> float:
        """The metric under the ``new`` scaling, from all that ``evaluate`` gave under the ``old`` one."""
        if not (metric.is_scaled and old and new):
            return scores[metric.name]
        return scores[metric.name] * (old.target_radius / new.target_radius) ** metric.unit_power
