"""A molecule's light cones, composed from compiled atom and bond blocks without running PennyLane again."""

import struct
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
import torch

from qgnn.compiler.bindings import Weight
from qgnn.compiler.placement import Placed, Target, misreadings, place_noise
from qgnn.data import Molecules
from qgnn.data.molecules import ATOM_COLUMNS, BOND_TYPES
from qgnn.engines.circuit import Location, Piece, count_locations
from qgnn.engines.cones import Cones
from qgnn.engines.memory import cached
from qgnn.layer.function import make_tape
from qgnn.models.molecules.pieces import bytes_by_molecule, compiled_block, compiled_whole, locations_in
from qgnn.models.molecules.pooled.circuit import (
    ATOM_ANGLES,
    Bond,
    PooledArchitecture,
    atom_block,
    bond_block,
    in_rounds,
)
from qgnn.models.molecules.pooled.features import categories_of
from qgnn.models.molecules.pooled.routed_cache import cached_routed
from qgnn.noise import NoiseStructure
from qgnn.noise.stack import StackNoise


class Composed(NamedTuple):
    """A molecule's ``categories_of``, and its circuit."""

    categories: np.ndarray
    cones: Cones
    nbytes: int


class PooledComposer:
    """A circuit's weights are the bonds' angles, by layer and type. Its features are each atom's angles."""

    def __init__(self, architecture: PooledArchitecture, structure: NoiseStructure) -> None:
        self._architecture, self._structure = architecture, structure
        self._weight_count = architecture.n_layers * len(BOND_TYPES) * architecture.has_bonds
        self._bond_angles = _weights(0, self._weight_count).reshape(-1, len(BOND_TYPES))
        self._atom, self._bond = cache(self._atom_piece), cache(self._bond_piece)
        self._end = cache(self._end_piece)

    def composed(self, molecules: Molecules, noise: StackNoise) -> list[Composed]:
        atoms = np.column_stack([molecules.atoms, molecules.charges])
        keys = zip(
            bytes_by_molecule(atoms, molecules.atom_starts),
            bytes_by_molecule(molecules.bonds, molecules.bond_starts),
            strict=True,
        )
        keep = cached_routed if self._structure.hardware else cached
        return [keep((self, *key, noise.form), self._compose, *key, noise) for key in keys]

    def noisy_locations(self, molecules: Molecules, noise: StackNoise) -> np.ndarray:
        """g for each molecule, in one of its circuits."""
        if self._structure.hardware:
            return np.array([*map(count_locations, self.locations(molecules, noise))])
        counts = count_locations(self._atom(0, 0).operations) * molecules.sizes
        if self._architecture.has_bonds:
            counts += count_locations(self._bond(0, 0, 0, 1).operations) * np.diff(molecules.bond_starts)
        return self._architecture.n_layers * counts

    def locations(self, molecules: Molecules, noise: StackNoise) -> Iterator[list[Location]]:
        """Of each molecule, readout included."""
        for size, own in zip(
            molecules.sizes.tolist(), bytes_by_molecule(molecules.bonds, molecules.bond_starts), strict=True
        ):
            if self._structure.needs_whole_circuit:
                yield self._placed(size, _bonds(own), noise).locations
            else:
                yield locations_in(self._pieces(size, _bonds(own)))

    def _compose(self, atom_bytes: bytes, bond_bytes: bytes, noise: StackNoise) -> Composed:
        atoms, bonds = (
            np.frombuffer(atom_bytes, np.int64).reshape(-1, len(ATOM_COLUMNS) + 1),
            _bonds(bond_bytes),
        )
        size = width = len(atoms)
        if self._structure.needs_whole_circuit:
            pieces, width = compiled_whole(self._placed(size, bonds, noise))
        else:
            pieces = self._pieces(size, bonds)
        cones = Cones(pieces, width, size, noise.form)
        categories = categories_of(atoms[:, :-1], atoms[:, -1], [bond[1:] for bond in bonds])
        return Composed(categories, cones, cones.nbytes + categories.nbytes)

    def _pieces(self, size: int, bonds: list[Bond]) -> list[Piece]:
        pieces, bonds = [], in_rounds(bonds) if self._architecture.has_bonds else []
        for layer in range(self._architecture.n_layers):
            pieces += [self._atom(layer, wire) for wire in range(size)]
            pieces += [self._bond(layer, *bond) for bond in bonds]
        return [*pieces, self._end(size)]

    def _placed(self, size: int, bonds: list[Bond], noise: StackNoise) -> Placed:
        angles = [*map(self._atom_angles, range(size))]
        tape, _ = make_tape(
            self._architecture.gates, atom_angles=angles, bond_angles=self._bond_angles, bonds=bonds
        )
        return place_noise(tape, Target(None, noise, torch.device("cpu"), must_match=False))

    def _atom_angles(self, wire: int) -> np.ndarray:
        each = self._architecture.n_layers * ATOM_ANGLES
        return _weights(self._weight_count + wire * each, each).reshape(-1, ATOM_ANGLES)

    def _atom_piece(self, layer: int, wire: int) -> Piece:
        return Piece(compiled_block(self._structure, wire, atom_block, self._atom_angles(wire)[layer], wire))

    def _bond_piece(self, layer: int, kind: int, i: int, j: int) -> Piece:
        return Piece(
            compiled_block(self._structure, max(i, j), bond_block, self._bond_angles[layer, kind], i, j)
        )

    def _end_piece(self, size: int) -> Piece:
        return Piece(misreadings({wire: wire for wire in range(size)}, self._structure))


pooled_composer_for = lru_cache(maxsize=16)(PooledComposer)


def _weights(first: int, count: int) -> np.ndarray:
    return np.array([*map(Weight, range(first, first + count))], object)


def _bonds(content: bytes) -> list[Bond]:
    return [*struct.iter_unpack("3q", content)]
