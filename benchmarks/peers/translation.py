"""A layer's PennyLane tape as plain data, from which the JAX peers build the same circuit."""

from typing import Any, NamedTuple

import numpy as np
import torch
from pennylane.tape import QuantumScript

from qgnn.compiler.gates import elementary
from qgnn.layer import NoisyTorchLayer


class Angle(NamedTuple):
    """scale · (a weight or a feature) + offset. The numbers are arrays for the layers of a loop."""

    is_feature: bool
    position: Any
    scale: Any
    offset: Any

    def value(self, weights: Any, features: Any) -> Any:
        value = (features if self.is_feature else weights)[self.position]
        return (
            value if np.all(self.scale == 1) and not np.any(self.offset) else self.scale * value + self.offset
        )


class Gate(NamedTuple):
    """The channel follows it on each of its wires."""

    name: str
    wires: tuple[int, ...]
    angles: tuple[Any, ...]


class Circuit(NamedTuple):
    wires: int
    gates: list[Gate]
    measurements: list[Any]
    channel: str
    beta: float


def translate(layer: NoisyTorchLayer, inputs: torch.Tensor, inputs_are_fixed: bool) -> Circuit:
    """Reads each angle off three recordings: with all values 0, all 1, and each equal to its position."""
    shapes = {name: weight.shape for name, weight in layer.qnode_weights.items()}
    sizes = [shape.numel() for shape in shapes.values()]
    weight_count = sum(sizes)

    def record(values: torch.Tensor) -> QuantumScript:
        parts = values[:weight_count].split(sizes)
        weights = {name: part.view(shapes[name]) for name, part in zip(shapes, parts, strict=True)}
        return layer.tapes(weights, inputs if inputs_are_fixed else values[weight_count:])[0][0]

    def angle(at_zero: float, at_one: float, at_position: float) -> Angle:
        scale = at_one - at_zero
        position = round((at_position - at_zero) / scale) if scale else 0
        is_feature = position >= weight_count
        return Angle(is_feature, position - weight_count * is_feature, scale, at_zero)

    positions = torch.arange(weight_count + inputs.shape[-1], dtype=torch.float64)
    tapes = [record(values) for values in (0 * positions, positions**0, positions)]
    gates = []
    for versions in zip(*[elementary(tape.operations) for tape in tapes], strict=True):
        readings = zip(*[map(float, version.parameters) for version in versions], strict=True)
        gates.append(Gate(versions[0].name, tuple(versions[0].wires), tuple(angle(*r) for r in readings)))
    noise = layer.noise
    return Circuit(len(layer.qnode.device.wires), gates, tapes[0].measurements, noise.channel, noise.beta)


def as_loop(gates: list[Gate]) -> tuple[list[Gate], list[Gate]]:
    """The gates before the longest repeating ending, and one repeat with the angles of all of them."""
    shapes = [(gate.name, gate.wires, [angle.is_feature for angle in gate.angles]) for gate in gates]

    def repeats(period: int) -> int:
        count = 1
        while shapes[-(count + 1) * period : -count * period] == shapes[-period:]:
            count += 1
        return count

    period = max(range(1, len(gates)), key=lambda period: (repeats(period) - 1) * period)
    if repeats(period) == 1:
        return gates, []
    start = len(gates) - repeats(period) * period
    body = []
    for first in range(start, start + period):
        slots = zip(*[gate.angles for gate in gates[first::period]], strict=True)
        angles = [Angle(slot[0].is_feature, *map(np.array, [*zip(*slot, strict=True)][1:])) for slot in slots]
        body.append(gates[first]._replace(angles=tuple(angles)))
    return gates[:start], body
