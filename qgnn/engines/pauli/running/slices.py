"""Runs a plan in stages. The lanes hold slices of one job's state, and all have that job's blocks."""

from typing import Any

import numpy as np

from qgnn.engines.jit.compiling import helper, inlined
from qgnn.engines.jit.lanes import after, as_lanes, as_numbers
from qgnn.engines.pauli import layout
from qgnn.engines.pauli.running.contraction import contract_all, contract_all_adjoint, step_of


@inlined
def _stage(code: Any, index: int) -> Any:
    return after(code, layout.PLAN_HEADER + code[layout.OUTPUTS] + index * layout.STAGE_SIZE)


@inlined
def _size(stage: Any, view: int) -> int:
    return stage[layout.SLICES] * np.int64(stage[view + layout.SLICE_SIZE])


@inlined
def _first_state(code: Any, sources: Any) -> tuple:
    """Its size and its sources, which end where the instances' begin. Both its addresses are 0."""
    size = _size(_stage(code, 0), layout.BEFORE)
    return size, after(sources, -3 * size)


@helper
def read_first_state(code: Any, sources: Any, weights: np.ndarray, features: np.ndarray, states: Any) -> None:
    """From one job's row of the weights and of the features."""
    size, own = _first_state(code, sources)
    for entry in range(size):
        position, value = int(own[3 * entry]), 0.0
        if position >= 0:
            value = weights[position] if position < len(weights) else features[position - len(weights)]
        states[entry] = own[3 * entry + 2] + own[3 * entry + 1] * value


@helper
def write_first_gradient(code: Any, sources: Any, states: Any, gradient: np.ndarray) -> None:
    size, own = _first_state(code, sources)
    for entry in range(size):
        if 0 <= own[3 * entry] < len(gradient):
            gradient[int(own[3 * entry])] += own[3 * entry + 1] * states[entry]


@helper
def run_stages(code: Any, width: tuple, states: Any, values: Any, kind: int) -> tuple:
    """Leaves the states at their ``KEPT`` or their ``BRIEF`` addresses, and gives the last and its size."""
    for index in range(code[layout.STAGES]):
        stage = _stage(code, index)
        own, before, result = _parts(code, stage)
        given, made = after(values, own[layout.ALL_REGISTERS]), step_of(own, own[layout.STEPS] - 1)
        for first in range(0, stage[layout.SLICES], len(width)):
            _take(code, width, before, first, after(states, before[kind]), given)
            contract_all(own, values, own[layout.STEPS] + 0, layout.BRIEF)
            _put(code, width, result, first, after(states, result[kind]), after(values, made[layout.C_BRIEF]))
    last = _stage(code, code[layout.STAGES] - 1)
    return after(states, last[layout.AFTER + kind]), _size(last, layout.AFTER)


@helper
def run_stages_adjoint(code: Any, width: tuple, states: Any, values: Any, adjoints: Any) -> None:
    """Adds to each lane of the registers' adjoints its slices' share.

    A state's adjoint takes its place, which is still in the cache. The last state has its own already.
    """
    lanes = len(width)
    for index in range(code[layout.STAGES] - 1, -1, -1):
        stage = _stage(code, index)
        own, before, result = _parts(code, stage)
        given, state = own[layout.ALL_REGISTERS], after(states, before[layout.KEPT])
        seeds = after(adjoints, step_of(own, own[layout.STEPS] - 1)[layout.C_BRIEF])
        for first in range(0, stage[layout.SLICES], lanes):
            _take(code, width, before, first, state, after(values, given))
            contract_all(own, values, own[layout.STEPS] - 1, layout.KEPT)
            _take(code, width, result, first, after(states, result[layout.KEPT]), seeds)
            for lane in range(stage[layout.SLICES] - first, lanes):  # These repeat the last slice.
                for number in range(result[layout.SLICE_SIZE]):
                    as_numbers(seeds)[number * lanes + lane] = 0
            contract_all_adjoint(own, values, adjoints)
            _put(code, width, before, first, state, after(adjoints, given))


@inlined
def _parts(code: Any, stage: Any) -> tuple:
    return after(code, stage[layout.STAGE_PLAN]), after(stage, layout.BEFORE), after(stage, layout.AFTER)


@inlined
def _tables(code: Any, lanes: int, side: Any, first: int) -> tuple:
    starts = after(code, side[layout.SLICE_STARTS] + first)
    are_adjacent = True
    for lane in range(lanes):
        are_adjacent &= starts[lane] == starts[0] + lane
    return starts, after(code, side[layout.SLICE_OFFSETS]), are_adjacent


@helper
def _take(code: Any, width: tuple, side: Any, first: int, state: Any, slices: Any) -> None:
    lanes = len(width)
    starts, offsets, are_adjacent = _tables(code, lanes, side, first)
    for pair in range(side[layout.SLICE_SIZE]):
        number, source = offsets[2 * pair], after(state, offsets[2 * pair + 1])
        if are_adjacent:
            slices[number] = as_lanes(after(source, starts[0]), width)[0]
        else:
            for lane in range(lanes):
                as_numbers(slices)[number * lanes + lane] = source[starts[lane]]


@helper
def _put(code: Any, width: tuple, side: Any, first: int, state: Any, slices: Any) -> None:
    lanes = len(width)
    starts, offsets, are_adjacent = _tables(code, lanes, side, first)
    for pair in range(side[layout.SLICE_SIZE]):
        number, target = offsets[2 * pair], after(state, offsets[2 * pair + 1])
        if are_adjacent:
            as_lanes(after(target, starts[0]), width)[0] = slices[number]
        else:
            for lane in range(lanes - 1, -1, -1):  # The last slice comes after the lanes that repeat it.
                target[starts[lane]] = as_numbers(slices)[number * lanes + lane]
