"""The paper's quantum graph neural network."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import torch

from qgnn.compiler.placement import Placed
from qgnn.compiler.shots import ShotSampler
from qgnn.data import Molecules, Samples, Split
from qgnn.errors import InputError, check_choice, check_integer
from qgnn.models.base import Parameters, QuantumModel, part
from qgnn.models.molecules import atom_order
from qgnn.models.molecules.blocks import BOND_BLOCKS, Architecture
from qgnn.models.molecules.composer import composer_for
from qgnn.models.molecules.layer import MoleculeLayer, check_noise_for
from qgnn.models.readouts import HIDDEN_UNITS, Readout
from qgnn.noise import Noise
from qgnn.noise.stack import StackNoise

PAPER_ELEMENTS = ("C", "N", "O", "F", "S", "Cl")
_PAPER_QUBITS, _MOST_QUBITS, _MOST_LAYERS, _MOST_LOCAL_ATOMS = 8, 20, 100, 200
_OUTPUTS_AT_ONCE = 2**24


class QuantumGNN(QuantumModel):
    """One wire an atom, a block of gates for each atom and each bond, and a classical readout.

    Args:
        n_qubits: the most atoms that a molecule may have, up to 20. None takes it from the data, and is 8
            until the model has seen any. The local readout needs none.
        n_layers: repeats of the atom and bond blocks, each with its own parameters.
        readout: linear or mlp, of all basis probabilities; or local, the mean over atoms of an element's
            weight times the atom's expectation, which takes molecules of any size.
        basis: of the measurement, Z or X.
        noise: after every gate, in training and in evaluation.
        seed: of the starting parameters, the shuffle, the shots and noise programming.
        backend: fast, or pennylane for PennyLane's own devices.
        elements: their symbols. None is C, N, O, F, S, Cl, and any others that the data has.
        shots: samples for each molecule, or None for exact probabilities.
        loss: mse for the task's own loss, or surrogate for the noise-order surrogate loss.
        scaling: of the training targets. Filled in by the first fit, and restored from a checkpoint.
        trajectories: sample the noise, with this many statevectors for each sample. None is exact.
        bond_block: one_sided rotates a bond's later atom only, and has 10 noisy locations. symmetric treats
            both atoms alike, with the same four parameters and 15 locations.

    Example:
        A batch of graphs gives (molecules,) outputs, or (molecules, outputs) if the task has several.

        >>> from datamodules import featurize
        >>> QuantumGNN(n_qubits=3)(featurize("CCO")).shape
        torch.Size([1])
    """

    input_kind = "molecules"
    learning_rate = 0.03
    circuit: MoleculeLayer

    def __init__(
        self,
        n_qubits: int | None = None,
        n_layers: int = 1,
        readout: str = "linear",
        basis: str = "Z",
        noise: Noise | Mapping[str, Any] | None = None,
        seed: int = 0,
        backend: str = "fast",
        elements: list[str] | None = None,
        shots: int | None = None,
        loss: str = "mse",
        scaling: dict[str, Any] | None = None,
        trajectories: int | None = None,
        bond_block: str = "one_sided",
    ) -> None:
        check_choice("model.readout", readout, ("linear", "mlp", "local"))
        check_choice("model.basis", basis, ("Z", "X"))
        check_choice("model.bond_block", bond_block, tuple(BOND_BLOCKS))
        check_integer("model.n_layers", n_layers, most=_MOST_LAYERS)
        if n_qubits is not None:
            check_integer(
                "model.n_qubits", n_qubits, most=_MOST_LOCAL_ATOMS if readout == "local" else _MOST_QUBITS
            )
        if readout == "local" and shots is not None:
            raise InputError("model.shots needs the joint probabilities, which readout: local never computes")
        own: dict[str, Any] = {"n_qubits": n_qubits, "n_layers": n_layers, "readout": readout, "basis": basis}
        own |= {"elements": None if elements is None else list(elements), "bond_block": bond_block}
        common = {"noise": noise, "seed": seed, "backend": backend, "shots": shots, "loss": loss}
        super().__init__(**own, **common, scaling=scaling, trajectories=trajectories)

    def build(self) -> None:
        settings = self.hparams
        symbols = PAPER_ELEMENTS if settings["elements"] is None else settings["elements"]
        if not symbols or len(set(symbols)) < len(symbols) or not set(symbols) <= set(_symbols()):
            raise InputError(
                f"model.elements must be distinct element symbols, such as C and Cl; got {symbols}"
            )
        n_qubits = None if settings["readout"] == "local" else settings["n_qubits"] or _PAPER_QUBITS
        elements = tuple(_symbols().index(symbol) for symbol in symbols)
        architecture = Architecture(
            n_qubits, settings["n_layers"], elements, settings["basis"], settings["bond_block"]
        )
        rng = np.random.default_rng(settings["seed"])
        start = {
            name: torch.from_numpy(rng.normal(0, 0.1, shape))
            for name, shape in architecture.weight_shapes.items()
        }
        self.circuit = MoleculeLayer(architecture, start, settings["backend"], settings["shots"])
        outputs = len(elements) if n_qubits is None else 2**n_qubits
        hidden = [HIDDEN_UNITS] * (settings["readout"] == "mlp")
        self.readout = Readout([outputs, *hidden, self.task.n_outputs], rng)
        self._most_atoms = n_qubits or _MOST_LOCAL_ATOMS
        self._is_unknown = ~np.isin(np.arange(len(_symbols())), elements)

    def sizes_for(self, splits: Mapping[Split, Samples]) -> dict[str, Any]:
        packs = [_molecules(samples.inputs) for samples in splits.values()]
        found = [
            _symbols()[number] for number in np.unique(np.concatenate([pack.atoms[:, 0] for pack in packs]))
        ]
        largest = int(max(pack.sizes.max() for pack in packs))
        sizes = {"elements": [*PAPER_ELEMENTS, *[symbol for symbol in found if symbol not in PAPER_ELEMENTS]]}
        return (
            sizes if self.hparams["readout"] == "local" else sizes | {"n_qubits": min(largest, _MOST_QUBITS)}
        )

    def problems(self, molecules: Molecules) -> list[str | None]:
        """For each molecule, why the model cannot take it, or None."""
        problems: list[str | None] = [None] * len(molecules)
        for atom in self._is_unknown.take(molecules.atoms[:, 0]).nonzero()[0]:
            symbols = ", ".join(_symbols()[number] for number in self.circuit.architecture.elements)
            problems[molecules.atom_starts.searchsorted(atom, "right") - 1] = (
                f"has {_symbols()[molecules.atoms[atom, 0]]}, which is not in model.elements ({symbols})"
            )
        for index, size in enumerate(molecules.sizes.tolist()):
            if 1 <= size <= self._most_atoms:
                continue
            limit = "the local readout's limit" if self.circuit.architecture.is_local else "model.n_qubits"
            problems[index] = f"has {size} heavy atoms, and {limit} is {self._most_atoms}"
        return problems

    def check_fits(self, inputs: Any, origin: Callable[[int], str] | None = None) -> None:
        molecules = _molecules(inputs)
        for index, problem in enumerate(self.problems(molecules)):
            if problem:
                raise InputError(
                    f"{origin(index) if origin else f'molecule {index}'}: {molecules.smiles[index]} {problem}"
                )
        check_noise_for(self._most_atoms, self.circuit.architecture.bond_block, self.noise.structure)

    def run_stages(
        self, parameters: Parameters, inputs: Any, rows: Any, noise: StackNoise, sampler: ShotSampler | None
    ) -> torch.Tensor:
        molecules, members = _molecules(inputs), len(noise.variants)
        self.check_fits(molecules)
        if rows is None:
            rows = np.arange(len(molecules))[None].repeat(members, 0)
        if not rows.size:
            return parameters["readout.bias0"].new_empty(*rows.shape, self.task.n_outputs)
        # All probabilities of a large batch on many wires would not fit in memory.
        step = max(1, _OUTPUTS_AT_ONCE // members >> (self.circuit.architecture.n_qubits or 0))
        if rows.shape[1] > step:
            parts = []
            for start in range(0, rows.shape[1], step):
                used, own = np.unique(rows[:, start : start + step], return_inverse=True)
                parts.append(self.run_stages(parameters, molecules.take(used), own, noise, sampler))
            return torch.cat(parts, 1)
        readout = part(parameters, "readout.")
        arguments = part(parameters, "circuit."), molecules, rows, noise, sampler
        if self.circuit.architecture.is_local:
            return self._pooled(*arguments[:4], readout["weight0"]) + readout["bias0"].unsqueeze(-2)
        if self.readout.depth == self.task.n_outputs == 1 and self.circuit.can_apply_readout(noise, sampler):
            return self.circuit.evaluate_molecules(*arguments, None, (readout["weight0"], readout["bias0"]))
        return self.readout(readout, self.circuit.evaluate_molecules(*arguments, None), squeeze=False)

    def _pooled(
        self, weights: Parameters, molecules: Molecules, rows: Any, noise: StackNoise, pooling: torch.Tensor
    ) -> torch.Tensor:
        """The engine sums over the atoms with one weight an element, so each output needs its own run."""
        outputs = []
        for own in pooling.split(1, -2) if self.task.n_outputs > 1 else [pooling]:
            outputs.append(self.circuit.evaluate_molecules(weights, molecules, rows, noise, None, own))
            if noise.probe is not None and not torch.is_grad_enabled():
                noise = replace(noise, probe=None)  # The locations have been counted.
        return outputs[0] if len(outputs) == 1 else torch.cat(outputs, 2)

    def placed_circuits(self, inputs: Any) -> list[Placed]:
        return super().placed_circuits(inputs)[:1]

    def example_inputs(self) -> Molecules:
        """Two bonded atoms of the first element."""
        atoms = np.array([[self.circuit.architecture.elements[0], 1, 3, 0, 3]] * 2)
        return Molecules.pack([(atoms, np.array([[0, 0, 1]]), "", np.zeros(2, np.int64))])

    def noisy_locations(self, inputs: Any) -> np.ndarray:
        composer = composer_for(self.circuit.architecture, self.noise.structure)
        return composer.noisy_locations(_molecules(inputs), self.stack_noise)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["qgnn"] |= atom_order.describe() | {"bond_block": self.hparams["bond_block"]}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Also refuses parameters that would fit, but with another meaning."""
        atom_order.check(checkpoint.get("qgnn", {}))
        own, saved = self.hparams["elements"], checkpoint.get("hyper_parameters", {}).get("elements")
        if "elements" not in self._open_sizes and saved not in (None, own):
            raise InputError(f"model.elements is {own}, but the checkpoint's is {saved}")
        # Not from the hyperparameters, which Lightning overwrites with those given to load_from_checkpoint.
        own, saved = self.hparams["bond_block"], checkpoint.get("qgnn", {}).get("bond_block", "one_sided")
        if "qgnn" in checkpoint and own != saved:
            raise InputError(f"model.bond_block is {own}, but the checkpoint's is {saved}")
        super().on_load_checkpoint(checkpoint)


def _molecules(inputs: Any) -> Molecules:
    if isinstance(inputs, torch.Tensor):
        raise InputError("QuantumGNN takes molecules, but the data is a table; use QuantumRegressor for that")
    return inputs if isinstance(inputs, Molecules) else Molecules.from_pyg(inputs)


@cache
def _symbols() -> list[str]:
    """Element symbols, by atomic number."""
    from rdkit import Chem

    return [Chem.GetPeriodicTable().GetElementSymbol(number) for number in range(119)]
