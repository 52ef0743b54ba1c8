"""The same steps and draws as batched torch operations: on any device, and differentiable to any order."""

import math
from collections.abc import Iterable
from functools import reduce
from itertools import islice

import numpy as np
import torch

from qgnn.engines.circuit import Columns
from qgnn.engines.jit.compiling import entry_point
from qgnn.engines.statevector import matrices
from qgnn.engines.statevector.plan import Batch
from qgnn.engines.statevector.steps import Dense, Flip, Measure
from qgnn.engines.statevector.unravelling import Choices
from qgnn.noise.maps import PAULIS


def run(batch: Batch, values: torch.Tensor, draws: np.ndarray) -> torch.Tensor:
    """(jobs, outputs) from (jobs, values)."""
    plan, device = batch.plan, values.device
    values, variants = (
        values.repeat_interleave(batch.trajectories, 0),
        batch.variants.repeat(batch.trajectories),
    )
    start = (
        _complex(values, plan.values, plan.amplitudes)
        if plan.amplitudes
        else values.new_ones(len(values), 1) + 0j
    )
    state = torch.nn.functional.pad(start, (0, 2**plan.width - start.shape[1]))
    wires, place = plan.order[::-1], plan.values + 2 * plan.amplitudes
    rows, maps = plan.staged(2).factors, torch.as_tensor(batch.maps[variants], device=device)
    factors = zip(rows.tolist(), _lucks(len(rows), draws, batch.trajectories), strict=True)
    results, order = [], []
    for step in plan.steps.steps:
        # The step's wires lead, the first one highest. Those of a table are listed from the lowest.
        leading = [*(step.wires[::-1] if isinstance(step, Measure) else step.wires)]
        moved = [*leading, *(wire for wire in wires if wire not in leading)]
        state = state.reshape(-1, *[2] * plan.width).permute(0, *[1 + wires.index(wire) for wire in moved])
        state, wires = state.reshape(len(values), 2 ** len(leading), -1), moved
        if isinstance(step, Flip):
            state = state[:, [0, 1, 3, 2]]
        elif isinstance(step, Measure):
            table = (state.real**2 + state.imag**2).sum(2)
            for wire in leading:
                table = (maps[:, wire] @ table.reshape(len(values), 2, -1)).mT.flatten(1)
            results.append(table[:, torch.as_tensor(step.places, device=device)])
            order.append(step.outputs)
        elif isinstance(step, Dense) and isinstance(step.matrix, Columns):
            size = 2 ** len(leading)
            state, place = (
                _complex(values, place, size**2).unflatten(1, (size, size)) @ state,
                place + 4 * size**2,
            )
        else:
            own = islice(factors, 1 if isinstance(step, Dense) else len(step.factors))
            density = state.detach() @ state.detach().mH if batch.is_followed else None
            matrix = _product(own, batch, values, variants, density)
            state = matrix @ state
    outputs = torch.cat(results, 1)[:, torch.as_tensor(np.concatenate(order).argsort(), device=device)]
    return outputs.unflatten(0, (-1, batch.trajectories)).mean(1)


def _complex(values: torch.Tensor, first: int, count: int) -> torch.Tensor:
    return torch.complex(*values[:, first : first + 2 * count].unflatten(1, (-1, 2)).unbind(2))


def _product(
    factors: Iterable[tuple],
    batch: Batch,
    values: torch.Tensor,
    variants: np.ndarray,
    density: torch.Tensor | None,
) -> torch.Tensor:
    """(tasks, size, size), of rows of the factors' table, each with its tasks' luck."""
    paulis, parts = torch.as_tensor(PAULIS, device=values.device), list[torch.Tensor]()
    for (axis, position, scale, offset), luck in factors:
        if axis:
            angles = scale * values[:, int(position)] if position >= 0 else values.new_zeros(len(values))
            half = (offset + angles[:, None, None]) / 2
            matrix = half.cos() * paulis[0] - 1j * half.sin() * paulis[int(axis)]
        else:
            matrix = _drawn(batch.choices, int(position), variants, values.new_tensor(luck), density)
        parts.insert(0, matrix)
        if density is not None:
            density = matrix.detach() @ density @ matrix.detach().mH
    return reduce(torch.matmul, parts)


def _drawn(
    choices: Choices, channel: int, variants: np.ndarray, luck: torch.Tensor, density: torch.Tensor | None
) -> torch.Tensor:
    first, end = choices.firsts[channel : channel + 2]
    start, stop = np.append(choices.places, choices.entries.shape[1])[[first, end]]
    pairs = choices.entries[:, start:stop].reshape(len(choices.entries), end - first, 2, -1)
    size, rows = math.isqrt(pairs.shape[3]), torch.as_tensor(variants, device=luck.device)
    operators = torch.as_tensor(pairs[:, :, 0], device=luck.device).unflatten(2, (size, size))
    chances = luck.new_tensor(np.diff(choices.thresholds[:, first:end], prepend=0))[rows]
    norms = torch.ones_like(chances)
    if density is not None and end - first > 1:
        left = torch.einsum("tcij,tji->tc", (operators.mH @ operators)[rows], density).real
        follows = torch.as_tensor(choices.follows[variants, None], device=luck.device)
        norms = torch.where(follows, left / density.diagonal(0, 1, 2).real.sum(1, keepdim=True), norms)
    choice = (luck[:, None] >= (chances * norms).cumsum(1)[:, :-1]).sum(1)
    return operators[rows, choice] / norms.gather(1, choice[:, None])[..., None].sqrt()


@entry_point
def _lucks(factors: int, draws: np.ndarray, trajectories: int) -> np.ndarray:
    """(factors, tasks), the kernel's own numbers in [0, 1)."""
    lucks = np.empty((factors, len(draws) * trajectories))
    for task in range(lucks.shape[1]):
        seed = matrices.mixed(draws[task // trajectories], task % trajectories)
        for factor in range(factors):
            lucks[factor, task] = matrices.uniform(seed, factor)
    return lucks
