"""Sweeps and files small enough to train in a fraction of a second."""

import csv

import numpy as np

from qgnn.studies.sweep.spec import Sweep

SMALL = {"model.n_layers": 2, "trainer.max_epochs": 6, "data.n_train": 12, "data.n_test": 20}
BETA, SEED, SIGMA, CHANNEL = "model.noise.beta", "model.seed", "programming.sigma", "model.noise.channel"

OWN_CODE = """
import numpy as np
import pennylane as qml
import pytorch_lightning as pl
import torch
from torch.utils.data import DataLoader, TensorDataset, random_split


class Rows(pl.LightningDataModule):
    def __init__(self, path: str):
        super().__init__()
        self.path = path

    def setup(self, stage):
        if not hasattr(self, "parts"):
            rows = torch.tensor(np.loadtxt(self.path, delimiter=",", skiprows=1))
            self.parts = random_split(TensorDataset(rows[:, :2], rows[:, 2]), [0.75, 0.25])

    def train_dataloader(self):
        return DataLoader(self.parts[0], batch_size=8)

    def test_dataloader(self):
        return DataLoader(self.parts[1], batch_size=8)


class Line(pl.LightningModule):
    def __init__(self, scale: float = 1.0):
        super().__init__()
        self.scale, self.layer = scale, torch.nn.Linear(2, 1, dtype=torch.float64)

    def forward(self, x):
        return self.scale * self.layer(x)[:, 0]

    def training_step(self, batch, index):
        return ((self(batch[0]) - batch[1]) ** 2).mean()


def circuit(inputs, weights):
    qml.AngleEmbedding(inputs, wires=[0, 1])
    qml.BasicEntanglerLayers(weights, wires=[0, 1])
    return qml.expval(qml.PauliZ(1))
"""


def small_sweep(grid, **settings):
    return Sweep(
        "diabetes", SMALL | {key.replace("__", "."): value for key, value in settings.items()}, [grid]
    )


def own_config(module, path, model=None):
    """A config with the datamodule of ``OWN_CODE``, saved as ``module``, and by default its model."""
    return {
        "model": model or {"class_path": f"{module}.Line"},
        "data": {"class_path": f"{module}.Rows", "init_args": {"path": str(path)}},
        "optimizer": {"class_path": "torch.optim.Adam", "init_args": {"lr": 0.1}},
        "trainer": {"max_epochs": 5, "precision": "64-true"},
    }


def write_rows(
    path, n_rows=24, seed=0, target=lambda x, rng: np.sin(x[:, 0]) + 0.3 * rng.normal(size=len(x))
):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 3, (n_rows, 2))
    np.savetxt(path, np.column_stack([x, target(x, rng)]), delimiter=",", header="a,b,y", comments="")
    return path


def read_table(folder):
    with open(folder / "results.csv", newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def stored(folder):
    """When each run in the store was written."""
    return {path.parent.name: path.stat().st_mtime_ns for path in folder.glob("runs/[!.]*/summary.json")}
