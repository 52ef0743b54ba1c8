"""Which of PennyLane's operations count as gates, and how the others are written out."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pennylane as qml
import torch
from pennylane.operation import Channel, Operator, StatePrepBase

from qgnn.engines.circuit import Location

WITHOUT_EFFECT = (qml.Identity, qml.Barrier, qml.WireCut, qml.Snapshot, qml.GlobalPhase)
PREPARATIONS = (StatePrepBase, qml.QubitDensityMatrix)
_SKIP_ZERO_ANGLES = (qml.MottonenStatePreparation, qml.SelectPauliRot)
_OF_SEVERAL_RATES = (qml.GeneralizedAmplitudeDamping, qml.ResetError, qml.ThermalRelaxationError)


def elementary(operations: Iterable[Operator]) -> Iterator[Operator]:
    """Templates and products written out as their gates. PennyLane's own gates, such as Rot, stay whole."""
    for operation in operations:
        if (parts := written_out(operation)) is not None:
            yield from elementary(parts)
        elif type(operation) in _OF_SEVERAL_RATES and any(map(torch.is_tensor, operation.data)):
            yield from _differentiable(operation)
        else:
            yield operation


@qml.QueuingManager.stop_recording()
def _differentiable(channel: Channel) -> list[Channel]:
    """PennyLane's Kraus operators fail on tensors mixed with numbers, and on any tensor in relaxation."""
    device = next(value.device for value in channel.data if torch.is_tensor(value))
    rates = [torch.as_tensor(value, dtype=torch.float64, device=device) for value in channel.data]
    if not isinstance(channel, qml.ThermalRelaxationError):
        return [type(channel)(*rates, channel.wires)]
    channel.compute_kraus_matrices(*[rate.item() for rate in rates])  # for its checks
    excited, t1, t2, time = rates
    return [
        qml.GeneralizedAmplitudeDamping(-torch.expm1(-time / t1), excited, channel.wires),
        qml.PhaseDamping(-torch.expm1(time / t1 - 2 * time / t2).clamp(max=0), channel.wires),
    ]


def written_out(operation: Operator) -> list[Operator] | None:
    """The parts of a template or a product, and None for what counts as one gate."""
    return decomposition(operation) if _has_parts(operation) else None


@qml.QueuingManager.stop_recording()
def decomposition(operation: Operator) -> list[Operator] | None:
    """None if PennyLane has none that works on these parameters."""
    if isinstance(operation, qml.ops.Conditional):
        parts = decomposition(operation.base)
        return parts and [qml.ops.Conditional(operation.meas_val, part) for part in parts]
    if isinstance(operation, _SKIP_ZERO_ANGLES) and torch.is_tensor(operation.data[0]):
        return _as_in_training(operation)
    if not isinstance(operation, qml.ops.SymbolicOp):
        is_defined = operation.has_decomposition and not _is_namesake(type(operation))
        return operation.decomposition() if is_defined else None
    operation = without_batch_of_one(operation)
    try:
        if operation.has_decomposition:
            return operation.decomposition()
    except (IndexError, RuntimeError):  # It looked at the gate's matrix, and took that to have no batch.
        return None
    is_inverse = isinstance(operation, qml.ops.Pow) and isinstance(operation.z, int) and operation.z < 0
    return [qml.adjoint(operation.base)] * -operation.z if is_inverse and not operation.has_matrix else None


def _is_namesake(kind: Any) -> bool:
    """A user's gate with no decomposition, which PennyLane gives that of its own gate of the same name."""
    return (
        not kind.__module__.startswith("pennylane.")
        and hasattr(qml, kind.__name__)
        and kind.decomposition is Operator.decomposition
        and kind.compute_decomposition is Operator.compute_decomposition
    )


def _as_in_training(template: Operator) -> list[Operator]:
    """PennyLane leaves out a rotation by zero unless it has a gradient, and its noise would go with it."""
    if template.data[0].requires_grad and torch.is_grad_enabled():
        return template.decomposition()
    with torch.inference_mode(False), torch.enable_grad():
        parts = _rebound(template, lambda values: values.detach().clone().requires_grad_()).decomposition()
    return [_rebound(part, torch.Tensor.detach) for part in parts]


def _rebound(operation: Operator, change: Callable[[Any], Any]) -> Operator:
    values, structure = qml.pytrees.flatten(operation)
    return qml.pytrees.unflatten([*map(change, values)], structure)


@qml.QueuingManager.stop_recording()
def without_batch_of_one(gate: Operator) -> Operator:
    """PennyLane's controlled gates and powers mistake a batch of one for an axis of their matrix."""
    if not takes_angles(gate) or not any(np.shape(angle) == (1,) for angle in gate.data):
        return gate
    return _rebound(gate, lambda angle: angle[0] if np.shape(angle) == (1,) else angle)


def takes_angles(operation: Operator) -> bool:
    """Whether it has parameters, each of which is one number a sample."""
    gate = operation
    while isinstance(gate, qml.ops.SymbolicOp):
        gate = gate.base
    parts = gate.operands if isinstance(gate, qml.ops.CompositeOp) else None
    if parts is not None:
        return bool(operation.data) and all(takes_angles(part) or not part.data for part in parts)
    return bool(operation.data) and not any(gate.ndim_params)


def _has_parts(operation: Operator) -> bool:
    if isinstance(operation, (*PREPARATIONS, Channel)):
        return False
    if not type(operation).__module__.startswith("pennylane.ops."):
        return True
    if isinstance(operation, qml.ops.SymbolicOp) and not isinstance(operation, qml.ops.Exp):
        return _has_parts(operation.base)
    return isinstance(operation, qml.ops.CompositeOp)


def is_gate(operation: Operator) -> bool:
    return not isinstance(operation, (*WITHOUT_EFFECT, Channel, qml.ops.MidMeasure, Location))


def gate_names(gate: Operator) -> list[str]:
    """The names by which a rule knows it: an inverse or a conditional gate is also the gate itself."""
    is_wrapped = isinstance(gate, qml.ops.Adjoint | qml.ops.Conditional)
    return [gate.name, *(gate_names(gate.base) if is_wrapped else getattr(gate, "other_names", ()))]


def is_gate_name(name: str) -> bool:
    """Not so for an alias such as X, whose gates are called PauliX."""
    return "(" in name or getattr(getattr(qml, name, None), "__name__", None) == name
