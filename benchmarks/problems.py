"""What is timed: a model, changing batches, and the gradient of the mean squared error."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
import torch

from benchmarks.circuits import FAMILIES
from datamodules import DiabetesDataModule, QM9DataModule
from qgnn.data import Molecules, Samples, SplitDataModule, unpack
from qgnn.layer import NoisyTorchLayer
from qgnn.models import QuantumGNN, QuantumModel, QuantumRegressor, surrogate_dimension
from qgnn.models.molecules.blocks import encode
from qgnn.noise import Noise

BETA = 0.01
_BATCHES, _MOLECULES = 16, 2

Batch = tuple[Any, torch.Tensor]
Answer = tuple[np.ndarray, np.ndarray]
"""The predictions, and the loss's gradient in the order of ``model.parameters()``."""


@dataclass(frozen=True)
class Problem:
    model: Any
    samples: Samples
    batch_size: int

    @property
    def layer(self) -> NoisyTorchLayer:
        return self.model.circuit if isinstance(self.model, QuantumModel) else self.model

    @property
    def has_molecules(self) -> bool:
        return isinstance(self.samples.inputs, Molecules)

    def batches(self, size: int | None = None) -> list[Batch]:
        """Seeded draws as a data loader gives them, or the first ``size`` samples of each."""
        rng = np.random.default_rng(0)
        draws = [rng.permutation(len(self.samples))[: size or self.batch_size] for _ in range(_BATCHES)]
        return [unpack(self.samples.take(rows).as_batch())[:2] for rows in draws]

    def circuit_inputs(self, inputs: Any) -> list[torch.Tensor]:
        """A batch as the quantum function takes it: whole, or a molecule at a time."""
        if not self.has_molecules:
            return [inputs]
        molecules = Molecules.from_pyg(inputs)
        return [encode(*molecules.arrays(index)[:2]) for index in range(len(molecules))]


class Case(NamedTuple):
    """A problem by name. ``build`` takes the backend.

    sample: how many of a batch's samples the peers run, if not all.
    scan: whether the JAX peers compile one layer and loop over it. That runs slower than the
        unrolled circuit, so it is only for those that would not compile within the budget.
    compilations: how many circuits a JAX peer compiles, each with a time budget of its own.
    """

    name: str
    build: Callable[[str], Problem]
    batch_size: int
    sample: int | None = None
    scan: bool = False
    compilations: int = 1


def gradient_step(
    model: torch.nn.Module, forward: Callable[[Any], torch.Tensor], batch: Batch
) -> torch.Tensor:
    model.zero_grad()
    predictions = forward(batch[0])
    torch.nn.functional.mse_loss(predictions, batch[1].view_as(predictions)).backward()
    return predictions


def fitted_to(model: QuantumModel, data: SplitDataModule, batch_size: int) -> Problem:
    model.adapt(data)
    samples = data.samples("train")
    assert samples is not None
    return Problem(model, samples, batch_size)


def diabetes(channel: str = "depolarizing", samples: int = 40) -> Case:
    def build(backend: str) -> Problem:
        data = DiabetesDataModule(n_train=samples, n_test=1)
        return fitted_to(QuantumRegressor(noise=Noise(channel, BETA), backend=backend), data, samples)

    return Case(f"Diabetes, {samples} samples, {channel}", build, samples)


def qm9(atoms: int, batch_size: int = 16) -> Case:
    def build(backend: str) -> Problem:
        data = QM9DataModule(atoms, n_train=max(80, batch_size), n_test=1)
        return fitted_to(QuantumGNN(noise=Noise("bit_flip", 0.05), backend=backend), data, batch_size)

    return Case(
        f"{batch_size} molecules of {atoms} atoms",
        build,
        batch_size,
        sample=_MOLECULES,
        compilations=_MOLECULES,
    )


def circuit(family: str, wires: int, depth: int, batch_size: int, scan: bool = False) -> Case:
    name = f"{family}, {wires} wires, depth {depth}, batch {batch_size}"
    name += " (JAX scans the layers)" if scan else ""
    return Case(name, partial(_circuit_problem, family, wires, depth, batch_size), batch_size, scan=scan)


def _circuit_problem(family: str, wires: int, depth: int, batch_size: int, backend: str) -> Problem:
    function, angles, channel = FAMILIES[family]
    rng = np.random.default_rng(0)
    weights = torch.from_numpy(rng.normal(0, 0.5, (depth, wires, angles)))
    qnode = qml.QNode(function, qml.device("default.mixed", wires=wires))
    layer = NoisyTorchLayer(
        qnode, {"weights": weights.shape}, Noise(channel, BETA), backend, {"weights": weights}, static=True
    )
    inputs = torch.from_numpy(rng.uniform(-np.pi, np.pi, (4 * batch_size, wires)))
    (tape,), _ = layer.tapes({"weights": weights}, inputs[0])
    outputs = sum(1 if measurement.obs else 2**wires for measurement in tape.measurements)
    targets = torch.from_numpy(rng.uniform(0, 1, (len(inputs), outputs)))
    return Problem(layer, Samples(inputs, targets), batch_size)


def calibration_file(device: str) -> Path:
    """One of IBM's, as qiskit-ibm-runtime ships it."""
    package = Path(find_spec("qiskit_ibm_runtime").origin).parent
    return package / f"fake_provider/backends/{device}/props_{device}.json"


def compile_kernels() -> None:
    """Fills Numba's cache with each kind of kernel, so that no timing includes compiling one."""
    for case in (diabetes(samples=1), diabetes(), qm9(8, 1), qm9(8)):
        problem = case.build("fast")
        gradient_step(problem.model, problem.model, problem.batches()[0])
    problem = diabetes().build("fast")
    wide = [circuit("entangling", 8, 4, batch).build("fast") for batch in (1, 32)]
    for threads in (torch.get_num_threads(), 1):
        torch.set_num_threads(threads)
        for own, noise in product(wide, [Noise(beta=BETA), None]):
            own.layer.noise = noise
            gradient_step(own.model, own.model, own.batches()[0])
        surrogate_dimension(problem.model, problem.samples.inputs)
