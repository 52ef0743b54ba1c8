"""Models and measurements under trajectories, against the exact engine."""

import numpy as np
import pennylane as qml
import pytest
import pytorch_lightning as pl
import torch

import qgnn
from callbacks import EffectiveDimension, GeneralizationGap, OutputGradientNorm, sensitivity
from datamodules import DiabetesDataModule, featurize
from qgnn.errors import InputError
from qgnn.models.regressor import reuploading_circuit
from qgnn.runs import load_config
from tests.classical import quiet_trainer

pytestmark = pytest.mark.filterwarnings("ignore::pytorch_lightning.utilities.warnings.PossibleUserWarning")
NOISE = qgnn.Noise("bit_flip", 0.05)
RING = "qgnn.models.regressor.reuploading_circuit"


def regressor(trajectories, n_layers=2):
    return qgnn.QuantumRegressor(n_qubits=2, n_layers=n_layers, noise=NOISE, trajectories=trajectories)


def deep(trajectories):
    """It has more parameters than the data has rows."""
    return qgnn.QuantumRegressor(None, 3, 7, qgnn.Noise("bit_flip", 0.003), trajectories=trajectories)


class Own(pl.LightningModule):
    def __init__(self, trajectories):
        super().__init__()
        qnode = qml.QNode(reuploading_circuit, qml.device("default.qubit", wires=2))
        start = {"weights": torch.linspace(0.3, 2, 4).double().reshape(1, 4)}
        self.layer = qgnn.NoisyTorchLayer(
            qnode,
            {"weights": (1, 4)},
            NOISE,
            init_method=start,
            seed=0,
            static=True,
            trajectories=trajectories,
        )

    def forward(self, inputs):
        return self.layer(inputs)

    def test_step(self, batch):
        pass


def measured(model):
    callbacks = GeneralizationGap(), EffectiveDimension(), OutputGradientNorm()
    quiet_trainer(*callbacks).test(model, datamodule=DiabetesDataModule(), verbose=False)
    return {name: values[0] for callback in callbacks for name, values in callback.latest.items()}


@pytest.mark.parametrize(("make", "count"), [(regressor, 1), (regressor, 256), (deep, 1), (Own, 1)])
def test_measurements_are_the_exact_ones_within_their_standard_errors(make, count):
    exact, sampled = measured(make(None)), measured(make(count))
    assert not [name for name in exact if "stderr" in name]
    for name in ("train_mse", "test_mse", "test_r2", "gen_gap", "d_eff", "d_eff_circuit", "gamma_mean"):
        error = sampled[f"{name}_stderr"]
        assert abs(sampled[name] - exact[name]) < 4 * error
        assert error < (0.03 if name == "d_eff" else 0.1) * max(abs(exact[name]), 0.1)
    assert np.all(abs(sampled["gamma"] - exact["gamma"]) < 6 * sampled["gamma_stderr"] + 1e-9)


def test_d_eff_is_not_low_where_more_trajectories_cost_too_much(monkeypatch):
    monkeypatch.setattr(sensitivity, "_FINAL_SECONDS", 0)
    exact, sampled = (measured(deep(count)) for count in (None, 1))
    assert abs(sampled["d_eff"] - exact["d_eff"]) < min(0.5, 2 * sampled["d_eff_stderr"])


def test_pure_sampling_noise_adds_nothing(monkeypatch):
    """At the rate 1/2 the exact model is 0 everywhere, though no trajectory is."""
    monkeypatch.setattr(sensitivity, "_FINAL_SECONDS", 1)
    exact, sampled = (
        measured(qgnn.QuantumRegressor(n_layers=3, noise=qgnn.Noise("bit_flip", 0.5), trajectories=count))
        for count in (None, 1)
    )
    assert sampled["d_eff"] < 1 and sampled["gamma_mean"] < 0.004
    assert sampled["test_mse"] == pytest.approx(exact["test_mse"], abs=4 * sampled["test_mse_stderr"])


@pytest.mark.parametrize(
    "make",
    [
        qgnn.QuantumRegressor,
        lambda **settings: qgnn.HybridNetwork(2, **settings),
        lambda **settings: qgnn.QuantumCircuitModel(RING, {"weights": [2, 4]}, n_features=2, **settings),
        lambda **settings: qgnn.QuantumGNN(3, **settings),
    ],
)
def test_every_model_samples(make):
    model = make(noise=NOISE, trajectories=4000)
    inputs = featurize("CCO") if model.input_kind == "molecules" else torch.ones(1, 2)
    first, second = model(inputs).item(), model(inputs).item()
    model.trajectories = None
    assert first != second and first == pytest.approx(model(inputs).item(), abs=0.06)
    assert model.hparams["trajectories"] is None
    with pytest.raises(InputError, match=r"leave model\.trajectories unset"):
        make(loss="surrogate", trajectories=2)


def test_resuming_is_exact_and_measuring_changes_nothing(tmp_path):
    whole, part, resumed = regressor(2), regressor(2), regressor(2)
    quiet_trainer(max_epochs=4).fit(whole, DiabetesDataModule())
    trainer = quiet_trainer(GeneralizationGap(1), OutputGradientNorm(1), max_epochs=2)
    trainer.fit(part, DiabetesDataModule())
    trainer.save_checkpoint(path := tmp_path / "part.ckpt")
    quiet_trainer(GeneralizationGap(1), OutputGradientNorm(1), max_epochs=4).fit(
        resumed, DiabetesDataModule(), ckpt_path=path
    )
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)
    assert qgnn.QuantumRegressor.load_from_checkpoint(path).trajectories == 2
    for count in (None, 8):
        assert qgnn.QuantumRegressor.load_from_checkpoint(path, trajectories=count).trajectories == count


def test_a_jacobian_takes_none_of_the_training_draws():
    one, other, inputs = regressor(1), regressor(1), torch.rand(20, 2)
    qgnn.jacobian(one, inputs)
    assert torch.equal(one(inputs), other(inputs))


def test_runs_with_trajectories_train_alone():
    assert load_config("diabetes", {}).stack_key
    assert load_config("diabetes", {"model.trajectories": 4}).stack_key is None
