"""A circuit planned once, to be run on any number of jobs."""

import math
import struct
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from qgnn.engines.memory import check_memory, memory_limit
from qgnn.engines.pauli import layout
from qgnn.engines.pauli.fusing.blocks import Block, Template
from qgnn.engines.pauli.planning.planner import Network, plan
from qgnn.engines.pauli.planning.slicing import Slicing

# Each number that a job keeps is written, read twice and has an adjoint, by a few multiply-adds each time.
_SECONDS_A_NUMBER = 1.5e-9
# A job of more bytes leaves the cache, and then a number costs this many times as much as one in a stage.
_BYTES_IN_CACHE, _SLOWDOWN = 4e6, 2.0


class Program:
    """Computes chosen entries of the Pauli vector that a list of blocks leaves.

    Args:
        blocks: in circuit order, at least one.
        measured: (m,) int64 wires, each of which some block acts on.
        words: (outputs, m) int8. An output has these digits on the measured wires, and I on the rest.
        limit: on a job's bytes in a plan without stages, by which a caller bounds its time.
    """

    def __init__(
        self, blocks: Sequence[Block], measured: np.ndarray, words: np.ndarray, limit: float = math.inf
    ) -> None:
        self.templates, self.sources, self._network = _merged(blocks, measured, words)
        self.instances, self.outputs = self._network.instances, len(words)
        self._arrays, numbers, states = self._fastest_plan(limit)
        self.code, self.seconds = self._arrays[0], numbers * _SECONDS_A_NUMBER
        # The sources are also in the cache's key, and a wide state's template is as large as they are.
        self.nbytes = self.code.nbytes + 4 * self.sources.nbytes
        constants, kept, brief = self.code[layout.ALL_CONSTANTS : layout.PLAN_HEADER].tolist()
        gradient_size = 2 * constants + brief + kept
        forward_size = gradient_size if self.code[layout.STAGES] else constants + brief
        self.job_bytes = 8 * (gradient_size + states[1])
        needs = *(array.ctypes.data for array in self._arrays), forward_size, gradient_size, *states
        self.needs = struct.pack(f"{layout.NEEDS_SIZE}q", *needs)

    def _fastest_plan(self, limit: float) -> tuple[tuple[np.ndarray, ...], float, tuple[int, int]]:
        """The plan with its instances and sources, its cost in numbers, and those of its states."""
        code, needed = plan(*self._network, min(limit, memory_limit(), _BYTES_IN_CACHE))
        if len(code):
            return (code, self.instances, self.sources), needed / 8, (0, 0)
        if limit < math.inf:
            self._check_memory(needed, limit)
        slicing, cost = Slicing(self._network, self.templates[0]), _SLOWDOWN * needed / 8
        is_faster = slicing.numbers < cost and slicing.nbytes <= memory_limit()
        if slicing.stages and (is_faster or needed > max(slicing.nbytes, memory_limit())):
            self._check_memory(slicing.nbytes)
            return slicing.plan(self.sources), slicing.numbers, slicing.states
        return (self.plan_whole(), self.instances, self.sources), cost, (0, 0)

    def plan_whole(self, when: str = "") -> np.ndarray:
        """A plan without stages, which keeps every tensor. A refusal says ``when`` that is needed."""
        code, needed = plan(*self._network, memory_limit())
        self._check_memory(needed, when=when)
        return code

    def _check_memory(self, needed: float, limit: float = math.inf, when: str = "") -> None:
        check_memory(needed, f"{when}one sample of this circuit on {self._network.wire_count} wires", limit)

    @property
    def multiply_adds(self) -> int:
        """The contraction's cost for one job without gradients; with them it is three times this, or more."""
        return sum(
            slices * step.item(layout.A_ENTRIES) * step.item(layout.J_SIZE)
            for code, slices in _plans_in(self.code)
            for step in steps_of(code)
        )

    def __repr__(self) -> str:
        steps, stages = self.code[[layout.STEPS, layout.STAGES]]
        parts = f"{stages} stages" if stages else f"{steps} steps"
        return f"Program({parts}, {self.multiply_adds:,} multiply-adds, {self.job_bytes:,} bytes a job)"


def _merged(
    blocks: Sequence[Block], measured: np.ndarray, words: np.ndarray
) -> tuple[list[Template], np.ndarray, Network]:
    """Each instance's template, their sources, and the network. Equal blocks share one instance."""
    templates, wires, sources = zip(*blocks, strict=True)
    keys = list(zip([template.addresses for template in templates], sources, strict=True))
    distinct = dict(zip(keys, templates, strict=True))
    # Instances of a template lie together, in an order that addresses do not affect: it decides rounding.
    ranks = {template: rank for rank, template in enumerate(dict.fromkeys(templates))}
    ordered = sorted(distinct, key=lambda key: ranks[distinct[key]])
    numbers = {key: number for number, key in enumerate(ordered)}
    instances = np.zeros((len(numbers), layout.INSTANCE_SIZE), np.int64)
    instances[:, :2] = [key[0] for key in numbers]
    slots = [wire for own in wires for wire in own]
    chosen, starts = np.array([numbers[key] for key in keys]), np.array([0, *accumulate(map(len, wires))])
    return (
        [distinct[key] for key in numbers],
        np.frombuffer(b"".join([key[1] for key in numbers])).reshape(-1, 3),
        Network(instances, chosen, starts, np.array(slots), max(slots) + 1, measured, words),
    )


def steps_of(code: np.ndarray) -> np.ndarray:
    return code[layout.PLAN_HEADER :][: code[layout.STEPS] * layout.STEP_SIZE].reshape(-1, layout.STEP_SIZE)


def _plans_in(code: np.ndarray) -> list[tuple[np.ndarray, int]]:
    """Each stage's plan and its number of slices, or a whole plan and 1."""
    stages = code[layout.PLAN_HEADER + code[layout.OUTPUTS] :][: code[layout.STAGES] * layout.STAGE_SIZE]
    starts = stages.reshape(-1, layout.STAGE_SIZE)[:, [layout.STAGE_PLAN, layout.SLICES]].tolist()
    return [(code[start:], slices) for start, slices in starts or [(0, 1)]]


def matrix_of(code: np.ndarray, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where a step's A[i, k] lies in A, or −1 for a zero, and where B[k, 0] lies in B."""
    width, cursor, end = step[[layout.J_SIZE, layout.COLUMN_PANELS, layout.TABLES_END]].tolist()
    columns: dict[int, np.ndarray] = defaultdict(lambda: np.full(step[layout.I_SIZE], -1))
    while cursor < end:
        panel = code[cursor : cursor + layout.PANEL_HEADER]
        terms = code[cursor + layout.PANEL_HEADER :][: layout.TERM_SIZE * panel[layout.COUNT]]
        terms = terms.reshape(-1, layout.TERM_SIZE)
        for line, entry in ((layout.LINE, layout.ENTRY), (layout.TWIN_LINE, layout.TWIN_ENTRY)):
            columns[panel[line]][terms[:, layout.PARTNER] // width] = terms[:, entry]
        cursor += layout.PANEL_HEADER + terms.size
    return np.stack(list(columns.values()), 1), np.array(list(columns))
