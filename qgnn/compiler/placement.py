"""Where noise goes: after the gates that each rule matches, and before the measurements."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import pennylane as qml
import torch
from pennylane.measurements import MeasurementProcess
from pennylane.operation import Operator
from pennylane.tape import QuantumScript

from qgnn.compiler.gates import elementary, gate_names, is_gate, is_gate_name
from qgnn.compiler.hardware.routing import Route
from qgnn.compiler.hardware.running import on_hardware, readout_errors
from qgnn.compiler.wires import deferred, with_named_wires
from qgnn.engines.circuit import Location
from qgnn.errors import InputError
from qgnn.noise import Noise, NoiseStructure
from qgnn.noise.locations import Site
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
    route: Route | None
    noise: Noise

    @property
    def locations(self) -> list[Location]:
        return [item for item in (*self.operations, *self.misreadings) if isinstance(item, Location)]


def place_noise(tape: QuantumScript, target: Target) -> Placed:
    structure, (gates, measurements, route) = target.noise.form.structure, _as_run(tape, target)
    if target.must_match:
        check_noise_applies(gates, measurements, structure)
    operations, measurements, sources = deferred(list(with_noise(gates, structure)), measurements)
    read = {wire: sources.get(wire, wire) for item in measurements for wire in item.wires}
    errors = [*(readout_errors([*read], structure.hardware) if structure.hardware else ())]
    errors += misreadings(read, structure)
    if structure.is_separate:
        sited = [*_with_sites([*operations, *errors], structure)]
        operations, errors = sited[: len(operations)], sited[len(operations) :]
    return Placed(operations, measurements, errors, route, target.noise.first)


def _as_run(tape: QuantumScript, target: Target) -> tuple[list[Any], list[MeasurementProcess], Route | None]:
    wires, hardware = target.wires, target.noise.form.structure.hardware
    if wires is not None and not wires.contains_wires(tape.wires):
        raise InputError(f"the circuit uses the wires {list(tape.wires)}, but its device has {list(wires)}")
    gates = list(elementary(tape.operations))
    measurements = with_named_wires(gates, tape.measurements, wires)
    return on_hardware(gates, measurements, wires, hardware) if hardware else (gates, measurements, None)


def _with_sites(operations: Iterable[Operator | Location], structure: NoiseStructure) -> Iterator[Any]:
    depths: dict[Any, int] = defaultdict(int)
    seen: Counter[Site] = Counter()
    sources = dict(enumerate(["beta", *[f"rule{k}" for k in range(len(structure.placements) - 1)]]))
    layer = 1
    for item in operations:
        if isinstance(item, Location):
            source = sources.get(item.channel, "readout_error") if isinstance(item.channel, int) else "device"
            own = 1 + depths[item.wires[0]] if item.gate in ("idle", "readout") else layer
            site = Site(own, item.gate, tuple(map(str, item.wires)), source, 0)
            seen[site] += 1
            item = item._replace(site=site._replace(number=seen[site]))
        elif is_gate(item):
            layer = 1 + max(depths[wire] for wire in item.wires)
            if len(item.wires) > 1:
                depths |= dict.fromkeys(item.wires, layer)
        yield item


def checked_together(tapes: Sequence[QuantumScript], target: Target) -> Target:
    """The target for tapes that make one result. A rule or a readout error need not apply to each."""
    structure = target.noise.form.structure
    if structure.placements[1:] or structure.misread:
        gates, measurements, _ = zip(*[_as_run(tape, target) for tape in tapes], strict=True)
        check_noise_applies([*chain(*gates)], [*chain(*measurements)], structure)
    return target._replace(must_match=False)


def with_noise(operations: Iterable[Operator], structure: NoiseStructure) -> Iterator[Operator | Location]:
    """Elementary operations, each gate followed by the locations of ``Noise.channel`` and of the rules."""
    for operation in operations:
        yield operation
        if is_gate(operation):
            names = gate_names(operation)
            for channel, placement in enumerate(structure.placements):
                yield from (Location(on, channel, names[0]) for on in placement.after(names, operation.wires))


def misreadings(wires: Mapping[Any, Any], structure: NoiseStructure) -> list[Location]:
    """The readout errors of measured wires, each given with the wire whose outcome it holds."""
    channels = {wire: structure.readout_channel(source) for wire, source in wires.items()}
    return [
        Location((wire,), channel, "readout") for wire, channel in channels.items() if channel is not None
    ]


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
    for number, placement in enumerate(structure.placements[1:]):
        if placement.spills:
            known = {wire for item in (*gates, *measurements) for wire in item.wires}
            known |= set(structure.hardware.calibration.qubits if structure.hardware else ())
            if unknown := {wire for pair in placement.pairs or () for wire in pair} - known:
                raise InputError(
                    f"noise.rules[{number}].pairs names wires that the circuit lacks: {[*unknown]}"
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
