"""A circuit planned once, to be run on any number of jobs."""

import math
import struct
from collections.abc import Sequence
from itertools import accumulate, chain

import numpy as np

from qgnn.engines.memory import check_memory, memory_limit
from qgnn.engines.pauli import layout
from qgnn.engines.pauli.fusing.blocks import Block
from qgnn.engines.pauli.planning.planner import plan

# Each number that a job keeps is written, read twice and has an adjoint, by a few multiply-adds each time.
_SECONDS_A_NUMBER = 1.5e-9


class Program:
    """Computes chosen entries of the Pauli vector that a list of blocks leaves.

    Args:
        blocks: in circuit order, at least one.
        measured: (m,) int64 wires, each of which some block acts on.
        words: (outputs, m) int8. An output has these digits on the measured wires, and I on the rest.
        limit: on one job's bytes, beside the memory limit.
    """

    def __init__(
        self, blocks: Sequence[Block], measured: np.ndarray, words: np.ndarray, limit: float = math.inf
    ) -> None:
        # Equal blocks, such as a molecule's bonds of one type, are built once.
        templates, wires, sources = zip(*blocks, strict=True)
        keys = list(zip([template.addresses for template in templates], sources, strict=True))
        distinct = dict(zip(keys, templates, strict=True))
        # Instances of a template lie together, in an order that addresses do not affect: it decides rounding.
        ranks = {template: rank for rank, template in enumerate(dict.fromkeys(templates))}
        ordered = sorted(distinct, key=lambda key: ranks[distinct[key]])
        numbers = {key: number for number, key in enumerate(ordered)}
        self.templates = [distinct[key] for key in numbers]
        self.sources = np.frombuffer(b"".join([key[1] for key in numbers])).reshape(-1, 3)
        self.instances = np.empty((len(numbers), layout.INSTANCE_SIZE), np.int64)
        self.instances[:, :2] = [key[0] for key in numbers]
        slots = list(chain.from_iterable(wires))
        self.code, needed, addresses = plan(
            self.instances,
            self.sources,
            np.array([numbers[key] for key in keys]),
            np.array([0, *accumulate(map(len, wires))]),
            np.array(slots),
            max(slots) + 1,
            measured,
            words,
            min(limit, memory_limit()),
        )
        if not len(self.code):
            check_memory(needed, f"one sample of this circuit on {max(slots) + 1} wires", limit)
        constants, kept, brief = self.code[layout.ALL_CONSTANTS : layout.PLAN_HEADER].tolist()
        self.outputs = len(words)
        self.nbytes = self.code.nbytes
        self.gradient_size = 2 * constants + brief + kept
        self.seconds = self.gradient_size * _SECONDS_A_NUMBER
        # One row of numbers, so that a batch of different programs is gathered in one call.
        self.needs = struct.pack("5q", *addresses, constants + brief, self.gradient_size)

    @property
    def steps(self) -> np.ndarray:
        count = self.code[layout.STEPS]
        return self.code[layout.PLAN_HEADER :][: count * layout.STEP_SIZE].reshape(count, -1)

    @property
    def multiply_adds(self) -> int:
        """The contraction's cost for one job without gradients; with them it is three times this."""
        return int(self.steps[:, layout.A_ENTRIES].astype(np.int64) @ self.steps[:, layout.J_SIZE])

    def __repr__(self) -> str:
        return (
            f"Program({len(self.steps)} steps, {self.multiply_adds:,} multiply-adds, "
            f"{8 * self.gradient_size:,} bytes a job)"
        )
