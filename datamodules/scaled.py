"""The step that every bundled datamodule ends with: from rows in their own units to scaled samples."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch

from qgnn.data import Molecules, Samples, Scaling, Split, SplitDataModule


class Unscaled(NamedTuple):
    """A split as read: a (rows, features) array with its column names, or molecules, and (rows,) targets."""

    inputs: np.ndarray | Molecules
    targets: np.ndarray
    features: tuple[str, ...] = ()


class ScaledDataModule(SplitDataModule):
    """Applies the current ``scaling``, which is fitted on the training rows unless a model has set it."""

    def __init__(self, batch_size: int | None, fit_scaling: bool) -> None:
        super().__init__(batch_size)
        self._fit_scaling = fit_scaling
        self._scaled: dict[Split, tuple[Scaling | None, Samples | None]] = {}

    def unscaled(self, split: Split) -> Unscaled | None:
        """The split in its own units, with the columns that ``scaling`` names. None if there is none."""
        raise NotImplementedError

    def samples(self, split: Split) -> Samples | None:
        # A model that was trained without scaling sets None, which is not the same as nothing set.
        if self._fit_scaling and "scaling" not in vars(self):
            self.scaling = self._training_scaling()
        if split not in self._scaled or self._scaled[split][0] != self.scaling:
            rows = self.unscaled(split)
            self._scaled[split] = self.scaling, None if rows is None else self._scale(rows)
        return self._scaled[split][1]

    def _training_scaling(self) -> Scaling:
        rows = self.unscaled("train")
        assert rows is not None
        columns = rows.inputs if isinstance(rows.inputs, np.ndarray) else np.empty((len(rows.targets), 0))
        return Scaling.fit(rows.features, columns, rows.targets)

    def _scale(self, rows: Unscaled) -> Samples:
        targets = torch.tensor(self.scaling.scale_targets(rows.targets) if self.scaling else rows.targets)
        if isinstance(rows.inputs, Molecules):
            return Samples(rows.inputs, targets)
        return Samples(model_features(rows.inputs, self.scaling), targets)


def model_features(features: np.ndarray, scaling: Scaling | None) -> torch.Tensor:
    """A table's (rows, features) values as a model with this scaling takes them."""
    scaled = scaling.scale_features(features) if scaling and scaling.features else features
    return torch.tensor(np.ascontiguousarray(scaled))
