"""The circuits as a layer over batches of different molecules."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pennylane as qml
import torch

from qgnn.compiler.backends import backend_for
from qgnn.compiler.placement import Target
from qgnn.compiler.shots import ShotSampler
from qgnn.data import Molecules
from qgnn.engines.cones import bloch_vectors
from qgnn.layer import NoisyTorchLayer
from qgnn.models.molecules.blocks import encode
from qgnn.models.molecules.noise_check import check_noise_for
from qgnn.models.molecules.pooled.circuit import PooledArchitecture, atom_block, bond_block
from qgnn.models.molecules.pooled.composer import PooledComposer, pooled_composer_for
from qgnn.models.molecules.pooled.features import CATEGORIES, categories_of
from qgnn.noise import NoiseStructure
from qgnn.noise.stack import StackNoise

Weights = Mapping[str, torch.Tensor]


class Slots(NamedTuple):
    """Each member's atoms, sample after sample, in a row that is filled up to the longest member's.

    Attributes:
        atoms: (members, slots), the atom's number among those of all the molecules.
        samples: (members, slots), whose atom it is. A slot that only fills up has the number after the last.
        firsts: (members, samples), the slot of each sample's first atom.
        sizes: (members, samples), each one's number of atoms.
    """

    atoms: np.ndarray
    samples: np.ndarray
    firsts: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, molecules: Molecules, rows: np.ndarray) -> "Slots":
        sizes = molecules.sizes[rows]
        firsts, totals = sizes.cumsum(1) - sizes, sizes.sum(1)
        # One more sample, of the first atom again and again, takes up what is left of each row.
        lengths = np.column_stack([sizes, totals.max() - totals]).ravel()
        samples = (np.arange(len(lengths)) % (rows.shape[1] + 1)).repeat(lengths).reshape(len(rows), -1)
        shifts = np.column_stack([molecules.atom_starts[rows] - firsts, -totals]).ravel().repeat(lengths)
        atoms = (np.arange(samples.shape[1]) + shifts.reshape(samples.shape)) * (samples < rows.shape[1])
        return cls(atoms, samples, firsts, sizes)

    def filled(self, values: torch.Tensor) -> torch.Tensor:
        """(members, slots, ...) from the values of the members' own atoms, one after another."""
        if len(values) < self.atoms.size:
            is_own = self.samples.ravel() < self.sizes.shape[1]
            values = values.index_select(0, torch.from_numpy(is_own.cumsum() - 1).to(values.device))
        return values.unflatten(0, self.atoms.shape)


class PooledLayer(NoisyTorchLayer):
    """Gives each atom's Bloch vector in each circuit."""

    def __init__(
        self, architecture: PooledArchitecture, start: Weights, backend: str, shots: int | None
    ) -> None:
        qnode = qml.QNode(architecture.circuit, qml.device("default.mixed"))
        super().__init__(
            qnode, architecture.weight_shapes, backend=backend, init_method=dict(start), shots=shots
        )
        self.architecture = architecture

    def composer(self, structure: NoiseStructure) -> PooledComposer:
        return pooled_composer_for(self.architecture, structure)

    def check_noise(self, atoms: int, structure: NoiseStructure) -> None:
        _check_noise(atoms, self.architecture.has_bonds, structure)

    def evaluate_atoms(
        self,
        weights: Weights,
        molecules: Molecules,
        rows: np.ndarray,
        slots: Slots,
        noise: StackNoise,
        sampler: ShotSampler | None,
    ) -> torch.Tensor:
        """(members, slots, 3 · circuits): ⟨X⟩, ⟨Y⟩ and ⟨Z⟩ of one circuit after another."""
        if backend_for(self.backend, noise).compiles:
            vectors = self._on_engines(weights, molecules, rows, slots, noise)
        else:
            vectors = torch.cat([*self._on_backend(weights, molecules, rows, noise)])
        if sampler:
            sampler.training = self.training
            parts = enumerate(vectors.split(slots.sizes.sum(1).tolist()))
            vectors = torch.cat([sampler.of_member(member).means(own[None])[0] for member, own in parts])
        return slots.filled(vectors.flatten(1))

    def _on_engines(
        self, weights: Weights, molecules: Molecules, rows: np.ndarray, slots: Slots, noise: StackNoise
    ) -> torch.Tensor:
        composed = self.composer(noise.form.structure).composed(molecules, noise)
        members, circuits, table = len(rows), self.architecture.n_circuits, weights["atoms"]
        categories = np.concatenate([own.categories for own in composed])[slots.atoms]
        has = table.new_zeros(*slots.atoms.shape, CATEGORIES)
        has.scatter_(2, torch.from_numpy(categories).to(table.device, torch.int64), 1)
        angles = torch.bmm(has, table.reshape(members, CATEGORIES, -1))
        bonds = (
            weights["bonds"].reshape(members, -1, circuits)
            if "bonds" in weights
            else table.new_empty(members, 0, circuits)
        )
        starts = (slots.firsts + slots.atoms.shape[1] * np.arange(members)[:, None]) * (
            angles.shape[2] // circuits
        )
        return bloch_vectors(
            [own.cones for own in composed], rows, noise, bonds, angles.view(-1, circuits), starts
        )

    def _on_backend(
        self, weights: Weights, molecules: Molecules, rows: np.ndarray, noise: StackNoise
    ) -> Iterator[torch.Tensor]:
        """(atoms, circuits, 3) for each job."""
        for (member, _), row in np.ndenumerate(rows):
            atoms, bonds, _, charges = molecules.arrays(row)
            inputs = encode(categories_of(atoms, charges, bonds[:, 1:].tolist()), bonds)
            (tape,), _ = self.tapes(self._evaluation.weights_of(member, len(rows), weights), inputs)
            target = Target(None, noise.select(np.array([member])), weights["atoms"].device, must_match=False)
            measured = self.backend.run(tape, target, self.architecture.n_circuits, None)[0][0]
            yield measured.unflatten(1, (-1, 3)).transpose(0, 1)


@lru_cache(maxsize=16)
def _check_noise(atoms: int, has_bonds: bool, structure: NoiseStructure) -> None:
    def bond(i: int, j: int) -> None:
        if has_bonds:
            bond_block(0.0, i, j)

    check_noise_for(atoms, lambda wire: atom_block([0.0, 0.0], wire), bond, structure)
