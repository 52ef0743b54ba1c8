"""Circuits that the simulator was not tuned on. ``weights`` is (depth, wires, angles)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import pennylane as qml
import torch


def entangling(inputs: torch.Tensor, weights: torch.Tensor) -> Any:
    wires = range(weights.shape[1])
    qml.AngleEmbedding(inputs, wires)
    qml.StronglyEntanglingLayers(weights, wires)
    return [qml.expval(qml.Z(wire)) for wire in wires]


def ladder(inputs: torch.Tensor, weights: torch.Tensor) -> Any:
    wires = range(weights.shape[1])
    for wire in wires:
        qml.RY(inputs[..., wire], wire)
    for layer in weights:
        for wire in wires:
            qml.RY(layer[wire, 0], wire)
            qml.RZ(layer[wire, 1], wire)
        for wire in wires[:-1]:
            qml.CNOT([wire, wire + 1])
    return qml.expval(qml.Z(wires[-1]))


def _ising_gates(inputs: torch.Tensor, weights: torch.Tensor) -> range:
    wires = range(weights.shape[1])
    for wire in wires:
        qml.Hadamard(wire)
    for layer in weights:
        for wire in wires:
            qml.RZ(inputs[..., wire], wire)
        for wire in wires:
            qml.IsingZZ(layer[wire, 0], [wire, (wire + 1) % len(wires)])
        for wire in wires:
            qml.RX(layer[wire, 1], wire)
    return wires


def ising(inputs: torch.Tensor, weights: torch.Tensor) -> Any:
    return qml.probs(_ising_gates(inputs, weights))


def ising_z(inputs: torch.Tensor, weights: torch.Tensor) -> Any:
    return [qml.expval(qml.Z(wire)) for wire in _ising_gates(inputs, weights)]


class Family(NamedTuple):
    function: Callable
    angles: int
    channel: str


FAMILIES = {
    "entangling": Family(entangling, 3, "depolarizing"),
    "ladder": Family(ladder, 2, "amplitude_damping"),
    "ising": Family(ising, 2, "bit_flip"),
    "ising_z": Family(ising_z, 2, "bit_flip"),
}
