"""What qgnn asks of Qiskit: to embed a circuit in a device, and to route and translate it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations
from typing import Any

import numpy as np

from qgnn.calibration import Calibration
from qgnn.compiler.hardware.steps import BARRIER, UNITARY, Angle, Step
from qgnn.errors import InputError

try:
    from qiskit import QuantumCircuit
    from qiskit.circuit import Barrier, Measure, ParameterVector
    from qiskit.circuit.library import UnitaryGate, get_standard_gate_name_mapping
    from qiskit.transpiler import (
        InstructionProperties,
        PassManager,
        Target,
        TranspilerError,
        generate_preset_pass_manager,
    )
    from qiskit.transpiler.passes import VF2Layout
except ImportError:
    raise InputError('noise.calibration needs Qiskit\'s transpiler: pip install "qgnn[hardware]"') from None

_SEED = 0
_OPTIMIZATION_LEVEL = 1
_EMBEDDING_CALLS = 100_000
_STANDARD = get_standard_gate_name_mapping()


def embedding(
    steps: Sequence[Step], width: int, device: Calibration, is_directed: bool
) -> tuple[int, ...] | None:
    """The best qubits on which every gate's wires are coupled, or None if no such were found."""
    qubits = tuple(sorted({on[0] for _, on in device.working if len(on) == 1}))
    outline = QuantumCircuit(width, width)
    for step in steps:
        for pair in combinations(step.wires, 2) if step.name != BARRIER else ():
            outline.cx(*pair)
    outline.measure(range(width), range(width))
    target = _target(device, qubits, "cx")
    search = VF2Layout(target=target, strict_direction=is_directed, seed=_SEED, call_limit=_EMBEDDING_CALLS)
    search(outline)
    layout = search.property_set["layout"]
    return layout and tuple(qubits[layout[wire]] for wire in outline.qubits)


def transpiled(
    steps: Sequence[Step], width: int, device: Calibration, qubits: tuple[int, ...], in_order: bool
) -> tuple[list[Step], tuple[int, ...], tuple[int, ...]]:
    """Native steps on these qubits, and each wire's qubit before and after them.

    Args:
        in_order: whether wire w must start on ``qubits[w]``.
    """
    angles = ParameterVector("angle", sum(len(step.angles) for step in steps))
    circuit = QuantumCircuit(width)
    for step in steps:
        circuit.append(*_instruction(step, angles), copy=False)
    try:
        routed = _transpiler(device, qubits, width if in_order else None).run(circuit)
    except TranspilerError as error:
        raise InputError(
            f"the circuit cannot run on qubits {list(qubits)} of {device.name}: {error.message[:300]}"
        ) from None
    numbers = dict(zip(routed.qubits, qubits, strict=True))
    native = [
        Step(
            item.name,
            tuple([numbers[qubit] for qubit in item.qubits]),
            tuple(map(_affine, item.params)),
            item.label and int(item.label),
        )
        for item in routed.data
    ]
    first, last = (range(width),) * 2
    if routed.layout:
        first, last = (
            routed.layout.initial_index_layout(filter_ancillas=True),
            routed.layout.final_index_layout(),
        )
    return native, tuple(qubits[k] for k in first), tuple(qubits[k] for k in last)


def _instruction(step: Step, angles: Any) -> tuple[Any, Sequence[int]]:
    if step.name == BARRIER:
        return Barrier(len(step.wires), None if step.payload is None else str(step.payload)), step.wires
    if step.name == UNITARY:
        matrix = np.frombuffer(step.payload, np.complex128).reshape(2 ** len(step.wires), -1)  # type: ignore[arg-type]
        return UnitaryGate(matrix), step.wires[::-1]  # Qiskit's first wire is the lowest bit.
    return _STANDARD[step.name].base_class(*[angles[angle.terms[0][0]] for angle in step.angles]), step.wires


def _affine(expression: Any) -> Angle:
    if isinstance(expression, int | float):
        return Angle((), float(expression))
    free = sorted(expression.parameters, key=lambda angle: angle.index)
    offset = expression.bind(dict.fromkeys(free, 0.0)).numeric()
    return Angle(
        tuple([(angle.index, float(np.real(expression.gradient(angle)))) for angle in free]), float(offset)
    )


@lru_cache(maxsize=256)
def _transpiler(device: Calibration, qubits: tuple[int, ...], placed: int | None) -> PassManager:
    return generate_preset_pass_manager(
        _OPTIMIZATION_LEVEL,
        target=_target(device, qubits),
        initial_layout=placed and list(range(placed)),
        seed_transpiler=_SEED,
    )


@lru_cache(maxsize=256)
def _target(device: Calibration, qubits: tuple[int, ...], pair_gate: str | None = None) -> Target:
    """The working gates on these qubits, renumbered in order. ``pair_gate`` replaces every two-qubit gate."""
    numbers = {qubit: number for number, qubit in enumerate(qubits)}
    gates: dict[str, dict] = {}
    for (name, on), gate in device.working.items():
        if all(qubit in numbers for qubit in on):
            places = gates.setdefault(pair_gate if pair_gate and len(on) == 2 else name, {})
            places[tuple(map(numbers.get, on))] = InstructionProperties(error=gate.error)
    target = Target(num_qubits=len(qubits))
    for name, places in gates.items():
        target.add_instruction(_STANDARD[name], places)
    misread = {(number,): device.qubits[qubit].readout_error for qubit, number in numbers.items()}
    target.add_instruction(
        Measure(), {on: InstructionProperties(error=error) for on, error in misread.items()}
    )
    return target
