"""Cuts a circuit whose state outgrows the cache into stages of a few blocks, to run one slice at a time.

A stage acts on a few wires, and a slice has one value on each of the others. Only the states between stages
are kept, and the way back computes each slice's own again.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from qgnn.engines.pauli import layout

# With a vector for each number, a slice and all that a stage makes of it stay in the second-level cache.
_SLICE_NUMBERS, _STAGE_NUMBERS = 4096, 65_536

Legs = dict[int, int]
"""A leg for each of some wires."""


class Chain(NamedTuple):
    """Blocks in circuit order, by the legs that enter and leave them. Leg l has ``dims[l]`` values.

    The state before them has the legs ``given``.
    """

    entering: Sequence[Legs]
    leaving: Sequence[Legs]
    dims: Sequence[int]
    given: Legs

    @classmethod
    def of(cls, starts: np.ndarray, wires: np.ndarray, previous: np.ndarray, dims: np.ndarray) -> "Chain":
        """From the arrays of ``network``."""
        spans = [range(*ends) for ends in pairwise(starts.tolist())]
        entering = [{wires.item(slot): previous.item(slot) for slot in span} for span in spans]
        leaving = [{wires.item(slot): slot for slot in span} for span in spans]
        return cls(entering, leaving, [*dims.tolist(), 1], {})

    def after_first(self) -> "Chain":
        """With what the first block leaves as the given state."""
        return Chain([{}, *self.entering[1:]], [{}, *self.leaving[1:]], self.dims, self.leaving[0])

    def size(self, legs: Legs) -> int:
        return math.prod(self.dims[leg] for leg in legs.values())

    def state_sizes(self) -> list[int]:
        """Before each block, and after the last."""
        sizes = [self.size(self.given)]
        for entering, leaving in zip(self.entering, self.leaving, strict=True):
            sizes.append(sizes[-1] * self.size(leaving) // self.size(entering))
        return sizes


class Stage(NamedTuple):
    """``numbers`` counts what the blocks compute, in idle lanes too, and ``size`` the state they leave."""

    blocks: list[int]
    slices: int
    numbers: int
    size: int


def stages_of(chain: Chain) -> Iterator[Stage]:
    """Blocks run early to join a stage, where that makes no state larger than circuit order would."""
    queues: dict[int, deque[int]] = {}
    planned = chain.state_sizes()
    for block, legs in enumerate(chain.entering):
        for wire in legs:
            queues.setdefault(wire, deque()).append(block)
    size = planned[0]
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
        yield Stage(blocks, slices, sizes // slices * padded(slices), size)


def _widened(chain: Chain, widest: dict[int, int], block: int) -> dict[int, int]:
    """The most values that each of a stage's wires has, once the block has joined it."""
    return widest | {
        wire: max(widest.get(wire, 1), chain.dims[leg], chain.dims[chain.leaving[block][wire]])
        for wire, leg in chain.entering[block].items()
    }


def padded(size: int) -> int:
    return size + -size % layout.SLICE_LANES
