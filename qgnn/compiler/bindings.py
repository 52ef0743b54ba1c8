"""Tells the engines where each gate parameter comes from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pennylane as qml
import torch

from qgnn.compiler.tracing import Tracer
from qgnn.engines.circuit import Columns, Source
from qgnn.errors import InputError


@dataclass(frozen=True, slots=True)
class Weight:
    """Stands for one of a job's weights, times ``scale`` plus ``offset``, as the angle of a gate."""

    position: int
    scale: float = 1.0
    offset: float = 0.0

    def __mul__(self, factor: float) -> Weight:
        return Weight(self.position, self.scale * factor, self.offset * factor)

    def __radd__(self, offset: float) -> Weight:
        return Weight(self.position, self.scale, self.offset + offset)

    def __neg__(self) -> Weight:
        return self * -1


class Bindings:
    """A job's values are its weights, its sample's inputs, then the ``columns`` that torch computes.

    Without a tracer every parameter is a column, so circuits that differ only in values share a program.

    Args:
        batch: the number of samples.
        weights, inputs: how many numbers the weights have, and one sample's inputs.
    """

    def __init__(self, batch: int, weights: int = 0, inputs: int = 0, tracer: Tracer | None = None) -> None:
        self.columns: list[torch.Tensor] = []
        self.values = weights + inputs
        self._batch, self._weights, self._inputs, self._tracer = batch, weights, inputs, tracer

    def varies(self, value: Any) -> bool:
        """Whether a value can differ between calls in a way that a constant matrix would lose."""
        return self._tracer.follows(value) if self._tracer else isinstance(value, torch.Tensor)

    def angle(self, value: Any, name: str) -> Source:
        """Of one number, or of one for each sample."""
        tensor = as_tensor(value)
        self._check_batch(tensor.shape, name)
        if self._tracer and (form := self._tracer.form(value)):
            if shared := self._shared_by_samples(
                torch.stack(form, -1).reshape(-1, 3).numpy(force=True), name
            ):
                return shared
        elif self._tracer and not self.varies(value) and tensor.numel() == 1:
            return Source(offset=tensor.reshape(()).item())
        return Source(self._add(tensor.reshape(-1, 1)), 1.0)

    def entries(self, arrays: Sequence[Any], axes: int, name: str) -> np.ndarray | Columns:
        """Of complex arrays that have this many axes, and perhaps a batch, stacked."""
        if not any(self.varies(array) or np.ndim(array) > axes for array in arrays):
            return np.array([qml.math.to_numpy(array) for array in arrays], np.complex128)
        stacked = torch.stack([as_tensor(array).to(torch.complex128) for array in arrays], -1 - axes)
        self._check_batch(stacked.shape[: -1 - axes], name)
        shape = stacked.shape[-1 - axes :]
        pairs = torch.stack([stacked.real, stacked.imag], -1).reshape(-1, 2 * shape.numel())
        return Columns(self._add(pairs) - self._weights, tuple(shape))

    def amplitudes(self, state: Any, name: str) -> np.ndarray | Columns:
        """As ``entries`` of one vector, but real ones that are a run of the inputs are read in place."""
        form = self._tracer and self._tracer.form(state)
        if form and state.ndim == 2 and len(state) == self._batch:
            first, count = int(form.position[0, 0]) - self._weights, state.shape[1]
            run = np.add.outer(
                np.arange(self._batch) * self._inputs, self._weights + first + np.arange(count)
            )
            found = [part.numpy(force=True) for part in form]
            if 0 <= first <= self._inputs - count and all(map(np.all, map(np.equal, found, (run, 1, 0)))):
                return Columns(first, (1, count), is_real=True)
        return self.entries([state], 1, name)

    def _add(self, columns: torch.Tensor) -> int:
        self.columns.append(columns.to(torch.float64))
        self.values += columns.shape[1]
        return self.values - columns.shape[1]

    def _check_batch(self, shape: torch.Size, name: str) -> None:
        if shape not in ((), (1,), (self._batch,)):
            raise batch_error(f"{name} got a parameter of shape {tuple(shape)} for a batch of {self._batch}")

    def _shared_by_samples(self, rows: np.ndarray, name: str) -> Source | None:
        """The source, if every sample has the same one once inputs are counted within its own row."""
        positions = rows[:, 0]
        of_inputs = positions >= self._weights
        if of_inputs.any() and len(rows) < self._batch:
            raise batch_error(f"{name} gives every sample an input of one sample")
        positions -= of_inputs * np.arange(len(rows)) * self._inputs
        if (of_inputs & ((positions < self._weights) | (positions >= self._weights + self._inputs))).any():
            raise batch_error(f"{name} gives one sample the input of another")
        return Source(*rows[0].tolist()) if (rows == rows[0]).all() else None


class WeightBindings(Bindings):
    """For gates whose angles are ``Weight``s and plain numbers."""

    def angle(self, value: Any, name: str) -> Source:
        return (
            Source(value.position, value.scale, value.offset)
            if isinstance(value, Weight)
            else Source(offset=value)
        )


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
