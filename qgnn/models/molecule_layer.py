"""The quantum GNN's circuit as a layer over batches of different molecules."""

from collections.abc import Mapping, Sequence

import numpy as np
import pennylane as qml
import torch

from qgnn.data import Molecules
from qgnn.layer import NoisyTorchLayer, StackNoise
from qgnn.layer.placement import check_noise_applies
from qgnn.layer.shots import ShotSampler
from qgnn.models.molecule_circuit import Architecture, atom_block, bond_block, encode
from qgnn.models.molecule_programs import composer_for
from qgnn.noise import Noise
from qgnn.simulator import Jobs, simulate


class MoleculeLayer(NoisyTorchLayer):
    """Gives all basis probabilities, or for the local readout the mean over atoms of weight · ⟨P⟩."""

    _rules_must_match = False  # A rule need not match every molecule; see ``check_noise_for``.

    def __init__(
        self, architecture: Architecture, start: Mapping[str, torch.Tensor], backend: str, shots: int | None
    ) -> None:
        qnode = qml.QNode(architecture.circuit, qml.device("default.mixed", wires=architecture.n_qubits))
        super().__init__(
            qnode, architecture.weight_shapes, backend=backend, init_method=dict(start), shots=shots
        )
        self.architecture = architecture

    def evaluate_molecules(
        self,
        weights: Mapping[str, torch.Tensor],
        molecules: Molecules,
        rows: np.ndarray,
        noise: StackNoise,
        sampler: ShotSampler | None,
        pooling: torch.Tensor | None,
        linear: Sequence[torch.Tensor] = (),
    ) -> torch.Tensor:
        """(members, samples, outputs).

        Args:
            pooling: the local readout's weight for each element.
            linear: a readout for ``simulate`` to apply, if ``can_apply_readout``.
        """
        if sampler:
            sampler.training = self.training
        if not self._is_fast(noise):
            return self._on_pennylane(weights, molecules, rows, noise, sampler, pooling)
        programs = composer_for(self.architecture, noise).programs(molecules)
        parts = [*weights.values()] if pooling is None else [*weights.values(), pooling]
        jobs = Jobs(programs, rows, noise.variants, np.arange(len(programs)))
        features = torch.empty(len(programs), 0, dtype=torch.float64, device=parts[0].device)
        outputs = simulate(jobs, parts, features, linear)
        return sampler.frequencies(outputs) if sampler else outputs

    def can_apply_readout(self, noise: StackNoise, sampler: ShotSampler | None) -> bool:
        return self._is_fast(noise) and not sampler

    def _on_pennylane(
        self,
        weights: Mapping[str, torch.Tensor],
        molecules: Molecules,
        rows: np.ndarray,
        noise: StackNoise,
        sampler: ShotSampler | None,
        pooling: torch.Tensor | None,
    ) -> torch.Tensor:
        outputs = []
        pooling = None if pooling is None else pooling.reshape(len(rows), -1)
        for (member, _), row in np.ndenumerate(rows):
            atoms, bonds, _ = molecules.arrays(row)
            own = self.weights_of(member, weights, noise)
            shots = sampler and sampler.of_member(member)
            measured = self.evaluate(
                own, encode(atoms, bonds).to(own["eta"].device), None, noise.select(np.array([member])), shots
            )[0, 0]
            if pooling is not None:
                elements = [self.architecture.elements.index(number) for number in atoms[:, 0]]
                measured = (measured * pooling[member, elements]).mean(0, keepdim=True)
            outputs.append(measured)
        return torch.stack(outputs).unflatten(0, rows.shape)

    def check_noise_for(self, atoms: int, noise: Noise) -> None:
        """Checks the noise against every gate that a molecule of this size could have."""
        if noise.is_uniform:
            return
        with qml.queuing.AnnotatedQueue() as queue:
            for wire in range(atoms):
                atom_block([0.0] * 6, [0] * 4, wire)
                for earlier in range(wire) if noise.depends_on_wire else range(wire)[:1]:
                    bond_block([0.0] * 4, earlier, wire)
        check_noise_applies(queue.queue, range(atoms), noise)
