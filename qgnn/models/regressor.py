"""The paper's four-qubit regressor, for any number of features."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pennylane as qml
import torch

from qgnn.errors import check_integer
from qgnn.layer import NoisyTorchLayer
from qgnn.models.base import QuantumModel
from qgnn.models.readouts import Readout
from qgnn.models.tables import TableInputs
from qgnn.noise import Noise
from qgnn.tasks import Regression

_MOST_FEATURES, _MOST_QUBITS, _MOST_LAYERS = 1000, 64, 1000


def _reupload(inputs: torch.Tensor, weights: torch.Tensor) -> range:
    """Each layer encodes every feature, couples the ring, and turns each wire. ``weights`` is (layers, 2n).

    Features go to the even wires, then the odd ones. Those beyond the n-th start again from wire 0 about the
    next axis, X, Y, Z in turn, so that no two of them merely add up.
    """
    n = weights.shape[1] // 2
    wires = [*range(0, n, 2), *range(1, n, 2)]
    features = inputs.unbind(-1)
    for layer in weights:
        angles = layer.unbind()
        for k, feature in enumerate(features):
            (qml.RX, qml.RY, qml.RZ)[k // n % 3](feature, wires[k % n])
        for i in range(n):
            qml.IsingXX(angles[i], [i, (i + 1) % n])
        for i in range(n):
            qml.RY(angles[n + i], i)
    return range(n)


def reuploading_circuit(inputs: torch.Tensor, weights: torch.Tensor) -> Any:
    """⟨Z⊗…⊗Z⟩ after the layers of ``QuantumRegressor``."""
    return qml.expval(qml.prod(*map(qml.Z, _reupload(inputs, weights))))


def _each_wire(inputs: torch.Tensor, weights: torch.Tensor) -> Any:
    return [qml.expval(qml.Z(wire)) for wire in _reupload(inputs, weights)]


class QuantumRegressor(QuantumModel):
    """Predicts ⟨Z⊗…⊗Z⟩ of a data re-uploading circuit, with no classical layer.

    For classes or several targets it measures each wire's ⟨Z⟩ instead, and a linear readout follows.

    Args:
        n_features: None takes it from the data, and is 2 until the model has seen any.
        n_qubits: wires of the ring.
        n_layers: each has 2 · n_qubits parameters.
        noise: after every gate, in training and in evaluation.
        seed: of the starting parameters, the shuffle, the shots and noise programming.
        backend: fast, or pennylane for PennyLane's own devices.
        shots: samples for each prediction, or None for exact ones.
        loss: mse for the task's own loss, or surrogate for the noise-order surrogate loss.
        scaling: of the training data. Filled in by the first fit, and restored from a checkpoint.
        trajectories: sample the noise, with this many statevectors for each sample. None is exact.

    Example:
        (samples, features) angles in radians give (samples,) predictions in [−1, 1].

        >>> QuantumRegressor(noise=Noise("bit_flip", 0.01))(torch.zeros(5, 2)).shape
        torch.Size([5])
    """

    table_inputs = TableInputs("n_features", unset=2)

    def __init__(
        self,
        n_features: int | None = None,
        n_qubits: int = 4,
        n_layers: int = 9,
        noise: Noise | Mapping[str, Any] | None = None,
        seed: int = 0,
        backend: str = "fast",
        shots: int | None = None,
        loss: str = "mse",
        scaling: dict[str, Any] | None = None,
        trajectories: int | None = None,
    ) -> None:
        if n_features is not None:
            check_integer("model.n_features", n_features, most=_MOST_FEATURES)
        check_integer("model.n_qubits", n_qubits, 2, _MOST_QUBITS)
        check_integer("model.n_layers", n_layers, most=_MOST_LAYERS)
        sizes = {"n_features": n_features, "n_qubits": n_qubits, "n_layers": n_layers}
        common = {"noise": noise, "seed": seed, "backend": backend, "shots": shots, "loss": loss}
        super().__init__(**sizes, **common, scaling=scaling, trajectories=trajectories)

    def build(self) -> None:
        settings = self.hparams
        check_integer("the number of features", settings["n_features"] or 2, most=_MOST_FEATURES)
        rng = np.random.default_rng(settings["seed"])
        start = torch.from_numpy(rng.standard_normal((settings["n_layers"], 2 * settings["n_qubits"])))
        is_bare = isinstance(self.task, Regression) and self.task.n_outputs == 1
        function = reuploading_circuit if is_bare else _each_wire
        self.circuit = NoisyTorchLayer(
            # The device only supplies the wires, and default.mixed takes no more than 23.
            qml.QNode(function, qml.device("default.qubit", wires=settings["n_qubits"])),
            {"weights": start.shape},
            backend=settings["backend"],
            init_method={"weights": start},
            shots=settings["shots"],
            static=True,
        )
        self.readout = Readout([1] if is_bare else [settings["n_qubits"], self.task.n_outputs], rng)
