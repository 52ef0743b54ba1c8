"""The simulator as one differentiable torch operation."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from qgnn.simulator import numba_executor, torch_executor
from qgnn.simulator.jobs import FEATURES, Jobs

_UNIT_SEED = np.ones((1, 1))


def simulate(jobs: Jobs, weights: Sequence[torch.Tensor], features: torch.Tensor) -> torch.Tensor:
    """(members, samples, outputs), which is complex if a block's constants are.

    Args:
        weights: float64, of any shapes, with the members first. A member's are flattened and joined here,
            because each torch operation and its backward pass costs as much as simulating a molecule.
        features: float64 (rows, F).
    """
    if needs_torch_executor(features):
        return torch_executor.run_jobs(jobs, features, *weights)
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in (*weights, features)):
        return _Simulation.apply(jobs, features, *weights)
    outputs, _ = numba_executor.run_jobs(jobs, *_arrays(jobs, weights, features), want_outputs=True)
    return torch.from_numpy(outputs.reshape(*jobs.shape, -1))


def needs_torch_executor(tensor: torch.Tensor) -> bool:
    """The kernel reads plain CPU memory: not an accelerator's, torch.func's, or forward mode's tangents."""
    return not tensor.is_cpu or is_transformed()


def is_transformed() -> bool:
    return torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0


def _arrays(
    jobs: Jobs, weights: Sequence[torch.Tensor], features: torch.Tensor
) -> tuple[np.ndarray, np.ndarray]:
    parts = [weight.numpy(force=True).reshape(jobs.shape[0], -1) for weight in weights]
    joined = np.concatenate(parts, 1) if parts else np.empty((jobs.shape[0], 0))
    return np.ascontiguousarray(joined, np.float64), np.ascontiguousarray(
        features.numpy(force=True), np.float64
    )


class _Simulation(torch.autograd.Function):
    """No state outlives a kernel call, so memory does not grow with the batch.

    With one output, the forward pass sweeps back at once and keeps each job's gradient, which the backward
    pass only weights. With several, the backward pass runs the circuit again.
    """

    @staticmethod
    def forward(ctx: Any, jobs: Jobs, features: torch.Tensor, *weights: torch.Tensor) -> torch.Tensor:
        ctx.save_for_backward(features, *weights)
        ctx.jobs = jobs
        ctx.arrays = arrays = _arrays(jobs, weights, features)
        ctx.differentiated = arrays[0].shape[1] + (features.shape[1] if ctx.needs_input_grad[1] else 0)
        seeds = _UNIT_SEED if jobs.outputs == 1 else None
        outputs, ctx.gradients = numba_executor.run_jobs(
            jobs, *arrays, want_outputs=True, seeds=seeds, differentiated=ctx.differentiated
        )
        return torch.from_numpy(outputs.reshape(*jobs.shape, -1))

    @staticmethod
    def backward(ctx: Any, seeds: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        jobs, (features, *weights) = ctx.jobs, ctx.saved_tensors
        if torch.is_grad_enabled():
            # With create_graph=True: the kernel's gradient has no graph for a second derivative.
            pull_back = torch.func.vjp(
                lambda *values: torch_executor.run_jobs(jobs, *values), features, *weights
            )[1]
            return None, *pull_back(seeds)
        array = seeds.numpy(force=True).conj().reshape(-1, jobs.outputs)
        if jobs.outputs == 1:
            by_job = (array * ctx.gradients).real
        else:
            by_job = numba_executor.run_jobs(
                jobs, *ctx.arrays, want_outputs=False, seeds=array, differentiated=ctx.differentiated
            )[1].real
        by_member = by_job.reshape(*jobs.shape, ctx.differentiated).sum(1)
        of_weights, first = [], 0
        for weight in weights:
            last = first + weight.numel() // len(by_member)
            of_weights.append(torch.from_numpy(by_member[:, first:last].reshape(weight.shape)))
            first = last
        of_features = None
        if ctx.needs_input_grad[1]:
            rows = torch.from_numpy(jobs.table[:, FEATURES])
            of_features = torch.zeros_like(features).index_add_(0, rows, torch.from_numpy(by_job[:, first:]))
        return None, of_features, *of_weights
