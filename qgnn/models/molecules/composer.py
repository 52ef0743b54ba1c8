"""A molecule's circuit, composed from compiled atom and bond blocks without running PennyLane again."""

import math
import weakref
from collections.abc import Iterator
from functools import cache, lru_cache, partial
from struct import Struct
from typing import Any

import numpy as np
import torch

from qgnn import engines
from qgnn.compiler.bindings import Weight
from qgnn.compiler.placement import Placed, Target, misreadings, place_noise
from qgnn.data import Molecules
from qgnn.engines.circuit import (
    Circuit,
    Location,
    Piece,
    Probabilities,
    Source,
    Start,
    WeightedSum,
    count_locations,
)
from qgnn.engines.memory import cached
from qgnn.layer.function import make_tape
from qgnn.models.molecules.blocks import BOND_BLOCKS, Architecture, atom_block, encode
from qgnn.models.molecules.pieces import bytes_by_molecule, compiled_block, compiled_whole, locations_in
from qgnn.noise import NoiseStructure
from qgnn.noise.maps import LETTERS
from qgnn.noise.stack import NoiseForm, StackNoise

_ATOM, _BOND = Struct("5q"), Struct("3q")


class Composer:
    """A circuit's weights are the architecture's, flattened in order, then the local readout's."""

    def __init__(self, architecture: Architecture, structure: NoiseStructure) -> None:
        self._architecture, self._structure = architecture, structure
        self._weights: dict[str, np.ndarray] = {}
        self._circuit_size = 0
        for name, shape in architecture.weight_shapes.items():
            positions = range(self._circuit_size, self._circuit_size + math.prod(shape))
            self._weights[name] = np.array([*map(Weight, positions)]).reshape(shape)
            self._circuit_size = positions.stop
        self._atom, self._bond = cache(self._atom_piece), cache(self._bond_piece)
        self._end = cache(self._end_pieces)
        # The cache owns the plans. Asking it for each would take a third as long as simulating the molecule.
        self._known: dict[NoiseForm, dict[tuple[bytes, bytes], Any]] = {}

    def plans(self, molecules: Molecules, noise: StackNoise) -> list[engines.Prepared]:
        keys, known = _keys(molecules), self._known.setdefault(noise.form, {})
        plans: list[Any] = [reference and reference() for reference in map(known.get, keys)]
        for number in [number for number, plan in enumerate(plans) if plan is None]:
            key = keys[number]
            plans[number] = plan = cached((self, *key, noise.form), self._plan, *key, noise)
            known[key] = weakref.ref(plan, partial(_forget, known, key))
        return plans

    def noisy_locations(self, molecules: Molecules, noise: StackNoise) -> np.ndarray:
        """g for each molecule."""
        if self._structure.hardware:
            return np.array(
                [count_locations(self._placed(*key, noise).operations) for key in _keys(molecules)]
            )
        # Every atom's block has the same gates, and so has every bond's.
        pieces = self._atom(0, 0, self._architecture.elements[0], 0, 0, 0, 0), self._bond(0, 0, 0, 1)
        atom, bond = (count_locations(piece.operations) for piece in pieces)
        return self._architecture.n_layers * (atom * molecules.sizes + bond * np.diff(molecules.bond_starts))

    def locations(self, molecules: Molecules, noise: StackNoise) -> Iterator[list[Location]]:
        """Of each molecule, readout included."""
        for key in _keys(molecules):
            if self._structure.needs_whole_circuit:
                yield self._placed(*key, noise).locations
            else:
                yield locations_in(self._pieces(*key, noise))

    def _plan(self, atom_bytes: bytes, bond_bytes: bytes, noise: StackNoise) -> engines.Prepared:
        atoms = list(_ATOM.iter_unpack(atom_bytes))
        n_qubits, _, elements, letter, _ = self._architecture
        width = n_qubits or len(atoms)
        if self._structure.needs_whole_circuit:
            pieces, width = compiled_whole(self._placed(atom_bytes, bond_bytes, noise))
        else:
            pieces = self._pieces(atom_bytes, bond_bytes, noise)
        measurement: Probabilities | WeightedSum
        if n_qubits is None:
            weights = [Source(self._circuit_size + elements.index(atom[0]), 1 / len(atoms)) for atom in atoms]
            measurement = WeightedSum(weights, LETTERS.index(letter))
        else:
            measurement = Probabilities(n_qubits, LETTERS.index(letter))
        circuit = Circuit(pieces, width, measurement, self._circuit_size + len(elements))
        return engines.prepare(circuit, noise.form, must_match=False, is_shared=False)

    def _pieces(self, atom_bytes: bytes, bond_bytes: bytes, noise: StackNoise) -> list[Piece]:
        atoms, bonds = list(_ATOM.iter_unpack(atom_bytes)), list(_BOND.iter_unpack(bond_bytes))
        pieces = []
        for layer in range(self._architecture.n_layers):
            pieces += [self._atom(layer, wire, *atom) for wire, atom in enumerate(atoms)]
            pieces += [self._bond(layer, *bond) for bond in bonds]
        return pieces + self._end(len(atoms), self._architecture.n_qubits or len(atoms), noise.form)

    def _placed(self, atom_bytes: bytes, bond_bytes: bytes, noise: StackNoise) -> Placed:
        atoms, bonds = np.frombuffer(atom_bytes, np.int64).reshape(-1, 5), np.frombuffer(bond_bytes, np.int64)
        tape, _ = make_tape(self._architecture.circuit, inputs=encode(atoms, bonds), **self._weights)
        return place_noise(tape, Target(None, noise, torch.device("cpu"), must_match=False))

    def _atom_piece(self, layer: int, wire: int, atomic_number: int, *features: int) -> Piece:
        weights = self._architecture.atom_weights(self._weights, layer, atomic_number, wire)
        return Piece(
            [Start((wire,))] * (layer == 0)
            + compiled_block(self._structure, wire, atom_block, weights, features, wire)
        )

    def _bond_piece(self, layer: int, kind: int, i: int, j: int) -> Piece:
        block = BOND_BLOCKS[self._architecture.bond_block]
        return Piece(
            compiled_block(self._structure, max(i, j), block, self._weights["bonds"][layer, kind], i, j)
        )

    def _end_pieces(self, atoms: int, width: int, form: NoiseForm) -> list[Piece]:
        """Starts the wires that have no atom, and misreads all."""
        errors = misreadings({wire: wire for wire in range(width)}, self._structure)
        operations: list[Any] = [Start((wire,)) for wire in range(atoms, width)]
        operations += [error for error in errors if form.patterns[error.channel]]
        return [Piece(operations)] if operations else []


composer_for = lru_cache(maxsize=16)(Composer)


def _forget(known: dict, key: tuple[bytes, bytes], reference: object) -> None:
    known.pop(key, None)


def _keys(molecules: Molecules) -> list[tuple[bytes, bytes]]:
    atoms = bytes_by_molecule(molecules.atoms, molecules.atom_starts)
    return [*zip(atoms, bytes_by_molecule(molecules.bonds, molecules.bond_starts), strict=True)]
