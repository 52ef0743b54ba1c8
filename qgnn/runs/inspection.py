"""One view of a quantum model, a stack or a classical module, and of its data, for whatever measures them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from torch.nn import Module, Parameter

from qgnn.data import Batches, Samples, Split, SplitDataModule, samples_of, unpack
from qgnn.models import QuantumModel

_BATCH_SIZE = 512


def member_count(model: Module) -> int:
    return len(model.seeds) if isinstance(model, QuantumModel) else 1


def solo_member(model: pl.LightningModule, member: int) -> Any:
    if isinstance(model, QuantumModel) and model.stacked:
        return model.member(member).to(model.device).train(model.training)
    return model


def trainable(model: Module) -> list[Parameter]:
    return [parameter for parameter in model.parameters() if parameter.requires_grad]


def parameter_count(model: Module) -> int:
    """The trainable parameters of one member."""
    return sum(parameter.numel() for parameter in trainable(model)) // member_count(model)


def circuit_parameters(model: Module) -> list[Parameter]:
    """The trainable gate angles: a quantum model's own, or those of any other module's PennyLane layers."""
    if isinstance(model, QuantumModel):
        angles = model.circuit_parameters()
    else:
        layers = [module for module in model.modules() if hasattr(module, "qnode")]
        angles = [parameter for layer in layers for parameter in layer.parameters()]
    chosen = {id(parameter) for parameter in angles}
    return [parameter for parameter in trainable(model) if id(parameter) in chosen]


def circuit_columns(model: Module) -> np.ndarray:
    """Where the circuit's parameters lie among the columns of a member's Jacobian."""
    chosen = {id(parameter) for parameter in circuit_parameters(model)}
    parameters = trainable(model)
    sizes = [parameter.numel() // member_count(model) for parameter in parameters]
    return np.flatnonzero(np.repeat([id(parameter) in chosen for parameter in parameters], sizes))


class SplitReader:
    """Every sample of a trainer's splits, whatever its loaders shuffle, drop or leave to other processes."""

    def __init__(self, trainer: pl.Trainer) -> None:
        self._trainer = trainer
        self._splits: dict[Split, tuple[Samples, np.ndarray] | None] = {}

    def size(self, split: Split) -> int:
        """The samples that each member has; 0 if there is no such split."""
        found = self._read(split)
        return 0 if found is None else found[1].shape[1]

    def batches(
        self, split: Split, member: int | None = None, batch_size: int | None = _BATCH_SIZE
    ) -> Iterator[tuple[Any, torch.Tensor, np.ndarray | None]]:
        """``unpack``'s triples on the model's device, for all members or for one."""
        found = self._read(split)
        if found is None:
            return
        samples, rows = found
        if member is not None and len(rows) > 1:
            rows = rows[member : member + 1]
        model = self._trainer.lightning_module
        for batch in Batches(samples, batch_size, subsets=rows):
            batch = self._trainer.precision_plugin.convert_input(batch)
            yield unpack(model._apply_batch_transfer_handler(batch, model.device))

    def _read(self, split: Split) -> tuple[Samples, np.ndarray] | None:
        if split not in self._splits:
            samples = samples_of(self._trainer, split)
            datamodule = getattr(self._trainer, "datamodule", None)
            rows = datamodule.member_rows(split) if isinstance(datamodule, SplitDataModule) else None
            self._splits[split] = (
                (samples, np.arange(len(samples))[None] if rows is None else rows) if samples else None
            )
        return self._splits[split]
