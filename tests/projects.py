"""A user's project folder, and the folders that qgnn 0.1.0 wrote."""

import sys
import tarfile
from pathlib import Path

import torch

from qgnn.runs.training.quiet import quiet_lightning
from tests.classical import quiet_trainer

CIRCUIT = """
import pennylane as qml
from angles import FACTOR


def circuit(inputs, weights):
    from offsets import SHIFT

    qml.AngleEmbedding(FACTOR * inputs + SHIFT, wires=[0, 1])
    qml.BasicEntanglerLayers(weights, wires=[0, 1])
    return qml.expval(qml.Z(1))
"""
CLASSES = """
import pytorch_lightning as pl

from tests.classical import Network, Points


class Net(Network):
    def forward(self, inputs):
        from parts.gain import GAIN

        return GAIN * super().forward(inputs)


class Rows(Points): ...
"""
FILES = {
    "circ.py": CIRCUIT,
    "angles.py": "FACTOR = 1.0\n",
    "offsets.py": "SHIFT = 0.1\n",
    "nets.py": CLASSES,
    "parts/__init__.py": "",
    "parts/gain.py": "from .base import ONE\n\nGAIN = 2 * ONE\n",
    "parts/base.py": "ONE = 1.0\n",
    "hooks.py": "import pytorch_lightning as pl\n\n\nclass Hook(pl.Callback): ...\n",
}


def write_project(folder, **changes):
    """``changes`` replaces the text of top-level modules."""
    for name, text in (FILES | {f"{stem}.py": text for stem, text in changes.items()}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def circuit_model(name="circ.py:circuit"):
    arguments = {"circuit": name, "weight_shapes": {"weights": [1, 2]}}
    return {"class_path": "qgnn.QuantumCircuitModel", "init_args": arguments}


def run_config(model, data="datamodules.DiabetesDataModule"):
    return {
        "model": model,
        "data": {"class_path": data},
        "optimizer": {"class_path": "torch.optim.Adam", "init_args": {"lr": 0.1}},
        "trainer": {"max_epochs": 2, "logger": False, "enable_progress_bar": False},
    }


CONFIGS = {
    "file": run_config(circuit_model()),
    "module": run_config(circuit_model("circ.circuit")),
    "classes": run_config({"class_path": "nets.Net"}, "nets.Rows"),
}


def forget_imports_from(folder):
    """As if the process had just started."""
    sys.path[:] = [entry for entry in sys.path if not Path(entry).is_relative_to(folder)]
    for name, module in list(sys.modules.items()):
        if Path(getattr(module, "__dict__", {}).get("__file__") or "").is_relative_to(folder):
            del sys.modules[name]


def unpack_format_1(folder):
    """Written by qgnn 0.1.0 on rows.csv: run/version_0, sweep (one of whose three runs failed) and tune.

    ring.ckpt is of the circuit in ring.py, and expected.json has 0.1.0's predictions from each checkpoint.
    """
    with tarfile.open(Path(__file__).parent / "fixtures" / "format_1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def save_model(model, path):
    """As a script's own Trainer would, without a run's config or an optimizer."""
    with quiet_lightning():
        trainer = quiet_trainer()
    trainer.strategy.connect(model)
    trainer.save_checkpoint(path, weights_only=True)
    return torch.load(path, weights_only=True)
