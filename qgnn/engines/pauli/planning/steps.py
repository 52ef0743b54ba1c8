"""Lays out each step's tensors and writes its tables."""

import numpy as np

from qgnn.engines.jit.compiling import allocating, helper, inlined
from qgnn.engines.pauli import layout
from qgnn.engines.pauli.planning.network import block_entries, position, rank, survives
from qgnn.engines.pauli.planning.panels import write_panels

# No tensor within the memory limit has more legs, since each has two values at least.
_MOST_LEGS = 40
# Not a Python literal, for which Numba would compile each helper again.
_ONE = np.int64(1)


@allocating
def write_steps(
    code: np.ndarray,
    steps: np.ndarray,
    instances: np.ndarray,
    chosen: np.ndarray,
    starts: np.ndarray,
    previous: np.ndarray,
    masks: np.ndarray,
    dims: np.ndarray,
    given: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Writes every step's sizes and tables, and returns the last tensor's legs and each leg's stride in it.

    Tensor −1 has the legs ``given``. Without any it is the number 1.
    """
    blocks = len(chosen)
    # A tensor's row holds its number of legs, then the legs.
    legs = np.zeros((blocks + len(steps) + 3, _MOST_LEGS), np.int64)
    shared, free = legs[-3], legs[-2]
    for leg in given:
        _append(legs[-1], leg)
    for block in range(blocks):
        for slot in range(starts[block], starts[block + 1]):
            for leg in (previous[slot], slot):
                if rank(masks[leg], 4) > 1:
                    _append(legs[block], leg)
    strides = np.zeros((3, len(masks)), np.int64)
    in_b, in_a, in_c = strides[0], strides[1], strides[2]
    cursor = layout.PLAN_HEADER + len(steps) * layout.STEP_SIZE + code[layout.OUTPUTS]

    for step in range(len(steps)):
        source = steps[step, 0]
        a, b, c = legs[source], legs[steps[step, 1]], legs[blocks + step]
        shared[0] = free[0] = 0
        _set_strides(b, dims, in_b, _ONE)
        for k in range(1, a[0] + 1):
            _append(shared if in_b[a[k]] else c, a[k])
        # A is seen as a matrix, row by row. A leg that has a stride there and in B is summed over.
        columns = _set_strides(shared, dims, in_a, _ONE)
        size = _set_strides(c, dims, in_a, columns)
        rows = size // columns
        for k in range(1, b[0] + 1):
            if not in_a[b[k]]:
                _append(free, b[k])
        width = _set_strides(free, dims, in_c, _ONE)
        _set_strides(c, dims, in_c, width)

        room = np.empty(2 * size + 2 * rows + 2 * columns + width, np.int64)
        places, rest = room[:size], room[size:]
        in_matrix, rest = _offsets(a, dims, in_a, rest)
        row_offsets, rest = _offsets(c, dims, in_c, rest)
        column_offsets, rest = _offsets(shared, dims, in_b, rest)
        offsets, rest = _offsets(free, dims, in_b, rest)
        for k in range(1, free[0] + 1):
            _append(c, free[k])
        for k in range(1, b[0] + 1):
            in_b[b[k]] = 0
        for k in range(1, a[0] + 1):
            in_a[a[k]] = 0

        for index in range(size):
            places[in_matrix[index]] = -1 if source < blocks else index
        count = size
        if source < blocks:
            entries, total = block_entries(instances, chosen[source])
            first, last, count = starts[source], starts[source + 1], 0
            for entry in range(total):
                row, column = np.int64(entries[3 * entry]), np.int64(entries[3 * entry + 1])
                if survives(row, column, first, last, previous, masks):
                    places[in_matrix[position(row, column, first, last, previous, masks)]] = entries[
                        3 * entry + 2
                    ]
                    count += 1

        header = code[layout.PLAN_HEADER + step * layout.STEP_SIZE :]
        header[layout.A_DENSE], header[layout.A_ENTRIES] = 0 if source < blocks else size, count
        header[layout.I_SIZE], header[layout.J_SIZE], header[layout.OFFSETS] = rows, width, cursor
        for j in range(width):
            code[cursor + j] = offsets[j]
        header[layout.ROW_PANELS] = cursor = cursor + width
        cursor = write_panels(code, cursor, places, columns, _ONE, row_offsets, column_offsets, rest)
        header[layout.COLUMN_PANELS] = cursor
        cursor = write_panels(code, cursor, places, _ONE, columns, column_offsets, row_offsets, rest)
        header[layout.TABLES_END] = cursor
    last = legs[blocks + len(steps) - 1]
    _set_strides(last, dims, in_b, _ONE)
    return last[1 : 1 + last[0]], in_b


@inlined
def _append(legs: np.ndarray, leg: int) -> None:
    legs[0] += 1
    legs[legs[0]] = leg


@helper
def _set_strides(legs: np.ndarray, dims: np.ndarray, strides: np.ndarray, size: int) -> int:
    """Lays the legs out over items of ``size``, the last leg fastest, and returns the whole size."""
    for k in range(legs[0], 0, -1):
        strides[legs[k]] = size
        size *= dims[legs[k]]
    return size


@allocating
def _offsets(legs: np.ndarray, dims: np.ndarray, strides: np.ndarray, room: np.ndarray) -> tuple:
    """Σ value · stride for every combination of the legs' values, the last leg fastest, and the room left."""
    room[0], done = 0, 1
    for k in range(legs[0], 0, -1):
        for index in range(done, done * dims[legs[k]]):
            room[index] = room[index - done] + strides[legs[k]]
        done *= dims[legs[k]]
    return room[:done], room[done:]
