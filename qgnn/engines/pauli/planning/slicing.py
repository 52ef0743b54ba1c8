"""Writes a plan in stages: each stage's own plan, and where its slices lie in the states."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from qgnn.engines.circuit import Source
from qgnn.engines.pauli import layout
from qgnn.engines.pauli.fusing.blocks import Template
from qgnn.engines.pauli.planning.planner import Network, place_outputs, plan_stage, pruned_network
from qgnn.engines.pauli.planning.stages import Chain, Stage, padded, stages_of

# The entries of a state. A smaller one has too few slices for the lanes, and no memory holds a larger one.
_SMALLEST_SLICED, _LARGEST_SLICED = 4**7, 4**18
_LANE_AXES = layout.SLICE_LANES.bit_length() - 1


class Axis(NamedTuple):
    """A leg, or one binary digit of a leg with four values."""

    leg: int
    digit: int
    size: int


class Slicing:
    """A network in stages, if it has any. ``first`` is the template of its first block.

    Attributes:
        numbers: what one job computes.
        states: the numbers of a job's states, without gradients and with them.
        nbytes: what one job needs with gradients.
    """

    def __init__(self, network: Network, first: Template) -> None:
        self._network, self._pruned = network, pruned_network(*network)
        previous, _, dims, _, _, entries = self._pruned
        chain = Chain.of(network.starts, network.wires, previous, dims)
        # Every lane builds every block, which would take longer than the rest for a wide prepared state.
        if _is_state(first, len(chain.leaving[0])) and np.count_nonzero(network.chosen == 0) == 1:
            chain, entries = chain.after_first(), entries[1:]
        is_sliced = _SMALLEST_SLICED < max(chain.state_sizes()) < _LARGEST_SLICED
        self._chain, self.stages = chain, [*stages_of(chain)] if is_sliced else []
        sizes = _state_sizes(chain, self.stages)
        self.numbers = sum(stage.numbers for stage in self.stages) + layout.SLICE_LANES * entries.sum()
        self.states = 2 * max(sizes), sum(sizes)
        self.nbytes = 8 * (max(self.states) + 2 * entries.sum())

    def plan(self, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The plan, its instances and their sources, before which lie those of the first state."""
        network, (_, masks, _, final, _, _), given = self._network, self._pruned, self._chain.given
        first, skipped = np.array([Source(offset=1)], np.float64), int(bool(given))
        if given:
            first, sources = np.split(sources, [4 ** len(given)])
            paulis = [[pauli for pauli in range(4) if masks[leg] >> pauli & 1] for leg in given.values()]
            first = first.reshape(*[4] * len(given), 3)[np.ix_(*paulis)].reshape(-1, 3)
        instances, chosen = network.instances[skipped:].copy(), network.chosen - skipped
        own = partial(plan_stage, instances, chosen, network.starts, self._pruned)
        code, strides = _code(self._chain, self.stages, len(network.words), own)
        place_outputs(code[layout.PLAN_HEADER :], strides, final, masks, network.measured, network.words)
        # The spare row keeps the view from being empty, in which case its address would be anywhere.
        return code, instances, np.concatenate([first, sources, first[:1]])[len(first) :]


def _is_state(template: Template, wires: int) -> bool:
    """Whether its entries are just its inputs: one column, with a row for each."""
    inputs, body = template.code[layout.PLAIN_INPUTS], template.code[layout.TEMPLATE_HEADER :]
    rows = np.arange(inputs)
    return inputs == 4**wires and np.array_equal(body, np.stack([rows, 0 * rows, 1 + rows], 1).ravel())


def _state_sizes(chain: Chain, stages: Sequence[Stage]) -> list[int]:
    return [padded(chain.size(chain.given)), *(padded(stage.size) for stage in stages)]


def _code(
    chain: Chain, stages: Sequence[Stage], outputs: int, plan_of: Callable[[np.ndarray, np.ndarray], tuple]
) -> tuple[np.ndarray, np.ndarray]:
    """The plan without its outputs' places, and each leg's stride in its last state.

    ``plan_of`` takes blocks and a slice's legs, and gives their plan and its result's legs.
    """
    rows = np.empty((len(stages), layout.STAGE_SIZE), np.int64)
    parts: list[np.ndarray] = []
    cursor = layout.PLAN_HEADER + outputs + rows.size

    def place(table: np.ndarray) -> int:
        nonlocal cursor
        parts.append(table)
        cursor += len(table)
        return cursor - len(table)

    def view(addresses: tuple[int, int], state: list[Axis], own: list[int], rest: list[Axis]) -> list[int]:
        starts, offsets = _offsets(state, rest), _offsets(state, _axes(chain, own))
        order, starts = offsets.argsort(), np.pad(starts, (0, -len(starts) % layout.SLICE_LANES), "edge")
        return [*addresses, len(order), place(np.stack([order, offsets[order]], 1).ravel()), place(starts)]

    use = {
        leg: number
        for number, stage in enumerate(stages)
        for block in stage.blocks
        for leg in chain.entering[block].values()
    }
    latest_first = partial(sorted, key=lambda axis: -use.get(axis.leg, len(stages)))
    sizes, headers = _state_sizes(chain, stages), []
    state, addresses, kept = _axes(chain, [*chain.given.values()]), (0, 0), sizes[0]
    for number, stage in enumerate(stages):
        own = [*dict.fromkeys(axis.leg for axis in state if use.get(axis.leg) == number)]
        rest = latest_first(axis for axis in state if axis.leg not in own)
        lanes = [axis for axis in rest if axis.size == 2][-_LANE_AXES:]
        rest = [axis for axis in rest if axis not in lanes]
        code, made = plan_of(np.array(stage.blocks), np.array(own, np.int64))
        headers.append(code[: layout.PLAN_HEADER])
        before, made = view(addresses, state, own, rest + lanes), made.tolist()
        # This stage writes whole vectors in a row, and the next one finds its own legs close together.
        state = [*rest, *latest_first(_axes(chain, made)), *lanes]
        if stage is stages[-1]:
            state.sort()
        addresses, kept = (kept, max(sizes) * (1 - number % 2)), kept + sizes[number + 1]
        rows[number] = [place(code), stage.slices, *before, *view(addresses, state, made, rest + lanes)]
    header = np.max(headers, 0)
    header[[layout.STEPS, layout.STAGES, layout.OUTPUTS]] = 0, len(stages), outputs
    strides = np.zeros(len(chain.dims), np.int64)
    for axis, stride in _strides(state).items():
        strides[axis.leg] = stride
    return np.concatenate([header, np.zeros(outputs, int), rows.ravel(), *parts], dtype=np.int32), strides


def _axes(chain: Chain, legs: list[int]) -> list[Axis]:
    sizes = {1: [], 2: [2], 3: [3], 4: [2, 2]}
    return [Axis(leg, *axis) for leg in legs for axis in enumerate(sizes[chain.dims[leg]])]


def _strides(state: list[Axis]) -> dict[Axis, int]:
    return {axis: math.prod(later.size for later in state[k + 1 :]) for k, axis in enumerate(state)}


def _offsets(state: list[Axis], axes: list[Axis]) -> np.ndarray:
    strides = _strides(state)
    return reduce(
        np.add.outer, [strides[axis] * np.arange(axis.size) for axis in axes], np.zeros(1, int)
    ).ravel()
