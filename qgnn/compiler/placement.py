"""Where noise goes: after the gates that each rule matches, and before the measurements."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import pennylane as qml
import torch
from pennylane.measurements import MeasurementProcess
from pennylane.operation import Operator
from pennylane.tape import QuantumScript

from qgnn.compiler.gates import elementary, is_gate
from qgnn.compiler.wires import deferred, with_named_wires
from qgnn.engines.circuit import Location
from qgnn.errors import InputError
from qgnn.noise import NoiseLayout
from qgnn.noise.stack import StackNoise


class Target(NamedTuple):
    """Where a tape is to run.

    Attributes:
        wires: the PennyLane device's, if it has any, which a measurement without wires measures.
        device: of the tensors.
        must_match: whether a noise rule that matches no gate of this tape is an error.
    """

    wires: qml.wires.Wires | None
    noise: StackNoise
    device: torch.device
    must_match: bool = True

    @property
    def key(self) -> Hashable:
        """Equal for targets that can share a plan, as they do whatever their rates."""
        return self.wires, self.noise.form, self.device, self.must_match


def place_noise(tape: QuantumScript, target: Target) -> tuple[list[Any], list[MeasurementProcess]]:
    """The tape's elementary gates among their noisy locations, and its measurements on named wires."""
    wires, layout = target.wires, target.noise.form.layout
    if wires is not None and not wires.contains_wires(tape.wires):
        raise InputError(f"the circuit uses the wires {list(tape.wires)}, but its device has {list(wires)}")
    gates = list(elementary(tape.operations))
    measurements = with_named_wires(gates, tape.measurements, wires)
    if target.must_match:
        check_noise_applies(gates, (wire for item in measurements for wire in item.wires), layout)
    return deferred(list(with_noise(gates, layout)), measurements)


def with_noise(operations: Iterable[Operator], layout: NoiseLayout) -> Iterator[Operator | Location]:
    """Elementary operations, each gate followed by the locations of ``Noise.channel`` and of the rules."""
    for operation in operations:
        yield operation
        for channel, placement in enumerate(layout.placements if is_gate(operation) else ()):
            yield from (
                Location(wires, channel) for wires in placement.after(operation.name, operation.wires)
            )


def misreadings(wires: Iterable[Any], layout: NoiseLayout) -> list[Location]:
    """The readout errors of these measured wires."""
    channels = {wire: layout.readout_channel(wire) for wire in wires}
    return [Location((wire,), channel) for wire, channel in channels.items() if channel is not None]


def check_noise_applies(operations: Sequence[Operator], measured: Iterable[Any], layout: NoiseLayout) -> None:
    """A rule that matches no gate, or a readout error on no measured wire, is a mistake in the settings."""
    gates = [operation for operation in operations if is_gate(operation)]
    for number, placement in enumerate(layout.placements[1:]):
        if not any(placement.after(gate.name, gate.wires) for gate in gates):
            names = ", ".join(sorted({gate.name for gate in gates}))
            wires = list(dict.fromkeys(wire for gate in gates for wire in gate.wires))
            raise InputError(
                f"noise.rules[{number}] matches no gate; the circuit has {names} on wires {wires}"
            )
    if unknown := set(layout.misread or ()) - set(map(str, measured)):
        raise InputError(f"noise.readout_error names wires that are not measured: {sorted(unknown)}")


def with_noise_model(tape: qml.tape.QuantumScript, model: qml.NoiseModel) -> tuple:
    """The tapes, and the function that joins their results, once PennyLane has applied its noise model."""
    # An empty model leaves the operations that add_noise shows to the conditions.
    (tape,), _ = qml.noise.add_noise(tape, qml.NoiseModel({}))
    operations = tape.operations
    matches = [condition(operation) for condition in model.model_map for operation in operations]
    matches += [condition(measurement) for condition in model.meas_map for measurement in tape.measurements]
    if not any(matches):
        names = ", ".join(sorted({operation.name for operation in operations}))
        raise InputError(f"the qml.NoiseModel matches no gate; the circuit has {names}")
    return qml.noise.add_noise(tape, model, level="top")
