"""A plan for states that outgrow the cache: stages of a few blocks, each run on one slice at a time.

A stage acts on a few wires, and a slice has one value on each of the others. Only the states between stages
are kept, and the way back computes each slice's own again.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from qgnn.engines.pauli import layout

# With a vector for each number, a slice and all that a stage makes of it stay in the second-level cache.
_SLICE_NUMBERS, _STAGE_NUMBERS = 4096, 65_536
_LANE_AXES = layout.SLICE_LANES.bit_length() - 1

Legs = dict[int, int]
"""A leg for each of some wires."""


class Chain(NamedTuple):
    """Blocks in circuit order, by the legs that enter and leave them. Leg l has ``dims[l]`` values."""

    entering: Sequence[Legs]
    leaving: Sequence[Legs]
    dims: Sequence[int]

    @classmethod
    def of(cls, starts: np.ndarray, wires: np.ndarray, previous: np.ndarray, dims: np.ndarray) -> "Chain":
        """From the arrays of ``network``."""
        spans = [range(*ends) for ends in pairwise(starts.tolist())]
        entering = [{wires.item(slot): previous.item(slot) for slot in span} for span in spans]
        leaving = [{wires.item(slot): slot for slot in span} for span in spans]
        return cls(entering, leaving, [*dims.tolist(), 1])

    def size(self, legs: Legs) -> int:
        return math.prod(self.dims[leg] for leg in legs.values())

    def state_sizes(self) -> list[int]:
        """Before each block, and after the last."""
        sizes = [1]
        for entering, leaving in zip(self.entering, self.leaving, strict=True):
            sizes.append(sizes[-1] * self.size(leaving) // self.size(entering))
        return sizes


class Stage(NamedTuple):
    """``numbers`` counts what the blocks compute, in idle lanes too, and ``size`` the state they leave."""

    blocks: list[int]
    slices: int
    numbers: int
    size: int


class Axis(NamedTuple):
    """A leg, or one binary digit of a leg with four values."""

    leg: int
    digit: int
    size: int


def stages_of(chain: Chain) -> Iterator[Stage]:
    """Blocks run early to join a stage, where that makes no state larger than circuit order would."""
    queues: dict[int, deque[int]] = {}
    planned = chain.state_sizes()
    for block, legs in enumerate(chain.entering):
        for wire in legs:
            queues.setdefault(wire, deque()).append(block)
    size = 1
    while any(queues.values()):
        blocks: list[int] = []
        widest: dict[int, int] = {}
        sizes, slices = 0, size
        while fronts := {queue[0] for queue in queues.values() if queue}:
            first, options = min(fronts), []
            for block in fronts:
                may_be_early = size <= planned[block] >= planned[block + 1]
                if (block == first or may_be_early) and all(
                    queues[wire][0] == block for wire in chain.entering[block]
                ):
                    wider = _widened(chain, widest, block)
                    options.append((math.prod(wider.values()), block, wider))
            most, block, wider = min(options) if blocks else min(options, key=lambda option: option[1])
            if blocks and (most > _SLICE_NUMBERS or most * (len(blocks) + 1) > _STAGE_NUMBERS):
                break
            slices //= chain.size({w: leg for w, leg in chain.entering[block].items() if w not in widest})
            size = size * planned[block + 1] // planned[block]
            widest, sizes = wider, sizes + size
            blocks.append(block)
            for wire in chain.entering[block]:
                queues[wire].popleft()
        yield Stage(blocks, slices, sizes // slices * _padded(slices), size)


def _widened(chain: Chain, widest: dict[int, int], block: int) -> dict[int, int]:
    """The most values that each of a stage's wires has, once the block has joined it."""
    return widest | {
        wire: max(widest.get(wire, 1), chain.dims[leg], chain.dims[chain.leaving[block][wire]])
        for wire, leg in chain.entering[block].items()
    }


def sliced_plan(
    chain: Chain, stages: Sequence[Stage], outputs: int, plan_stage: Callable[[np.ndarray, np.ndarray], tuple]
) -> tuple[np.ndarray, np.ndarray]:
    """The plan without its outputs' places, and each leg's stride in its last state.

    ``plan_stage`` takes blocks and a slice's legs, and gives their plan and its result's legs.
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
    largest, headers = _padded(max(stage.size for stage in stages)), []
    state: list[Axis] = []
    addresses, kept = (0, 0), layout.SLICE_LANES
    for number, stage in enumerate(stages):
        own = [*dict.fromkeys(axis.leg for axis in state if use.get(axis.leg) == number)]
        rest = latest_first(axis for axis in state if axis.leg not in own)
        lanes = [axis for axis in rest if axis.size == 2][-_LANE_AXES:]
        rest = [axis for axis in rest if axis not in lanes]
        code, made = plan_stage(np.array(stage.blocks), np.array(own, np.int64))
        headers.append(code[: layout.PLAN_HEADER])
        before, made = view(addresses, state, own, rest + lanes), made.tolist()
        # This stage writes whole vectors in a row, and the next one finds its own legs close together.
        state = [*rest, *latest_first(_axes(chain, made)), *lanes]
        if stage is stages[-1]:
            state.sort()
        addresses, kept = (kept, largest * (1 - number % 2)), kept + _padded(stage.size)
        rows[number] = [place(code), stage.slices, *before, *view(addresses, state, made, rest + lanes)]
    header = np.max(headers, 0)
    header[[layout.STEPS, layout.STAGES, layout.OUTPUTS]] = 0, len(stages), outputs
    strides = np.zeros(len(chain.dims), np.int64)
    for axis, stride in _strides(state).items():
        strides[axis.leg] = stride
    return np.concatenate([header, np.zeros(outputs, int), rows.ravel(), *parts], dtype=np.int32), strides


def state_numbers(stages: Sequence[Stage]) -> tuple[int, int]:
    """What a job's states take without gradients, and with them."""
    sizes = [_padded(stage.size) for stage in stages]
    return 2 * max(sizes), layout.SLICE_LANES + sum(sizes)


def _padded(size: int) -> int:
    return size + -size % layout.SLICE_LANES


def _axes(chain: Chain, legs: list[int]) -> list[Axis]:
    sizes = {2: [2], 3: [3], 4: [2, 2]}
    return [Axis(leg, *axis) for leg in legs for axis in enumerate(sizes[chain.dims[leg]])]


def _strides(state: list[Axis]) -> dict[Axis, int]:
    return {axis: math.prod(later.size for later in state[k + 1 :]) for k, axis in enumerate(state)}


def _offsets(state: list[Axis], axes: list[Axis]) -> np.ndarray:
    strides = _strides(state)
    return reduce(
        np.add.outer, [strides[axis] * np.arange(axis.size) for axis in axes], np.zeros(1, int)
    ).ravel()
