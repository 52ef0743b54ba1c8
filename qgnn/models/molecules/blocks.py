"""The quantum GNN's circuit, in PennyLane. The fast path compiles these same blocks."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
import torch

from qgnn.data.molecules import BOND_TYPES


def atom_block(weights: Any, features: Sequence[int], wire: int) -> None:
    """``weights`` is (α₀, α₁, η, ν₀, ν₁, ν₂)."""
    degree, hydrogens, aromatic, hybridisation = features
    qml.RY(weights[0] * (1 + degree / 4), wire)
    qml.RZ(weights[1] * (1 + hydrogens / 4 + aromatic / 2), wire)
    qml.RX(weights[2] * (hybridisation / 3), wire)
    qml.Rot(weights[3], weights[4], weights[5], wire)


def one_sided_bond(weights: Any, i: int, j: int) -> None:
    u, v, c, p = weights
    qml.RY(u, j)
    qml.RZ(v, j)
    qml.CNOT([i, j])
    qml.RZ(c, j)
    qml.CNOT([i, j])
    qml.PhaseShift(p, j)
    qml.RZ(-v, j)
    qml.RY(-u, j)


def symmetric_bond(weights: Any, i: int, j: int) -> None:
    """Without noise, the same unitary whichever end is i."""
    u, v, c, p = weights

    def on_both(gate: Any, angle: Any) -> None:
        gate(angle, i)
        gate(angle, j)

    on_both(qml.RZ, v)
    on_both(qml.RY, u)
    qml.CNOT([i, j])
    qml.RZ(c, j)
    qml.CNOT([i, j])
    on_both(qml.PhaseShift, p)
    on_both(qml.RY, -u)
    on_both(qml.RZ, -v)


BOND_BLOCKS = {"one_sided": one_sided_bond, "symmetric": symmetric_bond}


class Architecture(NamedTuple):
    """Everything about the circuit but its weights, its noise and the molecule.

    n_qubits: None for the local readout, whose circuit has a wire for each atom, however many.
    elements: atomic numbers.
    bond_block: a key of ``BOND_BLOCKS``.
    """

    n_qubits: int | None
    n_layers: int
    elements: tuple[int, ...]
    basis: str
    bond_block: str

    @property
    def is_local(self) -> bool:
        return self.n_qubits is None

    @property
    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        nodes = self.n_qubits or len(self.elements)
        shapes = {
            "alpha": (len(self.elements), 2),
            "eta": (),
            "nu": (nodes, 3),
            "bonds": (len(BOND_TYPES), 4),
        }
        return {name: (self.n_layers, *shape) for name, shape in shapes.items()}

    def atom_weights(self, weights: Any, layer: int, atomic_number: int, wire: int) -> list[Any]:
        element = self.elements.index(atomic_number)
        node = element if self.is_local else wire
        return [*weights["alpha"][layer, element], weights["eta"][layer], *weights["nu"][layer, node]]

    def circuit(self, inputs: torch.Tensor, **weights: torch.Tensor) -> Any:
        """One molecule, as ``encode`` writes it."""
        numbers = inputs.long().tolist()
        atoms = np.reshape(numbers[1 : 1 + 5 * numbers[0]], (-1, 5)).tolist()
        bonds = np.reshape(numbers[1 + 5 * numbers[0] :], (-1, 3)).tolist()
        for layer in range(self.n_layers):
            for wire, (atomic_number, *features) in enumerate(atoms):
                atom_block(self.atom_weights(weights, layer, atomic_number, wire), features, wire)
            for kind, i, j in bonds:
                BOND_BLOCKS[self.bond_block](weights["bonds"][layer, kind], i, j)
        pauli = {"Z": qml.Z, "X": qml.X}[self.basis]
        if self.n_qubits is None:
            return [qml.expval(pauli(wire)) for wire in range(len(atoms))]
        if self.basis == "Z":
            return qml.probs(range(self.n_qubits))
        return qml.probs(op=qml.prod(*map(pauli, range(self.n_qubits))))


def encode(atoms: np.ndarray, bonds: np.ndarray) -> torch.Tensor:
    """A molecule as the vector that a ``TorchLayer`` takes: its size, its atoms' rows, its bonds' rows."""
    return torch.from_numpy(np.concatenate([[len(atoms)], atoms.ravel(), bonds.ravel()]).astype(np.float64))
