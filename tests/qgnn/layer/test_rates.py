"""Rates are inputs of a job: they need no new plan, they stack, they scale, and they have a derivative."""

from dataclasses import replace

import numpy as np
import pennylane as qml
import pytest
import torch

import qgnn
from qgnn import InputError, Noise
from qgnn.engines.choosing import PAULI
from qgnn.noise import CHANNELS, Channel
from qgnn.noise.stack import StackNoise
from tests.layers import layer_of, samples
from tests.molecules import MIXED, batch_of
from tests.oracle import assert_same, assert_same_with_gradients, default_mixed

FLIP = [[[0.6, 0], [0, 0.6]], [[0, 0.8], [0.8, 0]]]


def circuit(inputs, weights):
    qml.RX(inputs[..., 0], 0)
    qml.RY(weights[0], 1)
    qml.CRY(weights[1], [0, 1])
    return [qml.probs([0, 1]), qml.expval(qml.X(1))]


def device_like(factor, **settings):
    rules = [
        {"channel": "depolarizing", "beta": 0.02 * factor, "gate_width": 2},
        {"channel": "thermal_relaxation", "t1": 50, "t2": 60, "gate_time": 2 * factor, "wires": [1]},
    ]
    return Noise("amplitude_damping", 0.01 * factor, rules, [0.01 * factor, 0.03 * factor], **settings)


MODELS = pytest.mark.parametrize(
    ("kind", "inputs"),
    [
        (lambda **given: qgnn.QuantumRegressor(n_layers=2, **given), samples(3, 2)),
        (lambda **given: qgnn.QuantumGNN(n_qubits=5, **given), batch_of(*MIXED[:3])),
        (lambda **given: qgnn.QuantumGNN(readout="local", basis="X", **given), batch_of(*MIXED[:3])),
    ],
    ids=["regressor", "gnn", "local gnn"],
)


@MODELS
def test_a_new_rate_needs_no_new_plan(kind, inputs, mocker):
    model, expected = kind(noise=device_like(1)), kind(noise=device_like(1.7), backend="pennylane")(inputs)
    model(inputs)
    prepare = mocker.spy(PAULI, "prepare")
    model.noise = device_like(1.7)
    assert_same(model(inputs), expected)
    assert not prepare.called


@MODELS
def test_models_that_differ_in_any_rate_stack(kind, inputs):
    noises = [
        device_like(0),
        device_like(1),
        device_like(2, scale=0.3),
        replace(device_like(1), readout_error=None),
    ]
    models = [kind(noise=noise, seed=seed) for seed, noise in enumerate(noises)]
    assert_same(qgnn.stack(models)(inputs), torch.stack([model(inputs) for model in models]), 1e-12)


def test_models_whose_rules_act_elsewhere_do_not_stack():
    with pytest.raises(InputError, match="where"):
        qgnn.stack([qgnn.QuantumRegressor(noise=noise) for noise in (device_like(1), Noise())])


@pytest.mark.parametrize("scale", [0, 0.5, 3])
@pytest.mark.parametrize("backend", ["fast", "pennylane"])
def test_scale_multiplies_rates_times_and_readout_errors(scale, backend):
    scaled, written = (
        layer_of(circuit, 2, {"weights": 2}, noise, backend=backend)(samples(2, 1))
        for noise in (device_like(1, scale=scale), device_like(scale) if scale else None)
    )
    assert_same(scaled, written, 1e-12)


def test_scale_multiplies_the_error_of_a_kraus_rule():
    kraus = Noise(rules=[{"channel": "kraus", "operators": FLIP}], scale=0.25)
    assert_same(
        *(layer_of(circuit, 2, {"weights": 2}, n)(samples(2, 1)) for n in (kraus, Noise("bit_flip", 0.16)))
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"beta": 0.6, "scale": 2},
        {"readout_error": 0.6, "scale": 2},
        {"rules": [{"channel": "kraus", "operators": FLIP}], "scale": 2},
        {"scale": -1},
    ],
)
def test_a_scale_that_makes_noise_unphysical_is_refused(settings):
    with pytest.raises(InputError, match=r"noise\.scale"):
        Noise(**settings)


@pytest.mark.parametrize("several", [False, True])
def test_the_derivative_by_a_rate_is_pennylanes(several):
    def measured(inputs, weights):
        probabilities, mean = circuit(inputs, weights)
        qml.QueuingManager.remove(mean if several else probabilities)
        return probabilities if several else mean

    layer, inputs, beta = layer_of(measured, 2, {"weights": 2}), samples(3, 1), samples(1)[0] / 5
    noise = StackNoise.of([Noise("amplitude_damping", beta.item())])
    rates = torch.stack([(1 - beta).sqrt(), beta, 1 - beta])[None]
    assert_same(rates, noise.rates)
    ours = layer.evaluate(layer.qnode_weights, inputs, None, replace(noise, rates=rates))[0]
    expected = default_mixed(measured, 2, inputs, layer.qnode_weights, "amplitude_damping", beta)
    assert_same_with_gradients(ours, expected, [beta, layer.weights])


@pytest.fixture
def phase_flip():
    class PhaseFlip(Channel, name="phase_flip"):
        def matrix(self, beta):
            return np.diag([1, 1 - 2 * beta, 1 - 2 * beta, 1])

    yield
    del CHANNELS["phase_flip"]


@pytest.mark.parametrize("backend", ["fast", "pennylane"])
def test_a_channel_added_from_outside_the_package(phase_flip, backend):
    # Phase damping at 1 − (1 − 2β)² is the same channel.
    ours, same = (
        qgnn.QuantumRegressor(n_layers=2, noise=noise, backend=backend)
        for noise in (Noise("phase_flip", 0.1), Noise("phase_damping", 0.36))
    )
    inputs = samples(2, 2)
    assert_same(ours(inputs), same(inputs))
    assert_same(qgnn.noise_orders(ours, inputs).prediction, same(inputs))
    assert_same(qgnn.stack([ours, same])(inputs), same(inputs).expand(2, -1))
