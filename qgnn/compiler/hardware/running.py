"""A tape's gates and measurements, moved onto a device and given its errors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pennylane as qml
from pennylane.measurements import MeasurementProcess
from pennylane.operation import Operator

from qgnn.compiler.gates import WITHOUT_EFFECT
from qgnn.compiler.hardware.routing import Route, route
from qgnn.compiler.hardware.steps import BARRIER, Outline
from qgnn.engines.circuit import Location
from qgnn.engines.memory import cached
from qgnn.noise.hardware import GateError, Hardware, ReadoutError


@qml.QueuingManager.stop_recording()
def on_hardware(
    gates: Sequence[Operator],
    measurements: Sequence[MeasurementProcess],
    wires: Sequence[Any] | None,
    hardware: Hardware,
) -> tuple[list[Operator | Location], list[MeasurementProcess], Route]:
    """Native gates among the device's noisy locations, and the measurements, with qubits for wires.

    Args:
        wires: the PennyLane device's, in whose order ``noise.layout`` names qubits.
    """
    acting = [item for item in (*gates, *measurements) if not isinstance(item, WITHOUT_EFFECT)]
    used = list(dict.fromkeys(wire for item in acting for wire in item.wires))
    order = _in_order(used, wires, hardware.layout is not None)
    outline = Outline(gates, {wire: number for number, wire in enumerate(order)})
    key = outline.steps, len(order), hardware._replace(idle=True)
    found = cached(key, route, *key)
    measurements = [item.map_wires(dict(zip(order, found.last, strict=True))) for item in measurements]
    return [*_with_errors(found, outline, hardware)], measurements, found


def readout_errors(qubits: Sequence[int], hardware: Hardware) -> list[Location]:
    chances = {qubit: hardware.calibration.qubits[qubit] for qubit in qubits}
    return [Location((qubit,), ReadoutError(own.up, own.down), "readout") for qubit, own in chances.items()]


def _in_order(used: list[Any], wires: Sequence[Any] | None, keeps_places: bool) -> list[Any]:
    """With a layout, wire w is its w-th qubit even if an earlier wire is not used."""
    if wires is None:
        is_numbered = all(isinstance(wire, int | np.integer) and wire >= 0 for wire in used)
        wires = used if not is_numbered else range(max(used) + 1) if keeps_places else sorted(used)
    places = sorted(wires.index(wire) for wire in used)
    return [wires[place] for place in (range(places[-1] + 1) if keeps_places else places)]


def _with_errors(found: Route, outline: Outline, hardware: Hardware) -> Iterator[Operator | Location]:
    device = hardware.calibration
    for step, waits in zip(found.steps, found.waits, strict=True):
        if step.name != BARRIER or step.payload is not None:
            yield (operation := outline.operation(step))
        if step.name != BARRIER and any(gate := device.gates[step.name, step.wires]):
            times = tuple([time for qubit in step.wires for time in device.qubits[qubit].times])
            yield Location(step.wires, GateError(*gate, times), operation.name)
        for qubit, wait in zip(step.wires, waits if hardware.idle else (), strict=False):
            if wait:
                yield Location((qubit,), GateError(0.0, wait, device.qubits[qubit].times), "idle")
