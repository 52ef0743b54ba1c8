"""From blocks to a plan in the format of ``layout``.

It is compiled because every new molecule is a new network, which has to be planned in microseconds.
"""

import numpy as np

from qgnn.simulator import layout
from qgnn.simulator.compiling import entry_point, helper
from qgnn.simulator.lanes import at
from qgnn.simulator.network import block_entries, connect, position, prune, rank
from qgnn.simulator.ordering import choose_order

# No tensor within the memory limit has more legs, since each has two values at least.
_MOST_LEGS = 64


@entry_point
def plan(
    instances: np.ndarray,
    chosen: np.ndarray,
    starts: np.ndarray,
    wires: np.ndarray,
    wire_count: int,
    measured: np.ndarray,
    words: np.ndarray,
    byte_limit: float,
) -> tuple[np.ndarray, float]:
    """The plan and the bytes that one job needs with gradients. Past ``byte_limit`` the plan is empty.

    Args:
        instances: (instances, INSTANCE_SIZE), with the addresses filled in; the rest is filled here.
        chosen: (blocks,) each block's instance.
        starts, wires: block b acts on ``wires[starts[b]:starts[b + 1]]``.
        measured, words: output o is the entry with ``words[o]`` on the wires ``measured`` and I elsewhere.
    """
    registers, constants = _place_instances(instances)
    final = np.empty(wire_count, np.int64)
    previous, ends = connect(starts, wires, final)
    masks = _initial_masks(len(wires), final, measured, words)
    entries = prune(instances, chosen, starts, previous, masks)
    dims = np.empty(len(wires), np.int64)
    for leg in range(len(dims)):
        dims[leg] = rank(masks[leg], 4)
    pairs, numbers, tables = choose_order(dims, ends, entries)
    needed = 8 * (numbers + 2 * registers + constants) + 4 * (tables + len(words))
    if not needed <= byte_limit:
        return np.empty(0, np.int32), needed

    steps = _with_dense_blocks(pairs, len(chosen))
    outputs = layout.PLAN_HEADER + len(steps) * layout.STEP_SIZE
    code = np.empty(outputs + len(words) + int(tables), np.int32)
    code[layout.INSTANCES], code[layout.STEPS], code[layout.OUTPUTS] = len(instances), len(steps), len(words)
    code[layout.ALL_REGISTERS], code[layout.ALL_CONSTANTS] = registers, constants
    strides = _write_steps(code, steps, instances, chosen, starts, previous, masks, dims)
    _assign_addresses(code, steps, instances, chosen)
    for output in range(len(words)):
        place = 0
        for column in range(len(measured)):
            leg, pauli = final[measured[column]], np.int64(words[output, column])
            if not masks[leg] >> pauli & 1:
                place = -1
                break
            place += strides[leg] * rank(masks[leg], pauli)
        code[outputs + output] = place
    return code, needed


@helper
def _place_instances(instances: np.ndarray) -> tuple[int, int]:
    registers, constants, sources = 0, 0, 0
    for instance in range(len(instances)):
        template = at(instances[instance, layout.TEMPLATE_ADDRESS], np.int32)
        instances[instance, layout.FIRST_REGISTER] = registers
        instances[instance, layout.FIRST_SOURCE] = sources
        registers += template[layout.REGISTERS]
        sources += template[layout.ANGLES] + template[layout.PLAIN_INPUTS]
        # Instances of one template lie side by side and share its constants.
        address = instances[instance, layout.TEMPLATE_ADDRESS]
        if instance == 0 or address != instances[instance - 1, layout.TEMPLATE_ADDRESS]:
            constants += template[layout.CONSTANTS]
        instances[instance, layout.FIRST_CONSTANT] = constants - template[layout.CONSTANTS]
    return registers, constants


@helper
def _initial_masks(legs: int, final: np.ndarray, measured: np.ndarray, words: np.ndarray) -> np.ndarray:
    masks = np.empty(legs + 1, np.int64)
    for leg in range(legs):
        masks[leg] = 15
    for leg in final:
        masks[leg] = 1
    for column in range(len(measured)):
        wanted = 0
        for output in range(len(words)):
            wanted |= 1 << np.int64(words[output, column])
        masks[final[measured[column]]] = wanted
    masks[legs] = 1
    return masks


@helper
def _with_dense_blocks(pairs: np.ndarray, blocks: int) -> np.ndarray:
    """Steps (A, B), each making tensor ``blocks + step``. B is never a block: that is first multiplied by 1.

    The number 1 is tensor −1.
    """
    steps = np.empty((2 * blocks, 2), np.int64)
    renamed = np.empty(2 * blocks, np.int64)
    steps[0, 0], steps[0, 1] = 0, -1
    count = 0
    for pair in range(len(pairs)):
        a, b = pairs[pair, 0], pairs[pair, 1]
        if b < blocks:
            steps[count, 0], steps[count, 1] = b, -1
            renamed[b] = blocks + count
            count += 1
        steps[count, 0], steps[count, 1] = a if a < blocks else renamed[a], renamed[b]
        renamed[blocks + pair] = blocks + count
        count += 1
    return steps[: count if count else 1]


@helper
def _write_steps(
    code: np.ndarray,
    steps: np.ndarray,
    instances: np.ndarray,
    chosen: np.ndarray,
    starts: np.ndarray,
    previous: np.ndarray,
    masks: np.ndarray,
    dims: np.ndarray,
) -> np.ndarray:
    """Writes every step's sizes and tables, and returns each leg's stride in the last tensor."""
    blocks = len(chosen)
    # A tensor's row holds its number of legs, then the legs; the last row is the number 1.
    legs = np.zeros((blocks + len(steps) + 1, _MOST_LEGS), np.int64)
    for block in range(blocks):
        for slot in range(starts[block], starts[block + 1]):
            for leg in (previous[slot], slot):
                if rank(masks[leg], 4) > 1:
                    _append(legs[block], leg)
    in_b, in_row, in_column = (
        np.zeros(len(masks), np.int64),
        np.zeros(len(masks), np.int64),
        np.zeros(len(masks), np.int64),
    )
    cursor = layout.PLAN_HEADER + len(steps) * layout.STEP_SIZE + code[layout.OUTPUTS]

    for step in range(len(steps)):
        a, b, c = legs[steps[step, 0]], legs[steps[step, 1]], legs[blocks + step]
        shared, free = np.zeros(_MOST_LEGS, np.int64), np.zeros(_MOST_LEGS, np.int64)
        _set_strides(b, dims, in_b)
        for k in range(1, a[0] + 1):
            in_row[a[k]] = in_column[a[k]] = 0
            _append(shared if in_b[a[k]] else c, a[k])
        rows, columns = _set_strides(c, dims, in_row), _set_strides(shared, dims, in_column)
        for k in range(1, b[0] + 1):
            if not in_column[b[k]]:
                _append(free, b[k])
                _append(c, b[k])
        row_of, column_of = _offsets(a, dims, in_row), _offsets(a, dims, in_column)
        offsets, column_offsets = _offsets(free, dims, in_b), _offsets(shared, dims, in_b)
        for k in range(1, b[0] + 1):
            in_b[b[k]] = 0

        listed = _listed(steps[step, 0], len(row_of), instances, chosen, starts, previous, masks)
        header = code[layout.PLAN_HEADER + step * layout.STEP_SIZE :]
        header[layout.A_DENSE] = 0 if steps[step, 0] < blocks else len(row_of)
        header[layout.I_SIZE], header[layout.J_SIZE], header[layout.K_SIZE] = rows, len(offsets), columns
        header[layout.TABLES] = cursor
        row_offsets = np.empty(rows, np.int64)
        for row in range(rows):
            row_offsets[row] = row * len(offsets)
        cursor = _write(code, cursor, offsets)
        cursor = _write_terms(code, cursor, listed, row_of, rows, column_of, column_offsets)
        cursor = _write(code, cursor, column_offsets)
        cursor = _write_terms(code, cursor, listed, column_of, columns, row_of, row_offsets)
    _set_strides(legs[blocks + len(steps) - 1], dims, in_b)
    return in_b


@helper
def _append(legs: np.ndarray, leg: int) -> None:
    legs[0] += 1
    legs[legs[0]] = leg


@helper
def _set_strides(legs: np.ndarray, dims: np.ndarray, strides: np.ndarray) -> int:
    """Lays the legs out with the last one fastest, and returns their size."""
    size = 1
    for k in range(legs[0], 0, -1):
        strides[legs[k]] = size
        size *= dims[legs[k]]
    return size


@helper
def _offsets(legs: np.ndarray, dims: np.ndarray, strides: np.ndarray) -> np.ndarray:
    """Σ value · stride for every combination of the legs' values, the last leg fastest."""
    size = 1
    for k in range(1, legs[0] + 1):
        size *= dims[legs[k]]
    offsets = np.zeros(size, np.int64)
    done = 1
    for k in range(legs[0], 0, -1):
        for index in range(done, done * dims[legs[k]]):
            offsets[index] = offsets[index - done] + strides[legs[k]]
        done *= dims[legs[k]]
    return offsets


@helper
def _listed(
    tensor: int,
    size: int,
    instances: np.ndarray,
    chosen: np.ndarray,
    starts: np.ndarray,
    previous: np.ndarray,
    masks: np.ndarray,
) -> np.ndarray:
    """(dense index, place in memory) of each of a tensor's entries."""
    listed = np.empty((size, 2), np.int64)
    if tensor >= len(chosen):
        for index in range(size):
            listed[index, 0] = listed[index, 1] = index
        return listed
    entries, total = block_entries(instances, chosen[tensor])
    count = 0
    for entry in range(total):
        row, column = np.int64(entries[3 * entry]), np.int64(entries[3 * entry + 1])
        index = position(row, column, starts[tensor], starts[tensor + 1], previous, masks)
        if index >= 0:
            listed[count, 0], listed[count, 1] = index, entries[3 * entry + 2]
            count += 1
    return listed[:count]


@helper
def _write(code: np.ndarray, cursor: int, values: np.ndarray) -> int:
    for index in range(len(values)):
        code[cursor + index] = values[index]
    return cursor + len(values)


@helper
def _write_terms(
    code: np.ndarray,
    cursor: int,
    listed: np.ndarray,
    line_of: np.ndarray,
    lines: int,
    partner_of: np.ndarray,
    partner_offsets: np.ndarray,
) -> int:
    """A's entries sorted into its rows or columns: where each line starts, then the terms."""
    filled = np.zeros(lines + 1, np.int64)
    for entry in range(len(listed)):
        filled[line_of[listed[entry, 0]] + 1] += 1
    for line in range(lines):
        filled[line + 1] += filled[line]
    cursor = _write(code, cursor, filled)
    for entry in range(len(listed)):
        index = listed[entry, 0]
        term = cursor + 2 * filled[line_of[index]]
        code[term], code[term + 1] = listed[entry, 1], partner_offsets[partner_of[index]]
        filled[line_of[index]] += 1
    return cursor + 2 * len(listed)


@helper
def _assign_addresses(code: np.ndarray, steps: np.ndarray, instances: np.ndarray, chosen: np.ndarray) -> None:
    """Kept addresses follow one another; a brief one is the first gap among the tensors still needed."""
    blocks = len(chosen)
    # (kept, brief, size) of every tensor. The last row is the number 1, which the first register holds.
    places = np.zeros((blocks + len(steps) + 1, 3), np.int64)
    for block in range(blocks):
        places[block, 0] = places[block, 1] = instances[chosen[block], layout.FIRST_REGISTER]
    live = np.empty(len(steps), np.int64)
    living = 0
    kept = highest = np.int64(code[layout.ALL_REGISTERS])
    for step in range(len(steps)):
        header = code[layout.PLAN_HEADER + step * layout.STEP_SIZE :]
        size = np.int64(header[layout.I_SIZE]) * header[layout.J_SIZE]
        brief, k = np.int64(code[layout.ALL_REGISTERS]), 0
        while k < living:
            start, end = places[live[k], 1], places[live[k], 1] + places[live[k], 2]
            brief, k = (end, 0) if brief < end and start < brief + size else (brief, k + 1)
        made = blocks + step
        places[made, 0], places[made, 1], places[made, 2] = kept, brief, size
        kept += size
        if brief + size > highest:
            highest = brief + size
        for field, tensor in (
            (layout.A_KEPT, steps[step, 0]),
            (layout.B_KEPT, steps[step, 1]),
            (layout.C_KEPT, made),
        ):
            header[field], header[field + 1] = places[tensor, 0], places[tensor, 1]
        for k in range(living - 1, -1, -1):
            if live[k] == steps[step, 0] or live[k] == steps[step, 1]:
                living -= 1
                live[k] = live[living]
        live[living] = made
        living += 1
    code[layout.KEPT_SIZE], code[layout.BRIEF_SIZE] = kept, highest
