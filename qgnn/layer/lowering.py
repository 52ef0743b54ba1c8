"""PennyLane operations as the simulator's primitives."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import pennylane as qml
import torch
from pennylane.operation import Channel, Operator

from qgnn.errors import InputError
from qgnn.layer.bindings import Bindings, as_tensor
from qgnn.layer.placement import (
    PENNYLANE_CHANNELS,
    PREPARATIONS,
    WITHOUT_EFFECT,
    Location,
    decomposition,
    takes_angles,
    without_batch_of_one,
)
from qgnn.simulator import Primitive, Rotation, Source, Transfer, Variable
from qgnn.simulator.pauli import pauli_vector, transfer_matrix

# Gates exp(iθG) whose G is a sum of commuting Pauli words, and depends only on the name, width and word.
ROTATIONS = {
    *(
        "RX",
        "RY",
        "RZ",
        "PhaseShift",
        "U1",
        "MultiRZ",
        "PauliRot",
        "IsingXX",
        "IsingYY",
        "IsingZZ",
        "IsingXY",
    ),
    *("CRX", "CRY", "CRZ", "ControlledPhaseShift", "SingleExcitation"),
}
_WIDEST_PREFERRED_MATRIX, _WIDEST_MATRIX, _WIDEST_PREPARATION = 3, 5, 10
_PLAIN_CHANNELS = {*PENNYLANE_CHANNELS.values(), qml.PhaseFlip}
_ROUNDING = 2e-15
_generators: dict[tuple, list[tuple[tuple[int, ...], float]]] = {}


class UnsupportedError(InputError):
    """Something that PennyLane can simulate and the fast path cannot."""

    def __init__(self, what: str) -> None:
        super().__init__(f'the fast backend cannot simulate {what}; use backend="pennylane"')

    def __reduce__(self) -> tuple:
        return InputError, self.args


class Lowering:
    """Turns operations into primitives, on wires numbered in the order that they are met.

    Args:
        location_matrices: (variants, 4, 4), what acts at a noisy location.
    """

    def __init__(self, bindings: Bindings, location_matrices: np.ndarray | None = None) -> None:
        self.wires: dict[Any, int] = {}
        self._bindings = bindings
        self._location_matrices = location_matrices
        self._locations: dict[Any, Transfer] = {}
        self._used: set[Any] = set()

    def numbers(self, labels: Iterable[Any]) -> tuple[int, ...]:
        return tuple(self.wires.setdefault(label, len(self.wires)) for label in labels)

    def primitives(self, operations: Iterable[Operator | Location]) -> Iterator[Primitive]:
        for operation in operations:
            if isinstance(operation, Location):
                yield self._location(operation.wire)
            elif not isinstance(operation, WITHOUT_EFFECT):
                yield from self._operation(operation)
                self._used.update(operation.wires)

    def _location(self, wire: Any) -> Transfer:
        assert self._location_matrices is not None
        if wire not in self._locations:
            self._locations[wire] = Transfer(self.numbers([wire]), self._location_matrices)
        return self._locations[wire]

    def _operation(self, operation: Operator) -> Iterable[Primitive]:
        name, wires = operation.name, self.numbers(operation.wires)
        if isinstance(operation, qml.ops.MidMeasure | qml.ops.Conditional):
            raise UnsupportedError("postselection")
        if isinstance(operation, qml.Projector) or not wires:
            raise UnsupportedError(f"{name} as a gate")
        if isinstance(operation, PREPARATIONS) and self._used.isdisjoint(operation.wires):
            return self._preparation(operation, wires)
        if type(operation) in _PLAIN_CHANNELS and isinstance(operation.data[0], float):
            return [Transfer(wires, _channel_matrix(name, operation.data[0]))]
        if type(operation) is qml.Rot:
            # As its decomposition says, without the cost of making three gates.
            angles = [Source(*self._bindings.sources(angle, name)[0].tolist()) for angle in operation.data]
            return [Rotation(wires, (axis,), angle) for axis, angle in zip((3, 2, 3), angles, strict=True)]
        if isinstance(operation, Channel):
            return [self._matrix(operation, operation.kraus_matrices(), wires)]
        is_narrow = len(wires) <= _WIDEST_PREFERRED_MATRIX
        if name in ROTATIONS and is_narrow:
            position, scale, offset = self._bindings.sources(operation.data[0], name)[0].tolist()
            return [
                Rotation(wires, word, Source(position, factor * scale, factor * offset))
                for word, factor in _rotations_of(operation)
            ]
        # PennyLane's decompositions of these fail on torch tensors, or on a batch.
        if _is_exponential(operation) and len(wires) <= _WIDEST_MATRIX:
            return [self._matrix(operation, [without_batch_of_one(operation).matrix()], wires)]
        has_angles = takes_angles(operation)
        # PennyLane decomposes a gate given as a matrix numerically, which would lose its gradient.
        is_variable_matrix = not has_angles and any(map(self._bindings.varies, operation.data))
        prefers_matrix = is_variable_matrix or (is_narrow and not has_angles)
        if not (prefers_matrix and operation.has_matrix) and (parts := decomposition(operation)) is not None:
            return self.primitives(parts)
        if not operation.has_matrix:
            raise UnsupportedError(f"{name} here, which has neither a matrix nor a decomposition")
        return [self._matrix(operation, [operation.matrix()], wires)]

    def _matrix(self, operation: Operator, kraus: list[Any], wires: tuple[int, ...]) -> Primitive:
        if len(wires) > _WIDEST_MATRIX:
            raise UnsupportedError(f"{operation.name} as a matrix on more than {_WIDEST_MATRIX} wires")
        if not any(self._bindings.varies(matrix) or matrix.ndim > 2 for matrix in kraus):
            stacked = np.array([qml.math.to_numpy(matrix) for matrix in kraus], np.complex128)
            return Transfer(wires, _constant_matrix(stacked.tobytes(), len(wires)))
        entries = transfer_matrix(
            torch.stack([as_tensor(matrix).to(torch.complex128) for matrix in kraus], -3)
        )
        rows, columns = np.divmod(np.arange(16 ** len(wires)), 4 ** len(wires))
        return Variable(
            wires, rows, columns, self._bindings.sources(entries.flatten(-2), operation.name, True)
        )

    def _preparation(self, operation: Operator, wires: tuple[int, ...]) -> Iterator[Primitive]:
        name = operation.name
        if isinstance(operation, qml.BasisState):
            bits = as_tensor(operation.data[0]).to(torch.float64)
            for index, wire in enumerate(wires):
                z = self._bindings.sources(1 - 2 * bits[..., index], name)
                yield Variable((wire,), np.array([0, 3]), np.zeros(2, int), np.array([(-1, 0, 1), *z]))
            return
        if len(wires) > _WIDEST_PREPARATION or getattr(operation, "is_sparse", False):
            raise UnsupportedError(f"{name} with a sparse state, or on more than {_WIDEST_PREPARATION} wires")
        if isinstance(operation, qml.QubitDensityMatrix):
            density = as_tensor(operation.data[0])
        else:
            amplitudes = as_tensor(operation.state_vector()).to(torch.complex128).flatten(-len(wires))
            density = amplitudes[..., :, None] * amplitudes[..., None, :].conj()
        rows = np.arange(4 ** len(wires))
        yield Variable(
            wires, rows, np.zeros_like(rows), self._bindings.sources(pauli_vector(density), name, True)
        )


def _is_exponential(gate: Operator) -> bool:
    if isinstance(gate, qml.ops.Exp | qml.FermionicSWAP):
        return True
    return isinstance(gate, qml.ops.SymbolicOp) and _is_exponential(gate.base)


def pauli_terms(matrix: Any) -> list[tuple[tuple[int, ...], float]]:
    """A Hermitian matrix as (word, coefficient) pairs."""
    tensor = as_tensor(matrix)
    coefficients = pauli_vector(tensor).numpy(force=True) / len(tensor)
    coefficients = coefficients.reshape((4,) * (len(tensor).bit_length() - 1))
    significant = np.abs(coefficients) > _ROUNDING * np.abs(coefficients).max()
    return [(tuple(word), float(coefficients[tuple(word)])) for word in np.argwhere(significant).tolist()]


def _rotations_of(gate: Operator) -> list[tuple[tuple[int, ...], float]]:
    """(P, f) pairs such that the gate is, up to a phase, the product of exp(−i f θ P / 2)."""
    key = (gate.name, len(gate.wires), gate.hyperparameters.get("pauli_word"))
    if key not in _generators:
        with qml.QueuingManager.stop_recording():
            terms = pauli_terms(qml.matrix(gate.generator(), wire_order=gate.wires))
        _generators[key] = [(word, -2 * coefficient) for word, coefficient in terms if any(word)]
    return _generators[key]


@lru_cache(maxsize=256)
def _channel_matrix(name: str, rate: float) -> np.ndarray:
    channel = getattr(qml, name)
    return _constant_matrix(np.array(channel.compute_kraus_matrices(rate), np.complex128).tobytes(), 1)


@lru_cache(maxsize=256)
def _constant_matrix(kraus: bytes, width: int) -> np.ndarray:
    operators = np.frombuffer(kraus, np.complex128).reshape(-1, 2**width, 2**width)
    matrix = transfer_matrix(torch.tensor(operators)).numpy()
    # Exact zeros and ones keep Clifford gates sparse, and free of arithmetic.
    return np.where(np.abs(matrix - matrix.round()) < _ROUNDING, matrix.round(), matrix)[None] + 0.0
