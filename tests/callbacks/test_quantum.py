"""The callbacks on circuits."""

import json
from pathlib import Path

import numpy as np
import pennylane as qml
import pytest
import torch

import qgnn
from callbacks import EffectiveDimension, GeneralizationGap, NoiseProgramming, OutputGradientNorm
from datamodules import DiabetesDataModule, QM9DataModule
from tests.classical import Network, Points, quiet_trainer, weights

pytestmark = pytest.mark.filterwarnings("ignore::pytorch_lightning.utilities.warnings.PossibleUserWarning")
REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "diabetes.json").read_text())


@pytest.mark.parametrize(
    "case", REFERENCE["at_initial_theta"][1::3], ids=lambda c: f"{c['channel']} {c['beta']}"
)
def test_measurements_match_the_reference_in_inference_mode(case):
    model = qgnn.QuantumRegressor(noise=qgnn.Noise(case["channel"], case["beta"]))
    d_eff, gamma = EffectiveDimension(), OutputGradientNorm()
    quiet_trainer(d_eff, gamma).test(model, datamodule=DiabetesDataModule(), verbose=False)
    assert d_eff.latest["d_eff"][0] == pytest.approx(case["d_eff"], abs=1e-8)
    assert gamma.latest["gamma"][0] == pytest.approx(case["gamma"], abs=1e-9)


def test_the_surrogate_dimension_is_below_d_eff_and_equals_it_without_noise():
    model = qgnn.stack(
        [qgnn.QuantumRegressor(2, 4, n_layers=3, noise=qgnn.Noise("bit_flip", b)) for b in (0, 0.05)]
    )
    d_eff = EffectiveDimension(surrogate=True)
    quiet_trainer(d_eff, max_epochs=2).fit(model, datamodule=DiabetesDataModule())
    plain, surrogate = d_eff.latest["d_eff"], d_eff.latest["d_eff_surrogate"]
    assert surrogate[0] == pytest.approx(plain[0]) and surrogate[1] < 0.9 * plain[1]
    assert list(d_eff.history) == [2]


@pytest.mark.parametrize("n_train", [10, 90], ids=["wide", "tall"])
def test_d_eff_circuit_leaves_out_the_readout(n_train):
    data, model, d_eff = (
        QM9DataModule(5, n_train, pool=100, n_test=5),
        qgnn.QuantumGNN(),
        EffectiveDimension(),
    )
    quiet_trainer(d_eff, max_epochs=1).fit(model, datamodule=data)
    jacobian = qgnn.jacobian(model, data.samples("train").as_batch()).numpy()
    assert jacobian.shape[1] == 44 + 33
    for name, columns in [("d_eff", jacobian), ("d_eff_circuit", jacobian[:, :44])]:
        eigenvalues = np.linalg.svd(columns, compute_uv=False) ** 2 / n_train
        assert d_eff.latest[name][0] == pytest.approx((eigenvalues / (eigenvalues + 1e-4)).sum())


def test_measuring_leaves_the_shots_of_training_alone():
    def final(*callbacks):
        model = qgnn.QuantumRegressor(n_layers=2, shots=20)
        quiet_trainer(*callbacks, max_epochs=4).fit(model, datamodule=DiabetesDataModule())
        return weights(model)

    assert torch.equal(final(), final(GeneralizationGap(1), EffectiveDimension(1)))


def hybrid():
    @qml.qnode(qml.device("default.mixed", wires=1), interface="torch")
    def circuit(inputs, angles):
        qml.RX(inputs[..., 0], 0)
        qml.Rot(angles[0], angles[1], angles[2], 0)
        return [qml.expval(qml.Z(0))]

    model = Network(n_features=1)
    model.layers.insert(0, qgnn.NoisyTorchLayer(circuit, {"angles": 3}, noise=qgnn.Noise(beta=0.01)))
    return model, Points(), 3


@pytest.mark.parametrize("readout", [False, True])
@pytest.mark.parametrize("build", [hybrid, lambda: (qgnn.QuantumGNN(5), QM9DataModule(5, 4, 4, 4), 44)])
def test_programming_spares_the_readout_unless_asked(build, readout):
    model, data, angles = build()
    model.configure_optimizers = lambda: torch.optim.SGD(model.parameters(), lr=0)
    quiet_trainer(max_epochs=1).fit(model, datamodule=data)
    before = weights(model)
    quiet_trainer(NoiseProgramming(0.1, readout=readout), max_epochs=1).fit(model, datamodule=data)
    moved = (weights(model) != before).tolist()
    assert moved == [True] * angles + [readout] * (len(moved) - angles)
