"""A molecule's program, composed from recorded atom and bond blocks without running PennyLane again."""

from functools import cache, lru_cache
from itertools import pairwise
from struct import Struct

import numpy as np

from qgnn.data import Molecules
from qgnn.layer import StackNoise
from qgnn.layer.caching import BoundedCache
from qgnn.layer.readout import bit_strings, observed_sign, outcome_matrix
from qgnn.layer.recording import record_block
from qgnn.models.molecule_circuit import ATOM_WEIGHTS, BOND_WEIGHTS, Architecture, atom_block, bond_block
from qgnn.simulator import Block, Program, Transfer, Variable, fuse, preparation
from qgnn.simulator.pauli import LETTERS

_programs: BoundedCache[Program] = BoundedCache(lambda program: program.code.nbytes)
_composers: BoundedCache["Composer"] = BoundedCache(lambda composer: 5_000_000)
_outcomes = lru_cache(maxsize=4)(bit_strings)
_ATOM, _BOND = Struct("5q"), Struct("3q")
_POOLED = np.ones((1, 1), np.int8)


def composer_for(architecture: Architecture, noise: StackNoise) -> "Composer":
    return _composers.get((architecture, noise.key), Composer, architecture, noise)


class Composer:
    """A program's weights are the circuit's, flattened in order, then the local readout's, one an element."""

    def __init__(self, architecture: Architecture, noise: StackNoise) -> None:
        self._architecture, self._noise = architecture, noise
        self._basis = LETTERS.index(architecture.basis)
        self._positions: dict[str, np.ndarray] = {}
        self._circuit_size = 0
        for name, shape in architecture.weight_shapes.items():
            self._positions[name] = self._circuit_size + np.arange(np.prod(shape)).reshape(shape)
            self._circuit_size += self._positions[name].size
        self._atom, self._bond = cache(self._make_atom), cache(self._make_bond)
        self._recorded_atom, self._recorded_bond = cache(self._record_atom), cache(self._record_bond)
        self._measurement, self._pooling = cache(self._make_measurement), cache(self._make_pooling)

    def programs(self, molecules: Molecules) -> list[Program]:
        # Slices of bytes, which are both the cache's keys and far cheaper than slices of arrays.
        atoms, bonds = molecules.atoms.tobytes(), molecules.bonds.tobytes()
        atom_spans = pairwise((molecules.atom_starts * _ATOM.size).tolist())
        bond_spans = pairwise((molecules.bond_starts * _BOND.size).tolist())
        keys = [(self, atoms[a:b], bonds[c:d]) for (a, b), (c, d) in zip(atom_spans, bond_spans, strict=True)]
        return [_programs.get(key, Composer._compose, *key) for key in keys]

    def _compose(self, atom_bytes: bytes, bond_bytes: bytes) -> Program:
        atoms, bonds = list(_ATOM.iter_unpack(atom_bytes)), list(_BOND.iter_unpack(bond_bytes))
        n_qubits = self._architecture.n_qubits
        blocks = []
        for layer in range(self._architecture.n_layers):
            blocks += [self._atom(layer, wire, *atom) for wire, atom in enumerate(atoms)]
            blocks += [self._bond(layer, *bond) for bond in bonds]
        if n_qubits is None:
            blocks += [self._pooling(wire, atom[0], len(atoms)) for wire, atom in enumerate(atoms)]
            return Program(blocks, np.array([len(atoms)]), _POOLED)
        blocks += [self._measurement(wire, wire >= len(atoms)) for wire in range(n_qubits)]
        return Program(blocks, np.arange(n_qubits), _outcomes(n_qubits))

    def _make_atom(self, layer: int, wire: int, atomic_number: int, *features: int) -> Block:
        recorded = self._recorded_atom(
            features, wire if self._noise.shared.depends_on_wire else 0, layer == 0
        )
        return _placed(
            recorded, (wire,), self._architecture.atom_weights(self._positions, layer, atomic_number, wire)
        )

    def _make_bond(self, layer: int, kind: int, i: int, j: int) -> Block:
        recorded = self._recorded_bond(*((i, j) if self._noise.shared.depends_on_wire else (0, 1)))
        return _placed(recorded, (i, j), self._positions["bonds"][layer, kind])

    def _record_atom(self, features: tuple[int, ...], wire: int, first: bool) -> Block:
        return record_block(
            lambda weights: atom_block(weights, features, wire), ATOM_WEIGHTS, [wire], self._noise, first
        )

    def _record_bond(self, i: int, j: int) -> Block:
        return record_block(
            lambda weights: bond_block(weights, i, j), BOND_WEIGHTS, [i, j], self._noise, False
        )

    def _make_measurement(self, wire: int, unused: bool) -> Block:
        """Leaves the probabilities of 0 and 1 in the places of I and X."""
        matrix = np.zeros((1, 4, 4))
        matrix[0][:2, [0, self._basis]] = outcome_matrix(self._noise.shared, wire)
        (block,) = fuse([preparation(wire)] * unused + [Transfer((wire,), matrix)])
        return block

    def _make_pooling(self, wire: int, atomic_number: int, atoms: int) -> Block:
        """Adds weight · ⟨P⟩ / atoms to a running sum, so that one contraction gives the whole pooled output.

        An extra wire carries the sum: its entry 0 has taken no atom's term yet, and its entry 1 exactly one.
        """
        weight = self._circuit_size + self._architecture.elements.index(atomic_number)
        offset, slope = observed_sign(self._noise.shared, wire) / atoms
        entries = [(0, 0, -1, 0, 1), (4, 4, -1, 0, 1), (4, self._basis, weight, slope, 0)]
        table = np.array(entries + [(4, 0, weight, offset, 0)] * bool(offset), np.float64)
        (block,) = fuse(
            [Variable((atoms, wire), table[:, 0].astype(int), table[:, 1].astype(int), table[:, 2:])]
        )
        return block


def _placed(block: Block, wires: tuple[int, ...], positions: list[int] | np.ndarray) -> Block:
    """A recorded block on other wires, reading its weights from ``positions``."""
    sources = np.frombuffer(block.sources).reshape(-1, 3).copy()
    sources[:, 0] = np.asarray(positions)[sources[:, 0].astype(int)]
    return Block(block.template, tuple(wires[number] for number in block.wires), sources.tobytes())
