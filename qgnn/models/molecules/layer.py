"""The quantum GNN's circuit as a layer over batches of different molecules."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
import pennylane as qml
import torch

from qgnn import engines
from qgnn.compiler.backends import backend_for
from qgnn.compiler.placement import Target
from qgnn.compiler.shots import ShotSampler
from qgnn.data import Molecules
from qgnn.engines.tensors import rows_or_all
from qgnn.layer import NoisyTorchLayer
from qgnn.models.molecules.blocks import BOND_BLOCKS, Architecture, atom_block, encode
from qgnn.models.molecules.composer import Composer, composer_for
from qgnn.models.molecules.noise_check import check_noise_for
from qgnn.noise import NoiseStructure
from qgnn.noise.stack import StackNoise


class MoleculeLayer(NoisyTorchLayer):
    """Gives all basis probabilities, or for the local readout the mean over atoms of weight · ⟨P⟩."""

    def __init__(
        self, architecture: Architecture, start: Mapping[str, torch.Tensor], backend: str, shots: int | None
    ) -> None:
        qnode = qml.QNode(architecture.circuit, qml.device("default.mixed", wires=architecture.n_qubits))
        super().__init__(
            qnode, architecture.weight_shapes, backend=backend, init_method=dict(start), shots=shots
        )
        self.architecture = architecture

    def composer(self, structure: NoiseStructure) -> Composer:
        return composer_for(self.architecture, structure)

    def check_noise(self, atoms: int, structure: NoiseStructure) -> None:
        _check_noise(atoms, self.architecture.bond_block, structure)

    def evaluate_molecules(
        self,
        weights: Mapping[str, torch.Tensor],
        molecules: Molecules,
        rows: np.ndarray | None,
        noise: StackNoise,
        sampler: ShotSampler | None,
        pooling: torch.Tensor | None,
        linear: Sequence[torch.Tensor] = (),
    ) -> torch.Tensor:
        """(members, samples, outputs).

        Args:
            pooling: the local readout's weight for each element.
            linear: a readout for the engine to apply, if ``can_apply_readout``.
        """
        if sampler:
            sampler.training = self.training
        if backend_for(self.backend, noise).compiles:
            noise = self._sampled(noise)
            plans = self.composer(noise.form.structure).plans(molecules, noise)
            parts = [*weights.values()] if pooling is None else [*weights.values(), pooling]
            features = torch.empty(len(plans), 0, dtype=torch.float64, device=parts[0].device)
            results = engines.run(plans, rows, noise, parts, features, linear)
            return sampler.frequencies(results) if sampler else results
        outputs, rows = [], rows_or_all(rows, len(noise.variants), len(molecules))
        pooling = None if pooling is None else pooling.reshape(len(rows), -1)
        for (member, _), row in np.ndenumerate(rows):
            atoms, bonds, *_ = molecules.arrays(row)
            (tape,), _ = self.tapes(
                self._evaluation.weights_of(member, len(rows), weights), encode(atoms, bonds)
            )
            # A rule need not match every molecule; see ``check_noise_for``.
            target = Target(None, noise.select(np.array([member])), weights["eta"].device, must_match=False)
            measured = self.backend.run(tape, target, 1, sampler and sampler.of_member(member))[0][0, 0]
            if pooling is not None:
                elements = [self.architecture.elements.index(number) for number in atoms[:, 0]]
                measured = (measured * pooling[member, elements]).mean(0, keepdim=True)
            outputs.append(measured)
        return torch.stack(outputs).unflatten(0, rows.shape)

    def weighted_sums(
        self,
        weights: Mapping[str, torch.Tensor],
        molecules: Molecules,
        rows: np.ndarray | None,
        noise: StackNoise,
        pooling: torch.Tensor,
    ) -> torch.Tensor:
        """The engine sums over the atoms with one weight an element, so each output needs its own run."""
        outputs = []
        for own in pooling.split(1, -2) if pooling.shape[-2] > 1 else [pooling]:
            outputs.append(self.evaluate_molecules(weights, molecules, rows, noise, None, own))
            if noise.probe is not None and not torch.is_grad_enabled():
                noise = replace(noise, probe=None)  # The locations have been counted.
        return outputs[0] if len(outputs) == 1 else torch.cat(outputs, 2)

    def can_apply_readout(self, noise: StackNoise, sampler: ShotSampler | None) -> bool:
        return backend_for(self.backend, noise).compiles and not sampler


@lru_cache(maxsize=16)
def _check_noise(atoms: int, bond_block: str, structure: NoiseStructure) -> None:
    atom, bond = partial(atom_block, [0.0] * 6, [0] * 4), partial(BOND_BLOCKS[bond_block], [0.0] * 4)
    check_noise_for(atoms, atom, bond, structure)
