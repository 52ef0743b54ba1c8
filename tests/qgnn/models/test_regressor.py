import numpy as np
import pennylane as qml
import pytest
import torch

import qgnn
from datamodules import DiabetesDataModule
from tests.layers import samples
from tests.oracle import CHANNELS, assert_same, assert_same_with_gradients, default_mixed, reference_values

REFERENCE = reference_values("diabetes")


def papers_circuit(x, weights):
    for w in weights:
        qml.RX(x[0], 0)
        qml.RX(x[1], 2)
        for i in range(4):
            qml.IsingXX(w[i], [i, (i + 1) % 4])
        for i in range(4):
            qml.RY(w[4 + i], i)
    return qml.expval(qml.Z(0) @ qml.Z(1) @ qml.Z(2) @ qml.Z(3))


@pytest.mark.parametrize(
    "case", REFERENCE["at_initial_theta"], ids=lambda case: f"{case['channel']}-{case['beta']}"
)
def test_reference_values(case):
    train = DiabetesDataModule().samples("train")
    model = qgnn.QuantumRegressor(noise=qgnn.Noise(case["channel"], case["beta"]))
    (theta,) = model.parameters()
    assert_same(theta.flatten(), REFERENCE["theta_of_seed_0"], 1e-12)
    assert set(model.noisy_locations(train.inputs)) == {126}

    predictions = model(train.inputs)
    (predictions - train.targets).square().mean().backward()
    assert_same(predictions, case["train_predictions"])
    assert_same(theta.grad.flatten(), case["loss_gradient"])
    jacobian = qgnn.jacobian(model, train.inputs)
    eigenvalues = torch.linalg.svdvals(jacobian) ** 2 / 40
    assert_same(jacobian.square().mean(0).sqrt(), case["gamma"])
    assert_same((eigenvalues / (eigenvalues + 1e-4)).sum(), case["d_eff"])
    if "d_eff_surrogate" in case:
        assert_same(
            qgnn.noise_orders(model, train.inputs[:1]).values[:5, 0], case["psi_0_to_4_of_first_sample"]
        )
        assert qgnn.models.surrogate_dimension(model, train.inputs) == pytest.approx(
            case["d_eff_surrogate"], abs=1e-9
        )


@pytest.mark.parametrize(("channel", "batch"), list(zip(CHANNELS, (1, 2, 3, 16), strict=True)))
def test_random_parameters_match_default_mixed(channel, batch):
    beta, x = np.random.default_rng(batch).uniform(0, 0.2), 3 * samples(batch, 2)
    model = qgnn.QuantumRegressor(n_layers=2, noise=qgnn.Noise(channel, beta), seed=batch)
    expected = default_mixed(papers_circuit, 4, x, model.circuit.qnode_weights, channel, beta)[:, 0]
    assert_same_with_gradients(model(x), expected, [x, *model.parameters()])


@pytest.mark.parametrize("beta", [0, 0.5, 1])
@pytest.mark.parametrize("channel", CHANNELS)
def test_the_ends_of_the_range_have_finite_gradients(channel, beta):
    model, x = qgnn.QuantumRegressor(noise=qgnn.Noise(channel, beta)), samples(3, 2)
    model(x).sum().backward()
    assert model.circuit.weights.grad.isfinite().all() and x.grad.isfinite().all()


@pytest.mark.parametrize(("features", "beta"), [(1, 0), (2, 0.02), (10, 0.01)])
def test_backends_agree_and_every_feature_matters_on_its_own(features, beta):
    fast, slow = (
        qgnn.QuantumRegressor(features, n_layers=2, noise={"beta": beta}, backend=name)
        for name in ("fast", "pennylane")
    )
    x = samples(12, features)
    assert_same_with_gradients(fast(x), slow(x), [x])
    assert torch.linalg.matrix_rank(torch.autograd.grad(fast(x).sum(), x)[0]) == features


def test_data_that_does_not_fit_is_refused():
    with pytest.raises(qgnn.InputError, match="n_features is 3, but the data has 2"):
        qgnn.QuantumRegressor(n_features=3).adapt(DiabetesDataModule())
    with pytest.raises(qgnn.InputError, match="takes molecules"):
        qgnn.QuantumGNN().adapt(DiabetesDataModule())
