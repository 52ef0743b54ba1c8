"""The simulator as one differentiable torch operation."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from qgnn.engines.pauli.running import numba_executor, torch_executor
from qgnn.engines.pauli.running.jobs import FEATURES, VARIANT, Jobs
from qgnn.engines.tensors import needs_torch_executor, with_linear
from qgnn.internals.of_torch import has_storage

_UNIT_SEED = np.ones((1, 1))


def simulate(
    jobs: Jobs,
    rates: np.ndarray | torch.Tensor,
    weights: Sequence[torch.Tensor],
    features: torch.Tensor,
    linear: Sequence[torch.Tensor] = (),
) -> torch.Tensor:
    """(members, samples, outputs), which is complex if the rates are. ``Engine.run`` has the arguments."""
    tensors = (features, *weights, *linear)
    if needs_torch_executor(features):
        return _on_torch(jobs, len(weights), rates, *tensors)
    if torch.is_grad_enabled() and any(getattr(item, "requires_grad", False) for item in (*tensors, rates)):
        return _Simulation.apply(jobs, len(weights), rates, *tensors)
    return _Pass(jobs, len(weights), rates, tensors, None).result()


def _on_torch(
    jobs: Jobs, count: int, rates: Any, features: torch.Tensor, *rest: torch.Tensor
) -> torch.Tensor:
    rates = torch.as_tensor(rates, device=features.device)
    rates = rates.to(torch.promote_types(rates.dtype, torch.float64))
    return with_linear(torch_executor.run_jobs(jobs, rates, features, *rest[:count]), rest[count:])


class _Pass:
    """One run of the kernel. No state outlives it, so memory does not grow with the batch.

    With one output it sweeps back at once and keeps each job's gradient, which ``gradients`` only weights.
    With several, that runs the circuit again.

    Args:
        tensors: the features, ``count`` weights, and the linear map if there is one.
        wanted: whether gradients will include the rates' and the features', or None for no gradients.
    """

    def __init__(
        self,
        jobs: Jobs,
        count: int,
        rates: Any,
        tensors: Sequence[torch.Tensor],
        wanted: Sequence[bool] | None,
    ) -> None:
        features, *parts = [tensor.numpy(force=tensor.is_neg()) for tensor in tensors]
        self._shapes = [part.shape for part in parts]
        parts = [part.reshape(jobs.shape[0], -1) for part in parts]
        weights = np.concatenate(parts[:count], 1) if count else np.empty((jobs.shape[0], 0))
        rates = rates if isinstance(rates, np.ndarray) else rates.contiguous().numpy(force=True)
        self._jobs, self._linear = jobs, parts[count:]
        self._of_rates, self._of_features = wanted or (False, False)
        self._values = (
            np.ascontiguousarray(weights, np.float64),
            np.ascontiguousarray(features, np.float64),
            rates,
        )
        self._width = weights.shape[1] + features.shape[1] * self._of_features

        seeds = self._linear[0] if self._linear else _UNIT_SEED if jobs.outputs == 1 else None
        outputs, self._by_job, self._slopes = numba_executor.run_jobs(
            jobs, *self._values, True, seeds if wanted else None, self._width, self._of_rates
        )
        self._outputs = outputs.reshape(*jobs.shape, -1)

    def result(self) -> torch.Tensor:
        if not self._linear:
            return torch.from_numpy(self._outputs)
        w, b = self._linear
        return torch.from_numpy(self._outputs @ w[:, :, None] + b[:, :, None])

    def gradients(self, seeds: np.ndarray) -> list[torch.Tensor | None]:
        """Of Re Σ seeds · result, for the rates and each of the tensors."""
        jobs, count = self._jobs, self._values[0].shape[1]
        by_job, slopes, factors = self._by_job, self._slopes, seeds
        if not len(by_job):
            flat = seeds.reshape(-1, jobs.outputs)
            _, by_job, slopes = numba_executor.run_jobs(
                jobs, *self._values, False, flat, self._width, self._of_rates
            )
            factors = np.ones((*jobs.shape, 1))
        by_job = by_job.reshape(*jobs.shape, self._width)
        joined, parts, first = (factors.mT @ by_job[..., :count])[:, 0].real, [], 0
        for shape in self._shapes[: len(self._shapes) - len(self._linear)]:
            parts.append(joined[:, first : (first := first + math.prod(shape) // len(joined))])
        if self._linear:
            parts += [(seeds.mT @ self._outputs).real, np.add.reduce(seeds, 1).real]
        gradients: list[torch.Tensor | None] = [None, None]
        gradients += map(torch.from_numpy, map(np.ndarray.reshape, parts, self._shapes))
        if self._of_rates:
            gradients[0] = self._summed(factors * slopes.reshape(*jobs.shape, -1), VARIANT, self._values[2])
        if self._of_features:
            gradients[1] = self._summed(factors * by_job[..., count:], FEATURES, self._values[1])
        return gradients

    def _summed(self, by_job: np.ndarray, column: int, table: np.ndarray) -> torch.Tensor:
        """The gradient of a table, whose row for each job is in this column of the jobs."""
        lines, rows = (
            torch.from_numpy(by_job.real).flatten(0, 1),
            torch.from_numpy(self._jobs.table[:, column]),
        )
        return lines.new_zeros(table.shape).index_add_(0, rows, lines)


class _Simulation(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, jobs: Jobs, count: int, rates: Any, *tensors: torch.Tensor) -> torch.Tensor:
        ctx.save_for_backward(*tensors)
        ctx.jobs, ctx.count, ctx.rates = jobs, count, rates
        ctx.run = _Pass(jobs, count, rates, tensors, ctx.needs_input_grad[2:4])
        return ctx.run.result()

    @staticmethod
    def backward(ctx: Any, seeds: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        tensors = ctx.saved_tensors
        # The kernel's gradient has no graph for a second derivative, and takes one seed at a time.
        if torch.is_grad_enabled() or not has_storage(seeds):
            on_torch, rates = partial(_on_torch, ctx.jobs, ctx.count), torch.as_tensor(ctx.rates)
            slopes, *gradients = torch.func.vjp(on_torch, rates, *tensors)[1](seeds)
            return None, None, slopes if ctx.needs_input_grad[2] else None, *gradients
        return None, None, *ctx.run.gradients(seeds.numpy(force=True).conj())
