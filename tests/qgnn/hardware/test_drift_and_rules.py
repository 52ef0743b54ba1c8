"""Drifting noise, and the rules that only a device needs."""

import numpy as np
import pennylane as qml
import pytest
import pytorch_lightning as pl
import torch
from scipy import integrate, stats

import qgnn
from datamodules import DiabetesDataModule
from qgnn import InputError, Noise
from qgnn.noise.drift import Drift
from tests.devices import props
from tests.layers import layer_of, samples
from tests.oracle import assert_same, assert_same_with_gradients, default_mixed

DRIFT = {"spread": 0.5, "correlation_time": 4}
ZERO = torch.zeros(1, 1, dtype=torch.float64)


def turns(inputs):
    for _ in range(5):
        qml.RX(inputs[..., 0], 0)
    return qml.expval(qml.Z(0))


def test_drift_is_the_stated_gaussian_process():
    path = np.log([Drift(0.5, 4).factor(3, step) for step in range(40_000)])
    assert abs(path.mean()) < 0.03 and abs(path.std() - 0.5) < 0.015
    assert abs(np.corrcoef(path[:-4], path[4:])[0, 1] - np.exp(-1)) < 0.03


@pytest.mark.parametrize("spread", [0, 0.2, 0.6])
def test_evaluation_averages_over_drift(spread):
    layer = layer_of(turns, 1, {}, Noise("bit_flip", 0.01, drift=DRIFT | {"spread": spread})).eval()
    expected, _ = integrate.quad(lambda x: (1 - 0.02 * np.exp(spread * x)) ** 5 * stats.norm.pdf(x), -9, 7)
    assert_same(layer(ZERO), [expected], 1e-8)


def test_a_layer_in_training_follows_the_drift_and_remembers_its_place():
    first, resumed = (layer_of(turns, 1, {}, Noise("bit_flip", 0.01, drift=DRIFT), seed=7) for _ in range(2))
    for step in range(3):
        assert_same(first(ZERO), [(1 - 0.02 * Drift(**DRIFT).factor(7, step)) ** 5])
    resumed.load_state_dict(first.state_dict())
    assert_same(resumed(ZERO), first(ZERO), 0)


@pytest.mark.parametrize(
    "base", [{"beta": 0.01}, {"calibration": props("manila")}], ids=["uniform", "device"]
)
def test_a_fit_drifts_alike_alone_stacked_and_resumed(base, tmp_path):
    def model(seed, drift=DRIFT):
        return qgnn.QuantumRegressor(n_features=2, n_layers=1, seed=seed, noise=Noise(**base, drift=drift))

    def fit(model, epochs, **options):
        trainer = pl.Trainer(max_epochs=epochs, barebones=True, accelerator="cpu", limit_val_batches=0)
        trainer.fit(model, DiabetesDataModule(), **options)
        trainer.save_checkpoint(tmp_path / "last.ckpt")
        return model.circuit.weights

    alone = fit(model(1), 6)
    assert_same(fit(qgnn.stack([model(0), model(1)]), 6)[1], alone, 1e-10)
    for other in (None, DRIFT | {"correlation_time": 1}):
        assert (fit(model(1, other), 6) - alone).abs().max() > 1e-6
    fit(model(1), 3)
    assert_same(fit(model(1), 6, ckpt_path=tmp_path / "last.ckpt", weights_only=True), alone, 0)


def circuit(inputs, weights, after=lambda gate: None):
    for wire in range(3):
        after(qml.RY(inputs[..., wire], wire))
    after(qml.CNOT([1, 0]))
    after(qml.CRX(weights, [1, 2]))
    return qml.probs(op=qml.X(0) @ qml.Y(1) @ qml.Z(2))


def joint(p, wires):
    words = [
        np.kron(*[gate.compute_matrix() for gate in (a, b)])
        for a in (qml.I, qml.X, qml.Y, qml.Z)
        for b in (qml.I, qml.X, qml.Y, qml.Z)
    ]
    qml.QubitChannel(
        [np.sqrt(p / 16 + (1 - p) * (k == 0)) * word.astype(complex) for k, word in enumerate(words)], wires
    )


@pytest.mark.parametrize("backend", ["fast", "pennylane"])
@pytest.mark.parametrize(
    ("rule", "after"),
    [
        (
            {"channel": "bit_flip", "beta": 0.05, "pairs": [[0, 1]]},
            lambda gate: gate.name == "CNOT" and [qml.BitFlip(0.1, wire) for wire in gate.wires],
        ),
        (
            {"channel": "joint_depolarizing", "p": 0.1},
            lambda gate: len(gate.wires) == 2 and joint(0.2, gate.wires),
        ),
        (
            {"channel": "over_rotation", "angle": 0.1, "axis": "Y"},
            lambda gate: [qml.RY(0.2, wire) for wire in gate.wires],
        ),
        (
            {"channel": "over_rotation", "angle": -0.1, "axis": "ZX", "gates": ["CNOT"]},
            lambda gate: gate.name == "CNOT" and qml.PauliRot(-0.2, "ZX", gate.wires),
        ),
        (
            {"channel": "zz_crosstalk", "angle": 0.1},
            lambda gate: len(gate.wires) == 2 and qml.IsingZZ(0.2, gate.wires),
        ),
        (
            {"channel": "zz_crosstalk", "angle": 0.1, "pairs": [[0, 2]], "gate_width": 2},
            lambda gate: len(gate.wires) == 2 and qml.IsingZZ(0.2, [0, 2]),
        ),
    ],
)
def test_rules_against_written_out_gates(rule, after, backend):
    inputs = samples(2, 3)
    layer = layer_of(
        lambda inputs, weights: circuit(inputs, weights),
        3,
        {"weights": ()},
        Noise(rules=[rule], scale=2),
        backend=backend,
    )
    expected = default_mixed(circuit, 3, inputs, {"weights": layer.weights, "after": after})
    assert_same_with_gradients(layer(inputs), expected, [inputs, layer.weights])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"drift": {"spread": 0.1}}, "spread and correlation_time"),
        ({"drift": DRIFT | {"spread": 3}}, "noise.drift.spread"),
        ({"rules": [{"channel": "zz_crosstalk", "angle": 0.1, "pairs": [0, 1]}]}, "pairs of wires"),
        ({"rules": [{"channel": "over_rotation", "angle": 0.1, "axis": "Q"}]}, "axis"),
        ({"rules": [{"channel": "zz_crosstalk", "angle": 0.1, "pairs": [[0, 5]]}]}, "the circuit lacks"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        layer_of(turns, 1, {}, Noise(**settings))(ZERO)


def test_a_kraus_rule_drifts_as_far_as_it_is_physical():
    flip = {"channel": "kraus", "operators": [np.sqrt(0.7) * np.eye(2), np.sqrt(0.3) * np.eye(2)[::-1]]}
    kraus, named = (
        layer_of(turns, 1, {}, Noise(**own, drift=DRIFT)).eval()
        for own in ({"rules": [flip]}, {"channel": "bit_flip", "beta": 0.3})
    )
    assert_same(kraus(ZERO), named(ZERO), 1e-8)
