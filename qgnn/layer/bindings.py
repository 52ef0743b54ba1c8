"""Tells the simulator where each gate parameter comes from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from qgnn.errors import InputError
from qgnn.layer.tracing import Tracer


class Bindings:
    """A job's values are its weights, its sample's inputs, then the ``columns`` that torch computes.

    Without a tracer every parameter is a column, so circuits that differ only in values share a program.

    Args:
        batch: the number of samples.
        weights, inputs: how many numbers the weights have, and one sample's inputs.
    """

    def __init__(self, batch: int, weights: int = 0, inputs: int = 0, tracer: Tracer | None = None) -> None:
        self.columns: list[torch.Tensor] = []
        self._batch, self._weights, self._inputs, self._tracer = batch, weights, inputs, tracer
        self._next_position = weights + inputs

    def varies(self, value: Any) -> bool:
        """Whether a value can differ between calls in a way that a constant matrix would lose."""
        if self._tracer:
            return self._tracer.follows(value)
        return isinstance(value, torch.Tensor)

    def sources(self, value: Any, name: str, vector: bool = False) -> np.ndarray:
        """(entries, 3) sources of a number, or with ``vector`` of a row of numbers; either may be batched."""
        form = self._tracer.form(value) if self._tracer else None
        tensor = as_tensor(value)
        samples = tuple(tensor.shape[: tensor.ndim - vector])
        if samples not in ((), (1,), (self._batch,)):
            raise batch_error(f"{name} got a parameter of shape {samples} for a batch of {self._batch}")
        width = tensor.shape[-1] if vector else 1
        if form:
            rows = torch.stack(form, -1).reshape(-1, width, 3).numpy(force=True).copy()
            shared = self._shared_by_samples(rows, name)
            if shared is not None:
                return shared
        elif self._tracer and not self._tracer.follows(value) and tensor.numel() == width:
            return np.array([(-1, 0, number) for number in tensor.reshape(-1).tolist()], np.float64)
        self.columns.append(tensor.to(torch.float64).reshape(-1, width))
        self._next_position += width
        sources = np.zeros((width, 3))
        sources[:, 0], sources[:, 1] = np.arange(self._next_position - width, self._next_position), 1
        return sources

    def _shared_by_samples(self, rows: np.ndarray, name: str) -> np.ndarray | None:
        """The sources, if every sample has the same ones once inputs are counted within its own row."""
        positions = rows[..., 0]
        of_inputs = positions >= self._weights
        own_row = np.arange(len(rows))[:, None] * self._inputs
        if of_inputs.any() and len(rows) < self._batch:
            raise batch_error(f"{name} gives every sample an input of one sample")
        positions -= of_inputs * own_row
        if (of_inputs & ((positions < self._weights) | (positions >= self._weights + self._inputs))).any():
            raise batch_error(f"{name} gives one sample the input of another")
        return rows[0] if (rows == rows[0]).all() else None


def as_tensor(value: Any) -> torch.Tensor:
    """Unlike ``torch.as_tensor``, keeps a Python float's precision and a list's gradients."""
    if isinstance(value, torch.Tensor):
        return value
    if isinstance(value, list | tuple):
        return torch.stack([as_tensor(item) for item in value])
    return torch.tensor(np.asarray(value))


def join_columns(columns: Sequence[torch.Tensor], batch: int, device: torch.device) -> torch.Tensor:
    """(batch, all their entries)."""
    empty = torch.empty(batch, 0, dtype=torch.float64, device=device)
    return torch.cat([empty, *[column.to(device).expand(batch, -1) for column in columns]], 1)


def batch_error(problem: str) -> InputError:
    return InputError(f"{problem}. The circuit gets the whole batch, so feature i is inputs[..., i]")
