"""One operation's pass over a block of amplitudes. Nearly all the time is spent here.

``walk`` is (the first index, its strides, how many moves). A matrix is its entries row by row, each as
two vectors.
"""

from typing import Any

from numba.cpython.unsafe.numbers import trailing_zeros

from qgnn.engines.jit.compiling import helper, inlined
from qgnn.engines.jit.lanes import after, zero


@inlined
def _entries(matrix: Any) -> tuple:
    return matrix[0], matrix[1], matrix[2], matrix[3], matrix[4], matrix[5], matrix[6], matrix[7]


@inlined
def _mix(entries: tuple, x: Any, y: Any) -> None:
    ar, ai, br, bi, cr, ci, dr, di = entries
    xr, xi, yr, yi = x[0], x[1], y[0], y[1]
    x[0], x[1] = ar * xr - ai * xi + br * yr - bi * yi, ar * xi + ai * xr + br * yi + bi * yr
    y[0], y[1] = cr * xr - ci * xi + dr * yr - di * yi, cr * xi + ci * xr + dr * yi + di * yr


@inlined
def _correlated(total: tuple, x: Any, y: Any) -> tuple:
    """total + x · conj(y)."""
    return total[0] + x[0] * y[0] + x[1] * y[1], total[1] + x[1] * y[0] - x[0] * y[1]


@helper
def turn(state: Any, matrix: Any, flip: int, walk: tuple) -> None:
    entries, (index, strides, count) = _entries(matrix), walk
    for move in range(1, count + 1):
        _mix(entries, after(state, 2 * index), after(state, 2 * (index ^ flip)))
        index ^= strides[trailing_zeros(move)]


@helper
def turn_back(state: Any, adjoint: Any, matrices: Any, flip: int, walk: tuple) -> None:
    """Adds state · adjoint† to the fourth matrix, then carries the state and the adjoint back."""
    inverse, dagger, sums = _entries(after(matrices, 8)), _entries(after(matrices, 16)), after(matrices, 24)
    index, strides, count = walk
    a = b = c = d = zero(state), zero(state)
    for move in range(1, count + 1):
        x, y = after(state, 2 * index), after(state, 2 * (index ^ flip))
        u, v = after(adjoint, 2 * index), after(adjoint, 2 * (index ^ flip))
        a, b, c, d = _correlated(a, x, u), _correlated(b, x, v), _correlated(c, y, u), _correlated(d, y, v)
        _mix(inverse, x, y)
        _mix(dagger, u, v)
        index ^= strides[trailing_zeros(move)]
    _add(sums, a)
    _add(after(sums, 2), b)
    _add(after(sums, 4), c)
    _add(after(sums, 6), d)


@helper
def reduce_to_wire(state: Any, density: Any, flip: int, walk: tuple) -> None:
    """Adds the wire's density matrix. It is ``correlate``, with the sums in registers."""
    index, strides, count = walk
    a = b = d = zero(state), zero(state)
    for move in range(1, count + 1):
        x, y = after(state, 2 * index), after(state, 2 * (index ^ flip))
        a, b, d = _correlated(a, x, x), _correlated(b, x, y), _correlated(d, y, y)
        index ^= strides[trailing_zeros(move)]
    _add(density, a)
    _add(after(density, 2), b)
    _add(after(density, 4), (b[0], zero(state) - b[1]))
    _add(after(density, 6), d)


@inlined
def _add(total: Any, pair: tuple) -> None:
    total[0] += pair[0]
    total[1] += pair[1]


@helper
def multiply(state: Any, matrix: Any, offsets: Any, size: int, room: Any, walk: tuple) -> None:
    """A (size, size) matrix on the amplitudes that lie at these XOR offsets from each index."""
    index, strides, count = walk
    for move in range(1, count + 1):
        for column in range(size):
            x = after(state, 2 * (index ^ offsets[column]))
            room[2 * column], room[2 * column + 1] = x[0], x[1]
        for row in range(size):
            a = b = c = d = zero(state)
            for column in range(size):
                entry, x = after(matrix, 2 * (row * size + column)), after(room, 2 * column)
                a, b, c, d = (
                    a + entry[0] * x[0],
                    b + entry[1] * x[1],
                    c + entry[0] * x[1],
                    d + entry[1] * x[0],
                )
            y = after(state, 2 * (index ^ offsets[row]))
            y[0], y[1] = a - b, c + d
        index ^= strides[trailing_zeros(move)]


@helper
def correlate(adjoint: Any, state: Any, sums: Any, offsets: Any, size: int, walk: tuple) -> None:
    """Adds adjoint · state† to the (size, size) sums."""
    index, strides, count = walk
    for move in range(1, count + 1):
        for row in range(size):
            u = after(adjoint, 2 * (index ^ offsets[row]))
            for column in range(size):
                total = after(sums, 2 * (row * size + column))
                total[0], total[1] = _correlated(
                    (total[0], total[1]), u, after(state, 2 * (index ^ offsets[column]))
                )
        index ^= strides[trailing_zeros(move)]


@helper
def copy_block(state: Any, block: Any, walk: tuple, outwards: bool) -> None:
    index, strides, count = walk
    for move in range(1, count + 1):
        own, copied = after(state, 2 * index), after(block, 2 * move - 2)
        source, target = (own, copied) if outwards else (copied, own)
        target[0], target[1] = source[0], source[1]
        index ^= strides[trailing_zeros(move)]


@helper
def tally(state: Any, table: Any, walk: tuple) -> None:
    """Adds each amplitude's probability to its outcome's."""
    place, strides, count = walk
    for move in range(1, count + 1):
        x = after(state, 2 * move - 2)
        table[place] += x[0] * x[0] + x[1] * x[1]
        place ^= strides[trailing_zeros(move)]


@helper
def tally_back(state: Any, adjoint: Any, table: Any, walk: tuple) -> None:
    place, strides, count = walk
    for move in range(1, count + 1):
        x, twice = after(state, 2 * move - 2), table[place] + table[place]
        _add(after(adjoint, 2 * move - 2), (twice * x[0], twice * x[1]))
        place ^= strides[trailing_zeros(move)]


@helper
def transform(table: Any, size: int, matrix: Any, stride: int) -> None:
    """A real (2, 2) matrix on the bit of the table's places that has this stride."""
    a, b, c, d = matrix[0], matrix[1], matrix[2], matrix[3]
    for first in range(0, size, 2 * stride):
        for place in range(first, first + stride):
            x, y = table[place], table[place + stride]
            table[place], table[place + stride] = a * x + b * y, c * x + d * y


@helper
def squared_norm(state: Any, size: int) -> Any:
    total = zero(state)
    for index in range(size):
        total += state[index] * state[index]
    return total
