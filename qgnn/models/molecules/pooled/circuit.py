"""The circuit, in PennyLane. The fast path compiles these same blocks."""

from collections import defaultdict
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
import torch

from qgnn.data.molecules import BOND_TYPES
from qgnn.models.molecules.pooled.features import CATEGORIES, KINDS

Bond = tuple[int, int, int]
"""(type, i, j)."""
ATOM_ANGLES = 2
_STARTING_SPREADS = {"atoms": 0.02, "bonds": 1.0}


def atom_block(angles: Any, wire: int) -> None:
    """Angles of 0 put the atom on the equator, where a bond moves it most."""
    qml.RY(np.pi / 2 + angles[0], wire)
    qml.RZ(angles[1], wire)


def bond_block(angle: Any, i: int, j: int) -> None:
    qml.IsingZZ(angle, [i, j])


def in_rounds(bonds: list[Bond]) -> list[Bond]:
    """Each in the first round in which both its atoms are free, so that depth does not grow with size."""
    busy: dict[int, set[int]] = defaultdict(set)
    rounds = []
    for bond in bonds:
        first, second = busy[bond[1]], busy[bond[2]]
        own = next(number for number in count() if number not in first and number not in second)
        first.add(own)
        second.add(own)
        rounds.append((own, bond))
    return [bond for _, bond in sorted(rounds)]


class PooledArchitecture(NamedTuple):
    """Everything about the circuits but their weights, their noise and the molecule."""

    n_layers: int
    n_circuits: int
    has_bonds: bool

    @property
    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        shapes: dict[str, tuple[int, ...]] = {}
        shapes["atoms"] = (CATEGORIES, self.n_layers, ATOM_ANGLES, self.n_circuits)
        if self.has_bonds:
            shapes["bonds"] = (self.n_layers, len(BOND_TYPES), self.n_circuits)
        return shapes

    def gates(self, atom_angles: Any, bond_angles: Any, bonds: list[Bond]) -> list:
        """Queues a molecule from (atoms, layers, 2) and (layers, types) angles, and returns its outputs."""
        for layer in range(self.n_layers):
            for wire, angles in enumerate(atom_angles):
                atom_block(angles[layer], wire)
            for kind, i, j in in_rounds(bonds) if self.has_bonds else ():
                bond_block(bond_angles[layer, kind], i, j)
        return [
            qml.expval(pauli(wire)) for wire in range(len(atom_angles)) for pauli in (qml.X, qml.Y, qml.Z)
        ]

    def circuit(self, inputs: torch.Tensor, **weights: torch.Tensor) -> list:
        """A molecule's categories and bonds, as ``blocks.encode`` writes them. The circuits are a batch."""
        size, numbers = int(inputs[0]), inputs[1:].long()
        categories = numbers[: size * len(KINDS)].view(size, -1)
        bonds = np.reshape(numbers[size * len(KINDS) :].tolist(), (-1, 3)).tolist()
        return self.gates(weights["atoms"][categories].sum(1), weights.get("bonds"), bonds)

    def start(self, rng: np.random.Generator) -> dict[str, torch.Tensor]:
        """It draws as many numbers without bonds, so that all else starts as it does with them."""
        shapes = self._replace(has_bonds=True).weight_shapes
        drawn = {name: rng.normal(0, _STARTING_SPREADS[name], shape) for name, shape in shapes.items()}
        return {name: torch.from_numpy(drawn[name]) for name in self.weight_shapes}
