"""The pooled model's parts, and how they follow one another."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import torch

from qgnn.compiler.shots import ShotSampler
from qgnn.data import Molecules
from qgnn.data.molecules import UNKNOWN_CHARGE, element_symbols
from qgnn.engines.tensors import rows_or_all
from qgnn.errors import InputError
from qgnn.models.molecules.design import Design, Settings
from qgnn.models.molecules.pooled.circuit import PooledArchitecture
from qgnn.models.molecules.pooled.layer import PooledLayer, Slots
from qgnn.models.molecules.pooled.pooling import Pooling
from qgnn.models.readouts import Readout
from qgnn.models.stages import Parameters, part
from qgnn.noise.stack import StackNoise

USUAL_CIRCUITS = 8
_NUMBERS_AN_ATOM = 200


class PooledDesign(Design):
    """A small network on each atom's Bloch vectors, pooled over the molecule."""

    stages = ("circuit", "pooling", "readout")
    extrapolates = True
    own_settings: ClassVar[Settings] = {"n_circuits": USUAL_CIRCUITS, "bonds": True}

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, element_symbols()[1:])
        self.most_atoms = settings["n_qubits"] or math.inf

    @staticmethod
    def check_sampling(shots: int | None = None, trajectories: int | None = None) -> None:
        if trajectories is not None:
            raise InputError("readout: pooled is exact at any size; leave model.trajectories unset")

    def modules(
        self, settings: Settings, n_outputs: int, rng: np.random.Generator
    ) -> dict[str, torch.nn.Module]:
        architecture = PooledArchitecture(settings["n_layers"], settings["n_circuits"], settings["bonds"])
        start = architecture.start(rng)
        return {
            "circuit": PooledLayer(architecture, start, settings["backend"], settings["shots"]),
            "pooling": Pooling(3 * settings["n_circuits"], rng),
            "readout": Readout([Pooling.width, n_outputs], rng),
        }

    def atom_problems(self, molecules: Molecules) -> Iterator[tuple[int, str]]:
        yield from super().atom_problems(molecules)
        for atom in np.flatnonzero(molecules.charges == UNKNOWN_CHARGE):
            yield int(atom), "has no formal charges; make it anew with datamodules.featurize"

    def numbers_a_sample(self, molecules: Molecules) -> int:
        return _NUMBERS_AN_ATOM * int(molecules.sizes.max())

    def run(
        self,
        model: Any,
        parameters: Parameters,
        molecules: Molecules,
        rows: np.ndarray | None,
        noise: StackNoise,
        sampler: ShotSampler | None,
    ) -> torch.Tensor:
        rows = rows_or_all(rows, len(noise.variants), len(molecules))
        slots, weights = Slots.of(molecules, rows), part(parameters, "circuit.")
        vectors = model.circuit.evaluate_atoms(weights, molecules, rows, slots, noise, sampler)
        pooled = model.pooling(part(parameters, "pooling."), vectors, slots)
        return model.readout(part(parameters, "readout."), pooled, squeeze=False)
