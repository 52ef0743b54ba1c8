"""Errors on each whole split, and the gap between them."""

from __future__ import annotations

import numpy as np
import pytorch_lightning as pl
import torch

from callbacks.measurement import Measurement
from qgnn.data import SPLITS, Split
from qgnn.errors import InputError
from qgnn.models import QuantumModel


class GeneralizationGap(Measurement):
    """``train_mse``, ``val_mse`` and ``test_mse``, for the splits that exist, and ``gen_gap``.

    gen_gap = test MSE − train MSE. Without a test split the validation split takes its place.
    """

    def measure(self, trainer: pl.Trainer, final: bool) -> None:
        errors = {
            f"{split}_mse": self._mean_squared_error(trainer.lightning_module, split)
            for split in SPLITS
            if self.splits.size(split)
        }
        held_out = errors.get("test_mse", errors.get("val_mse"))
        if held_out is not None and "train_mse" in errors:
            errors["gen_gap"] = held_out - errors["train_mse"]
        self.record(trainer, errors)

    def _mean_squared_error(self, model: pl.LightningModule, split: Split) -> np.ndarray:
        sums = []
        for inputs, targets, rows in self.splits.batches(split):
            if isinstance(model, QuantumModel):
                predictions = model.predict_members(inputs, rows)
                residuals = predictions - (targets if rows is None else targets[torch.from_numpy(rows)])
            else:
                residuals = _residuals(model(inputs), targets)
            sums.append(residuals.double().square().sum(dim=1).numpy(force=True))
        return np.sum(sums, axis=0) / self.splits.size(split)


def _residuals(predictions: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    if predictions.numel() != len(targets) or targets.ndim != 1:
        raise InputError(
            "GeneralizationGap needs one prediction and one target a sample; "
            f"got shapes {tuple(predictions.shape)} and {tuple(targets.shape)}"
        )
    return predictions.reshape(1, -1) - targets
