"""Where noise goes: which operations count as gates, and what follows each of them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
import torch
from pennylane.operation import Channel, Operator, StatePrepBase

from qgnn.errors import InputError
from qgnn.noise import Noise, channel_matrix, kraus_operators

PENNYLANE_CHANNELS = {
    "depolarizing": qml.DepolarizingChannel,
    "bit_flip": qml.BitFlip,
    "phase_damping": qml.PhaseDamping,
    "amplitude_damping": qml.AmplitudeDamping,
}
WITHOUT_EFFECT = (qml.Identity, qml.Barrier, qml.WireCut, qml.Snapshot, qml.GlobalPhase)
PREPARATIONS = (StatePrepBase, qml.QubitDensityMatrix)
_OF_SEVERAL_RATES = (qml.GeneralizedAmplitudeDamping, qml.ResetError, qml.ThermalRelaxationError)


class Location(NamedTuple):
    """A noisy location: ``Noise.channel`` acts on this wire here."""

    wire: Any


@dataclass(frozen=True, eq=False)
class StackNoise:
    """The noise of every member of a stack. Member m has ``noises[variants[m]]``.

    The noises differ in β alone. ``matrices`` (variants, 4, 4) is what acts at a noisy location.
    """

    noises: tuple[Noise, ...]
    matrices: np.ndarray
    variants: np.ndarray

    @classmethod
    def of(cls, members: Sequence[Noise]) -> StackNoise:
        numbers = {noise: number for number, noise in enumerate(dict.fromkeys(members))}
        matrices = np.stack([channel_matrix(noise.channel, noise.beta) for noise in numbers])
        return cls(tuple(numbers), matrices, np.array([numbers[noise] for noise in members]))

    @property
    def shared(self) -> Noise:
        """For the rules and the readout error, which all members have in common."""
        return self.noises[0]

    @cached_property
    def key(self) -> tuple:
        return self.shared.hardware_key, self.matrices.dtype.char, self.matrices.tobytes()

    def select(self, members: np.ndarray) -> StackNoise:
        return StackNoise(self.noises, self.matrices, self.variants[members])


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
    if not isinstance(operation, qml.ops.SymbolicOp):
        return operation.decomposition() if operation.has_decomposition else None
    operation = without_batch_of_one(operation)
    try:
        if operation.has_decomposition:
            return operation.decomposition()
    except (IndexError, RuntimeError):  # It looked at the gate's matrix, and took that to have no batch.
        return None
    is_inverse = isinstance(operation, qml.ops.Pow) and isinstance(operation.z, int) and operation.z < 0
    return [qml.adjoint(operation.base)] * -operation.z if is_inverse and not operation.has_matrix else None


@qml.QueuingManager.stop_recording()
def without_batch_of_one(gate: Operator) -> Operator:
    """PennyLane's controlled gates and powers mistake a batch of one for an axis of their matrix."""
    if not takes_angles(gate) or not any(np.shape(angle) == (1,) for angle in gate.data):
        return gate
    angles, structure = qml.pytrees.flatten(gate)
    return qml.pytrees.unflatten(
        [angle[0] if np.shape(angle) == (1,) else angle for angle in angles], structure
    )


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
    return not isinstance(operation, (*WITHOUT_EFFECT, Channel, qml.ops.MidMeasure))


def with_noise(operations: Iterable[Operator], noise: Noise) -> Iterator[Operator | Location]:
    """Elementary operations, each gate followed by its noisy locations and then by the rules' channels."""
    for operation in operations:
        yield operation
        if is_gate(operation):
            yield from map(Location, operation.wires)
            for rule in noise.rules or ():
                for wires in _targets(rule, operation):
                    yield from _rule_channels(rule, wires)


def check_noise_applies(operations: Sequence[Operator], measured: Iterable[Any], noise: Noise) -> None:
    """A rule that matches no gate, or a readout error on no measured wire, is a mistake in the settings."""
    if noise.is_uniform:
        return
    gates = [operation for operation in operations if is_gate(operation)]
    for number, rule in enumerate(noise.rules or ()):
        if not any(_targets(rule, gate) for gate in gates):
            names = ", ".join(sorted({gate.name for gate in gates}))
            wires = list(dict.fromkeys(wire for gate in gates for wire in gate.wires))
            raise InputError(
                f"noise.rules[{number}] matches no gate; the circuit has {names} on wires {wires}"
            )
    if isinstance(noise.readout_error, Mapping):
        unknown = set(map(str, noise.readout_error)) - set(map(str, measured))
        if unknown:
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


def _targets(rule: Mapping[str, Any], gate: Operator) -> list[list[Any]]:
    width = len(gate.wires)
    if rule.get("gate_width", width) != width or gate.name not in rule.get("gates", [gate.name]):
        return []
    allowed = set(map(str, rule.get("wires", gate.wires)))
    wires = [wire for wire in gate.wires if str(wire) in allowed]
    if rule["channel"] == "kraus" and len(rule["operators"][0]) == 4:
        return [wires] if width == len(wires) == 2 else []
    return [[wire] for wire in wires]


@qml.QueuingManager.stop_recording()
def _rule_channels(rule: Mapping[str, Any], wires: list[Any]) -> list[Channel]:
    if rule["channel"] == "kraus":
        return [qml.QubitChannel(list(kraus_operators(rule)), wires)]
    if rule["channel"] == "thermal_relaxation":
        # Decay at rate 1/T1 also dephases at 1/2T1; pure dephasing makes up the rest of 1/T2.
        decay, dephasing = rule["gate_time"] / rule["t1"], rule["gate_time"] / rule["t2"]
        return [
            qml.AmplitudeDamping(-math.expm1(-decay), wires),
            qml.PhaseDamping(-math.expm1(decay - 2 * dephasing), wires),
        ]
    return [PENNYLANE_CHANNELS[rule["channel"]](float(rule["beta"]), wires)]
