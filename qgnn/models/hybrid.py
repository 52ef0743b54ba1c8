"""A noisy circuit between two classical layers."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pennylane as qml
import torch

from qgnn.data import SplitReader, by_member
from qgnn.errors import InputError, check_integer, check_number
from qgnn.layer.inspection import evaluating
from qgnn.models.base import QuantumModel
from qgnn.models.encoders import AngleEncoder, Standardiser
from qgnn.models.hybrid_circuits import CIRCUITS, NoCircuit
from qgnn.models.named_code import NamedCode, checked_shapes, circuit_layer, count_outputs
from qgnn.models.readouts import HIDDEN_UNITS, Readout
from qgnn.models.tables import TableInputs
from qgnn.noise import Noise
from qgnn.streams import Stream

_MOST_QUBITS, _MOST_LAYERS = 64, 1000
_ENCODERS = ("linear", "mlp", "none")


class HybridNetwork(QuantumModel):
    """head(circuit((π/2) tanh(W x + b))) of the standardised features x, for any table and any task.

    Args:
        n_features: None takes it from the data.
        n_qubits: the angles that the encoder gives, and the wires of a built-in circuit.
        n_layers: of a built-in circuit.
        circuit: ring or dressed; "file.py:name" or "module.name" of your own, which takes (samples, n_qubits)
            `inputs`; or None for the same network without a circuit, on which noise and shots do not act.
        weight_shapes: of your own circuit. None is {weights: [n_layers, n_qubits]}.
        encoder: linear or mlp, each followed by (π/2) tanh; none; or "file.py:Name" or "module.Name" of a
            torch module, made as Name(n_features, n_qubits, **encoder_args), whose outputs are the angles.
        encoder_args: for your own encoder.
        standardise: gives each feature a mean of 0 and a deviation of 1 over the training rows.
        bias: whether the built-in encoders and the head have biases.
        init_std: start the circuit's weights from N(0, init_std²) instead of uniformly in [0, 2π).
        linear_std: start the built-in layers' weights from N(0, linear_std²) instead of as torch does.
        noise: after every gate, in training and in evaluation.
        seed: of the starting parameters, the shuffle, the shots and noise programming.
        backend: fast, or pennylane for PennyLane's own devices.
        shots: samples for each measured term, or None for exact outputs.
        loss: mse for the task's own loss, or surrogate for the noise-order surrogate loss.
        scaling: of the training data. Filled in by the first fit, and restored from a checkpoint.
        static: a promise that your own circuit depends on nothing but its arguments.
        trajectories: sample the noise, with this many statevectors for each sample. None is exact.

    Example:
        (samples, features) inputs give (samples,) outputs, or (samples, outputs) if the task has several.

        >>> HybridNetwork(n_features=30, noise=Noise("bit_flip", 0.01))(torch.zeros(5, 30)).shape
        torch.Size([5])
    """

    stages = ("standardiser", "encoder", "circuit", "readout")
    code_settings = ("circuit", "encoder")
    table_inputs = TableInputs("n_features", needs_width=True)
    without_circuit: ClassVar[Mapping[str, Any]] = {
        "model.circuit": None,
        "model.loss": "mse",
        "programming.sigma": 0.0,
        "d_eff.surrogate": False,
    }
    """The settings that take the circuit out, with all that acts on it, for a report's control."""

    def __init__(
        self,
        n_features: int | None = None,
        n_qubits: int = 6,
        n_layers: int = 2,
        circuit: str | None = "ring",
        weight_shapes: dict[str, int | list[int]] | None = None,
        encoder: str = "linear",
        encoder_args: dict[str, Any] | None = None,
        standardise: bool = True,
        bias: bool = True,
        init_std: float | None = None,
        linear_std: float | None = None,
        noise: Noise | Mapping[str, Any] | None = None,
        seed: int = 0,
        backend: str = "fast",
        shots: int | None = None,
        loss: str = "mse",
        scaling: dict[str, Any] | None = None,
        static: bool = False,
        trajectories: int | None = None,
    ) -> None:
        if n_features is not None:
            check_integer("model.n_features", n_features)
        check_integer("model.n_qubits", n_qubits, most=_MOST_QUBITS)
        check_integer("model.n_layers", n_layers, most=_MOST_LAYERS)
        for name, deviation in (("init_std", init_std), ("linear_std", linear_std)):
            check_number(f"model.{name}", 0 if deviation is None else deviation)
        if weight_shapes is not None and circuit in CIRCUITS:
            raise InputError("model.weight_shapes is for a circuit of your own; set n_qubits and n_layers")
        if encoder_args and encoder in _ENCODERS:
            raise InputError(f"model.encoder_args is for an encoder of your own; {encoder} takes none")
        self._named = {}
        if circuit not in (*CIRCUITS, None):
            self._named["circuit"] = NamedCode.read("model.circuit", circuit, *CIRCUITS, "null")
        if encoder not in _ENCODERS:
            self._named["encoder"] = NamedCode.read("model.encoder", encoder, *_ENCODERS)
        own: dict[str, Any] = {"n_features": n_features, "n_qubits": n_qubits, "n_layers": n_layers}
        own |= {"circuit": circuit, "weight_shapes": weight_shapes and checked_shapes(weight_shapes)}
        own |= {"encoder": encoder, "encoder_args": encoder_args, "standardise": standardise, "bias": bias}
        own |= {"init_std": init_std, "linear_std": linear_std, "static": static}
        common = {"noise": noise, "seed": seed, "backend": backend, "shots": shots, "loss": loss}
        super().__init__(**own, **common, scaling=scaling, trajectories=trajectories)

    @property
    def has_circuit(self) -> bool:
        return self.hparams["circuit"] is not None

    def build(self) -> None:
        settings = self.hparams
        features = settings["n_features"] or 2
        self.standardiser = Standardiser(features) if settings["standardise"] else torch.nn.Identity()
        self.encoder = self._encoder(features)
        self.circuit, outputs = self._circuit(features if settings["encoder"] == "none" else None)
        # Each stage has its own stream, so that it starts alike whatever the others are.
        self.readout = self._dense(Readout, [outputs, self.task.n_outputs], Stream.HEAD)

    def _stream(self, number: int) -> np.random.Generator:
        """Each stage has its own, so that it starts alike whatever the others are."""
        return np.random.default_rng([self.hparams["seed"], number])

    def _dense(self, kind: type[Readout], widths: list[int], stream: Stream) -> Readout:
        return kind(widths, stream.of(self.hparams["seed"]), self.hparams["bias"], self.hparams["linear_std"])

    def _encoder(self, features: int) -> torch.nn.Module:
        settings, angles = self.hparams, self.hparams["n_qubits"]
        if not (named := self._named.get("encoder")):
            widths = [features, *[HIDDEN_UNITS] * (settings["encoder"] == "mlp"), angles]
            is_none = settings["encoder"] == "none"
            return torch.nn.Identity() if is_none else self._dense(AngleEncoder, widths, Stream.ENCODER)
        if settings["n_features"] is None:
            return torch.nn.Identity()  # A user's may take only the width that the data will have.
        with named.blamed(), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(Stream.ENCODER.of(self.hparams["seed"]).integers(2**63)))
            encoder = named.module(features, angles, **settings["encoder_args"] or {}).double()
            with evaluating(encoder):
                given = count_outputs(encoder, features)
        if given != angles:
            raise InputError(f"model.encoder gives {given} numbers a sample, but model.n_qubits is {angles}")
        return encoder

    def _circuit(self, features: int | None) -> tuple[Any, int]:
        """The layer and the number of its outputs. It takes ``features`` if no encoder comes before it."""
        settings, wires = self.hparams, self.hparams["n_qubits"]
        function, axes = CIRCUITS.get(settings["circuit"], (None, ()))
        shapes = settings["weight_shapes"] or {"weights": [settings["n_layers"], *axes, wires]}
        rng, is_sized = Stream.CIRCUIT.of(self.hparams["seed"]), not features or settings["n_features"]
        if not self.has_circuit:
            return NoCircuit(), features or wires
        if named := self._named.get("circuit"):
            with named.blamed():
                layer = circuit_layer(named.qnode(), shapes, settings, rng)
                return layer, count_outputs(layer, features or wires) if is_sized else 1
        if is_sized and features not in (None, wires):
            raise InputError(
                f"with model.encoder none, model.n_qubits must be the number of features, {features}"
            )
        # The device only supplies the wires, and default.mixed takes no more than 23.
        qnode = qml.QNode(function, qml.device("default.qubit", wires=wires))
        return circuit_layer(qnode, shapes, {**settings, "static": True}, rng), wires

    def standardise_by(self, reader: SplitReader) -> None:
        if isinstance(self.standardiser, Standardiser):
            inputs: Any = reader.all_samples()["train"].inputs
            self.standardiser.start_from(by_member(inputs, reader.rows("train"), 1))
