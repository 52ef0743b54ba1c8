"""The wires that a tape leaves unsaid: those of ``probs()``, and those that keep mid-circuit outcomes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pennylane as qml
from pennylane.measurements import MeasurementProcess, ProbabilityMP
from pennylane.operation import Operator
from pennylane.tape import QuantumScript

from qgnn.engines.circuit import Location
from qgnn.internals.of_torch import tree_leaves


@qml.QueuingManager.stop_recording()
def standard_order(operations: Sequence[Operator], measurements: Sequence[MeasurementProcess]) -> list[Any]:
    """The wires in the order that a PennyLane device without wires gives them."""
    used, measured = (
        qml.wires.Wires.all_wires([item.wires for item in part]) for part in (operations, measurements)
    )
    outline = QuantumScript([qml.Barrier(used)], [qml.probs(measured)] if measured else [])
    numbers = dict(zip(outline.wires, outline.map_to_standard_wires().wires, strict=True))
    return sorted(numbers, key=numbers.__getitem__)


@qml.QueuingManager.stop_recording()
def with_named_wires(
    operations: Sequence[Operator], measurements: Sequence[MeasurementProcess], wires: Sequence[Any] | None
) -> list[MeasurementProcess]:
    """The measurements, with ``probs()`` on the device's ``wires``, or on the circuit's if it has none."""
    return [
        qml.probs(wires or standard_order(operations, measurements))
        if isinstance(item, ProbabilityMP) and not item.wires
        else item
        for item in measurements
    ]


class _LocationGate(qml.operation.Operation):
    """Holds a noisy location's place in a tape. Its parameter is its place among the operations."""

    num_params = 1


@qml.QueuingManager.stop_recording()
def deferred(
    operations: list[Operator | Location], measurements: list[MeasurementProcess]
) -> tuple[list[Operator | Location], list[MeasurementProcess], dict[Any, Any]]:
    """Mid-circuit measurements as controls on extra wires, which get no noise. Postselection is left.

    The third result gives, for a measured wire that keeps an outcome, the wire that it came from.
    """
    midway = [operation for operation in operations if isinstance(operation, qml.ops.MidMeasure)]
    if not midway or any(measurement.postselect is not None for measurement in midway):
        return operations, measurements, {}
    gates = [
        _LocationGate(k, item.wires) if isinstance(item, Location) else item
        for k, item in enumerate(operations)
    ]
    (tape,), _ = qml.defer_measurements(QuantumScript(gates, measurements))
    return (
        [operations[gate.data[0]] if isinstance(gate, _LocationGate) else gate for gate in tape.operations],
        [item if item.mv is None else _of_wires(item) for item in tape.measurements],
        dict(zip(_outcome_wires(tape.measurements), _outcome_wires(measurements), strict=True)),
    )


def _outcome_wires(statistics: Sequence[MeasurementProcess]) -> list[Any]:
    values = [value for item in statistics if item.mv is not None for value in tree_leaves(item.mv)]
    return [midway.wires[0] for value in values for midway in value.measurements]


def _of_wires(statistic: MeasurementProcess) -> MeasurementProcess:
    """A statistic of mid-circuit outcomes as one of the wires that keep them."""
    if isinstance(statistic, ProbabilityMP):
        return qml.probs(statistic.wires)
    return type(statistic)(qml.Hermitian(np.diag(statistic.eigvals()).astype(float), statistic.wires))
