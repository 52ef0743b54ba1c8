"""From blocks to a plan in the format of ``layout``.

It is compiled because every new molecule is a new network, which has to be planned in microseconds.
"""

from typing import NamedTuple

import numpy as np

from qgnn.engines.jit.compiling import allocating, entry_point, helper
from qgnn.engines.jit.lanes import at
from qgnn.engines.pauli import layout
from qgnn.engines.pauli.planning.network import connect, prune, rank
from qgnn.engines.pauli.planning.ordering import choose_order, table_length
from qgnn.engines.pauli.planning.steps import write_steps


class Network(NamedTuple):
    """Blocks and their outputs, as the planner's functions take them.

    Attributes:
        instances: (instances, INSTANCE_SIZE), with the addresses filled in; a plan fills in the rest.
        chosen: (blocks,) each block's instance.
        starts, wires: block b acts on ``wires[starts[b]:starts[b + 1]]``.
        measured, words: output o is the entry with ``words[o]`` on the wires ``measured`` and I elsewhere.
    """

    instances: np.ndarray
    chosen: np.ndarray
    starts: np.ndarray
    wires: np.ndarray
    wire_count: int
    measured: np.ndarray
    words: np.ndarray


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
    """The plan, and the bytes that one job needs with gradients. Past ``byte_limit`` the plan is empty."""
    registers, constants = _place_instances(instances)
    network = pruned_network(instances, chosen, starts, wires, wire_count, measured, words)
    previous, masks, dims, final, ends, entries = network
    pairs, numbers, tables = choose_order(dims, ends, entries)
    needed = 8 * (numbers + 2 * registers + 2 * constants) + 4 * (tables + len(words))
    if not needed <= byte_limit:
        return np.empty(0, np.int32), needed

    steps, nothing = _with_dense_blocks(pairs, len(chosen)), np.empty(0, np.int64)
    code = _empty_plan(instances, len(steps), len(words), tables)
    _, strides = write_steps(code, steps, instances, chosen, starts, previous, masks, dims, nothing)
    _assign_addresses(code, steps, instances, chosen, np.int64(0))
    outputs = layout.PLAN_HEADER + len(steps) * layout.STEP_SIZE
    place_outputs(code[outputs:], strides, final, masks, measured, words)
    return code[: code[outputs - layout.STEP_SIZE + layout.TABLES_END]].copy(), needed


@entry_point
def pruned_network(
    instances: np.ndarray,
    chosen: np.ndarray,
    starts: np.ndarray,
    wires: np.ndarray,
    wire_count: int,
    measured: np.ndarray,
    words: np.ndarray,
) -> tuple:
    """``previous``, the legs' masks and sizes, each wire's last leg, the legs' ends, the blocks' entries."""
    final = np.empty(wire_count, np.int64)
    previous, ends = connect(starts, wires, final)
    masks = _initial_masks(len(wires), final, measured, words)
    entries = prune(instances, chosen, starts, previous, masks)
    dims = np.empty(len(wires), np.int64)
    for leg in range(len(dims)):
        dims[leg] = rank(masks[leg], 4)
    return previous, masks, dims, final, ends, entries


@entry_point
def plan_stage(
    instances: np.ndarray,
    chosen: np.ndarray,
    starts: np.ndarray,
    network: tuple,
    blocks: np.ndarray,
    given: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The plan that applies these blocks in turn to a tensor with the legs ``given``, and the legs left."""
    previous, masks, dims, _, _, entries = network
    steps, tables, first_size = np.empty((len(blocks), 2), np.int64), 0.0, 1
    for leg in given:
        first_size *= dims[leg]
    size = float(first_size)
    for step, block in enumerate(blocks):
        steps[step, 0], steps[step, 1] = block, len(chosen) + step - 1 if step else -1
        rows = columns = 1.0
        for slot in range(starts[block], starts[block + 1]):
            rows, columns = rows * dims[slot], columns * rank(masks[previous[slot]], 4)
        tables += table_length(rows, columns, size / columns, entries[block])
        size = size / columns * rows
    code = _empty_plan(instances, len(steps), np.int64(0), tables)
    legs, _ = write_steps(code, steps, instances, chosen, starts, previous, masks, dims, given)
    _assign_addresses(code, steps, instances, chosen, first_size)
    return code[: code[layout.PLAN_HEADER + (len(steps) - 1) * layout.STEP_SIZE + layout.TABLES_END]], legs


@entry_point
def place_outputs(
    places: np.ndarray,
    strides: np.ndarray,
    final: np.ndarray,
    masks: np.ndarray,
    measured: np.ndarray,
    words: np.ndarray,
) -> None:
    for output in range(len(words)):
        place = 0
        for column in range(len(measured)):
            leg, pauli = final[measured[column]], np.int64(words[output, column])
            if not masks[leg] >> pauli & 1:
                place = -1
                break
            place += strides[leg] * rank(masks[leg], pauli)
        places[output] = place


@allocating
def _empty_plan(instances: np.ndarray, steps: int, outputs: int, tables: float) -> np.ndarray:
    code = np.empty(layout.PLAN_HEADER + steps * layout.STEP_SIZE + outputs + int(tables), np.int32)
    code[layout.INSTANCES], code[layout.OUTPUTS] = len(instances), outputs
    code[layout.STEPS], code[layout.STAGES] = steps, 0
    for place in range(steps * layout.STEP_SIZE):
        code[layout.PLAN_HEADER + place] = 0
    code[layout.ALL_REGISTERS], code[layout.ALL_CONSTANTS] = _place_instances(instances)
    return code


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
def _assign_addresses(
    code: np.ndarray, steps: np.ndarray, instances: np.ndarray, chosen: np.ndarray, given: int
) -> None:
    """Kept addresses follow one another; a brief one is the first gap among the tensors still needed.

    Tensor −1 is ``given`` numbers after the registers, or without any the 1 that the first register holds.
    """
    blocks = len(chosen)
    # (kept, brief, size) of every tensor.
    places = np.zeros((blocks + len(steps) + 1, 3), np.int64)
    for block in range(blocks):
        places[block, 0] = places[block, 1] = instances[chosen[block], layout.FIRST_REGISTER]
    live = np.empty(len(steps) + 1, np.int64)
    live[0], living = -1, 1
    registers = np.int64(code[layout.ALL_REGISTERS])
    places[-1, 0] = places[-1, 1] = registers if given else 0
    places[-1, 2] = given
    kept = highest = registers + given
    for step in range(len(steps)):
        header = code[layout.PLAN_HEADER + step * layout.STEP_SIZE :]
        size = np.int64(header[layout.I_SIZE]) * header[layout.J_SIZE]
        brief, k = registers, 0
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
