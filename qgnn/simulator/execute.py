"""The simulator as one differentiable torch operation."""

from typing import Any

import numpy as np
import torch

from qgnn.simulator import numba_executor, torch_executor
from qgnn.simulator.jobs import FEATURES, Jobs

_UNIT_SEED = np.ones((1, 1))


def simulate(jobs: Jobs, weights: torch.Tensor, features: torch.Tensor) -> torch.Tensor:
    """(members, samples, outputs) from float64 weights (members, P) and features (rows, F).

    The result is complex if a block's constants are.
    """
    # torch.func's tensors have no memory that a kernel could read.
    if not weights.is_cpu or torch._C._are_functorch_transforms_active():
        return torch_executor.run_jobs(jobs, weights, features).unflatten(0, jobs.shape)
    if torch.is_grad_enabled() and (weights.requires_grad or features.requires_grad):
        return _Simulation.apply(weights, features, jobs)
    outputs, _ = numba_executor.run_jobs(jobs, _array(weights), _array(features), want_outputs=True)
    return torch.from_numpy(outputs.reshape(*jobs.shape, -1))


def _array(tensor: torch.Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.numpy(force=True))


class _Simulation(torch.autograd.Function):
    """No state outlives a kernel call, so memory does not grow with the batch.

    With one output, the forward pass sweeps back at once and keeps each job's gradient, which the backward
    pass only weights. With several, the backward pass runs the circuit again.
    """

    @staticmethod
    def forward(ctx: Any, weights: torch.Tensor, features: torch.Tensor, jobs: Jobs) -> torch.Tensor:
        ctx.save_for_backward(weights, features)
        ctx.jobs = jobs
        ctx.differentiated = weights.shape[1] + (features.shape[1] if ctx.needs_input_grad[1] else 0)
        outputs, ctx.gradients = numba_executor.run_jobs(
            jobs,
            _array(weights),
            _array(features),
            want_outputs=True,
            seeds=_UNIT_SEED if jobs.outputs == 1 else None,
            differentiated=ctx.differentiated,
        )
        return torch.from_numpy(outputs.reshape(*jobs.shape, -1))

    @staticmethod
    def backward(ctx: Any, seeds: torch.Tensor) -> tuple[torch.Tensor | None, ...]:  # type: ignore[override]
        jobs, (weights, features) = ctx.jobs, ctx.saved_tensors
        if torch.is_grad_enabled():
            return _differentiable_backward(jobs, weights, features, seeds)
        array = _array(seeds.conj()).reshape(-1, jobs.outputs)
        if jobs.outputs == 1:
            gradients, factors = ctx.gradients, array
        else:
            factors = np.ones((len(array), 1))
            _, gradients = numba_executor.run_jobs(
                jobs,
                _array(weights),
                _array(features),
                want_outputs=False,
                seeds=array,
                differentiated=ctx.differentiated,
            )
        members, count = weights.shape
        by_member = factors.reshape(members, 1, -1) @ gradients.reshape(*jobs.shape, ctx.differentiated)
        of_features = None
        if ctx.needs_input_grad[1]:
            by_job = torch.from_numpy((factors * gradients[:, count:]).real)
            of_features = torch.zeros_like(features).index_add_(
                0, torch.from_numpy(jobs.table[:, FEATURES]), by_job
            )
        return torch.from_numpy(by_member[:, 0, :count].real), of_features, None


def _differentiable_backward(
    jobs: Jobs, weights: torch.Tensor, features: torch.Tensor, seeds: torch.Tensor
) -> tuple[torch.Tensor | None, ...]:
    """For ``create_graph=True``: the kernel's gradient is a number, with no graph for a second derivative."""
    _, pull_back = torch.func.vjp(lambda *values: torch_executor.run_jobs(jobs, *values), weights, features)[
        :2
    ]
    return *pull_back(seeds.flatten(0, 1)), None
