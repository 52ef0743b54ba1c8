"""The same steps and draws as batched torch operations: on any device, and differentiable to any order."""

from collections.abc import Iterator

import numpy as np
import torch

from qgnn.engines.circuit import Columns
from qgnn.engines.jit.compiling import entry_point
from qgnn.engines.statevector import layout, matrices
from qgnn.engines.statevector.plan import Batch
from qgnn.engines.statevector.steps import Dense, Flip, Measure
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
    factors, maps = (
        _factors(batch, values, variants, draws),
        torch.as_tensor(batch.maps[variants], device=device),
    )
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
            matrix = next(factors)
            for _ in () if isinstance(step, Dense) else step.factors[1:]:
                matrix = next(factors) @ matrix
            state = matrix @ state
    outputs = torch.cat(results, 1)[:, torch.as_tensor(np.concatenate(order).argsort(), device=device)]
    return outputs.unflatten(0, (-1, batch.trajectories)).mean(1)


def _complex(values: torch.Tensor, first: int, count: int) -> torch.Tensor:
    return torch.complex(*values[:, first : first + 2 * count].unflatten(1, (-1, 2)).unbind(2))


def _factors(
    batch: Batch, values: torch.Tensor, variants: np.ndarray, draws: np.ndarray
) -> Iterator[torch.Tensor]:
    """Each factor's (tasks, size, size) matrices."""
    choices, factors = batch.choices, batch.plan.staged(2).factors
    chosen = _draw(factors, choices.firsts, choices.thresholds, variants, draws, batch.trajectories)
    paulis = torch.as_tensor(PAULIS, device=values.device)
    ends = np.append(choices.places, choices.entries.shape[1])
    for (axis, position, scale, offset), choice in zip(factors.tolist(), chosen, strict=True):
        if axis:
            angles = offset + (
                scale * values[:, int(position)] if position >= 0 else values.new_zeros(len(values))
            )
            half = angles[:, None, None] / 2
            yield half.cos() * paulis[0] - 1j * half.sin() * paulis[int(axis)]
        else:
            area = (ends[choice[0] + 1] - ends[choice[0]]) // 2
            entries = choices.entries[variants[:, None], ends[choice, None] + np.arange(area)]
            yield torch.as_tensor(entries, device=values.device).unflatten(1, (round(area**0.5), -1))


@entry_point
def _draw(
    factors: np.ndarray,
    firsts: np.ndarray,
    thresholds: np.ndarray,
    variants: np.ndarray,
    draws: np.ndarray,
    trajectories: int,
) -> np.ndarray:
    chosen = np.zeros((len(factors), len(variants)), np.int64)
    for task in range(len(variants)):
        seed = matrices.mixed(draws[task // trajectories], task % trajectories)
        for number in range(len(factors)):
            if not factors[number, layout.AXIS]:
                channel = int(factors[number, layout.POSITION])
                chosen[number, task] = matrices.drawn(
                    firsts, thresholds[variants[task]], channel, seed, number
                )
    return chosen
