"""What a ``HybridNetwork`` can have between its layers without any code of the user's."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import pennylane as qml
import torch

from qgnn.data import by_member


def _ring(n: int) -> list[list[int]]:
    """The neighbouring pairs. Two wires are one pair."""
    return [[wire, (wire + 1) % n] for wire in range(n if n > 2 else n - 1)]


def ring_circuit(inputs: torch.Tensor, weights: torch.Tensor) -> Any:
    """RY(xᵢ) on wire i; IsingZZ round the ring and RY for each layer of (layers, 2, n) weights; every ⟨X⟩.

    An output sees a few neighbours. After CNOTs it would be a product over most wires, and train worse.
    """
    n = weights.shape[2]
    for wire, angle in enumerate(inputs.unbind(-1)):
        qml.RY(angle, wire)
    for couplings, turns in weights:
        for pair, angle in zip(_ring(n), couplings.unbind(), strict=False):
            qml.IsingZZ(angle, pair)
        for wire, angle in enumerate(turns.unbind()):
            qml.RY(angle, wire)
    return [qml.expval(qml.X(wire)) for wire in range(n)]


def dressed_circuit(inputs: torch.Tensor, weights: torch.Tensor) -> Any:
    """H and RY(xᵢ) on wire i; RY and a ring of CNOTs for each row of the (layers, n) weights; every ⟨Z⟩."""
    n = weights.shape[1]
    for wire, angle in enumerate(inputs.unbind(-1)):
        qml.Hadamard(wire)
        qml.RY(angle, wire)
    for layer in weights:
        for wire, angle in enumerate(layer.unbind()):
            qml.RY(angle, wire)
        for pair in _ring(n):
            qml.CNOT(pair)
    return [qml.expval(qml.Z(wire)) for wire in range(n)]


CIRCUITS: dict[str, tuple[Callable, tuple[int, ...]]] = {
    "ring": (ring_circuit, (2,)),
    "dressed": (dressed_circuit, ()),
}
"""Each one's function, and the axes of its weights between those of the layers and the wires."""


class NoCircuit(torch.nn.Module):
    """Takes a circuit's place, and hands its inputs on."""

    sampler = trajectories = None

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return inputs

    def evaluate(self, weights: Any, inputs: torch.Tensor, rows: Any, noise: Any, *_: Any) -> torch.Tensor:
        return by_member(inputs, rows, len(noise.variants))

    def hand_to_model(self, *_: Any) -> None:
        pass

    def running_with(self, *_: Any) -> AbstractContextManager[None]:
        return nullcontext()
