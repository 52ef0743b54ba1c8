"""Runs tasks in groups, one a vector lane: forwards through the stages, then back, undoing each operation.

A task is one trajectory of one job. A thread's memory holds the matrices, the table, room for a dense
matrix's operands, the norm before each operation, two blocks, the state and its adjoint.
"""

import math
from functools import partial
from typing import Any

import numba
import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from qgnn.engines.jit.compiling import entry_point, helper, inlined
from qgnn.engines.jit.lanes import after, as_lanes, as_numbers, clear, take_ticket
from qgnn.engines.statevector import layout, matrices, passes

# NumPy scalars, because Numba would compile a function anew for each Python literal.
_NO, _YES = np.False_, np.True_
_MOST_NORM_ERROR = 1e-11


def vectors_needed(code: np.ndarray, differentiating: bool) -> int:
    fixed = code[layout.MATRICES_SIZE] + code[layout.TABLE_SIZE] + (4 << code[layout.WIDEST])
    fixed += code[layout.OPERATIONS]
    return int(fixed + 2 * code[layout.BLOCK_SIZE] + (2 << code[layout.WIDTH]) * (1 + differentiating))


@partial(entry_point, parallel=True)
def run_in_threads(memories: np.ndarray, width: tuple, work: tuple) -> None:
    for thread in numba.prange(len(memories)):
        run(memories[thread], width, work)


@entry_point
def run(memory: np.ndarray, width: tuple, work: tuple) -> None:
    """Takes jobs until none is left, and adds up each one's trajectories.

    If ``gradients`` (jobs, values) is empty, adds to ``outputs`` (jobs, outputs). Otherwise adds to
    ``gradients`` the derivative of Σ seeds · outputs, and to ``strays`` (jobs,) the squared distance from the
    initial state at which undoing ended. ``settings`` are the trajectories of a job, the place and number of
    its initial amplitudes, and whether any job's chances follow its state.
    """
    ticket, code, factors, settings, values, variants, draws, maps = work[:8]
    choices, (seeds, outputs, gradients, strays) = work[8:14], work[14:]
    lanes, trajectories, plan, firsts, entries = len(width), settings[0], as_numbers(code), work[8], work[12]
    operations = after(plan, layout.HEADER + plan[layout.STAGES] * layout.STAGE_SIZE)
    count, size, is_followed = plan[layout.OPERATIONS], 2 << plan[layout.WIDTH], settings[3] > 0
    small = as_lanes(memory, width)
    table = after(small, plan[layout.MATRICES_SIZE])
    room = after(table, plan[layout.TABLE_SIZE])
    norms = after(room, 4 << plan[layout.WIDEST])
    block = after(norms, count)
    state = after(block, 2 * plan[layout.BLOCK_SIZE])
    adjoint = after(state, size)
    notes, acts = np.full((lanes, len(factors), 3), np.nan), np.empty(count, np.bool_)
    offsets, jobs = np.empty(1 << plan[layout.WIDEST], np.int64), np.empty(lanes, np.int64)
    lucks = np.empty(lanes, np.uint64)
    tools = plan, operations, small, room, block, as_numbers(offsets), acts
    sources = jobs, lucks, values, variants, choices, factors, notes
    # Whole jobs that fill whole groups, so that no two threads add to one job.
    at_once = trajectories * lanes // math.gcd(trajectories, lanes)
    while True:
        start = take_ticket(ticket) * at_once
        if start >= len(values) * trajectories:
            return
        end = min(start + at_once, len(values) * trajectories)
        for first in range(start, end, lanes):
            used = min(lanes, end - first)
            for lane in range(lanes):
                task = first + min(lane, used - 1)
                jobs[lane] = task // trajectories
                lucks[lane] = matrices.mixed(draws[jobs[lane]], task % trajectories)
            _begin(state, size, jobs, values, settings)

            group = jobs[:used], variants, maps
            if not is_followed:
                _build(np.int64(0), count, tools, sources)
            for number in range(plan[layout.STAGES]):
                stage = after(plan, layout.HEADER + number * layout.STAGE_SIZE)
                operation = after(operations, stage[layout.FIRST] * layout.OPERATION_SIZE)
                if operation[layout.KIND] == layout.MEASURE:
                    acts[stage[layout.FIRST]] = False
                    if len(outputs):
                        _measure(plan, operation, state, table, room, lanes, group, outputs)
                elif is_followed:
                    for own in range(stage[layout.FIRST], stage[layout.END]):
                        if len(gradients):
                            norms[own] = passes.squared_norm(state, size)
                        _look(own, state, tools, factors, firsts)
                        _build(own, own + 1, tools, sources)
                        _run_whole(own, state, adjoint, _NO, tools)
                else:
                    _run_stage(stage, state, adjoint, _NO, tools)
            if not len(gradients):
                continue

            clear(adjoint, size)
            for number in range(count):
                operation = after(operations, number * layout.OPERATION_SIZE)
                if operation[layout.KIND] != layout.MEASURE:
                    area = 2 << 2 * operation[layout.WIRES]
                    clear(after(small, operation[layout.MATRICES] + 3 * area), area)
            for number in range(plan[layout.STAGES] - 1, -1, -1):
                stage = after(plan, layout.HEADER + number * layout.STAGE_SIZE)
                operation = after(operations, stage[layout.FIRST] * layout.OPERATION_SIZE)
                if operation[layout.KIND] == layout.MEASURE:
                    _measure_back(plan, operation, state, adjoint, table, room, lanes, group, seeds)
                elif is_followed:
                    for own in range(stage[layout.END] - 1, stage[layout.FIRST] - 1, -1):
                        _run_whole(own, state, adjoint, _YES, tools)
                        # Undoing strong damping magnifies rounding. Once that shows, the state is made anew.
                        if _has_strayed(state, size, after(norms, own), room, lanes):
                            _begin(state, size, jobs, values, settings)
                            for earlier in range(own):
                                _run_whole(earlier, state, adjoint, _NO, tools)
                else:
                    _run_stage(stage, state, adjoint, _YES, tools)
            for lane in range(used):
                job, gradient = jobs[lane], gradients[jobs[lane]]
                for number in range(count):
                    operation = after(operations, number * layout.OPERATION_SIZE)
                    if acts[number]:
                        numbers = _lane(after(small, operation[layout.MATRICES]), lane)
                        matrices.credit(
                            operation, numbers, lanes, entries[variants[job]], factors, notes[lane], gradient
                        )
                for part in range(2 * settings[2] if settings[1] < len(gradient) else 0):
                    gradient[settings[1] + part] += _lane(adjoint, lane)[part * lanes]
                _shift(_lane(state, lane), lanes, values[job], settings, -1.0)
            room[0] = passes.squared_norm(state, size)
            for lane in range(used):
                strays[jobs[lane]] += as_numbers(room)[lane]


@inlined
def _lane(vectors: Any, lane: int) -> Any:
    return after(as_numbers(vectors), lane)


@inlined
def _shift(numbers: Any, lanes: int, values: np.ndarray, settings: np.ndarray, sign: float) -> None:
    """Adds the initial state, which is |0…0⟩ if the job brings no amplitudes."""
    if not settings[2]:
        numbers[0] += sign
    for part in range(2 * settings[2]):
        numbers[part * lanes] += sign * values[settings[1] + part]


@helper
def _begin(state: Any, size: int, jobs: np.ndarray, values: np.ndarray, settings: np.ndarray) -> None:
    clear(state, size)
    for lane in range(len(jobs)):
        _shift(_lane(state, lane), len(jobs), values[jobs[lane]], settings, 1.0)


@helper
def _build(first: int, end: int, tools: tuple, sources: tuple) -> None:
    """Every lane's matrices of these operations."""
    operations, small, acts = tools[1], tools[2], tools[6]
    jobs, lucks, values, variants, choices, factors, notes = sources
    firsts, places, thresholds, is_identity, entries, follows = choices
    for number in range(first, end):
        acts[number] = False
    for lane in range(len(jobs)):
        row = variants[jobs[lane]]
        noise = firsts, places, thresholds[row], is_identity[row], entries[row], follows[row]
        job = (values[jobs[lane]], lucks[lane], *noise)
        for number in range(first, end):
            operation = after(operations, number * layout.OPERATION_SIZE)
            if operation[layout.KIND] != layout.MEASURE:
                numbers = _lane(after(small, operation[layout.MATRICES]), lane)
                acts[number] = acts[number] | matrices.build(
                    operation, numbers, len(jobs), job, factors, notes[lane], notes[lane - 1]
                )


@helper
def _look(number: int, state: Any, tools: tuple, factors: np.ndarray, firsts: np.ndarray) -> None:
    """Puts the density matrix of an operation's wires in its fourth matrix, if it has anything to draw."""
    plan, operations, small, _, _, offsets, _ = tools
    operation = after(operations, number * layout.OPERATION_SIZE)
    if matrices.has_choices(operation, factors, firsts):
        size, walk = 1 << operation[layout.WIRES], _walk(operation, _whole(plan, operation), offsets)
        density = after(small, operation[layout.MATRICES] + 6 * size * size)
        clear(density, 2 * size * size)
        if size == 2:
            passes.reduce_to_wire(state, density, offsets[1], walk)
        else:
            passes.correlate(state, state, density, offsets, size, walk)


@helper
def _has_strayed(state: Any, size: int, norm: Any, room: Any, lanes: int) -> bool:
    room[0] = passes.squared_norm(state, size) - norm[0]
    worst = 0.0
    for lane in range(lanes):
        worst = max(worst, abs(as_numbers(room)[lane]))
    return worst > _MOST_NORM_ERROR


@inlined
def _whole(plan: Any, operation: Any) -> tuple:
    """An operation's place in a state that is one block."""
    return after(plan, operation[layout.NUMBERS]), plan[layout.WIDTH], np.int64(0)


@helper
def _run_whole(number: int, state: Any, adjoint: Any, is_back: bool, tools: tuple) -> None:
    plan, operations, small, room, _, offsets, acts = tools
    operation = after(operations, number * layout.OPERATION_SIZE)
    if acts[number]:
        matrix = after(small, operation[layout.MATRICES])
        _apply(operation, _whole(plan, operation), state, adjoint, is_back, matrix, room, offsets)


@helper
def _run_stage(stage: Any, state: Any, adjoint: Any, is_back: bool, tools: tuple) -> None:
    plan, operations, small, room, block, offsets, acts = tools
    blocks, corner = 1 << plan[layout.WIDTH] - stage[layout.BITS], 0
    own, own_adjoint = (state, adjoint) if blocks == 1 else (block, after(block, plan[layout.BLOCK_SIZE]))
    for move in range(1, blocks + 1):
        walk = corner, after(plan, stage[layout.INNER_WALK]), 1 << stage[layout.BITS]
        if blocks > 1:
            passes.copy_block(state, own, walk, _YES)
            if is_back:
                passes.copy_block(adjoint, own_adjoint, walk, _YES)
        for step in range(stage[layout.END] - stage[layout.FIRST]):
            number = stage[layout.END] - 1 - step if is_back else stage[layout.FIRST] + step
            if acts[number]:
                operation = after(operations, number * layout.OPERATION_SIZE)
                place = after(plan, operation[layout.NUMBERS]), stage[layout.BITS], corner
                _apply(
                    operation,
                    place,
                    own,
                    own_adjoint,
                    is_back,
                    after(small, operation[layout.MATRICES]),
                    room,
                    offsets,
                )
        if blocks > 1:
            passes.copy_block(state, own, walk, _NO)
            if is_back:
                passes.copy_block(adjoint, own_adjoint, walk, _NO)
            corner ^= plan[stage[layout.OUTER_WALK] + trailing_zeros(move)]


@inlined
def _walk(operation: Any, place: tuple, offsets: Any) -> tuple:
    """Over the other wires. It fills ``offsets``, at which each value of the operation's own wires lies."""
    (numbers, bits, corner), wires, start = place, operation[layout.WIRES], 0
    offsets[0] = 0
    for wire in range(wires):
        flip, shared = numbers[wires - 1 - wire], corner & numbers[2 * wires - 1 - wire]
        while shared:  # The walk begins where the wire's bit is 0.
            start, shared = start ^ flip, shared & shared - 1
        for known in range(1 << wire):
            offsets[known + (1 << wire)] = offsets[known] ^ flip
    return start, after(numbers, 2 * wires), 1 << bits - wires


@inlined
def _apply(
    operation: Any,
    place: tuple,
    state: Any,
    adjoint: Any,
    is_back: bool,
    matrix: Any,
    room: Any,
    offsets: Any,
) -> None:
    walk, size = _walk(operation, place, offsets), 1 << operation[layout.WIRES]
    if operation[layout.KIND] == layout.TURN:
        if is_back:
            passes.turn_back(state, adjoint, matrix, offsets[1], walk)
        else:
            passes.turn(state, matrix, offsets[1], walk)
        return
    passes.multiply(state, after(matrix, 2 * size * size * is_back), offsets, size, room, walk)
    if is_back:
        if operation[layout.KIND] == layout.VARYING:
            passes.correlate(adjoint, state, after(matrix, 6 * size * size), offsets, size, walk)
        passes.multiply(adjoint, after(matrix, 4 * size * size), offsets, size, room, walk)


@helper
def _transform(
    plan: Any, operation: Any, table: Any, room: Any, lanes: int, group: tuple, is_back: bool
) -> None:
    jobs, variants, maps = group
    for bit in range(operation[layout.WIRES]):
        for lane in range(lanes):
            own = maps[variants[jobs[min(lane, len(jobs) - 1)]], plan[operation[layout.NUMBERS] + bit]]
            for entry in range(4):
                _lane(room, lane)[entry * lanes] = (
                    own[entry % 2, entry // 2] if is_back else own[entry // 2, entry % 2]
                )
        passes.transform(table, 1 << operation[layout.WIRES], room, 1 << bit)


@inlined
def _table_walk(plan: Any, operation: Any) -> tuple:
    """The walk, and the (output, place) pairs."""
    strides = after(plan, operation[layout.NUMBERS] + operation[layout.WIRES])
    return (np.int64(0), strides, 1 << plan[layout.WIDTH]), after(strides, plan[layout.WIDTH] + 1)


@helper
def _measure(
    plan: Any,
    operation: Any,
    state: Any,
    table: Any,
    room: Any,
    lanes: int,
    group: tuple,
    outputs: np.ndarray,
) -> None:
    walk, pairs = _table_walk(plan, operation)
    clear(table, 1 << operation[layout.WIRES])
    passes.tally(state, table, walk)
    _transform(plan, operation, table, room, lanes, group, _NO)
    for pair in range(operation[layout.COUNT]):
        for lane in range(len(group[0])):
            outputs[group[0][lane], pairs[2 * pair]] += _lane(table, lane)[pairs[2 * pair + 1] * lanes]


@helper
def _measure_back(
    plan: Any,
    operation: Any,
    state: Any,
    adjoint: Any,
    table: Any,
    room: Any,
    lanes: int,
    group: tuple,
    seeds: np.ndarray,
) -> None:
    walk, pairs = _table_walk(plan, operation)
    clear(table, 1 << operation[layout.WIRES])
    for pair in range(operation[layout.COUNT]):
        for lane in range(len(group[0])):
            _lane(table, lane)[pairs[2 * pair + 1] * lanes] += seeds[group[0][lane], pairs[2 * pair]]
    _transform(plan, operation, table, room, lanes, group, _YES)
    passes.tally_back(state, adjoint, table, walk)
