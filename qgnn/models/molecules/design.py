"""What ``QuantumGNN`` asks of the models that its ``readout`` chooses between."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import torch

from qgnn.compiler.shots import ShotSampler
from qgnn.data import Molecules
from qgnn.data.molecules import element_symbols
from qgnn.errors import InputError
from qgnn.models.stages import Parameters
from qgnn.noise.stack import StackNoise

Settings = Mapping[str, Any]
MOST_WIRES = 200


def leaving_out(most_atoms: float) -> str:
    return f"data.max_atoms={most_atoms} with data.drop_invalid=true leaves such molecules out"


class Design:
    """Makes a model's submodules and runs them. It holds no parameters itself.

    Attributes:
        elements: the atomic numbers that the model takes.
        most_atoms: in a molecule that it takes.
        joint_wires: how many wires have their joint probabilities computed.
    """

    stages: ClassVar[tuple[str, ...]] = ("circuit", "readout")
    most_qubits: ClassVar[int] = MOST_WIRES
    """The highest ``n_qubits`` that may be set."""
    own_settings: ClassVar[Settings]
    """Those that not every design reads, with their defaults."""
    extrapolates: ClassVar[bool] = False
    """Whether it takes molecules larger than any that it was trained on."""
    limit_name: ClassVar[str] = "model.n_qubits"
    most_atoms: float
    joint_wires = 0

    def __init__(self, settings: Settings, usual_elements: Sequence[str]) -> None:
        symbols = usual_elements if settings["elements"] is None else settings["elements"]
        if not symbols or len(set(symbols)) < len(symbols) or not set(symbols) <= set(element_symbols()):
            raise InputError(
                f"model.elements must be distinct element symbols, such as C and Cl; got {symbols}"
            )
        self.elements = tuple(map(element_symbols().index, symbols))
        self._is_unknown = ~np.isin(np.arange(len(element_symbols())), self.elements)

    @staticmethod
    def check_sampling(shots: int | None = None, trajectories: int | None = None) -> None:
        """Refuses a kind of sampling that it has no use for."""

    def modules(
        self, settings: Settings, n_outputs: int, rng: np.random.Generator
    ) -> dict[str, torch.nn.Module]:
        """The ``stages`` and any other submodule, by name, with their starting parameters."""
        raise NotImplementedError

    def sizes_for(self, packs: Sequence[Molecules]) -> dict[str, Any]:
        """The settings that suit these molecules."""
        return {}

    def atom_problems(self, molecules: Molecules) -> Iterator[tuple[int, str]]:
        """Each atom that the model cannot take, and why."""
        for atom in self._is_unknown.take(molecules.atoms[:, 0]).nonzero()[0]:
            symbols = ", ".join(element_symbols()[number] for number in self.elements)
            own = element_symbols()[molecules.atoms[atom, 0]]
            yield int(atom), f"has {own}, which is not in model.elements ({symbols})"

    def size_advice(self) -> str:
        """What to do about a molecule of a user's data that is too large."""
        return leaving_out(self.most_atoms)

    def numbers_a_sample(self, molecules: Molecules) -> int:
        """How many numbers the largest tensor has for each molecule."""
        return 2**self.joint_wires

    def run(
        self,
        model: Any,
        parameters: Parameters,
        molecules: Molecules,
        rows: np.ndarray | None,
        noise: StackNoise,
        sampler: ShotSampler | None,
    ) -> torch.Tensor:
        """(members, samples, outputs), from the ``modules`` that the model holds."""
        raise NotImplementedError
