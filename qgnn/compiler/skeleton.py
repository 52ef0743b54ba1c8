"""A tape taken apart: its values, and all the rest as a key from which it can be put together again."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
import torch
from pennylane.measurements import MeasurementProcess
from pennylane.operation import Operation, Operator
from pennylane.tape import QuantumScript
from pennylane.wires import Wires

from qgnn.compiler.gates import written_out
from qgnn.compiler.stand_ins import stand_in

Skeleton = tuple[tuple, tuple]
"""A tape's operations and measurements as nested tuples, each headed by a class or by a tag below."""

_GATE, _TENSOR, _COMPLEX, _ANGLE, _ARRAY, _PLAIN, _SEQUENCE, _STAND_IN, _MIDWAY, _OUTCOME, _IF = range(11)
_MOST_OUTCOMES = 6
_PLAIN_TYPES = frozenset({int, float, complex, bool, str, type(None), range, np.int64, np.float64})
_TAKE_ANGLES = frozenset(
    kind
    for kind in (
        getattr(qml, name) for name in qml.ops.qubit.__ops__ | set(qml.ops.op_math.controlled_qubit_ops)
    )
    if isinstance(kind.ndim_params, tuple) and set(kind.ndim_params) == {0}
)
_CHECK_THEIR_VALUES = (qml.MottonenStatePreparation, qml.BasisState, qml.BasisEmbedding)
# Operations that are no more than their numbers and wires.
_SIMPLE = _TAKE_ANGLES - {qml.PauliRot, qml.PCPhase}
_SIMPLE |= {qml.H, qml.X, qml.Y, qml.Z, qml.S, qml.T, qml.SX, qml.CNOT, qml.CZ}
_SIMPLE |= {qml.BitFlip, qml.PhaseFlip, qml.DepolarizingChannel, qml.PhaseDamping, qml.AmplitudeDamping}


class Parts(NamedTuple):
    """Tapes of one skeleton differ only in ``tensors`` and in ``angles``, those given as Python numbers."""

    skeleton: Skeleton
    tensors: list[torch.Tensor]
    angles: list[Any]

    @property
    def has_stand_ins(self) -> bool:
        return any(node[0] == _STAND_IN for node in self.skeleton[0])


class _OpaqueError(Exception):
    """What an operation does may depend on more than a key can hold."""


def take_apart(tape: QuantumScript, literally: bool = False) -> Parts | None:
    """None if the tape has no skeleton. Unless ``literally``, an operation may become its parts or matrix."""
    walk = _Walk(literally)
    try:
        walk.add(tape.operations)
        measurements = tuple([walk.node(item, constant=True) for item in tape.measurements])
    except _OpaqueError:
        return None
    return Parts((tuple(walk.operations), measurements), walk.tensors, walk.angles)


def put_together(skeleton: Skeleton, tensors: Sequence[torch.Tensor], angles: Sequence[Any]) -> QuantumScript:
    midway: list[qml.ops.MidMeasure] = []

    def revived(node: tuple) -> Any:
        head, *rest = node
        if head in (qml.StatePrep, qml.AmplitudeEmbedding):
            # Its norm has been seen to, and reading it again would spoil a recording.
            return head(revived(rest[1]), rest[0][1], validate_norm=False)
        if head in _CHECK_THEIR_VALUES:  # Likewise, but they have no such setting.
            Operation.__init__(preparation := object.__new__(head), revived(rest[1]), wires=rest[0][0])
            return preparation
        if isinstance(head, type):
            return head._unflatten([*map(revived, rest[1:])], rest[0])  # type: ignore[attr-defined]
        if head == _GATE:
            return rest[0](*map(revived, rest[2:]), wires=rest[1])
        if head == _STAND_IN:
            return rest[0](revived(rest[3]), rest[1], rest[2])
        if head == _MIDWAY:
            midway.append(qml.ops.MidMeasure(*rest, meas_uid=f"{len(midway):09}"))
            return midway[-1]
        if head == _OUTCOME:
            function = rest[1] and partial(_looked_up, dict(rest[1]))
            return qml.ops.MeasurementValue([midway[number] for number in rest[0]], function)
        if head == _IF:
            return qml.ops.Conditional(*map(revived, rest))
        if head == _SEQUENCE:
            return [*map(revived, rest)]
        if head == _ARRAY:
            return np.frombuffer(rest[2], rest[0]).reshape(rest[1]).copy()
        if head == _COMPLEX:
            return torch.complex(*map(revived, rest))
        return rest[0] if head == _PLAIN else (angles if head == _ANGLE else tensors)[rest[0]]

    with qml.QueuingManager.stop_recording():
        return QuantumScript(*([*map(revived, nodes)] for nodes in skeleton))


def _looked_up(table: dict[tuple, Any], *bits: int) -> Any:
    return table[bits]


class _Walk:
    def __init__(self, literally: bool) -> None:
        self._literally = literally
        self._midway: dict[str | None, int] = {}
        self.operations: list[tuple] = []
        self.tensors: list[torch.Tensor] = []
        self.angles: list[float] = []
        self._nodes: dict[int, tuple] = {}

    def add(self, operations: Sequence[Operator]) -> None:
        known, append = self._nodes, self.operations.append
        for operation in operations:
            kind = type(operation)
            try:
                if kind in _SIMPLE:  # Most gates are these, and this loop runs on every call.
                    values = [
                        known.get(id(value)) or self._value(value, operation, False)
                        for value in operation.data
                    ]
                    append((_GATE, kind, operation.wires.labels, *values))
                    continue
                if kind is qml.Snapshot and not operation.wires and not self._literally:
                    continue
                append(self.node(operation, constant=False))
            except _OpaqueError:
                if self._literally:
                    raise
                # A user's template or gate is code like the circuit function, so it too runs on every call.
                if (parts := written_out(operation)) is not None:
                    self.add(parts)
                elif (found := stand_in(operation)) is not None:
                    value = self._value(found[1], operation, constant=not torch.is_tensor(found[1]))
                    append((_STAND_IN, found[0], operation.wires.labels, found[2], value))
                else:
                    raise

    def node(self, item: Operator | MeasurementProcess, constant: bool) -> tuple:
        kind: type = type(item)
        if kind is qml.ops.MidMeasure and item.meas_uid not in self._midway:
            self._midway[item.meas_uid] = len(self._midway)
            return _MIDWAY, item.wires, item.reset, item.postselect
        if kind is qml.ops.Conditional:
            return _IF, self._outcome(item.meas_val), self.node(item.base, constant)
        if not _is_pennylanes(kind):
            raise _OpaqueError
        data, metadata = item._flatten()
        if not _is_plain(metadata):
            raise _OpaqueError
        return kind, metadata, *[self._value(value, item, constant) for value in data]

    def _value(self, value: Any, owner: Any, constant: bool) -> tuple:
        if isinstance(value, torch.Tensor):
            if isinstance(owner, qml.BasisState):  # Its bits are angles to the engines.
                return self._tensor(value.double())
            if not constant:
                return self._nodes.get(id(value)) or self._tensor(value)
            if value.requires_grad:
                raise _OpaqueError
            value = value.numpy(force=True)
        if type(owner) in _TAKE_ANGLES and isinstance(value, float | int):
            self.angles.append(value)
            return _ANGLE, len(self.angles) - 1
        if type(value) in _PLAIN_TYPES:
            return _PLAIN, value
        if isinstance(value, Operator):
            return self.node(value, constant)
        if isinstance(value, qml.ops.MeasurementValue):
            return self._outcome(value)
        if isinstance(value, list | tuple):
            return _SEQUENCE, *[self._value(item, owner, constant) for item in value]
        if not isinstance(value, np.ndarray | np.generic) or value.dtype == object:
            raise _OpaqueError
        if not constant and (type(owner) in _TAKE_ANGLES or owner.batch_size is not None):
            return self._tensor(torch.tensor(np.asarray(value)))
        return _ARRAY, value.dtype, value.shape, value.tobytes()

    def _outcome(self, value: Any) -> tuple:
        """A function of mid-circuit measurements, as its table."""
        numbers = [self._midway.get(item.meas_uid, -1) for item in value.measurements]
        if -1 in numbers or len(numbers) > _MOST_OUTCOMES:
            raise _OpaqueError
        if not value.has_processing:
            return _OUTCOME, tuple(numbers), None
        # PennyLane orders them by random names.
        order = sorted(range(len(numbers)), key=numbers.__getitem__)
        table = {tuple(bits[place] for place in order): result for bits, result in value.items()}
        if not all(isinstance(result, int | float | np.bool_ | np.number) for result in table.values()):
            raise _OpaqueError
        return _OUTCOME, tuple(sorted(numbers)), tuple(sorted(table.items()))

    def _tensor(self, tensor: torch.Tensor) -> tuple:
        if tensor.is_complex():
            return _COMPLEX, self._tensor(tensor.real), self._tensor(tensor.imag)
        if not tensor.is_floating_point() or not tensor.numel():
            raise _OpaqueError
        node = self._nodes[id(tensor)] = _TENSOR, len(self.tensors), tensor.shape
        self.tensors.append(tensor)
        return node


@cache
def _is_pennylanes(kind: type) -> bool:
    return kind.__module__.startswith("pennylane.") and not issubclass(kind, qml.ops.MidMeasure)


def _is_plain(metadata: Any) -> bool:
    if isinstance(metadata, type):
        return _is_pennylanes(metadata)
    if type(metadata) is not tuple:
        return type(metadata) is Wires or type(metadata) in _PLAIN_TYPES
    # PennyLane's random templates decompose anew each time unless they have a seed.
    return all(map(_is_plain, metadata)) and metadata != ("seed", None)
