"""PennyLane's operations as those of a ``Circuit``."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import pennylane as qml
from pennylane.operation import Channel, Operator

from qgnn.compiler.bindings import Bindings, as_tensor
from qgnn.compiler.gates import (
    PREPARATIONS,
    WITHOUT_EFFECT,
    decomposition,
    takes_angles,
    without_batch_of_one,
)
from qgnn.engines.circuit import Location, Matrices, Operation, Rotation, Source, State
from qgnn.engines.pauli.basis import pauli_vector
from qgnn.errors import InputError
from qgnn.noise.maps import ROUNDING

# Gates exp(iθG) whose G is a sum of commuting Pauli words, and depends only on the class, width and word.
_ROTATIONS = {
    *(qml.RX, qml.RY, qml.RZ, qml.PhaseShift, qml.U1, qml.MultiRZ, qml.PauliRot, qml.SingleExcitation),
    *(qml.IsingXX, qml.IsingYY, qml.IsingZZ, qml.IsingXY),
    *(qml.CRX, qml.CRY, qml.CRZ, qml.ControlledPhaseShift),
}
# Each as Rot(φ, θ, ω), times the phase exp(iδ).
_EULER_ANGLES: dict[type, Callable[..., tuple]] = {
    qml.Rot: lambda phi, theta, omega: (phi, theta, omega, None),
    qml.RX: lambda theta: (math.pi / 2, theta, -math.pi / 2, None),
    qml.RY: lambda theta: (0.0, theta, 0.0, None),
    qml.RZ: lambda phi: (phi, 0.0, 0.0, None),
    qml.PhaseShift: lambda phi: (phi, 0.0, 0.0, phi / 2),
}
_WIDEST_PREFERRED_MATRIX, _WIDEST_MATRIX, _WIDEST_PREPARATION = 3, 5, 26
_generators: dict[tuple, list[tuple[tuple[int, ...], float]]] = {}


class UnsupportedError(InputError):
    """Something that PennyLane can simulate and the fast path cannot."""

    def __init__(self, what: str) -> None:
        super().__init__(f'the fast backend cannot simulate {what}; use backend="pennylane"')
        self.what = what

    def __reduce__(self) -> tuple:
        return InputError, self.args


class Lowering:
    """Turns operations into a circuit's, on wires numbered in the order that they are met."""

    def __init__(self, bindings: Bindings) -> None:
        self.wires: dict[Any, int] = {}
        self._bindings = bindings
        self._used: set[Any] = set()

    def numbers(self, labels: Iterable[Any]) -> tuple[int, ...]:
        return tuple(self.wires.setdefault(label, len(self.wires)) for label in labels)

    def lowered(self, operations: Iterable[Operator | Location]) -> Iterator[Operation]:
        for operation in operations:
            if isinstance(operation, Location):
                yield Location(self.numbers(operation.wires), *operation[1:])
            elif not isinstance(operation, WITHOUT_EFFECT):
                yield from self._operation(operation)
                self._used.update(operation.wires)

    def _operation(self, operation: Operator) -> Iterable[Operation]:
        name, wires, angle = operation.name, self.numbers(operation.wires), self._bindings.angle
        if isinstance(operation, qml.ops.MidMeasure | qml.ops.Conditional):
            raise UnsupportedError("postselection")
        if isinstance(operation, qml.Projector) or not wires:
            raise UnsupportedError(f"{name} as a gate")
        if isinstance(operation, PREPARATIONS) and self._used.isdisjoint(operation.wires):
            return self._preparation(operation, wires)
        if type(operation) is qml.Rot:
            # As its decomposition says, without the cost of making three gates.
            turns = zip((3, 2, 3), operation.data, strict=True)
            return [Rotation(wires, (axis,), angle(value, name)) for axis, value in turns]
        if isinstance(operation, Channel):
            if (
                len(operation.data) == 1
                and isinstance(operation.data[0], float)
                and _is_one_wire_channel(operation)
            ):
                return [
                    Matrices(wires, _kraus_operators(operation.compute_kraus_matrices, operation.data[0]))
                ]
            return [self._matrices(name, operation.kraus_matrices(), wires)]
        is_narrow = len(wires) <= _WIDEST_PREFERRED_MATRIX
        if type(operation) in _ROTATIONS and is_narrow:
            position, scale, offset = angle(operation.data[0], name)
            return [
                Rotation(wires, word, Source(position, factor * scale, factor * offset))
                for word, factor in _rotations_of(operation)
            ]
        if (
            isinstance(operation, qml.ops.Controlled)
            and type(operation.base) in _EULER_ANGLES
            and len(wires) > 2
        ):
            return self.lowered(_controlled_turn(operation))
        # PennyLane's decompositions of these fail on torch tensors, or on a batch.
        if _is_exponential(operation) and len(wires) <= _WIDEST_MATRIX:
            return [self._matrices(name, [without_batch_of_one(operation).matrix()], wires)]
        has_angles = takes_angles(operation)
        # PennyLane decomposes a gate given as a matrix numerically, which would lose its gradient.
        is_variable_matrix = not has_angles and any(map(self._bindings.varies, operation.data))
        prefers_matrix = is_variable_matrix or (is_narrow and not has_angles)
        if not (prefers_matrix and operation.has_matrix) and (parts := decomposition(operation)) is not None:
            return self.lowered(parts)
        if not operation.has_matrix:
            raise UnsupportedError(f"{name} here, which has neither a matrix nor a decomposition")
        return [self._matrices(name, [operation.matrix()], wires)]

    def _matrices(self, name: str, kraus: list[Any], wires: tuple[int, ...]) -> Matrices:
        if len(wires) > _WIDEST_MATRIX:
            raise UnsupportedError(f"{name} as a matrix on more than {_WIDEST_MATRIX} wires")
        return Matrices(wires, self._bindings.entries(kraus, 2, name))

    def _preparation(self, operation: Operator, wires: tuple[int, ...]) -> list[Operation]:
        name, bindings = operation.name, self._bindings
        if isinstance(operation, qml.BasisState):
            turns = (math.pi * as_tensor(operation.data[0]).double()).unbind(-1)
            return [
                Rotation((wire,), (1,), bindings.angle(turn, name))
                for wire, turn in zip(wires, turns, strict=True)
            ]
        if len(wires) > _WIDEST_PREPARATION or getattr(operation, "is_sparse", False):
            raise UnsupportedError(f"{name} with a sparse state, or on more than {_WIDEST_PREPARATION} wires")
        if isinstance(operation, qml.QubitDensityMatrix):
            return [State(wires, bindings.entries(operation.data, 2, name))]
        amplitudes = operation.state_vector()
        flat = amplitudes.reshape(*amplitudes.shape[: -len(wires)], -1)
        return [State(wires, bindings.amplitudes(flat, name))]


@qml.QueuingManager.stop_recording()
def _controlled_turn(gate: Any) -> list[Operator]:
    """PennyLane's own decomposition reads the angles, which would spoil a recording."""
    phi, theta, omega, phase = _EULER_ANGLES[type(gate.base)](*map(as_tensor, gate.data))
    wire, (*others, last) = gate.base.wires, gate.control_wires
    flip = qml.ctrl(qml.X(wire), gate.control_wires)
    parts = [qml.RZ(phi / 2, wire), qml.RZ(-omega / 2, wire), flip, qml.RZ(-phi / 2, wire)]
    parts += [
        qml.RZ(-omega / 2, wire),
        qml.RY(-theta / 2, wire),
        flip,
        qml.RY(theta / 2, wire),
        qml.RZ(omega, wire),
    ]
    if phase is not None:
        parts.append(qml.ctrl(qml.PhaseShift(phase, last), others) if others else qml.PhaseShift(phase, last))
    on_zero = [
        qml.X(own) for own, value in zip(gate.control_wires, gate.control_values, strict=True) if not value
    ]
    return [*on_zero, *parts, *on_zero]


def _is_one_wire_channel(channel: Channel) -> bool:
    """One of PennyLane's own, whose matrices follow from its rate alone."""
    return type(channel).__module__ == qml.BitFlip.__module__ and channel.num_wires == 1


def _is_exponential(gate: Operator) -> bool:
    if isinstance(gate, qml.ops.Exp | qml.FermionicSWAP):
        return True
    return isinstance(gate, qml.ops.SymbolicOp) and _is_exponential(gate.base)


def pauli_terms(matrix: Any) -> list[tuple[tuple[int, ...], float]]:
    """A Hermitian matrix as (word, coefficient) pairs."""
    tensor = as_tensor(matrix)
    coefficients = pauli_vector(tensor).numpy(force=True) / len(tensor)
    coefficients = coefficients.reshape((4,) * (len(tensor).bit_length() - 1))
    significant = np.abs(coefficients) > ROUNDING * np.abs(coefficients).max()
    return [(tuple(word), float(coefficients[tuple(word)])) for word in np.argwhere(significant).tolist()]


def _rotations_of(gate: Operator) -> list[tuple[tuple[int, ...], float]]:
    """(P, f) pairs such that the gate is, up to a phase, the product of exp(−i f θ P / 2)."""
    key = (type(gate), len(gate.wires), gate.hyperparameters.get("pauli_word"))
    if key not in _generators:
        with qml.QueuingManager.stop_recording():
            terms = pauli_terms(qml.matrix(gate.generator(), wire_order=gate.wires))
        _generators[key] = [(word, -2 * coefficient) for word, coefficient in terms if any(word)]
    return _generators[key]


@lru_cache(maxsize=256)
def _kraus_operators(compute: Callable, rate: float) -> np.ndarray:
    return np.array(compute(rate), np.complex128)
