"""PennyLane's gates by Qiskit's names, and back. Every angle is left free, so a structure has one route."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
import torch
from pennylane.operation import Channel, Operator

from qgnn.compiler.bindings import as_tensor
from qgnn.compiler.gates import decomposition, is_gate, takes_angles
from qgnn.compiler.hardware.preparation import preparing_gates
from qgnn.errors import InputError

GATES: dict[str, Any] = {
    **{"rz": qml.RZ, "sx": qml.SX, "x": qml.X, "rx": qml.RX, "ry": qml.RY, "h": qml.H, "p": qml.PhaseShift},
    **{"u1": qml.U1, "u2": qml.U2, "u3": qml.U3, "y": qml.Y, "z": qml.Z, "s": qml.S, "t": qml.T},
    **{"cx": qml.CNOT, "ecr": qml.ECR, "cz": qml.CZ, "cy": qml.CY, "swap": qml.SWAP, "iswap": qml.ISWAP},
    **{"rxx": qml.IsingXX, "ryy": qml.IsingYY, "rzz": qml.IsingZZ},
}
_NAMES = {kind: name for name, kind in GATES.items()}
BARRIER, UNITARY = "barrier", "unitary"


class Angle(NamedTuple):
    """``offset`` plus each term's factor times the free angle of that number."""

    terms: tuple[tuple[int, float], ...]
    offset: float = 0.0

    def of(self, values: Sequence[Any]) -> Any:
        parts = [_precise(values[number]) * factor for number, factor in self.terms]
        return sum(parts, self.offset)


class Step(NamedTuple):
    """A gate on numbered wires.

    Attributes:
        payload: a unitary's complex entries as bytes, or the number of the channel that a barrier stands for.
    """

    name: str
    wires: tuple[int, ...]
    angles: tuple[Angle, ...] = ()
    payload: bytes | int | None = None


class Outline:
    """A circuit's ``steps``, apart from the ``values`` of its angles and from its own ``channels``."""

    def __init__(self, operations: Iterable[Operator], numbers: Mapping[Any, int]) -> None:
        self.values: list[Any] = []
        self.channels: list[Channel] = []
        self._numbers = numbers
        self.steps = tuple(self._steps(operations))

    def operation(self, step: Step) -> Operator:
        """One of the routed steps, with this circuit's values."""
        if isinstance(step.payload, int):
            channel = self.channels[step.payload]
            return channel.map_wires(dict(zip(channel.wires, step.wires, strict=True)))
        make: Callable = GATES[step.name]
        return make(*[angle.of(self.values) for angle in step.angles], wires=step.wires)

    def _steps(self, operations: Iterable[Operator]) -> Iterator[Step]:
        for operation in operations:
            wires = tuple([self._numbers[wire] for wire in operation.wires if wire in self._numbers])
            if name := _NAMES.get(type(operation)):
                first = len(self.values)
                self.values += operation.data
                yield Step(name, wires, tuple([Angle(((k, 1.0),)) for k in range(first, len(self.values))]))
            elif isinstance(operation, Channel):
                self.channels.append(operation)
                yield Step(BARRIER, wires, payload=len(self.channels) - 1)
            elif isinstance(operation, qml.Barrier):
                if not operation.only_visual and (wires or not operation.wires):
                    yield Step(BARRIER, wires or tuple(self._numbers.values()))
            elif isinstance(operation, qml.ops.MidMeasure | qml.ops.Conditional):
                raise _refusal("a mid-circuit measurement")
            elif isinstance(operation, qml.ops.Adjoint) and is_gate(operation):
                # Or the transpiler would cancel the folds by which zero-noise extrapolation adds noise.
                yield from (Step(BARRIER, wires), *self._written_out(operation, wires), Step(BARRIER, wires))
            elif is_gate(operation):
                yield from self._written_out(operation, wires)

    def _written_out(self, gate: Operator, wires: tuple[int, ...]) -> Iterable[Step]:
        if isinstance(gate, qml.BasisState | qml.StatePrep) and not getattr(gate, "is_sparse", False):
            return self._steps(preparing_gates(gate))
        if isinstance(gate, qml.ops.Adjoint) and gate.base.name in qml.ops.qubit.attributes.self_inverses:
            return self._steps([gate.base])
        is_matrix = gate.data and not takes_angles(gate)
        if not is_matrix and (parts := decomposition(gate)) is not None:
            return self._steps(parts)
        varies = any(getattr(value, "requires_grad", False) for value in gate.data) or gate.batch_size
        if varies or not gate.has_matrix:
            raise _refusal(f"{gate.name}, which cannot be written in gates with free angles")
        return [Step(UNITARY, wires, payload=np.asarray(gate.matrix(), np.complex128).tobytes())]


def _precise(value: Any) -> Any:
    """An offset such as π must not be rounded to float32."""
    return as_tensor(value).double() if isinstance(value, torch.Tensor | np.ndarray) else value


def _refusal(what: str) -> InputError:
    return InputError(f"with noise.calibration, a circuit cannot hold {what}")
