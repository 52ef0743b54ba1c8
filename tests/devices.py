"""IBM's calibration files, read as files from the package that ships them, and Qiskit Aer's answers."""

import json
from functools import cache
from importlib.util import find_spec
from pathlib import Path

BACKENDS = Path(find_spec("qiskit_ibm_runtime").origin).parent / "fake_provider/backends"


def props(name):
    return str(BACKENDS / name / f"props_{name}.json")


@cache
def figures(name):
    return json.loads(Path(props(name)).read_bytes())


CHIP = """
qubits:
  - {t1: 120 us, t2: 90 us, readout_error: [0.01, 0.03]}
  - {t1: 100 us, t2: 70 us, readout_error: [0.01, 0.02]}
  - {t1: 150 us, t2: 110 us, readout_error: 0.02}
  - {t1: 90 us, t2: 60 us, readout_error: 0.02}
gates:
  - {gate: rz}
  - {gate: sx, error: 3e-4, length: 35 ns}
  - {gate: cz, qubits: [[0, 1], [1, 2], [2, 3]], error: 5e-3, length: 70 ns}
"""
_SMILES = ["C", "N", "O", "CC", "CO", "CN", "C=C", "C=O", "CCO", "CCN", "COC", "CCC"]
MOLECULES = "smiles,y\n" + "".join(f"{smiles},{k % 4}\n" for k, smiles in enumerate(_SMILES))
LAYERED = """
import pennylane as qml
import pytorch_lightning as pl
import torch

import qgnn


def circuit(inputs, weights):
    qml.AngleEmbedding(inputs, wires=[0, 1])
    qml.BasicEntanglerLayers(weights, wires=[0, 1])
    return [qml.expval(qml.Z(0)), qml.expval(qml.Z(1))]


class Net(pl.LightningModule):
    def __init__(self, noise: qgnn.Noise | None = None):
        super().__init__()
        qnode = qml.QNode(circuit, qml.device("default.qubit"))
        self.layer = qgnn.NoisyTorchLayer(qnode, {"weights": (2, 2)}, noise)
        self.head = torch.nn.Linear(2, 1)

    def forward(self, inputs):
        return self.head(self.layer(inputs.to(self.head.weight.dtype)))[:, 0]

    def training_step(self, batch, index):
        return torch.nn.functional.mse_loss(self(batch[0]), batch[1])

    def test_step(self, batch, index): ...

    validation_step = test_step

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=0.1)
"""
