"""Runs jobs in groups, one job a vector lane: build the blocks, contract them, and sweep back.

A thread's memory holds the constants, then the values (registers and tensors), then the values'
adjoints and the constants'.
It is seen both as an array of numbers, where lane l of item i is ``i * lanes + l``, and as a ``LanePointer``.
"""

from functools import partial
from typing import Any

import numba
import numpy as np

from qgnn.engines.jit.compiling import entry_point, helper, inlined
from qgnn.engines.jit.lanes import after, as_lanes, as_numbers, at, call, clear, take_ticket, times, zero
from qgnn.engines.jit.sines import room_for, to_cosines_and_sines
from qgnn.engines.pauli import layout
from qgnn.engines.pauli.running.contraction import contract_all, contract_all_adjoint, step_of
from qgnn.engines.pauli.running.jobs import FEATURES, PROGRAM, VARIANT, WEIGHTS
from qgnn.engines.pauli.running.slices import (
    read_first_state,
    run_stages,
    run_stages_adjoint,
    write_first_gradient,
)


@entry_point
def group_jobs(jobs: np.ndarray, needs: np.ndarray, lanes: int) -> np.ndarray:
    """(groups, lanes) job numbers. A group has one program; lanes left over repeat its first job.

    A job whose plan is in stages has a group to itself.
    """
    groups = np.empty((len(jobs), lanes), np.int64)
    current, filled = np.zeros(len(needs), np.int64), np.zeros(len(needs), np.int64)
    count = 0
    for job in range(len(jobs)):
        program = jobs[job, PROGRAM]
        if filled[program] == 0:
            current[program] = count
            count += 1
            for lane in range(lanes):
                groups[current[program], lane] = job
        groups[current[program], filled[program]] = job
        if not at(needs[program, layout.PLAN_ADDRESS], np.int32)[layout.STAGES]:
            filled[program] = (filled[program] + 1) % lanes
    return groups[:count]


@partial(entry_point, parallel=True)
def run_in_threads(memories: np.ndarray, width: tuple, work: tuple) -> None:
    for thread in numba.prange(len(memories)):
        run(memories[thread], width, work)


@entry_point
def run(memory: np.ndarray, width: tuple, work: tuple) -> None:
    """Takes groups until none is left.

    Fills ``outputs`` (jobs, outputs) unless it is empty. Unless ``gradients`` (jobs, values) is empty, adds
    to it each job's derivative of Σ seeds · outputs; equal runs of jobs share a row of ``seeds``.
    Likewise for ``slopes`` (jobs, rates).
    """
    ticket, groups, jobs, needs, weights, features, rates, seeds, outputs, gradients, slopes = work
    lanes = len(width)
    differentiating = len(gradients) > 0
    room = np.empty(0)
    rows = np.empty(2 * lanes, np.int64)
    while True:
        number = take_ticket(ticket)
        if number >= len(groups):
            return
        group = groups[number]
        program = jobs[group[0], PROGRAM]
        code = at(needs[program, layout.PLAN_ADDRESS], np.int32)
        instances = at(needs[program, layout.INSTANCES_ADDRESS], np.int64)
        sources = at(needs[program, layout.SOURCES_ADDRESS], np.float64)
        first_value = code[layout.ALL_CONSTANTS] + 0
        first_adjoint = first_value + code[layout.KEPT_SIZE]
        constants = as_lanes(memory, width)
        values, adjoints = after(constants, first_value), after(constants, first_adjoint)

        _build_constants(memory, width, code, instances, group, jobs, rates)
        for lane in range(lanes):
            rows[lane] = weights.shape[1] * jobs[group[lane], WEIGHTS]
            rows[lanes + lane] = features.shape[1] * jobs[group[lane], FEATURES]
        needed = room_for(lanes * code[layout.ALL_REGISTERS] // 2)
        if len(room) < needed:
            room = np.empty(needed)
        _read_inputs(memory, width, code, instances, sources, as_numbers(rows), weights, features, room)
        _build_blocks(code, instances, constants, values)
        kind = layout.KEPT if differentiating else layout.BRIEF
        places = step_of(code, code[layout.STEPS])
        is_sliced = code[layout.STAGES] > 0
        states = as_numbers(after(adjoints, code[layout.BRIEF_SIZE] + code[layout.ALL_CONSTANTS]))
        if is_sliced:
            job = jobs[group[0]]
            read_first_state(code, sources, weights[job[WEIGHTS]], features[job[FEATURES]], states)
            result, size = run_stages(code, width, states, values, kind)
            result_bar, spacing = result, 1
        else:
            contract_all(code, values, code[layout.STEPS] + 0, kind)
            last, spacing = step_of(code, code[layout.STEPS] - 1), lanes
            result = as_numbers(after(values, last[layout.C_KEPT + kind]))
            result_bar = as_numbers(after(adjoints, last[layout.C_BRIEF]))
            size = lanes * last[layout.I_SIZE] * last[layout.J_SIZE]
        for lane in range(spacing if len(outputs) else 0):
            for output in range(code[layout.OUTPUTS]):
                place = places[output]
                outputs[group[lane], output] = result[place * spacing + lane] if place >= 0 else 0
        if not differentiating:
            continue

        clear(adjoints, code[layout.ALL_REGISTERS])
        for place in range(size):
            result_bar[place] = 0
        for lane in range(spacing):
            row = group[lane] // (len(jobs) // len(seeds))
            for output in range(code[layout.OUTPUTS]):
                if places[output] >= 0:
                    result_bar[places[output] * spacing + lane] += seeds[row, output]
        used = 1  # A sliced job's lanes each have a share of its gradient.
        while used < lanes and (is_sliced or group[used] != group[0]):
            used += 1
        if is_sliced:
            run_stages_adjoint(code, width, states, values, adjoints)
            write_first_gradient(code, sources, states, gradients[group[0]])
        else:
            contract_all_adjoint(code, values, adjoints)
        _unbuild_blocks(code, instances, constants, values, adjoints)
        _write_gradients(memory, lanes, code, instances, sources, group[:used], gradients)
        if len(slopes):
            _write_slopes(memory, width, code, instances, group[:used], slopes)


@inlined
def _instance(instances: Any, index: int) -> tuple:
    instance = after(instances, index * layout.INSTANCE_SIZE)
    return instance, at(instance[layout.TEMPLATE_ADDRESS], np.int32)


@inlined
def _constant_terms(template: Any) -> Any:
    return after(template, layout.TEMPLATE_HEADER + 4 * template[layout.TERMS] + 3 * template[layout.ENTRIES])


@helper
def _build_constants(
    memory: np.ndarray,
    width: tuple,
    code: Any,
    instances: Any,
    group: np.ndarray,
    jobs: np.ndarray,
    rates: np.ndarray,
) -> None:
    lanes, done = len(width), 0
    clear(as_lanes(memory, width), code[layout.ALL_CONSTANTS])
    for index in range(code[layout.INSTANCES]):
        instance, template = _instance(instances, index)
        first, numbers = instance[layout.FIRST_CONSTANT], at(instance[layout.NUMBERS_ADDRESS], np.float64)
        if first < done:
            continue
        done = first + template[layout.CONSTANTS]
        for lane in range(lanes):
            variant = np.uint64(jobs[group[lane], VARIANT])
            memory[np.uint64(first * lanes + lane)] = 1
            for rate in range(template[layout.RATES]):
                memory[np.uint64((first + 1 + rate) * lanes + lane)] = rates[
                    variant, np.uint64(numbers[rate])
                ]
        constants, terms = after(as_lanes(memory, width), first), _constant_terms(template)
        for number in range(template[layout.CONSTANT_TERMS]):
            term = after(terms, 4 * number)
            constants[term[0]] += times(numbers[term[1]], constants[term[2]] * constants[term[3]])


@helper
def _read_inputs(
    memory: np.ndarray,
    width: tuple,
    code: Any,
    instances: Any,
    sources: Any,
    rows: Any,
    weights: np.ndarray,
    features: np.ndarray,
    room: np.ndarray,
) -> None:
    """``rows`` has where each lane's weights begin, then where each one's features do.

    Angles wait in ``room``, in float64 whatever the memory's type, until all of them can be turned at once.
    """
    lanes, weight_count, angles = len(width), weights.shape[1], 0
    registers = after(as_numbers(memory), code[layout.ALL_CONSTANTS] * lanes)
    for index in range(code[layout.INSTANCES]):
        instance, template = _instance(instances, index)
        own = after(registers, instance[layout.FIRST_REGISTER] * lanes)
        for lane in range(lanes):
            own[lane] = 1
        for number in range(template[layout.ANGLES] + template[layout.PLAIN_INPUTS]):
            source = after(sources, 3 * (instance[layout.FIRST_SOURCE] + number))
            position, scale, offset = int(source[0]), source[1], source[2]
            is_angle, is_feature = number < template[layout.ANGLES], position >= weight_count
            table = (
                after(as_numbers(features), position - weight_count)
                if is_feature
                else after(as_numbers(weights), position)
            )
            starts = after(rows, lanes * is_feature)
            for lane in range(lanes):
                value = offset + scale * table[starts[lane]] if position >= 0 else offset
                if is_angle:
                    as_numbers(room)[angles * lanes + lane] = value
                else:
                    own[(1 + template[layout.ANGLES] + number) * lanes + lane] = value
            angles += is_angle
    cosines = as_numbers(room)
    sines = to_cosines_and_sines(cosines, angles * lanes)
    for index in range(code[layout.INSTANCES]):
        instance, template = _instance(instances, index)
        own = after(registers, (instance[layout.FIRST_REGISTER] + 1) * lanes)
        for _ in range(template[layout.ANGLES]):
            for lane in range(lanes):
                own[lane], own[lanes + lane] = cosines[lane], sines[lane]
            own, cosines, sines = after(own, 2 * lanes), after(cosines, lanes), after(sines, lanes)


@helper
def _build_blocks(code: Any, instances: Any, all_constants: Any, values: Any) -> None:
    for index in range(code[layout.INSTANCES]):
        instance, template = _instance(instances, index)
        registers = after(values, instance[layout.FIRST_REGISTER])
        constants = after(all_constants, instance[layout.FIRST_CONSTANT])
        if instance[layout.BUILD]:
            call(instance[layout.BUILD], (constants, registers))
            continue
        total, target = zero(values), -1
        for number in range(template[layout.TERMS]):
            term = after(template, layout.TEMPLATE_HEADER + 4 * number)
            total, target = total if term[0] == target else zero(values), term[0]
            total += constants[term[1]] * registers[term[2]] * registers[term[3]]
            registers[target] = total


@helper
def _unbuild_blocks(code: Any, instances: Any, all_constants: Any, values: Any, adjoints: Any) -> None:
    for index in range(code[layout.INSTANCES]):
        instance, template = _instance(instances, index)
        registers = after(values, instance[layout.FIRST_REGISTER])
        bars = after(adjoints, instance[layout.FIRST_REGISTER])
        constants = after(all_constants, instance[layout.FIRST_CONSTANT])
        if instance[layout.UNBUILD]:
            call(instance[layout.UNBUILD], (constants, registers, bars))
            continue
        for number in range(template[layout.TERMS] - 1, -1, -1):
            term = after(template, layout.TEMPLATE_HEADER + 4 * number)
            a, b = term[2], term[3]
            scaled = constants[term[1]] * bars[term[0]]
            if a:
                bars[a] += scaled * registers[b]
            if b:
                bars[b] += scaled * registers[a]


@helper
def _write_gradients(
    memory: np.ndarray,
    lanes: int,
    code: Any,
    instances: Any,
    sources: Any,
    group: np.ndarray,
    gradients: np.ndarray,
) -> None:
    used, count = len(group), gradients.shape[1]
    for index in range(code[layout.INSTANCES]):
        instance, template = _instance(instances, index)
        register = after(
            as_numbers(memory), (code[layout.ALL_CONSTANTS] + instance[layout.FIRST_REGISTER] + 1) * lanes
        )
        for number in range(template[layout.ANGLES] + template[layout.PLAIN_INPUTS]):
            source = after(sources, 3 * (instance[layout.FIRST_SOURCE] + number))
            is_angle, bar = number < template[layout.ANGLES], after(register, code[layout.KEPT_SIZE] * lanes)
            column = after(as_numbers(gradients), int(source[0]))
            for lane in range(used if 0 <= source[0] < count else 0):
                slope = (
                    register[lane] * bar[lanes + lane] - register[lanes + lane] * bar[lane]
                    if is_angle
                    else bar[lane]
                )
                column[count * group[lane]] += source[1] * slope
            register = after(register, lanes * (1 + is_angle))


@helper
def _write_slopes(
    memory: np.ndarray, width: tuple, code: Any, instances: Any, group: np.ndarray, slopes: np.ndarray
) -> None:
    """Carries the registers' adjoints on to the constants, and from them to the rates."""
    lanes, start, count = len(width), as_lanes(memory, width), code[layout.ALL_CONSTANTS] + 0
    first_bar = count + code[layout.KEPT_SIZE] + code[layout.BRIEF_SIZE]
    for index in range(code[layout.INSTANCES]):
        instance, template = _instance(instances, index)
        registers = after(start, count + instance[layout.FIRST_REGISTER])
        register_bars = after(registers, code[layout.KEPT_SIZE])
        constants, bars = after(start, instance[layout.FIRST_CONSTANT]), after(start, first_bar)
        clear(bars, template[layout.CONSTANTS])
        for number in range(template[layout.TERMS]):
            term = after(template, layout.TEMPLATE_HEADER + 4 * number)
            bars[term[1]] += register_bars[term[0]] * registers[term[2]] * registers[term[3]]
        numbers, terms = at(instance[layout.NUMBERS_ADDRESS], np.float64), _constant_terms(template)
        for number in range(template[layout.CONSTANT_TERMS] - 1, -1, -1):
            term = after(terms, 4 * number)
            scaled = times(numbers[term[1]], bars[term[0]])
            bars[term[2]] += scaled * constants[term[3]]
            bars[term[3]] += scaled * constants[term[2]]
        for lane in range(len(group)):
            for rate in range(template[layout.RATES]):
                slopes[group[lane], int(numbers[rate])] += memory[(first_bar + 1 + rate) * lanes + lane]
