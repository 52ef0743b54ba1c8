"""From blocks to a plan in the format of ``layout``.

It is compiled because every new molecule is a new network, which has to be planned in microseconds.
"""

import numpy as np

from qgnn.engines.jit.compiling import allocating, entry_point, helper
from qgnn.engines.jit.lanes import at
from qgnn.engines.pauli import layout
from qgnn.engines.pauli.planning.network import connect, prune, rank
from qgnn.engines.pauli.planning.ordering import choose_order
from qgnn.engines.pauli.planning.steps import write_steps


@entry_point
def plan(
    instances: np.ndarray,
    sources: np.ndarray,
    chosen: np.ndarray,
    starts: np.ndarray,
    wires: np.ndarray,
    wire_count: int,
    measured: np.ndarray,
    words: np.ndarray,
    byte_limit: float,
) -> tuple[np.ndarray, float, tuple]:
    """The plan, the bytes that one job needs with gradients, and the addresses that the kernel reads.

    Past ``byte_limit`` the plan is empty.

    Args:
        instances: (instances, INSTANCE_SIZE), with the addresses filled in; the rest is filled here.
        sources: (inputs, 3), those of all instances in turn.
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
    needed = 8 * (numbers + 2 * registers + 2 * constants) + 4 * (tables + len(words))
    if not needed <= byte_limit:
        return np.empty(0, np.int32), needed, (0, 0, 0)

    steps = _with_dense_blocks(pairs, len(chosen))
    outputs = layout.PLAN_HEADER + len(steps) * layout.STEP_SIZE
    code = np.empty(outputs + len(words) + int(tables), np.int32)
    code[layout.INSTANCES], code[layout.STEPS], code[layout.OUTPUTS] = len(instances), len(steps), len(words)
    code[layout.ALL_REGISTERS], code[layout.ALL_CONSTANTS] = registers, constants
    strides = write_steps(code, steps, instances, chosen, starts, previous, masks, dims)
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
    code = code[: code[outputs - layout.STEP_SIZE + layout.TABLES_END]].copy()
    return (
        code,
        needed,
        (np.int64(code.ctypes.data), np.int64(instances.ctypes.data), np.int64(sources.ctypes.data)),
    )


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
        address = instances[instance, layout.NUMBERS_ADDRESS]
        if instance == 0 or address != instances[instance - 1, layout.NUMBERS_ADDRESS]:
            constants += template[layout.CONSTANTS]
        instances[instance, layout.FIRST_CONSTANT] = constants - template[layout.CONSTANTS]
    return registers, constants


@allocating
def _initial_masks(legs: int, final: np.ndarray, measured: np.ndarray, words: np.ndarray) -> np.ndarray:
    masks = np.empty(legs + 1, np.int64)
    for leg in range(legs):
        masks[leg] = 15
    for leg in final:
        masks[leg] = 1
    for column in range(len(measured)):
        wanted = 0
        for output in range(len(words)):
            wanted |= 1 << words[output, column]
        masks[final[measured[column]]] = wanted
    masks[legs] = 1
    return masks


@allocating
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


@allocating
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
