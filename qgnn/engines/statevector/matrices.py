"""Each lane's small matrices: built from a job's values and draws, and at the end turned into its gradient.

A 2 × 2 matrix is the tuple of its complex entries, row by row. ``numbers`` is the matrices' memory as plain
numbers, from this lane's first on.
"""

import math
from typing import Any

import numpy as np

from qgnn.engines.jit.compiling import helper, inlined
from qgnn.engines.jit.lanes import after
from qgnn.engines.statevector import layout

_MIXERS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB), np.uint64(0x9E3779B97F4A7C15)


@inlined
def mixed(seed: Any, number: int) -> Any:
    """The number-th output of the generator SplitMix64."""
    bits = np.uint64(seed) + np.uint64(number + 1) * _MIXERS[2]
    bits = (bits ^ bits >> np.uint64(30)) * _MIXERS[0]
    bits = (bits ^ bits >> np.uint64(27)) * _MIXERS[1]
    return bits ^ bits >> np.uint64(31)


@inlined
def uniform(seed: Any, factor: int) -> float:
    """The number in [0, 1) that decides one trajectory's choice at one factor."""
    return (mixed(seed, factor) >> np.uint64(11)) * 2.0**-53


@inlined
def _drawn(choice: int, last: int, thresholds: np.ndarray, luck: float) -> int:
    while choice < last and luck >= thresholds[choice]:
        choice += 1
    return choice


@helper
def _followed(choice: int, last: int, luck: float, job: tuple, density: Any, lanes: int, size: int) -> tuple:
    """The choice by the chances that this density matrix gives, and the factor that restores its trace."""
    places, thresholds, entries, trace, reached, fixed = job[3], job[4], job[6], 0.0, 0.0, 0.0
    for row in range(size):
        trace += _complex(density, lanes, row * size + row).real
    while True:
        left = 0.0
        for row in range(places[choice], places[choice] + size * size, size):
            for one in range(size):
                for other in range(size):
                    pair = entries[row + one] * entries[row + other].conjugate()
                    left += (pair * _complex(density, lanes, one * size + other)).real
        reached, fixed = reached + (thresholds[choice] - fixed) * left, thresholds[choice]
        if choice == last or luck * trace < reached:
            return choice, math.sqrt(trace / left)
        choice += 1


@helper
def has_choices(operation: Any, factors: np.ndarray, firsts: np.ndarray) -> bool:
    for number in range(operation[layout.FACTOR], operation[layout.FACTOR] + operation[layout.COUNT]):
        channel = int(factors[number, layout.POSITION])
        if not factors[number, layout.AXIS] and firsts[channel + 1] - firsts[channel] > 1:
            return True
    return False


@inlined
def _product(left: tuple, right: tuple) -> tuple:
    (a, b, c, d), (e, f, g, h) = left, right
    return a * e + b * g, a * f + b * h, c * e + d * g, c * f + d * h


@inlined
def _adjoint(matrix: tuple) -> tuple:
    return matrix[0].conjugate(), matrix[2].conjugate(), matrix[1].conjugate(), matrix[3].conjugate()


@inlined
def _rotation(axis: float, cosine: float, sine: float) -> tuple:
    if axis == 1:
        return complex(cosine), complex(0, -sine), complex(0, -sine), complex(cosine)
    if axis == 2:
        return complex(cosine), complex(-sine), complex(sine), complex(cosine)
    return complex(cosine, -sine), 0j, 0j, complex(cosine, sine)


@inlined
def _stored(entries: np.ndarray, place: int) -> tuple:
    return entries[place], entries[place + 1], entries[place + 2], entries[place + 3]


@inlined
def _put(
    numbers: Any, lanes: int, size: int, row: int, column: int, entry: complex, inverse: complex
) -> None:
    """One entry of the matrix and of its inverse, and so one of its adjoint."""
    own, turned, area = 2 * (row * size + column), 2 * (column * size + row), 2 * size * size
    numbers[own * lanes], numbers[(own + 1) * lanes] = entry.real, entry.imag
    numbers[(area + own) * lanes], numbers[(area + own + 1) * lanes] = inverse.real, inverse.imag
    numbers[(2 * area + turned) * lanes], numbers[(2 * area + turned + 1) * lanes] = entry.real, -entry.imag


@helper
def build(
    operation: Any,
    numbers: Any,
    lanes: int,
    job: tuple,
    factors: np.ndarray,
    notes: np.ndarray,
    neighbours: np.ndarray,
) -> bool:
    """Whether the matrix is other than the identity.

    ``notes`` keeps each factor's half angle with its cosine and sine, or its drawn operator's place.
    ``neighbours`` are those of the lane before, whose angles are mostly the same. If the job's
    chances follow its state, the fourth matrix holds the density matrix of the operation's wires.
    """
    values, seed, firsts, places, thresholds, is_identity, entries, follows = job
    first, size, acts = operation[layout.FACTOR], 1 << operation[layout.WIRES], False
    if operation[layout.KIND] == layout.VARYING:
        for entry in range(size * size):
            own, inverse = first + 2 * entry, first + 2 * (entry + size * size)
            pair = complex(values[own], values[own + 1]), complex(values[inverse], values[inverse + 1])
            _put(numbers, lanes, size, entry // size, entry % size, *pair)
        return True
    density, total = after(numbers, 6 * size * size * lanes), (1 + 0j, 0j, 0j, 1 + 0j)
    before, scale = _matrix(density, lanes), 1.0
    for number in range(first, first + operation[layout.COUNT]):
        factor, note = factors[number], notes[number]
        position = int(factor[layout.POSITION])
        if factor[layout.AXIS]:
            half = (
                factor[layout.OFFSET] + (factor[layout.SCALE] * values[position] if position >= 0 else 0)
            ) / 2
            if neighbours[number, 0] == half:
                note[0], note[1], note[2] = half, neighbours[number, 1], neighbours[number, 2]
            else:
                note[0], note[1], note[2] = half, math.cos(half), math.sin(half)
            total, acts = _product(_rotation(factor[layout.AXIS], note[1], note[2]), total), True
            continue
        choice, last = firsts[position], firsts[position + 1] - 1
        if choice < last and follows:
            if operation[layout.KIND] == layout.TURN:
                _write(density, lanes, _product(_product(total, before), _adjoint(total)))
            choice, own_scale = _followed(choice, last, uniform(seed, number), job, density, lanes, size)
            scale *= own_scale
        elif choice < last:
            choice = _drawn(choice, last, thresholds, uniform(seed, number))
        note[0] = place = places[choice]
        if operation[layout.KIND] == layout.DENSE:
            for entry in range(size * size):
                pair = entries[place + entry] * scale, entries[place + size * size + entry] * (1 / scale)
                _put(numbers, lanes, size, entry // size, entry % size, *pair)
            return not is_identity[choice]
        if not is_identity[choice]:
            total, acts = _product(_stored(entries, place), total), True
    a, b, c, d = total[0] * scale, total[1] * scale, total[2] * scale, total[3] * scale
    determinant = a * d - b * c
    over = determinant.conjugate() * (1 / (determinant.real**2 + determinant.imag**2))
    _put(numbers, lanes, 2, 0, 0, a, d * over)
    _put(numbers, lanes, 2, 0, 1, b, -b * over)
    _put(numbers, lanes, 2, 1, 0, c, -c * over)
    _put(numbers, lanes, 2, 1, 1, d, a * over)
    return acts


@inlined
def _complex(numbers: Any, lanes: int, entry: int) -> complex:
    return complex(np.float64(numbers[2 * entry * lanes]), np.float64(numbers[(2 * entry + 1) * lanes]))


@inlined
def _matrix(numbers: Any, lanes: int) -> tuple:
    a, b = _complex(numbers, lanes, 0), _complex(numbers, lanes, 1)
    return a, b, _complex(numbers, lanes, 2), _complex(numbers, lanes, 3)


@inlined
def _write(numbers: Any, lanes: int, matrix: tuple) -> None:
    for entry in range(4):
        numbers[2 * entry * lanes], numbers[(2 * entry + 1) * lanes] = matrix[entry].real, matrix[entry].imag


@helper
def credit(
    operation: Any,
    numbers: Any,
    lanes: int,
    entries: np.ndarray,
    factors: np.ndarray,
    notes: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Adds to the job's gradient what the operation's sums say."""
    first, area = operation[layout.FACTOR], 4 ** operation[layout.WIRES]
    sums = after(numbers, 6 * area * lanes)
    if operation[layout.KIND] == layout.VARYING:
        for part in range(2 * area if first < len(gradient) else 0):
            gradient[first + part] += sums[part * lanes]
    if operation[layout.KIND] != layout.TURN:
        return
    # N = state · adjoint† after a rotation gives its slope, ½ Im Tr(P N). Before a factor F it was F⁻¹ N F.
    joint = _matrix(sums, lanes)
    for number in range(first + operation[layout.COUNT] - 1, first - 1, -1):
        factor, note, (a, b, c, d) = factors[number], notes[number], joint
        axis, position = factor[layout.AXIS], int(factor[layout.POSITION])
        if axis:
            matrix, inverse = _rotation(axis, note[1], note[2]), _rotation(axis, note[1], -note[2])
            if 0 <= position < len(gradient):
                trace = (b + c).imag if axis == 1 else (b - c).real if axis == 2 else (a - d).imag
                gradient[position] += factor[layout.SCALE] * trace / 2
        else:
            matrix, inverse = _stored(entries, int(note[0])), _stored(entries, int(note[0]) + 4)
        joint = _product(_product(inverse, joint), matrix)
