"""Fusing runs of primitives into blocks, whose sparse matrices the kernel builds from a template."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from qgnn.engines.circuit import Rotation
from qgnn.engines.pauli.basis import rotation_entries
from qgnn.engines.pauli.fusing.constants import ONE, Constants
from qgnn.engines.pauli.fusing.primitives import Noisy, Primitive, Transfer, Variable
from qgnn.engines.pauli.fusing.symbolic import Algebra, Matrix
from qgnn.noise.patterns import UNIT

_WIDEST_FUSED = 2


class Template:
    """How to compute a block's entries from its inputs and rates; ``layout`` gives the format."""

    def __init__(self, code: np.ndarray, numbers: np.ndarray) -> None:
        self.code, self.numbers = code, numbers
        self.addresses = (code.ctypes.data, numbers.ctypes.data)


class Block(NamedTuple):
    """A template on some wires. ``sources`` is a float64 array's bytes: a ``Source`` a row, angles first."""

    template: Template
    wires: tuple[int, ...]
    sources: bytes


@dataclass(unsafe_hash=True)
class _Run:
    """Primitives that become one block. Runs of equal ``structure`` share a template."""

    wires: tuple[int, ...] = field(compare=False)
    primitives: list[Primitive] = field(compare=False)
    structure: tuple = ()


def fuse(primitives: Iterable[Primitive]) -> list[Block]:
    """One-wire primitives join a neighbouring two-wire one, and so do further ones on the same pair."""
    runs: list[_Run] = []
    waiting: dict[int, list[Primitive]] = {}
    latest: dict[int, _Run] = {}

    def settle(wire: int) -> None:
        if wire in latest and len(latest[wire].wires) == _WIDEST_FUSED:
            latest[wire].primitives += waiting.pop(wire)
        else:
            runs.append(_Run((wire,), waiting.pop(wire)))

    for primitive in primitives:
        wires = primitive.wires
        if len(wires) == 1:
            waiting.setdefault(wires[0], []).append(primitive)
            continue
        run = latest.get(wires[0])
        if len(wires) > _WIDEST_FUSED:
            for wire in [wire for wire in wires if wire in waiting]:
                settle(wire)
            run = None
        if run is None or run is not latest.get(wires[1]) or len(run.wires) != len(wires):
            # Turns on both wires multiply a block's entries, so one goes to an earlier block that has none.
            if all(_has_turns(waiting.get(wire, ())) for wire in wires):
                for wire in [
                    wire for wire in wires if wire in latest and not _has_turns(latest[wire].primitives)
                ][:1]:
                    settle(wire)
            run = _Run(wires, [])
            runs.append(run)
        for wire in wires:
            run.primitives += waiting.pop(wire, [])
            latest[wire] = run
        run.primitives.append(primitive)
    for wire in list(waiting):
        settle(wire)
    return [_block(run) for run in runs]


def _has_turns(primitives: Iterable[Primitive]) -> bool:
    return any(isinstance(primitive, Rotation) and len(primitive.wires) == 1 for primitive in primitives)


def _block(run: _Run) -> Block:
    channels = list(dict.fromkeys(item.pattern for item in run.primitives if isinstance(item, Noisy)))

    def structure(primitive: Primitive) -> object:
        if isinstance(primitive, Noisy):
            return primitive.pattern.entries, channels.index(primitive.pattern)
        return primitive.word if isinstance(primitive, Rotation) else primitive.structure

    run.structure = tuple(
        (type(primitive), tuple(map(run.wires.index, primitive.wires)), structure(primitive))
        for primitive in run.primitives
    )
    angles = [primitive.angle for primitive in run.primitives if isinstance(primitive, Rotation)]
    plain = [primitive.sources for primitive in run.primitives if isinstance(primitive, Variable)]
    sources = np.concatenate([np.array(angles, np.float64).reshape(-1, 3), *plain])
    return Block(_template(run, tuple(_rates_of(run.primitives))), run.wires, sources.tobytes())


def _rates_of(primitives: Sequence[Primitive]) -> list[int]:
    """The places, among a job's rates, of those that the primitives read."""
    patterns = dict.fromkeys(item.pattern for item in primitives if isinstance(item, Noisy))
    return list(
        dict.fromkeys(first + k for entries, first in patterns for *_, k in entries.cells if k != UNIT)
    )


@lru_cache(maxsize=4096)
def _template(run: _Run, rates: tuple[int, ...]) -> Template:
    code, numbers = _multiplied_out(run)
    return Template(code, np.array([*rates, *numbers], np.float64))


@lru_cache(maxsize=1024)
def _multiplied_out(run: _Run) -> tuple[np.ndarray, list[float]]:
    angles = sum(isinstance(primitive, Rotation) for primitive in run.primitives)
    plain = sum(len(primitive.rows) for primitive in run.primitives if isinstance(primitive, Variable))
    rates = _rates_of(run.primitives)
    algebra = Algebra(1 + 2 * angles + plain, Constants(len(rates)))

    matrices = _matrices(algebra.constants, run.primitives, 1 + 2 * angles, rates)
    places = [tuple(map(run.wires.index, primitive.wires)) for primitive in run.primitives]
    entries = [
        (row, column, algebra.register(entry))
        for row, columns in _compose(algebra, matrices, places, len(run.wires)).items()
        for column, entry in columns.items()
    ]
    used, recipes = algebra.constants.program({term[1] for term in algebra.terms})
    terms = [(d, used[c], a, b) for d, c, a, b in algebra.terms]
    constant_terms = [(d, len(rates) + c, a, b) for c, (d, _, a, b) in enumerate(recipes)]
    header = [angles, plain, algebra.registers, len(used), len(rates), len(terms), len(entries), len(recipes)]
    code = np.concatenate([header, np.ravel(terms), np.ravel(entries), np.ravel(constant_terms)]).astype(
        np.int32
    )
    return code, [recipe[1] for recipe in recipes]


def _matrices(
    constants: Constants, primitives: Sequence[Primitive], first_plain: int, rates: list[int]
) -> Iterable[Matrix]:
    cosine, plain = 1, first_plain
    for primitive in primitives:
        matrix: Matrix = {}
        if isinstance(primitive, Rotation):
            fixed, turned = rotation_entries(primitive.word)
            matrix = {row: {row: (ONE, ONE, ONE)} for row in fixed}
            for row, column, sign in turned:
                matrix[row] = {row: (ONE, cosine, ONE), column: (constants.number(sign), cosine + 1, ONE)}
            cosine += 2
        elif isinstance(primitive, Transfer):
            for row, column in np.argwhere(primitive.matrix).tolist():
                matrix.setdefault(row, {})[column] = (
                    constants.number(primitive.matrix.item(row, column)),
                    ONE,
                    ONE,
                )
        elif isinstance(primitive, Noisy):
            for row, column, k in primitive.pattern.entries.cells:
                constant = ONE if k == UNIT else constants.rate(rates.index(primitive.pattern.first + k))
                matrix.setdefault(row, {})[column] = (constant, ONE, ONE)
        else:
            for row, column in zip(primitive.rows.tolist(), primitive.columns.tolist(), strict=True):
                matrix.setdefault(row, {})[column] = (ONE, plain, ONE)
                plain += 1
        yield matrix


def _compose(
    algebra: Algebra, matrices: Iterable[Matrix], places: Sequence[tuple[int, ...]], width: int
) -> Matrix:
    """The product of the matrices, with each run on one wire multiplied out first, while it is small."""
    total: Matrix | None = None
    waiting: dict[int, Matrix] = {}

    def apply(matrix: Matrix, place: tuple[int, ...]) -> Matrix:
        matrix = _embed(matrix, place, width)
        return matrix if total is None else algebra.product(matrix, total)

    for matrix, place in zip(matrices, places, strict=True):
        if len(place) == 1:
            earlier = waiting.get(place[0])
            waiting[place[0]] = matrix if earlier is None else algebra.product(matrix, earlier)
            continue
        while waiting:
            wire, single = waiting.popitem()
            total = apply(single, (wire,))
        total = apply(matrix, place)
    for wire, single in waiting.items():
        total = apply(single, (wire,))
    assert total is not None
    return total


def _embed(matrix: Matrix, place: tuple[int, ...], width: int) -> Matrix:
    """A matrix on the wires ``place`` as one on all the block's wires."""
    if place == tuple(range(width)):
        return matrix
    others = [wire for wire in range(width) if wire not in place]
    copies = np.arange(4**width).reshape((4,) * width).transpose(*others, *place).reshape(-1, 4 ** len(place))
    return {
        index[row]: {index[column]: entry for column, entry in columns.items()}
        for index in copies.tolist()
        for row, columns in matrix.items()
    }
