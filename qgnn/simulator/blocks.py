"""Fusing runs of primitives into blocks, whose sparse matrices the kernel builds from a template."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from qgnn.simulator.pauli import rotation_entries
from qgnn.simulator.primitives import Primitive, Rotation, Transfer, Variable
from qgnn.simulator.symbolic import ONE, Algebra, Matrix

_WIDEST_FUSED = 2


class Template:
    """How to compute a block's entries from its inputs; ``layout`` gives the format."""

    def __init__(self, code: np.ndarray, constants: np.ndarray) -> None:
        self.code = code
        self.constants = constants
        self.is_complex = bool(constants.imag.any())
        self.addresses = (code.ctypes.data, constants.ctypes.data)


class Block(NamedTuple):
    """sources: the bytes of a float64 (inputs, 3) array, a ``Source`` a row, the angles first."""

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
    run.structure = tuple(
        (type(primitive), tuple(map(run.wires.index, primitive.wires)), primitive.structure)
        for primitive in run.primitives
    )
    angles = [primitive.angle for primitive in run.primitives if isinstance(primitive, Rotation)]
    plain = [primitive.sources for primitive in run.primitives if isinstance(primitive, Variable)]
    sources = np.concatenate([np.array(angles, np.float64).reshape(-1, 3), *plain])
    return Block(_template(run), run.wires, sources.tobytes())


@lru_cache(maxsize=1024)
def _template(run: _Run) -> Template:
    angles = sum(isinstance(primitive, Rotation) for primitive in run.primitives)
    plain = sum(len(primitive.rows) for primitive in run.primitives if isinstance(primitive, Variable))
    constants = [primitive.matrices for primitive in run.primitives if isinstance(primitive, Transfer)]
    variants = max(map(len, constants), default=1)
    algebra = Algebra(1 + 2 * angles + plain, variants, np.dtype(np.complex128))

    matrices = _matrices(algebra, run.primitives, first_plain=1 + 2 * angles)
    places = [tuple(map(run.wires.index, primitive.wires)) for primitive in run.primitives]
    entries = [
        (row, column, algebra.register(entry))
        for row, columns in _compose(algebra, matrices, places, len(run.wires)).items()
        for column, entry in columns.items()
    ]
    terms = np.array(algebra.terms, np.int64).reshape(-1, 4)
    used, terms[:, 1] = np.unique(terms[:, 1], return_inverse=True)
    header = [angles, plain, algebra.registers, len(used), variants, len(terms), len(entries)]
    code = np.concatenate([header, terms.ravel(), np.ravel(entries)]).astype(np.int32)
    return Template(code, np.array(algebra.constants)[used].T.copy())


def _matrices(algebra: Algebra, primitives: Sequence[Primitive], first_plain: int) -> Iterable[Matrix]:
    cosine, plain = 1, first_plain
    for primitive in primitives:
        matrix: Matrix = {}
        if isinstance(primitive, Rotation):
            fixed, turned = rotation_entries(primitive.word)
            matrix = {row: {row: (ONE, ONE, ONE)} for row in fixed}
            for row, column, sign in turned:
                matrix[row] = {row: (ONE, cosine, ONE), column: (algebra.constant(sign), cosine + 1, ONE)}
            cosine += 2
        elif isinstance(primitive, Transfer):
            for row, column in np.argwhere(primitive.matrices.any(axis=0)).tolist():
                constant = algebra.constant(primitive.matrices[:, row, column])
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
