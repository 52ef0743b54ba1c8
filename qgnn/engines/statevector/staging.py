"""From steps to a plan in the format of ``layout``. Masks are vectors of bits, and XOR adds them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import accumulate
from operator import xor
from typing import NamedTuple

import numpy as np

from qgnn.engines.circuit import Columns, Rotation
from qgnn.engines.statevector import layout
from qgnn.engines.statevector.steps import Channel, Flip, Measure, Step, Turn


class Staged(NamedTuple):
    """What the kernel reads, and what its caller must supply.

    Attributes:
        channels: those that the factors number. A gate is a channel of one operator.
        varying: the matrices that a job's values must end with, each followed by its inverse.
    """

    code: np.ndarray
    factors: np.ndarray
    channels: list[Channel]
    varying: list[Columns]


class _Masked(NamedTuple):
    step: Step
    flips: list[int]
    signs: list[int]


def staged(steps: Sequence[Step], order: Sequence[int], block_bits: int, values: int) -> Staged:
    """The plan of these steps.

    Args:
        order: the wires, from the lowest bit of an index up.
        block_bits: a block has 2 to this power of amplitudes.
        values: how many a job has before those of the varying matrices.
    """
    writer, width = _Writer(values), len(order)
    stages = []
    for basis, members in _stages(_masked(steps, order), width, block_bits):
        first = len(writer.operations)
        for member in members:
            writer.add(member, basis)
        walks = [0, 0]
        if len(basis) < width:
            rest = [1 << bit for bit in range(width) if bit not in map(_top, basis)]
            walks = [writer.number(_walk(masks)) for masks in (basis, rest)]
        stages.append([first, len(writer.operations), len(basis), *walks])
    table, operations = np.array(stages), np.array(writer.operations)
    first_number = layout.HEADER + table.size + operations.size
    table[:, layout.INNER_WALK :] += first_number
    operations[:, layout.NUMBERS] += first_number
    block = 2 << block_bits if (table[:, layout.BITS] < width).any() else 0
    is_measure = operations[:, layout.KIND] == layout.MEASURE
    widest, measured = (
        operations[chosen, layout.WIRES].max(initial=1) for chosen in (~is_measure, is_measure)
    )
    header = [width, len(table), len(operations), block, writer.matrices, 1 << measured, widest]
    code = np.concatenate([header, table.ravel(), operations.ravel(), *writer.numbers]).astype(np.int64)
    factors = np.array(writer.factors, float).reshape(-1, layout.FACTOR_SIZE)
    return Staged(code, factors, writer.channels, writer.varying)


def _masked(steps: Sequence[Step], order: Sequence[int]) -> Iterable[_Masked]:
    flips = {wire: 1 << bit for bit, wire in enumerate(order)}
    signs = dict(flips)
    for step in steps:
        if isinstance(step, Flip):
            control, target = step.wires
            flips[control] ^= flips[target]
            signs[target] ^= signs[control]
        else:
            yield _Masked(step, [flips[wire] for wire in step.wires], [signs[wire] for wire in step.wires])


def _stages(
    operations: Iterable[_Masked], width: int, bits: int
) -> Iterable[tuple[list[int], list[_Masked]]]:
    """Each stage's basis of a block's indices, and its operations."""
    whole = [1 << bit for bit in range(width)]
    if width <= bits + 1:
        bits = width
    # Neighbouring amplitudes share cache lines, so a block has them together.
    basis, members = whole[:1], list[_Masked]()
    for operation in operations:
        is_measure = isinstance(operation.step, Measure)
        grown = whole if bits == width else _spanning([*basis, *operation.flips])
        if members and (is_measure or len(grown) > bits):
            yield _spanning([*basis, *whole], bits), members
            basis, members, grown = whole[:1], [], _spanning([1, *operation.flips])
        if is_measure:
            yield whole, [operation]
        else:
            basis = grown
            members.append(operation)


def _spanning(masks: Iterable[int], most: int | None = None) -> list[int]:
    """A basis of what the masks span, in rising order. Each one's top bit is in no other."""
    basis: list[int] = []
    for mask in masks:
        for known in basis:
            mask = min(mask, mask ^ known)
        if mask and len(basis) != most:
            basis = [*[min(known, known ^ mask) for known in basis], mask]
    return sorted(basis)


def _top(mask: int) -> int:
    return mask.bit_length() - 1


def _parities(mask: int, others: Iterable[int]) -> int:
    """Bit k is the parity of what ``mask`` and the k-th of the others share."""
    return sum(((mask & other).bit_count() & 1) << bit for bit, other in enumerate(others))


def _walk(masks: Iterable[int]) -> list[int]:
    return [*accumulate(masks, xor), 0]


class _Writer:
    def __init__(self, values: int) -> None:
        self.operations: list[list[int]] = []
        self.numbers: list[Sequence[int] | np.ndarray] = []
        self.factors: list[tuple[float, ...]] = []
        self.channels: list[Channel] = []
        self.varying: list[Columns] = []
        self.matrices, self._values, self._count = 0, values, 0
        self._channel_numbers: dict[object, int] = {}

    def number(self, numbers: Sequence[int] | np.ndarray) -> int:
        """Adds them, and gives the place of the first."""
        self.numbers.append(numbers)
        self._count += len(numbers)
        return self._count - len(numbers)

    def add(self, operation: _Masked, basis: list[int]) -> None:
        step, wires = operation.step, len(operation.flips)
        if isinstance(step, Measure):
            walk = _walk(_parities(mask, operation.signs) for mask in basis)
            pairs = np.stack([step.outputs, step.places], 1).ravel()
            numbers = self.number(np.concatenate([np.array([*step.wires, *walk], np.int64), pairs]))
            self.operations.append([layout.MEASURE, wires, numbers, 0, len(step.outputs), 0])
            return
        flips = [
            sum((flip >> _top(mask) & 1) << bit for bit, mask in enumerate(basis)) for flip in operation.flips
        ]
        # The other bits of an index, each changed so that it leaves the wires' bits at 0.
        taken, rest = [*map(_top, _spanning(flips))], []
        for bit in (bit for bit in range(len(basis)) if bit not in taken):
            changed = _parities(basis[bit], operation.signs)
            rest.append(reduce(xor, (flip for k, flip in enumerate(flips) if changed >> k & 1), 1 << bit))
        numbers, first = self.number([*flips, *operation.signs, *_walk(rest)]), len(self.factors)
        factors = step.factors if isinstance(step, Turn) else [step.matrix]  # type: ignore[union-attr]
        if isinstance(factors[0], Columns):
            self.operations.append([layout.VARYING, wires, numbers, self._values, 0, self.matrices])
            self.varying.append(factors[0])
            self._values += 4 * 4**wires
        else:
            self.factors += map(self._factor, factors)  # type: ignore[arg-type]
            kind = layout.TURN if isinstance(step, Turn) else layout.DENSE
            self.operations.append([kind, wires, numbers, first, len(factors), self.matrices])
        self.matrices += 8 * 4**wires

    def _factor(self, factor: Rotation | Channel) -> tuple[float, ...]:
        if isinstance(factor, Rotation):
            return factor.word[0], *factor.angle
        key = factor if isinstance(factor, int) else (factor.shape, factor.tobytes())
        if key not in self._channel_numbers:
            self._channel_numbers[key] = len(self.channels)
            self.channels.append(factor)
        return 0, self._channel_numbers[key], 0, 0
