"""The simulator as one differentiable torch operation."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from qgnn.simulator import numba_executor, torch_executor
from qgnn.simulator.jobs import FEATURES, Jobs

_UNIT_SEED = np.ones((1, 1))


def simulate(
    jobs: Jobs, weights: Sequence[torch.Tensor], features: torch.Tensor, linear: Sequence[torch.Tensor] = ()
) -> torch.Tensor:
    """(members, samples, outputs), which is complex if a block's constants are.

    Args:
        weights: float64, of any shapes, with the members first. A member's are flattened and joined here,
            because each torch operation and its backward pass costs as much as simulating a molecule.
        features: float64 (rows, F).
        linear: each member's (w, b), to get the one output w · outputs + b, whose gradient takes one pass.
    """
    tensors = (features, *weights, *linear)
    if needs_torch_executor(features):
        return _on_torch(jobs, len(weights), *tensors)
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
        return _Simulation.apply(jobs, len(weights), *tensors)
    return _Pass(jobs, len(weights), tensors, None).result()


def needs_torch_executor(tensor: torch.Tensor) -> bool:
    """The kernel reads plain CPU memory: not an accelerator's, torch.func's, or forward mode's tangents."""
    return not tensor.is_cpu or is_transformed()


def is_transformed() -> bool:
    return torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0


def _on_torch(jobs: Jobs, count: int, features: torch.Tensor, *rest: torch.Tensor) -> torch.Tensor:
    outputs = torch_executor.run_jobs(jobs, features, *rest[:count])
    if len(rest) == count:
        return outputs
    w, b = (tensor.reshape(len(outputs), -1, 1).to(outputs.dtype) for tensor in rest[count:])
    return outputs @ w + b


class _Pass:
    """One run of the kernel. No state outlives it, so memory does not grow with the batch.

    With one output it sweeps back at once and keeps each job's gradient, which ``gradients`` only weights.
    With several, that runs the circuit again.

    Args:
        tensors: the features, ``count`` weights, and the linear map if there is one.
        of_features: whether gradients will include the features', or None for no gradients.
    """

    def __init__(
        self, jobs: Jobs, count: int, tensors: Sequence[torch.Tensor], of_features: bool | None
    ) -> None:
        features, *parts = (tensor.numpy(force=True) for tensor in tensors)
        self._shapes = [part.shape for part in parts]
        parts = [part.reshape(jobs.shape[0], -1) for part in parts]
        weights = np.concatenate(parts[:count], 1) if count else np.empty((jobs.shape[0], 0))
        self._jobs, self._of_features, self._linear = jobs, of_features, parts[count:]
        self._values = np.ascontiguousarray(weights, np.float64), np.ascontiguousarray(features, np.float64)
        self._width = weights.shape[1] + (features.shape[1] if of_features else 0)

        seeds = self._linear[0] if self._linear else _UNIT_SEED if jobs.outputs == 1 else None
        outputs, self._by_job = numba_executor.run_jobs(
            jobs, *self._values, True, None if of_features is None else seeds, self._width
        )
        self._outputs = outputs.reshape(*jobs.shape, -1)

    def result(self) -> torch.Tensor:
        if not self._linear:
            return torch.from_numpy(self._outputs)
        w, b = self._linear
        return torch.from_numpy(self._outputs @ w[:, :, None] + b[:, :, None])

    def gradients(self, seeds: np.ndarray) -> list[torch.Tensor | None]:
        """Of Re Σ seeds · result, for each of the tensors."""
        jobs, count = self._jobs, self._values[0].shape[1]
        by_job, factors = self._by_job, seeds
        if not len(by_job):
            flat = seeds.reshape(-1, jobs.outputs)
            by_job = numba_executor.run_jobs(jobs, *self._values, False, flat, self._width)[1]
            factors = np.ones((*jobs.shape, 1))
        by_job = by_job.reshape(*jobs.shape, self._width)
        parts = [factors.mT @ by_job[..., :count]]
        if self._linear:
            parts += [seeds.mT @ self._outputs, seeds.sum(1, keepdims=True)]
        joined, first = np.concatenate(parts, 2)[:, 0].real, 0
        gradients: list[torch.Tensor | None] = [None]
        for shape in self._shapes:
            last = first + math.prod(shape) // len(joined)
            gradients.append(torch.from_numpy(joined[:, first:last].reshape(shape)))
            first = last
        if self._of_features:
            lines = torch.from_numpy((factors * by_job[..., count:]).real).flatten(0, 1)
            rows = torch.from_numpy(jobs.table[:, FEATURES])
            gradients[0] = lines.new_zeros(self._values[1].shape).index_add_(0, rows, lines)
        return gradients


class _Simulation(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, jobs: Jobs, count: int, *tensors: torch.Tensor) -> torch.Tensor:
        ctx.save_for_backward(*tensors)
        ctx.jobs, ctx.count = jobs, count
        ctx.run = _Pass(jobs, count, tensors, ctx.needs_input_grad[2])
        return ctx.run.result()

    @staticmethod
    def backward(ctx: Any, seeds: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        tensors = ctx.saved_tensors
        # The kernel's gradient has no graph for a second derivative, and takes one seed at a time.
        if torch.is_grad_enabled() or not torch._C._has_storage(seeds):
            return None, None, *torch.func.vjp(partial(_on_torch, ctx.jobs, ctx.count), *tensors)[1](seeds)
        return None, None, *ctx.run.gradients(seeds.numpy(force=True).conj())
