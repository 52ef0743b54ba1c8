"""A plan whose tables have become machine code, for calls so large that this repays its making.

The kernel reads a step's panels and a template's terms from tables. Written out, each operand is loaded
once, and whole groups of lines stay in the registers.
"""

import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from qgnn.engines.jit.assembling import MachineCode, Routine
from qgnn.engines.jit.launching import VECTOR_BYTES
from qgnn.engines.memory import cached
from qgnn.engines.pauli import layout
from qgnn.engines.pauli.fusing.blocks import Template
from qgnn.engines.pauli.planning.program import Program, matrix_of, steps_of
from qgnn.engines.pauli.running.jobs import Jobs

# More entries give too much code, and a wider step waits for memory, whatever its code.
_MOST_ENTRIES, _WIDEST = 256, 16
# What a call must compute for each entry written out, so that a few hundred such calls repay the writing.
_WORK_AN_ENTRY, _FEWEST_JOBS = 25_000, 128
# What LLVM keeps with the code.
_ENGINE_BYTES = 5_000_000
# The vector registers that hold entries. The rest are for their partners.
_REGISTERS = 22 if VECTOR_BYTES == 64 else 10

Lines = dict[int, list[tuple[int, int]]]
"""For each line of a matrix, its entries: where the partner lies, and where the entry does."""


class _Step(NamedTuple):
    """All that decides a step's code. An entry is (its line in C, its line in B, its place in A)."""

    rows: tuple[int, ...]
    columns: tuple[int, ...]
    entries: tuple[tuple[int, int, int], ...]
    width: int

    @classmethod
    def of(cls, code: np.ndarray, step: np.ndarray) -> "_Step":
        (places, columns), width = matrix_of(code, step), int(step[layout.J_SIZE])
        entries = [
            (i * width, columns.item(k), places.item(i, k)) for i, k in np.argwhere(places >= 0).tolist()
        ]
        return cls(
            tuple(range(0, len(places) * width, width)), tuple(columns.tolist()), tuple(entries), width
        )

    def lines(self, side: int) -> Lines:
        """Its rows for ``side`` 0, and its columns for 1."""
        lines: Lines = {line: [] for line in (self.rows, self.columns)[side]}
        for entry in self.entries:
            lines[entry[side]].append((entry[1 - side], entry[2]))
        return lines


def unrolled_for(jobs: Jobs, lanes: int, dtype: np.dtype) -> "Unrolled | None":
    """The jobs' plan as machine code, if this call is worth it.

    Only the call decides, never how often it has been made, so that a resumed run rounds as the first did.
    """
    program, count = jobs.programs[0], len(jobs.table)
    if count < _FEWEST_JOBS or len(jobs.programs) > 1 or dtype.kind == "c" or program.code[layout.STAGES]:
        return None
    unrolled = cached((program, lanes, dtype), Unrolled, program, lanes, dtype)
    return unrolled if count * unrolled.work > _WORK_AN_ENTRY * unrolled.size else None


class Unrolled:
    """``size`` counts the entries and terms that are written out, and ``work`` their products in one job."""

    def __init__(self, program: Program, lanes: int, dtype: np.dtype) -> None:
        self._arrays = code, instances, _ = program.code.copy(), program.instances.copy(), program.sources
        self._vector, self._slots = (lanes, dtype), dict[_Step | Template, list[np.ndarray]]()
        for template, instance in zip(program.templates, instances, strict=True):
            if template.code[layout.TERMS] <= _MOST_ENTRIES:
                self._slots.setdefault(template, []).append(instance[layout.BUILD :])
        for step in steps_of(code):
            if step[layout.A_ENTRIES] <= _MOST_ENTRIES and step[layout.J_SIZE] <= _WIDEST:
                self._slots.setdefault(_Step.of(code, step), []).append(step[layout.FORWARD :])
        self.size = self.work = 0
        for item, slots in self._slots.items():
            size, width = (
                (len(item.entries), item.width) if isinstance(item, _Step) else (len(_terms(item)), 1)
            )
            self.size, self.work = self.size + size, self.work + size * width * len(slots)
        self.nbytes, self._lock = code.nbytes + _ENGINE_BYTES, threading.Lock()
        self._machine_code: MachineCode | None = None

    @property
    def needs(self) -> np.ndarray:
        """The addresses among those of ``Jobs``, for as long as this object lives."""
        with self._lock:
            self._machine_code = self._machine_code or self._assembled()
        return np.array([[array.ctypes.data for array in self._arrays]])

    def _assembled(self) -> MachineCode:
        writers: list[tuple[Callable, int]] = []
        for item in self._slots:
            if isinstance(item, _Step):
                writers += [(partial(_contract, item), 4), (partial(_adjoint, item), 6)]
            else:
                writers += [(partial(_build, item), 2), (partial(_unbuild, item), 3)]
        machine_code = MachineCode(writers, *self._vector)
        pairs = np.array(machine_code.addresses, np.int64).reshape(-1, 2)
        for slots, pair in zip(self._slots.values(), pairs, strict=True):
            for slot in slots:
                slot[:] = pair.view(slot.dtype)
        return machine_code


def _groups(lines: Lines) -> Iterator[tuple[Lines, list[int]]]:
    """Lines that share partners, as many as the registers hold the entries of, and those entries' places."""
    left = dict(lines)
    while left:
        group: Lines = {}
        partners, places = set[int](), set[int]()
        while left:
            line = max(left, key=lambda line: sum(partner in partners for partner, _ in left[line]))
            more = places | {place for _, place in left[line]}
            if group and len(more) > _REGISTERS:
                break
            group[line], places = left.pop(line), more
            partners |= {partner for partner, _ in group[line]}
        yield group, sorted(places)


def _product(routine: Routine, lines: Lines, width: int, a: Any, ends: Callable) -> None:
    """``ends`` gives the operand and the result for one j."""
    for group, places in _groups(lines):
        entries = {place: routine.load(a, place) for place in places}
        with routine.loop(width) as (j, _):
            operand, result = ends(j)
            partners = _loaded(routine, operand, group)
            for line, terms in group.items():
                total = None
                for partner, place in terms:
                    total = routine.add(total, entries[place], partners[partner])
                routine.store(result, line, total)


def _loaded(routine: Routine, operand: Any, group: Lines) -> dict[int, Any]:
    partners = dict.fromkeys(partner for terms in group.values() for partner, _ in terms)
    return {partner: routine.load(operand, partner) for partner in partners}


def _at(routine: Routine, offsets: Any, b: Any, c: Any, j: Any) -> tuple:
    return routine.after(b, routine.load_index(offsets, j)), routine.after(c, j)


def _contract(step: _Step, routine: Routine) -> None:
    offsets, a, b, c = routine.arguments
    _product(routine, step.lines(0), step.width, a, partial(_at, routine, offsets, b, c))


def _adjoint(step: _Step, routine: Routine) -> None:
    offsets, a, b, c_bar, a_bar, b_bar = routine.arguments
    columns = step.lines(1)
    _product(routine, columns, step.width, a, lambda j: _at(routine, offsets, b_bar, c_bar, j)[::-1])
    for group, places in _groups(columns):
        with routine.loop(step.width, places) as (j, sums):
            operand, result_bar = _at(routine, offsets, b, c_bar, j)
            partners = _loaded(routine, result_bar, group)
            for line, terms in group.items():
                own = routine.load(operand, line)
                for partner, place in terms:
                    sums[place] = routine.add(sums[place], own, partners[partner])
        for place, total in sums.items():
            routine.store(a_bar, place, routine.add(routine.load(a_bar, place), total))


def _terms(template: Template) -> list[list[int]]:
    return template.code[layout.TEMPLATE_HEADER :][: 4 * template.code[layout.TERMS]].reshape(-1, 4).tolist()


def _build(template: Template, routine: Routine) -> None:
    (constants, registers), totals = routine.arguments, dict[int, Any]()
    terms = _terms(template)
    for number, (d, c, a, b) in enumerate(terms):
        factors = [routine.load(registers, own) for own in (a, b) if own]
        totals[d] = routine.add(totals.get(d), routine.load(constants, c), *factors)
        if number + 1 == len(terms) or terms[number + 1][0] != d:
            routine.store(registers, d, totals[d])


def _unbuild(template: Template, routine: Routine) -> None:
    """Each register collects its adjoint from all that read it, the last register first."""
    constants, registers, bars = routine.arguments
    uses: dict[int, list[tuple[int, int, int]]] = {}
    for d, c, a, b in _terms(template):
        uses.setdefault(a, []).append((d, c, b))
        uses.setdefault(b, []).append((d, c, a))
    for register in sorted(uses.keys() - {0}, reverse=True):
        total = routine.load(bars, register)
        for d, c, other in uses[register]:
            factors = [
                routine.load(own, place) for own, place in ((constants, c), (registers, other)) if place
            ]
            total = routine.add(total, routine.load(bars, d), *factors)
        routine.store(bars, register, total)
