"""A model round a user's own circuit, named in YAML."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from qgnn.errors import InputError, check_choice, check_number
from qgnn.models.base import QuantumModel
from qgnn.models.named_code import NamedCode, checked_shapes, circuit_layer, count_outputs
from qgnn.models.readouts import HIDDEN_UNITS, Readout
from qgnn.models.tables import TableInputs
from qgnn.noise import Noise
from qgnn.tasks import Regression


class QuantumCircuitModel(QuantumModel):
    """Trains any PennyLane circuit on a table, from (samples, features) to the outputs of any task.

    Args:
        circuit: "file.py:name" or "module.name" of a QNode, or of a function that queues gates and returns
            measurements. It takes `inputs`, the (samples, features) batch, and the weights by name.
        weight_shapes: each weight's shape.
        readout: linear or mlp, from all the circuit's outputs; none for a circuit with as many as the
            task needs; or auto, which is none for such a circuit in a regression, and else linear.
        init_std: start the weights from N(0, init_std²) instead of uniformly in [0, 2π).
        n_features: None takes it from the data.
        noise: after every gate, in training and in evaluation.
        seed: of the starting parameters, the shuffle, the shots and noise programming.
        backend: fast, or pennylane for PennyLane's own devices.
        shots: samples for each measured term, or None for exact outputs.
        loss: mse for the task's own loss, or surrogate for the noise-order surrogate loss.
        scaling: of the training data. Filled in by the first fit, and restored from a checkpoint.
        static: a promise that the circuit depends on nothing but its arguments, so that its function need not
            run on every call.
        trajectories: sample the noise, with this many statevectors for each sample. None is exact.

    Example:
        >>> import torch
        >>> ring = "qgnn.models.regressor.reuploading_circuit"
        >>> QuantumCircuitModel(ring, {"weights": [2, 8]}, n_features=3)(torch.zeros(5, 3)).shape
        torch.Size([5])
    """

    code_settings = ("circuit",)
    table_inputs = TableInputs("n_features", needs_width=True)

    def __init__(
        self,
        circuit: str,
        weight_shapes: dict[str, int | list[int]],
        readout: str = "auto",
        init_std: float | None = None,
        n_features: int | None = None,
        noise: Noise | Mapping[str, Any] | None = None,
        seed: int = 0,
        backend: str = "fast",
        shots: int | None = None,
        loss: str = "mse",
        scaling: dict[str, Any] | None = None,
        static: bool = False,
        trajectories: int | None = None,
    ) -> None:
        check_choice("model.readout", readout, ("auto", "none", "linear", "mlp"))
        if init_std is not None:
            check_number("model.init_std", init_std)
        shapes = checked_shapes(weight_shapes)
        own = {"circuit": circuit, "weight_shapes": shapes, "readout": readout, "init_std": init_std}
        common = {"noise": noise, "seed": seed, "backend": backend, "shots": shots, "loss": loss}
        self._named = {"circuit": NamedCode.read("model.circuit", circuit)}
        super().__init__(
            **own, n_features=n_features, static=static, **common, scaling=scaling, trajectories=trajectories
        )

    def build(self) -> None:
        settings, named = self.hparams, self._named["circuit"]
        rng = np.random.default_rng(settings["seed"])
        with named.blamed():
            self.circuit = circuit_layer(named.qnode(), settings["weight_shapes"], settings, rng)
            outputs = count_outputs(self.circuit, settings["n_features"]) if settings["n_features"] else 1
        kind, needed = settings["readout"], self.task.n_outputs
        if kind == "none" and outputs != needed and settings["n_features"]:
            raise InputError(f"model.readout is none, but the circuit has {outputs} outputs; use linear")
        # As a logit, an expectation value could never give a probability above 0.73.
        suffices = outputs == needed and isinstance(self.task, Regression)
        is_bare = kind == "none" or (kind == "auto" and suffices)
        hidden = [HIDDEN_UNITS] * (kind == "mlp")
        self.readout = Readout([outputs] if is_bare else [outputs, *hidden, needed], rng)
