"""The quantum graph neural networks: the paper's, and a pooled one for drug-sized molecules."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from qgnn.compiler.hardware.routing import most_wires
from qgnn.compiler.placement import Placed
from qgnn.compiler.shots import ShotSampler
from qgnn.data import Molecules, Samples, Split
from qgnn.engines.tensors import rows_or_all
from qgnn.errors import InputError, check_choice, check_integer
from qgnn.models.base import Parameters, QuantumModel
from qgnn.models.molecules import atom_order
from qgnn.models.molecules.blocks import BOND_BLOCKS
from qgnn.models.molecules.design import MOST_WIRES, Design, leaving_out
from qgnn.models.molecules.layer import MoleculeLayer
from qgnn.models.molecules.paper_designs import LinearDesign, LocalDesign, MlpDesign
from qgnn.models.molecules.pooled.design import USUAL_CIRCUITS, PooledDesign
from qgnn.models.molecules.pooled.layer import PooledLayer
from qgnn.noise import Noise
from qgnn.noise.stack import StackNoise

_DESIGNS: dict[str, type[LinearDesign | LocalDesign | PooledDesign]] = {
    "linear": LinearDesign,
    "mlp": MlpDesign,
    "local": LocalDesign,
    "pooled": PooledDesign,
}
_MOST_LAYERS, _MOST_CIRCUITS, _OUTPUTS_AT_ONCE = 100, 256, 2**24


class QuantumGNN(QuantumModel):
    """One wire an atom, a block of gates for each atom and each bond, and a classical readout.

    Args:
        n_qubits: the most atoms that a molecule may have, up to 20. None takes it from the data, and is 8
            until the model has seen any. The local and pooled readouts need none.
        n_layers: repeats of the atom and bond blocks, each with its own parameters.
        readout: linear or mlp, of all basis probabilities; local, the mean over atoms of an element's
            weight times the atom's expectation; or pooled, which has a circuit of its own, with commuting
            bonds, and pools a small network of each atom's ⟨X⟩, ⟨Y⟩ and ⟨Z⟩. The last two take any size.
        basis: of the measurement, Z or X.
        noise: after every gate, in training and in evaluation.
        seed: of the starting parameters, the shuffle, the shots and noise programming.
        backend: fast, or pennylane for PennyLane's own devices.
        elements: their symbols. None is C, N, O, F, S, Cl, and any others that the data has. With
            the pooled readout it is every element.
        shots: samples for each molecule, or None for exact probabilities.
        loss: mse for the task's own loss, or surrogate for the noise-order surrogate loss.
        scaling: of the training targets. Filled in by the first fit, and restored from a checkpoint.
        trajectories: sample the noise, with this many statevectors for each sample. None is exact.
        bond_block: one_sided rotates a bond's later atom only, and has 10 noisy locations. symmetric treats
            both atoms alike, with the same four parameters and 15 locations.
        n_circuits: of the pooled readout, side by side, each with its own parameters.
        bonds: false leaves the pooled readout's bond gates out, and with them all entanglement.

    Example:
        A batch of graphs gives (molecules,) outputs, or (molecules, outputs) if the task has several.

        >>> from datamodules import featurize
        >>> QuantumGNN(n_qubits=3)(featurize("CCO")).shape
        torch.Size([1])
    """

    input_kind = "molecules"
    learning_rate = 0.03
    design: Design
    circuit: MoleculeLayer | PooledLayer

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
        n_circuits: int = USUAL_CIRCUITS,
        bonds: bool = True,
    ) -> None:
        check_choice("model.readout", readout, tuple(_DESIGNS))
        check_choice("model.basis", basis, ("Z", "X"))
        check_choice("model.bond_block", bond_block, tuple(BOND_BLOCKS))
        check_integer("model.n_layers", n_layers, most=_MOST_LAYERS)
        check_integer("model.n_circuits", n_circuits, most=_MOST_CIRCUITS)
        if not isinstance(bonds, bool):
            raise InputError(f"model.bonds must be true or false; got {bonds!r}")
        if n_qubits is not None:
            check_integer("model.n_qubits", n_qubits, most=_DESIGNS[readout].most_qubits)
        _DESIGNS[readout].check_sampling(shots=shots)
        own: dict[str, Any] = {"n_qubits": n_qubits, "n_layers": n_layers, "readout": readout, "basis": basis}
        own |= {"elements": None if elements is None else list(elements), "bond_block": bond_block}
        own |= {"n_circuits": n_circuits, "bonds": bonds}
        _check_all_are_read(own)
        common = {"noise": noise, "seed": seed, "backend": backend, "shots": shots, "loss": loss}
        super().__init__(**own, **common, scaling=scaling, trajectories=trajectories)

    @staticmethod
    def _check_trajectories(count: int | None, settings: Mapping[str, Any]) -> None:
        QuantumModel._check_trajectories(count, settings)
        _DESIGNS[settings["readout"]].check_sampling(trajectories=count)

    def build(self) -> None:
        self.design = _DESIGNS[self.hparams["readout"]](self.hparams)
        rng = np.random.default_rng(self.hparams["seed"])
        for name, module in self.design.modules(self.hparams, self.task.n_outputs, rng).items():
            setattr(self, name, module)
        if not set(self.design.stages) <= set(self.stages):
            vars(self)["stages"] = self.design.stages

    @staticmethod
    def without_bonds(settings: Mapping[str, Any]) -> dict[str, Any] | None:
        """The settings of a report's control without bonds, for a model with these init arguments."""
        return (
            {"model.bonds": False} if settings.get("readout") == "pooled" and settings.get("bonds") else None
        )

    def sizes_for(self, splits: Mapping[Split, Samples]) -> dict[str, Any]:
        return self.design.sizes_for([_molecules(samples.inputs) for samples in splits.values()])

    @property
    def knows_range(self) -> bool:
        """Whether it takes any size, and remembers the range of its training molecules."""
        return self.design.extrapolates and bool(self.qgnn_history and self.qgnn_history.coverage)

    def outside_range(self, molecules: Molecules) -> list[str]:
        """For each molecule, what training lacked: "size", "fragments", "charge", its new elements, or ""."""
        coverage = self.qgnn_history and self.qgnn_history.coverage
        return coverage.beyond(molecules) if coverage else [""] * len(molecules)

    def _size_limit(self) -> tuple[float, str, str]:
        """The most atoms in a molecule, the name of that limit, and what to do about larger ones."""
        design, hardware = self.design, self.stack_noise.form.structure.hardware
        if hardware and (most := most_wires(hardware)) < design.most_atoms:
            name = "noise.layout" if hardware.layout else hardware.calibration.name
            return most, f"the number of usable qubits of {name}", leaving_out(most)
        return design.most_atoms, design.limit_name, design.size_advice()

    def problems(self, molecules: Molecules) -> list[str | None]:
        """For each molecule, why the model cannot take it, or None."""
        problems: list[str | None] = [None] * len(molecules)
        for atom, problem in self.design.atom_problems(molecules):
            problems[molecules.owner_of(atom)] = problem
        most, limit_name, _ = self._size_limit()
        for index, size in enumerate(molecules.sizes.tolist()):
            if size > most:
                problems[index] = f"has {size} heavy atoms, and {limit_name} is {most}"
            elif not size:
                problems[index] = "has 0 heavy atoms"
        return problems

    def check_fits(self, inputs: Any, origin: Callable[[int], str] | None = None) -> None:
        molecules = _molecules(inputs)
        problems = self.problems(molecules)
        if problem := next(filter(None, problems), None):
            index, (most, _, advice) = problems.index(problem), self._size_limit()
            if origin and molecules.sizes[index] > most:
                problem += f"; {advice}"
            raise InputError(
                f"{origin(index) if origin else f'molecule {index}'}: {molecules.smiles[index]} {problem}"
            )
        self.circuit.check_noise(int(min(self.design.most_atoms, MOST_WIRES)), self.noise.structure)

    def run_stages(
        self, parameters: Parameters, inputs: Any, rows: Any, noise: StackNoise, sampler: ShotSampler | None
    ) -> torch.Tensor:
        molecules, members = _molecules(inputs), len(noise.variants)
        self.check_fits(molecules)
        count = len(molecules) if rows is None else rows.shape[1]
        if not count:
            return parameters["readout.bias0"].new_empty(members, 0, self.task.n_outputs)
        # All probabilities of a large batch on many wires would not fit in memory, nor all its atoms' units.
        step = max(1, _OUTPUTS_AT_ONCE // members // self.design.numbers_a_sample(molecules))
        if count > step:
            parts, rows = [], rows_or_all(rows, members, count)
            for start in range(0, count, step):
                used, own = np.unique(rows[:, start : start + step], return_inverse=True)
                parts.append(self.run_stages(parameters, molecules.take(used), own, noise, sampler))
            return torch.cat(parts, 1)
        return self.design.run(self, parameters, molecules, rows, noise, sampler)

    def placed_circuits(self, inputs: Any) -> list[Placed]:
        return super().placed_circuits(inputs)[:1]

    def example_inputs(self) -> Molecules:
        """Two bonded atoms of carbon, or else of the first element."""
        elements = self.design.elements
        atoms = np.array([[6 if 6 in elements else elements[0], 1, 3, 0, 3]] * 2)
        return Molecules.pack([(atoms, np.array([[0, 0, 1]]), "", np.zeros(2, np.int64))])

    def noisy_locations(self, inputs: Any) -> np.ndarray:
        return self.circuit.composer(self.noise.structure).noisy_locations(
            _molecules(inputs), self.stack_noise
        )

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


def _check_all_are_read(settings: Mapping[str, Any]) -> None:
    """Refuses a setting that would do nothing under this readout."""
    readout = settings["readout"]
    for design in _DESIGNS.values():
        for name, default in design.own_settings.items():
            if settings[name] != default and name not in _DESIGNS[readout].own_settings:
                *others, last = (key for key, own in _DESIGNS.items() if name in own.own_settings)
                needed = f"{', '.join(others)} or {last}" if others else last
                raise InputError(
                    f"model.{name} = {settings[name]} needs model.readout = {needed}; it is {readout}"
                )


def _molecules(inputs: Any) -> Molecules:
    if isinstance(inputs, torch.Tensor):
        raise InputError("QuantumGNN takes molecules, but the data is a table; use QuantumRegressor for that")
    return inputs if isinstance(inputs, Molecules) else Molecules.from_pyg(inputs)
