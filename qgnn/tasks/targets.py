"""What the tasks with several named targets share. A target that a row lacks is NaN."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from qgnn.errors import InputError
from qgnn.reading.reader import listed
from qgnn.tasks.scoring import Metric

if TYPE_CHECKING:
    from torch import Tensor


class NamedTargets:
    """A part of a ``Task`` whose field ``targets`` names its outputs, if there are several."""

    targets: tuple[str, ...]

    def unlabelled(self, targets: np.ndarray) -> list[str]:
        """The names of the targets that none of these rows has a label for."""
        columns = targets.T if targets.ndim == 2 else ()
        return [name for name, own in zip(self.targets, columns, strict=False) if np.isnan(own).all()]

    def check_training(self, targets: np.ndarray) -> None:
        if names := self.unlabelled(targets):
            raise InputError(
                f"none of the {len(targets)} training rows has a label for {listed(names)}; "
                "train on more rows, or leave it out of data.target"
            )

    def check_targets(self, targets: Tensor) -> None:
        if targets.ndim > 2 or (count := targets[0].numel()) != max(len(self.targets), 1):
            found = f"shape {tuple(targets.shape)}" if targets.ndim > 2 else count
            raise InputError(f"the model predicts {len(self.targets) or 1} target(s); the data has {found}")

    def _of_each_target(self, metrics: Iterable[Metric]) -> Iterator[Metric]:
        for metric in metrics:
            for key, target in zip(self._keys, self.targets, strict=True):
                yield replace(metric, name=f"{metric.name}_{key}", label=f"{metric.label} of {target}")

    def _by_target(self, each: Mapping[str, np.ndarray]) -> dict[str, float]:
        """The scores of ``_of_each_target``, from each metric's (targets,) values."""
        return {
            f"{name}_{key}": value
            for name, values in each.items()
            for key, value in zip(self._keys, values.tolist(), strict=False)
        }

    @cached_property
    def _keys(self) -> list[str]:
        """The targets' names as parts of a metric's, or their positions if two would be alike."""
        keys = [re.sub(r"\W+", "_", target).strip("_") for target in self.targets]
        return keys if all(keys) and len(set(keys)) == len(keys) else list(map(str, range(len(keys))))


def mean_over_labels(loss: Callable[..., Tensor], predictions: Tensor, targets: Tensor) -> Tensor:
    """(members,): the mean of one of torch's functional losses over the labels that there are, or 0."""
    known = ~targets.isnan()
    each = loss(predictions, targets.nan_to_num().to(predictions.dtype), reduction="none")
    return (each * known).sum((1, 2)) / known.sum((1, 2)).clamp(min=1)


def mean_where(values: np.ndarray, defined: np.ndarray) -> float:
    """Unlike ``nanmean``, it lets the NaN of a failed model through."""
    return float(values[defined].sum() / defined.sum()) if defined.any() else math.nan
