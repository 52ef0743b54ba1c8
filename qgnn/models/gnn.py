"""The quantum graph neural networks: the paper's, and a pooled one for drug-sized molecules."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from qgnn.compiler.placement import Placed
from qgnn.compiler.shots import ShotSampler
from qgnn.data import Molecules, Samples, Split
from qgnn.data.molecules import UNKNOWN_CHARGE, element_symbols
from qgnn.engines.tensors import rows_or_all
from qgnn.errors import InputError, check_choice, check_integer
from qgnn.models.base import Parameters, QuantumModel, part
from qgnn.models.molecules import atom_order
from qgnn.models.molecules.blocks import BOND_BLOCKS, Architecture
from qgnn.models.molecules.layer import MoleculeLayer
from qgnn.models.molecules.pooled.circuit import PooledArchitecture
from qgnn.models.molecules.pooled.coverage import Coverage
from qgnn.models.molecules.pooled.layer import PooledLayer, Slots
from qgnn.models.molecules.pooled.pooling import Pooling
from qgnn.models.readouts import HIDDEN_UNITS, Readout
from qgnn.noise import Noise
from qgnn.noise.stack import StackNoise

PAPER_ELEMENTS = ("C", "N", "O", "F", "S", "Cl")
_PAPER_QUBITS, _MOST_QUBITS, _MOST_LAYERS, _MOST_LOCAL_ATOMS = 8, 20, 100, 200
_CIRCUITS, _MOST_CIRCUITS = 8, 256
_OUTPUTS_AT_ONCE, _NUMBERS_AN_ATOM = 2**24, 200
# Settings that would do nothing, with their defaults.
_FOR_POOLED_ONLY = {"n_circuits": _CIRCUITS, "bonds": True}
_NOT_FOR_POOLED = {"basis": "Z", "bond_block": "one_sided"}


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
        n_circuits: int = _CIRCUITS,
        bonds: bool = True,
    ) -> None:
        check_choice("model.readout", readout, ("linear", "mlp", "local", "pooled"))
        check_choice("model.basis", basis, ("Z", "X"))
        check_choice("model.bond_block", bond_block, tuple(BOND_BLOCKS))
        check_integer("model.n_layers", n_layers, most=_MOST_LAYERS)
        check_integer("model.n_circuits", n_circuits, most=_MOST_CIRCUITS)
        if not isinstance(bonds, bool):
            raise InputError(f"model.bonds must be true or false; got {bonds!r}")
        if n_qubits is not None:
            most = _MOST_LOCAL_ATOMS if readout in ("local", "pooled") else _MOST_QUBITS
            check_integer("model.n_qubits", n_qubits, most=most)
        if readout == "local" and shots is not None:
            raise InputError("model.shots needs the joint probabilities, which readout: local never computes")
        own: dict[str, Any] = {"n_qubits": n_qubits, "n_layers": n_layers, "readout": readout, "basis": basis}
        own |= {"elements": None if elements is None else list(elements), "bond_block": bond_block}
        own |= {"n_circuits": n_circuits, "bonds": bonds}
        for name, default in (_NOT_FOR_POOLED if readout == "pooled" else _FOR_POOLED_ONLY).items():
            if own[name] != default:
                needed = "linear, mlp or local" if readout == "pooled" else "pooled"
                raise InputError(
                    f"model.{name} = {own[name]} needs model.readout = {needed}; it is {readout}"
                )
        common = {"noise": noise, "seed": seed, "backend": backend, "shots": shots, "loss": loss}
        super().__init__(**own, **common, scaling=scaling, trajectories=trajectories)

    @property
    def is_pooled(self) -> bool:
        return self.hparams["readout"] == "pooled"

    @staticmethod
    def _check_trajectories(count: int | None, settings: Mapping[str, Any]) -> None:
        QuantumModel._check_trajectories(count, settings)
        if count is not None and settings["readout"] == "pooled":
            raise InputError("readout: pooled is exact at any size; leave model.trajectories unset")

    def build(self) -> None:
        settings, symbols = self.hparams, self.hparams["elements"]
        if symbols is None:
            symbols = element_symbols()[1:] if self.is_pooled else PAPER_ELEMENTS
        if not symbols or len(set(symbols)) < len(symbols) or not set(symbols) <= set(element_symbols()):
            raise InputError(
                f"model.elements must be distinct element symbols, such as C and Cl; got {symbols}"
            )
        self._elements = tuple(map(element_symbols().index, symbols))
        self._is_unknown = ~np.isin(np.arange(len(element_symbols())), self._elements)
        rng = np.random.default_rng(settings["seed"])
        widths = self._build_pooled(rng) if self.is_pooled else self._build_papers(rng)
        self.readout = Readout([*widths, self.task.n_outputs], rng)

    def _build_papers(self, rng: np.random.Generator) -> list[int]:
        """Makes all that comes before the readout, and returns the widths of its input and hidden layer."""
        settings = self.hparams
        n_qubits = None if settings["readout"] == "local" else settings["n_qubits"] or _PAPER_QUBITS
        architecture = Architecture(
            n_qubits, settings["n_layers"], self._elements, settings["basis"], settings["bond_block"]
        )
        start = {
            name: torch.from_numpy(rng.normal(0, 0.1, shape))
            for name, shape in architecture.weight_shapes.items()
        }
        self.circuit = MoleculeLayer(architecture, start, settings["backend"], settings["shots"])
        self._most_atoms: float = n_qubits or _MOST_LOCAL_ATOMS
        hidden = [HIDDEN_UNITS] * (settings["readout"] == "mlp")
        return [len(self._elements) if n_qubits is None else 2**n_qubits, *hidden]

    def _build_pooled(self, rng: np.random.Generator) -> list[int]:
        settings = self.hparams
        architecture = PooledArchitecture(settings["n_layers"], settings["n_circuits"], settings["bonds"])
        self.circuit = PooledLayer(
            architecture, architecture.start(rng), settings["backend"], settings["shots"]
        )
        self.pooling, self.coverage = Pooling(3 * settings["n_circuits"], rng), Coverage()
        vars(self)["stages"] = ("circuit", "pooling", "readout")
        self._most_atoms = settings["n_qubits"] or math.inf
        return [Pooling.width]

    @staticmethod
    def without_bonds(settings: Mapping[str, Any]) -> dict[str, Any] | None:
        """The settings of a report's control without bonds, for a model with these init arguments."""
        return (
            {"model.bonds": False} if settings.get("readout") == "pooled" and settings.get("bonds") else None
        )

    def sizes_for(self, splits: Mapping[Split, Samples]) -> dict[str, Any]:
        packs = [_molecules(samples.inputs) for samples in splits.values()]
        if self.is_pooled:
            return {}
        numbers = np.unique(np.concatenate([pack.atoms[:, 0] for pack in packs]))
        found = [element_symbols()[number] for number in numbers]
        largest = int(max(pack.sizes.max() for pack in packs))
        sizes = {"elements": [*PAPER_ELEMENTS, *[symbol for symbol in found if symbol not in PAPER_ELEMENTS]]}
        return (
            sizes if self.hparams["readout"] == "local" else sizes | {"n_qubits": min(largest, _MOST_QUBITS)}
        )

    def note_training_set(self, samples: Samples) -> None:
        if self.is_pooled:
            self.coverage.add(_molecules(samples.inputs))

    def outside_range(self, molecules: Molecules) -> list[str]:
        """For each molecule, what a pooled model has not trained on: "size", its new elements, or ""."""
        return self.coverage.beyond(molecules) if self.is_pooled else [""] * len(molecules)

    def problems(self, molecules: Molecules) -> list[str | None]:
        """For each molecule, why the model cannot take it, or None."""
        problems: list[str | None] = [None] * len(molecules)
        for atom in self._is_unknown.take(molecules.atoms[:, 0]).nonzero()[0]:
            symbols = ", ".join(element_symbols()[number] for number in self._elements)
            own = element_symbols()[molecules.atoms[atom, 0]]
            problems[molecules.owner_of(atom)] = f"has {own}, which is not in model.elements ({symbols})"
        for atom in np.flatnonzero(molecules.charges == UNKNOWN_CHARGE) if self.is_pooled else ():
            problems[molecules.owner_of(atom)] = (
                "has no formal charges; make it anew with datamodules.featurize"
            )
        most = self._most_atoms
        for index, size in enumerate(molecules.sizes.tolist()):
            if 1 <= size <= most:
                continue
            limit = "the local readout's limit" if self.hparams["readout"] == "local" else "model.n_qubits"
            problems[index] = f"has {size} heavy atoms, and {limit} is {self._most_atoms}"
        return problems

    def check_fits(self, inputs: Any, origin: Callable[[int], str] | None = None) -> None:
        molecules = _molecules(inputs)
        problems = self.problems(molecules)
        if problem := next(filter(None, problems), None):
            index = problems.index(problem)
            if origin and not self.is_pooled and molecules.sizes[index] > self._most_atoms:
                problem += (
                    "; model.readout=pooled takes any size, and "
                    f"data.max_atoms={self._most_atoms} with data.drop_invalid=true leaves such molecules out"
                )
            raise InputError(
                f"{origin(index) if origin else f'molecule {index}'}: {molecules.smiles[index]} {problem}"
            )
        self.circuit.check_noise(int(min(self._most_atoms, _MOST_LOCAL_ATOMS)), self.noise.structure)

    def run_stages(
        self, parameters: Parameters, inputs: Any, rows: Any, noise: StackNoise, sampler: ShotSampler | None
    ) -> torch.Tensor:
        molecules, members = _molecules(inputs), len(noise.variants)
        self.check_fits(molecules)
        count = len(molecules) if rows is None else rows.shape[1]
        if not count:
            return parameters["readout.bias0"].new_empty(members, 0, self.task.n_outputs)
        # All probabilities of a large batch on many wires would not fit in memory, nor all its atoms' units.
        step = max(1, _OUTPUTS_AT_ONCE // members // self._numbers_a_sample(molecules))
        if count > step:
            parts, rows = [], rows_or_all(rows, members, count)
            for start in range(0, count, step):
                used, own = np.unique(rows[:, start : start + step], return_inverse=True)
                parts.append(self.run_stages(parameters, molecules.take(used), own, noise, sampler))
            return torch.cat(parts, 1)
        circuit, weights, readout = self.circuit, part(parameters, "circuit."), part(parameters, "readout.")
        if isinstance(circuit, PooledLayer):
            rows = rows_or_all(rows, members, count)
            slots = Slots.of(molecules, rows)
            vectors = circuit.evaluate_atoms(weights, molecules, rows, slots, noise, sampler)
            return self.readout(
                readout, self.pooling(part(parameters, "pooling."), vectors, slots), squeeze=False
            )
        if circuit.architecture.is_local:
            sums = circuit.weighted_sums(weights, molecules, rows, noise, readout["weight0"])
            return sums + readout["bias0"].unsqueeze(-2)
        arguments = weights, molecules, rows, noise, sampler, None
        if self.readout.depth == self.task.n_outputs == 1 and circuit.can_apply_readout(noise, sampler):
            return circuit.evaluate_molecules(*arguments, (readout["weight0"], readout["bias0"]))
        return self.readout(readout, circuit.evaluate_molecules(*arguments), squeeze=False)

    def _numbers_a_sample(self, molecules: Molecules) -> int:
        if isinstance(self.circuit, PooledLayer):
            return _NUMBERS_AN_ATOM * int(molecules.sizes.max())
        return 2 ** (self.circuit.architecture.n_qubits or 0)

    def placed_circuits(self, inputs: Any) -> list[Placed]:
        return super().placed_circuits(inputs)[:1]

    def example_inputs(self) -> Molecules:
        """Two bonded atoms of carbon, or else of the first element."""
        atoms = np.array([[6 if 6 in self._elements else self._elements[0], 1, 3, 0, 3]] * 2)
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


def _molecules(inputs: Any) -> Molecules:
    if isinstance(inputs, torch.Tensor):
        raise InputError("QuantumGNN takes molecules, but the data is a table; use QuantumRegressor for that")
    return inputs if isinstance(inputs, Molecules) else Molecules.from_pyg(inputs)
