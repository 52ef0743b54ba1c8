"""A circuit as a plan of the statevector kernel, and that kernel as one differentiable torch operation."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import torch

from qgnn.engines.circuit import Circuit, WeightedSum
from qgnn.engines.interface import Rates
from qgnn.engines.jit import launching
from qgnn.engines.memory import check_memory
from qgnn.engines.statevector import kernel, on_torch
from qgnn.engines.statevector.plan import Batch, VectorPlan
from qgnn.engines.tensors import entries_of, needs_torch_executor, with_linear
from qgnn.errors import InputError
from qgnn.internals.of_torch import has_storage
from qgnn.noise.stack import NoiseForm

_SECONDS_WORTH_THREADS = 5e-5
# The squared distance from the initial state at which undoing a circuit may end, by the bytes of a number.
_MOST_STRAY = {8: 1e-12, 4: 1e-5}


class StatevectorEngine:
    """Its cost is 2ⁿ a gate, and it keeps no states for the way back."""

    def prepare(self, circuit: Circuit, form: NoiseForm) -> VectorPlan:
        """Without ``form.is_sampled`` it is the plan of a member without noise. Raises ``UnfitError``."""
        check_memory(40.0 * 2 ** min(circuit.width, 500), f"the statevector of {circuit.width} wires")
        return VectorPlan(circuit, form)

    def run(
        self,
        plans: Sequence[VectorPlan],
        rows: np.ndarray | None,
        rates: Rates,
        weights: Sequence[torch.Tensor],
        features: torch.Tensor,
        linear: Sequence[torch.Tensor] = (),
    ) -> torch.Tensor:
        (plan,), members = plans, len(rates.rows)
        features = _with_derived(plan, features)
        seen = features.expand(members, -1, -1) if rows is None else features[torch.from_numpy(rows)]
        shape = seen.shape[:2]
        values = torch.cat([*[part.reshape(members, 1, -1).expand(*shape, -1) for part in weights], seen], 2)
        simulate = _on_torch if needs_torch_executor(values) else _Simulation.apply
        outputs = simulate(plan.batch(rates, shape), values.flatten(0, 1)).unflatten(0, shape)
        if isinstance(plan.measurement, WeightedSum):
            positions, scales, offsets = zip(*plan.measurement.weights, strict=True)
            factors = values[..., positions] * values.new_tensor(scales) + values.new_tensor(offsets)
            outputs = (outputs * factors).sum(2, keepdim=True)
        is_complex = isinstance(rates.table, np.ndarray) and rates.table.dtype.kind == "c"
        return with_linear(outputs + 0j if is_complex else outputs, linear)


def _with_derived(plan: VectorPlan, features: torch.Tensor) -> torch.Tensor:
    """The features, then the initial amplitudes, then each varying matrix and its inverse."""
    parts = []
    if states := [entries_of(state.entries, features)[:, 0] for state in plan.steps.states]:
        parts.append(reduce(lambda left, right: (left[:, :, None] * right[:, None]).flatten(1), states))
    for columns in plan.varying:
        matrix = entries_of(columns, features)
        parts += [matrix, torch.linalg.inv_ex(matrix.detach()).inverse]
    pairs = [torch.stack([part.real, part.imag], -1).flatten(1) for part in parts]
    return torch.cat([features, *pairs], 1) if pairs else features


def _on_torch(batch: Batch, values: torch.Tensor) -> torch.Tensor:
    outputs = on_torch.run(batch, values, batch.draws[1])
    if not batch.plan.is_random:
        return outputs
    return on_torch.run(batch, values.detach(), batch.draws[0]) + (outputs - outputs.detach())


class _Simulation(torch.autograd.Function):
    """The value and the gradient come from independent draws, or a loss's gradient would be biased."""

    @staticmethod
    def forward(ctx: Any, batch: Batch, values: torch.Tensor) -> torch.Tensor:
        ctx.save_for_backward(values)
        ctx.batch = batch
        return _launch(batch, values, None)

    @staticmethod
    def backward(ctx: Any, seeds: torch.Tensor) -> tuple[None, torch.Tensor]:
        (values,), batch = ctx.saved_tensors, ctx.batch
        # The kernel's gradient has no graph for a second derivative, and takes one seed at a time.
        if torch.is_grad_enabled() or not has_storage(seeds):
            return None, torch.func.vjp(lambda given: on_torch.run(batch, given, batch.draws[1]), values)[1](
                seeds
            )[0]
        return None, _launch(batch, values, seeds.contiguous().numpy(force=True))


def _launch(batch: Batch, values: torch.Tensor, seeds: np.ndarray | None) -> torch.Tensor:
    """(jobs, outputs), or with seeds the (jobs, values) gradient of Σ seeds · outputs."""
    plan, count, is_back = batch.plan, len(values), seeds is not None
    tasks, full = count * batch.trajectories, launching.VECTOR_BYTES // batch.dtype.itemsize
    # A lane costs little, but its memory may crowd a large state out of the cache.
    lanes = full if tasks > (2 if plan.width > 14 else 1) else 1
    is_followed = batch.is_followed
    lanes, threads = launching.lanes_and_threads(
        lanes, kernel.vectors_needed(plan.staged(lanes, is_followed).code, is_back) * batch.dtype.itemsize
    )
    threads = min(threads, -(-tasks // lanes), count) if plan.seconds * tasks > _SECONDS_WORTH_THREADS else 1
    code, factors, _, _ = plan.staged(lanes, is_followed)
    outputs = np.zeros((0 if is_back else count, plan.outputs))
    gradients, strays = np.zeros((count * is_back, values.shape[1])), np.zeros(count)
    settings = np.array([batch.trajectories, plan.values, plan.amplitudes, is_followed])
    given = (
        code,
        factors,
        settings,
        values.contiguous().numpy(force=True),
        batch.variants,
        batch.draws[int(is_back)],
    )
    work = (
        *given,
        batch.maps,
        *batch.choices[:-1],
        outputs if seeds is None else seeds,
        outputs,
        gradients,
        strays,
    )
    launching.launch(kernel, batch.dtype, kernel.vectors_needed(code, is_back), lanes, threads, work)
    if (
        not strays.max(initial=0) <= _MOST_STRAY[batch.dtype.itemsize] * batch.trajectories
        and values.isfinite().all()
    ):
        raise InputError(
            "the noise is too strong for trajectories to give an accurate gradient"
            if plan.is_random
            else "a gate's matrix is far from unitary"
        )
    result = gradients if is_back else outputs
    result /= batch.trajectories
    return torch.from_numpy(result)
