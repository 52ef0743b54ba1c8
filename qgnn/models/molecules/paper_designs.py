"""The paper's circuit under each of its readouts."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch

from qgnn.compiler.shots import ShotSampler
from qgnn.data import Molecules
from qgnn.data.molecules import element_symbols
from qgnn.engines.memory import TooLargeError
from qgnn.errors import InputError
from qgnn.models.molecules.blocks import Architecture
from qgnn.models.molecules.design import MOST_WIRES, Design, Settings
from qgnn.models.molecules.layer import MoleculeLayer
from qgnn.models.readouts import HIDDEN_UNITS, Readout
from qgnn.models.stages import Parameters, part
from qgnn.noise.stack import StackNoise

PAPER_ELEMENTS = ("C", "N", "O", "F", "S", "Cl")
_PAPER_QUBITS = 8


class _PaperDesign(Design):
    own_settings: ClassVar[Settings] = {"basis": "Z", "bond_block": "one_sided"}
    _widths: list[int]
    """Of the readout's input and hidden layers."""

    def modules(
        self, settings: Settings, n_outputs: int, rng: np.random.Generator
    ) -> dict[str, torch.nn.Module]:
        wires, layers = self.joint_wires or None, settings["n_layers"]
        architecture = Architecture(wires, layers, self.elements, settings["basis"], settings["bond_block"])
        start = {
            name: torch.from_numpy(rng.normal(0, 0.1, shape))
            for name, shape in architecture.weight_shapes.items()
        }
        return {
            "circuit": MoleculeLayer(architecture, start, settings["backend"], settings["shots"]),
            "readout": Readout([*self._widths, n_outputs], rng),
        }

    def sizes_for(self, packs: Sequence[Molecules]) -> dict[str, Any]:
        numbers = np.unique(np.concatenate([pack.atoms[:, 0] for pack in packs]))
        found = [element_symbols()[number] for number in numbers]
        return {"elements": [*dict.fromkeys([*PAPER_ELEMENTS, *found])]}

    def size_advice(self) -> str:
        return f"model.readout=pooled takes any size, and {super().size_advice()}"


class LinearDesign(_PaperDesign):
    """A linear map of all basis probabilities."""

    most_qubits = 20
    hidden: ClassVar[tuple[int, ...]] = ()

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, PAPER_ELEMENTS)
        self.most_atoms = self.joint_wires = settings["n_qubits"] or _PAPER_QUBITS
        self._widths = [2**self.joint_wires, *self.hidden]

    def sizes_for(self, packs: Sequence[Molecules]) -> dict[str, Any]:
        largest = int(max(pack.sizes.max() for pack in packs))
        return super().sizes_for(packs) | {"n_qubits": min(largest, self.most_qubits)}

    def run(
        self,
        model: Any,
        parameters: Parameters,
        molecules: Molecules,
        rows: np.ndarray | None,
        noise: StackNoise,
        sampler: ShotSampler | None,
    ) -> torch.Tensor:
        circuit, readout = model.circuit, part(parameters, "readout.")
        arguments = part(parameters, "circuit."), molecules, rows, noise, sampler, None
        if model.readout.depth == model.task.n_outputs == 1 and circuit.can_apply_readout(noise, sampler):
            return circuit.evaluate_molecules(*arguments, (readout["weight0"], readout["bias0"]))
        return model.readout(readout, circuit.evaluate_molecules(*arguments), squeeze=False)


class MlpDesign(LinearDesign):
    """A hidden layer on all basis probabilities."""

    hidden = (HIDDEN_UNITS,)

    def modules(
        self, settings: Settings, n_outputs: int, rng: np.random.Generator
    ) -> dict[str, torch.nn.Module]:
        try:
            return super().modules(settings, n_outputs, rng)
        except TooLargeError as error:
            raise TooLargeError(
                f"for molecules of {self.most_atoms} heavy atoms, {error}; model.readout=pooled takes any "
                "size, and a lower data.max_atoms with data.drop_invalid=true leaves the largest out"
            ) from None


class LocalDesign(_PaperDesign):
    """The mean over atoms of an element's weight times the atom's expectation."""

    extrapolates = True
    limit_name = "the local readout's limit"
    most_atoms = MOST_WIRES

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, PAPER_ELEMENTS)
        self._widths = [len(self.elements)]

    @staticmethod
    def check_sampling(shots: int | None = None, trajectories: int | None = None) -> None:
        if shots is not None:
            raise InputError("model.shots needs the joint probabilities, which readout: local never computes")

    def run(
        self,
        model: Any,
        parameters: Parameters,
        molecules: Molecules,
        rows: np.ndarray | None,
        noise: StackNoise,
        sampler: ShotSampler | None,
    ) -> torch.Tensor:
        weights, readout = part(parameters, "circuit."), part(parameters, "readout.")
        sums = model.circuit.weighted_sums(weights, molecules, rows, noise, readout["weight0"])
        return sums + readout["bias0"].unsqueeze(-2)
