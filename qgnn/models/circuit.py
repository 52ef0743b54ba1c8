"""A model round a user's own circuit, named in YAML."""

import copy
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pennylane as qml
import torch

from qgnn.errors import InputError, check_choice, check_integer, check_number
from qgnn.layer import NoisyTorchLayer
from qgnn.models.base import QuantumModel
from qgnn.models.readouts import HIDDEN_UNITS, Readout
from qgnn.models.storage.saved_code import add_code
from qgnn.noise import Noise
from qgnn.user_code import UserCode, home_of, is_file


class QuantumCircuitModel(QuantumModel):
    """Trains any PennyLane circuit on a table, from (samples, features) to (samples,) predictions.

    Args:
        circuit: "file.py:name" or "module.name" of a QNode, or of a function that queues gates and returns
            measurements. It takes `inputs`, the (samples, features) batch, and the weights by name.
        weight_shapes: each weight's shape.
        readout: linear or mlp, from all the circuit's outputs; none for a circuit with one output; or
            auto, which is none where that is possible and else linear.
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

    Example:
        >>> ring = "qgnn.models.regressor.reuploading_circuit"
        >>> QuantumCircuitModel(ring, {"weights": [2, 8]}, n_features=3)(torch.zeros(5, 3)).shape
        torch.Size([5])
    """

    code_settings = ("circuit",)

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
    ) -> None:
        check_choice("model.readout", readout, ("auto", "none", "linear", "mlp"))
        if init_std is not None:
            check_number("model.init_std", init_std)
        shapes = {name: np.array(shape).tolist() for name, shape in weight_shapes.items()}
        for name, shape in shapes.items():
            for size in np.ravel(shape).tolist():
                check_integer(f"model.weight_shapes.{name}", size)
        own = {"circuit": circuit, "weight_shapes": shapes, "readout": readout, "init_std": init_std}
        common = {"noise": noise, "seed": seed, "backend": backend, "shots": shots, "loss": loss}
        # Read once: the model is rebuilt and saved with this code, whatever becomes of its files.
        self._code = _read_code(circuit)
        super().__init__(**own, n_features=n_features, static=static, **common, scaling=scaling)

    def build(self) -> None:
        settings = self.hparams
        rng = np.random.default_rng(settings["seed"])

        def start(blank: torch.Tensor) -> torch.Tensor:
            if settings["init_std"] is None:
                return torch.from_numpy(rng.uniform(0, 2 * math.pi, blank.shape))
            return torch.from_numpy(rng.normal(0, settings["init_std"], blank.shape))

        qnode = _qnode(settings["circuit"], self._code)
        try:
            self.circuit = NoisyTorchLayer(
                qnode,
                settings["weight_shapes"],
                settings["noise"],
                settings["backend"],
                start,
                settings["shots"],
                static=settings["static"],
            )
            outputs = self._count_outputs()
        except InputError:
            raise
        except Exception as error:
            # The user's own code failed: with these weight shapes or this many features, most likely.
            raise InputError(
                f"model.circuit {settings['circuit']} failed: {type(error).__name__}: {error}"
            ) from error
        kind, needed = settings["readout"], self.task.n_outputs
        if kind == "none" and outputs != needed and settings["n_features"]:
            raise InputError(f"model.readout is none, but the circuit has {outputs} outputs; use linear")
        is_bare = kind == "none" or (kind == "auto" and outputs == needed)
        hidden = [HIDDEN_UNITS] * (kind == "mlp")
        self.readout = Readout([outputs] if is_bare else [outputs, *hidden, needed], rng)

    def _count_outputs(self) -> int:
        features = self.hparams["n_features"]
        if features is None:
            return 1
        # More samples than features, so that a circuit which indexes the wrong axis is caught here.
        probe = torch.linspace(0.1, 1, (features + 1) * features, dtype=torch.float64).reshape(-1, features)
        with torch.no_grad():
            return self.circuit(probe).numel() // len(probe)

    def check_fits(self, inputs: Any, origin: Callable[[int], str] | None = None) -> None:
        if self.hparams["n_features"] is None and isinstance(inputs, torch.Tensor) and inputs.ndim == 2:
            raise InputError("give n_features, or fit the model first, so that it can size its readout")
        super().check_fits(inputs, origin)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        add_code(checkpoint, [self.hparams["circuit"]], self._code)


def _read_code(name: object) -> UserCode:
    if not isinstance(name, str) or not (home := home_of(name)):
        raise InputError(f'model.circuit must be "file.py:name" or "module.name"; got {name!r}')
    try:
        code = UserCode.find([name])
        if is_file(home) and not code.sources:
            raise FileNotFoundError(f"there is no such file in {Path.cwd()}")
        code.load(home)
        # A file that extends sys.path has only now shown where its helpers are.
        with code.running():
            return UserCode.find([name])
    except Exception as error:
        raise InputError(f"model.circuit: cannot load {home}: {type(error).__name__}: {error}") from error


def _qnode(name: str, code: UserCode) -> qml.QNode:
    home = home_of(name)
    function = code.load(home).get(attribute := name[len(home) + 1 :])
    if not callable(function):
        raise InputError(f"model.circuit: {home} has no function {attribute!r}")
    if not isinstance(function, qml.QNode):
        function = qml.QNode(function, qml.device("default.mixed"))
    qnode = copy.copy(function)
    qnode.func = code.with_own_imports(home, qnode.func)
    return qnode
