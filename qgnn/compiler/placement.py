"""Where noise goes: after the gates that each rule matches, and before the measurements."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pennylane as qml
import torch
from pennylane.measurements import MeasurementProcess
from pennylane.operation import Operator
from pennylane.tape import QuantumScript

from qgnn.compiler.gates import elementary, gate_names, is_gate, is_gate_name
from qgnn.compiler.wires import deferred, with_named_wires
from qgnn.engines.circuit import Location
from qgnn.errors import InputError
from qgnn.noise import NoiseStructure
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


class Placed(NamedTuple):
    """A tape's elementary gates among their noisy locations, and its measurements on named wires."""

    operations: list[Operator | Location]
    measurements: list[MeasurementProcess]
    misreadings: list[Location]


def place_noise(tape: QuantumScript, target: Target) -> Placed:
    wires, structure = target.wires, target.noise.form.structure
    if wires is not None and not wires.contains_wires(tape.wires):
        raise InputError(f"the circuit uses the wires {list(tape.wires)}, but its device has {list(wires)}")
    gates = list(elementary(tape.operations))
    measurements = with_named_wires(gates, tape.measurements, wires)
    if target.must_match:
        check_noise_applies(gates, measurements, structure)
    operations, measurements, sources = deferred(list(with_noise(gates, structure)), measurements)
    read = {wire: sources.get(wire, wire) for item in measurements for wire in item.wires}
    return Placed(operations, measurements, misreadings(read, structure))


def checked_together(tapes: Sequence[QuantumScript], target: Target) -> Target:
    """The target for tapes that make one result. A rule or a readout error need not apply to each."""
    structure = target.noise.form.structure
    if structure.placements[1:] or structure.misread:
        gates = [gate for tape in tapes for gate in elementary(tape.operations)]
        measurements = [item for tape in tapes for item in tape.measurements]
        check_noise_applies(gates, with_named_wires(gates, measurements, target.wires), structure)
    return target._replace(must_match=False)


def with_noise(operations: Iterable[Operator], structure: NoiseStructure) -> Iterator[Operator | Location]:
    """Elementary operations, each gate followed by the locations of ``Noise.channel`` and of the rules."""
    for operation in operations:
        yield operation
        for channel, placement in enumerate(structure.placements if is_gate(operation) else ()):
            yield from (
                Location(wires, channel) for wires in placement.after(gate_names(operation), operation.wires)
            )


def misreadings(wires: Mapping[Any, Any], structure: NoiseStructure) -> list[Location]:
    """The readout errors of measured wires, each given with the wire whose outcome it holds."""
    channels = {wire: structure.readout_channel(source) for wire, source in wires.items()}
    return [Location((wire,), channel) for wire, channel in channels.items() if channel is not None]


def check_noise_applies(
    operations: Sequence[Operator], measurements: Sequence[MeasurementProcess], structure: NoiseStructure
) -> None:
    """A rule that matches no gate, or a readout error on no measured wire, is a mistake in the settings."""
    gates = [operation for operation in operations if is_gate(operation)]
    names = {name for gate in gates for name in gate_names(gate)} if structure.placements[1:] else set()
    for number, placement in enumerate(structure.placements[1:]):
        if not any(placement.after(gate_names(gate), gate.wires) for gate in gates):
            problem = "matches no gate"
        elif wrong := [
            name for name in placement.gates or () if name not in names and not is_gate_name(name)
        ]:
            problem = f"names {wrong[0]}, which is no gate's name in PennyLane"
        else:
            continue
        wires = list(dict.fromkeys(wire for gate in gates for wire in gate.wires))
        raise InputError(
            f"noise.rules[{number}] {problem}; the circuit has {', '.join(sorted(names))} on wires {wires}"
        )
    if unknown := set(structure.misread or ()) - {str(wire) for item in measurements for wire in item.wires}:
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
