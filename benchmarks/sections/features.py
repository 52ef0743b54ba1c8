"""Classifiers, stacks, a device's noise and `budget`, through each interface, at two sizes."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pennylane as qml
import torch
from sklearn.datasets import make_classification

import qgnn
from benchmarks.circuits import FAMILIES
from benchmarks.problems import BETA, calibration_file
from benchmarks.stopwatch import time_qgnn
from benchmarks.tables import duration, memory, print_table
from benchmarks.timing import warmed_up
from datamodules import QM9DataModule

_DEVICE = f"--model.noise.calibration={calibration_file('guadalupe')} --model.noise.beta=0"
_NOISE = f"--model.noise.beta={BETA}"
_TABLE, _SMILES = "--data.path=table.csv --data.target=kind", "--data.path=smiles.csv --data.target=gap"
_COMMANDS = {
    "A classifier of 12 features and 4 classes": f"fit -c hybrid {_TABLE} --trainer.default_root_dir=plain",
    "… `predict`": "predict --ckpt_path=plain/version_0 --data.path=table.csv --out=table_out.csv",
    "… `budget`": "budget --ckpt_path=plain/version_0 --out=budget",
    "… a sweep of 8 rates × 3 seeds": f"sweep hybrid {_TABLE} --out=sweep",
    "… under Guadalupe's calibration": f"fit -c hybrid {_TABLE} {_DEVICE} --trainer.default_root_dir=device",
    "… and its `budget`": "budget --ckpt_path=device/version_0 --out=device_budget",
    "The pooled GNN on QM9": f"fit -c smiles {_SMILES} {_NOISE} --trainer.default_root_dir=pooled",
    "… `predict` ": "predict --ckpt_path=pooled/version_0 --data.path=smiles.csv --out=smiles_out.csv",
    "… `budget` ": "budget --ckpt_path=pooled/version_0 --out=pooled_budget",
}


def commands() -> None:
    columns = []
    for rows in (300, 3000):
        with TemporaryDirectory() as folder:
            _write_files(Path(folder), rows)
            columns.append([time_qgnn(folder, *command.split()) for command in _COMMANDS.values()])
    print_table(
        "Features through the command line",
        ["Work", "300 rows", "3,000 rows", "Peak memory"],
        (
            [name.strip(), duration(small), duration(large), memory(size)]
            for name, (small, _), (large, size) in zip(_COMMANDS, *columns, strict=True)
        ),
    )


def _write_files(folder: Path, rows: int) -> None:
    features, kinds = make_classification(rows, 12, n_informative=6, n_classes=4, random_state=0)
    table = pd.DataFrame(features).add_prefix("x").assign(kind=[f"kind {kind}" for kind in kinds])
    table.to_csv(folder / "table.csv", index=False)
    smiles, gaps, _ = QM9DataModule(9).selection
    molecules = pd.DataFrame({"smiles": smiles, "gap": gaps}).sample(rows, random_state=0)
    molecules.to_csv(folder / "smiles.csv", index=False)


def layer_and_device() -> None:
    print_table(
        "A linear map, two layers of *entangling* and a linear map to 4 classes",
        ["Wires", "Batch", "The layer", "The layer on Guadalupe", "`qgnn.mixed`", "`default.mixed`"],
        (_networks(*sizes) for sizes in [(3, 8), (7, 64)]),
    )


def _networks(width: int, batch: int) -> list[object]:
    shapes, batches = {"weights": (2, width, 3)}, torch.rand(4, batch, 12, dtype=torch.float64)

    def qnode(device: str) -> qml.QNode:
        return qml.QNode(FAMILIES["entangling"].function, qml.device(device, width))

    noises = qgnn.Noise(beta=BETA), qgnn.Noise(calibration=calibration_file("guadalupe"))
    circuits = [qgnn.NoisyTorchLayer(qnode("default.qubit"), shapes, noise) for noise in noises]
    for device in ("qgnn.mixed", "default.mixed"):
        circuits.append(
            qml.qnn.TorchLayer(qml.noise.insert(qnode(device), qml.DepolarizingChannel, BETA), shapes)
        )
    networks = [
        torch.nn.Sequential(torch.nn.Linear(12, width), circuit, torch.nn.Linear(width, 4)).double()
        for circuit in circuits
    ]
    return [width, batch, *(duration(warmed_up(partial(_step, network), batches)) for network in networks)]


def _step(network: torch.nn.Module, inputs: torch.Tensor) -> None:
    torch.nn.functional.cross_entropy(network(inputs), torch.arange(len(inputs)) % 4).backward()
