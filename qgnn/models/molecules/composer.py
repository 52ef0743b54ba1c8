"""A molecule's circuit, composed from compiled atom and bond blocks without running PennyLane again."""

from collections.abc import Sequence
from functools import cache, lru_cache, partial
from itertools import pairwise
from struct import Struct

import numpy as np

from qgnn.compiler.compiling import compile_piece
from qgnn.data import Molecules
from qgnn.engines import ENGINE, Plan
from qgnn.engines.circuit import Circuit, Piece, Probabilities, Rotation, Source, Start, WeightedSum
from qgnn.engines.memory import cached
from qgnn.models.molecules.blocks import ATOM_WEIGHTS, BOND_WEIGHTS, Architecture, atom_block, bond_block
from qgnn.noise import NoiseStructure
from qgnn.noise.maps import LETTERS
from qgnn.noise.stack import NoiseForm

_ATOM, _BOND = Struct("5q"), Struct("3q")


class Composer:
    """A circuit's weights are the architecture's, flattened in order, then the local readout's."""

    def __init__(self, architecture: Architecture, structure: NoiseStructure) -> None:
        self._architecture, self._structure = architecture, structure
        self._positions: dict[str, np.ndarray] = {}
        self._circuit_size = 0
        for name, shape in architecture.weight_shapes.items():
            self._positions[name] = self._circuit_size + np.arange(np.prod(shape)).reshape(shape)
            self._circuit_size += self._positions[name].size
        self._atom, self._bond = cache(self._place_atom), cache(self._place_bond)

    def plans(self, molecules: Molecules, form: NoiseForm) -> list[Plan]:
        # Slices of bytes, which are both the cache's keys and far cheaper than slices of arrays.
        atoms, bonds = molecules.atoms.tobytes(), molecules.bonds.tobytes()
        atom_spans = pairwise((molecules.atom_starts * _ATOM.size).tolist())
        bond_spans = pairwise((molecules.bond_starts * _BOND.size).tolist())
        spans = zip(atom_spans, bond_spans, strict=True)
        keys = [(self, atoms[a:b], bonds[c:d], form) for (a, b), (c, d) in spans]
        return [cached(key, Composer._plan, *key) for key in keys]

    def noisy_locations(self, molecules: Molecules) -> np.ndarray:
        """g for each molecule. Every atom's block has the same gates, and so has every bond's."""
        atom, bond = _atom_piece((0, 0, 0, 0), 0, self._structure), _bond_piece(0, 1, self._structure)
        counts = atom.noisy_locations * molecules.sizes + bond.noisy_locations * np.diff(
            molecules.bond_starts
        )
        return self._architecture.n_layers * counts

    def _plan(self, atom_bytes: bytes, bond_bytes: bytes, form: NoiseForm) -> Plan:
        atoms, bonds = list(_ATOM.iter_unpack(atom_bytes)), list(_BOND.iter_unpack(bond_bytes))
        n_qubits, n_layers, elements, letter = self._architecture
        pieces = []
        for layer in range(n_layers):
            pieces += [self._atom(layer, wire, *atom) for wire, atom in enumerate(atoms)]
            pieces += [self._bond(layer, *bond) for bond in bonds]
        measurement: Probabilities | WeightedSum
        if n_qubits is None:
            weights = [Source(self._circuit_size + elements.index(atom[0]), 1 / len(atoms)) for atom in atoms]
            measurement = WeightedSum(weights, LETTERS.index(letter))
        else:
            measurement = Probabilities(n_qubits, LETTERS.index(letter))
        return ENGINE.prepare(
            Circuit(pieces, len(atoms), measurement, self._circuit_size + len(elements)), form
        )

    def _place_atom(self, layer: int, wire: int, atomic_number: int, *features: int) -> Piece:
        piece = _atom_piece(features, wire if self._structure.depends_on_wire else 0, self._structure)
        positions = self._architecture.atom_weights(self._positions, layer, atomic_number, wire)
        return Piece([Start((wire,))] * (layer == 0) + _placed(piece, (wire,), positions))

    def _place_bond(self, layer: int, kind: int, i: int, j: int) -> Piece:
        piece = _bond_piece(*((i, j) if self._structure.depends_on_wire else (0, 1)), self._structure)
        return Piece(_placed(piece, (i, j), self._positions["bonds"][layer, kind]))


composer_for = lru_cache(maxsize=16)(Composer)


@lru_cache(maxsize=4096)
def _atom_piece(features: tuple[int, ...], wire: int, structure: NoiseStructure) -> Piece:
    return compile_piece(partial(atom_block, features=features, wire=wire), ATOM_WEIGHTS, [wire], structure)


@lru_cache(maxsize=4096)
def _bond_piece(i: int, j: int, structure: NoiseStructure) -> Piece:
    return compile_piece(partial(bond_block, i=i, j=j), BOND_WEIGHTS, [i, j], structure)


def _placed(piece: Piece, wires: tuple[int, ...], positions: Sequence[int]) -> list:
    """A piece's operations on other wires, reading their weights from ``positions``."""
    moved = [item._replace(wires=tuple(wires[number] for number in item.wires)) for item in piece.operations]
    return [
        item._replace(angle=item.angle._replace(position=positions[int(item.angle.position)]))
        if isinstance(item, Rotation)
        else item
        for item in moved
    ]
