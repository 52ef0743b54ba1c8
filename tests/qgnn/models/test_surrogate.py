import itertools

import numpy as np
import pennylane as qml
import pytest
import torch

import qgnn
from qgnn.models import surrogate_dimension
from tests.layers import samples
from tests.molecules import MIXED, batch_of
from tests.oracle import CHANNELS, assert_same


def small_circuit(inputs, weights):
    qml.RY(inputs[..., 0], 0)
    qml.RX(weights[0], 1)
    qml.CRY(weights[1], [0, 1])
    qml.RX(weights[2], 0)
    return qml.expval(qml.Z(0) @ qml.Z(1) + 0.5 * qml.X(0) + qml.I(0))


def with_variance(inputs, weights):
    qml.RY(inputs[..., 0] + weights[0], 0)
    return qml.var(qml.Z(0))


def model_of(circuit, noise, **settings):
    return qgnn.QuantumCircuitModel(
        f"{__file__}:{circuit}", {"weights": 3}, n_features=1, noise=noise, **settings
    )


def enumerated_orders(x, weights, channel, beta):
    """ψₘ by running every choice of locations on a density matrix."""
    tape = qml.tape.make_qscript(small_circuit)(x, weights)
    results = [[] for _ in range(6)]
    for chosen in itertools.product([False, True], repeat=5):
        state, choices = np.diag([1, 0, 0, 0]), iter(chosen)
        for gate in tape.operations:
            unitary = qml.matrix(gate, wire_order=[0, 1])
            state = unitary @ state @ unitary.conj().T
            for wire in gate.wires:
                if next(choices):
                    kraus = [
                        qml.math.expand_matrix(k, [wire], [0, 1])
                        for k in CHANNELS[channel](beta, 0).kraus_matrices()
                    ]
                    state = (sum(k @ state @ k.conj().T for k in kraus) - (1 - beta) * state) / beta
        results[sum(chosen)].append(np.trace(qml.matrix(tape.observables[0], wire_order=[0, 1]) @ state).real)
    return np.array([np.mean(values) for values in results])


@pytest.mark.parametrize("beta", [0.003, 0.3, 0.9])
@pytest.mark.parametrize("channel", CHANNELS)
def test_orders_and_losses_match_enumeration(channel, beta):
    model, x = model_of("small_circuit", qgnn.Noise(channel, beta)), samples(1, 1).detach()
    expected = enumerated_orders(x[0].numpy(), model.circuit.weights.detach().numpy(), channel, beta)
    orders = qgnn.noise_orders(model, x)
    assert_same(orders.values[:, 0], expected)
    p = qgnn.theory.order_weights(beta, 5)
    pairs = sum(
        p[m] * p[n] * (expected[m] - expected[n]) ** 2 for m, n in itertools.combinations(range(6), 2)
    )
    assert_same(torch.stack(orders.loss_terms(torch.ones(1))), [(p @ expected - 1) ** 2, pairs])


@pytest.mark.parametrize("beta", [0, 1e-4, 0.05, 0.5, 1])
@pytest.mark.parametrize(
    ("build", "inputs"),
    [
        (lambda beta: qgnn.QuantumRegressor(noise=qgnn.Noise("bit_flip", beta)), samples(3, 2).detach()),
        (lambda beta: qgnn.QuantumGNN(5, noise=qgnn.Noise("amplitude_damping", beta)), batch_of(*MIXED)),
        (
            lambda beta: qgnn.QuantumGNN(readout="local", noise=qgnn.Noise("depolarizing", beta)),
            batch_of(*MIXED),
        ),
    ],
)
def test_the_orders_sum_to_the_prediction_and_give_the_dimension(build, inputs, beta):
    model = build(beta)
    model.readout.start_at(3.0)
    orders, jacobian = qgnn.noise_orders(model, inputs, jacobians=True), qgnn.jacobian(model, inputs)
    assert_same(orders.prediction, model(inputs), 1e-10)
    assert_same((orders.weights[..., None] * orders.jacobians).sum(0), jacobian, 1e-10)
    by_autograd = torch.autograd.grad(orders.values[len(orders.values) // 2, 0], list(model.parameters()))
    assert_same(
        orders.jacobians[len(orders.values) // 2, 0], torch.cat([part.flatten() for part in by_autograd])
    )

    a = torch.einsum("ms,msi,msj->ij", orders.weights, orders.jacobians, orders.jacobians) / len(jacobian)
    b, ridge = jacobian.T @ jacobian / len(jacobian), 1e-4 * torch.eye(len(a), dtype=torch.float64)
    assert surrogate_dimension(model, inputs) == pytest.approx(
        torch.linalg.solve(a + ridge, b).trace().item(), abs=1e-8
    )
    lost = torch.linalg.solve(b + ridge, b).trace().item() - surrogate_dimension(model, inputs)
    # With a single order, or no gradient left, there is nothing to mix.
    if beta in (0, 1) or jacobian.abs().max() < 1e-12:
        assert abs(lost) < 1e-8
    else:
        assert lost > 1e-6


def test_the_training_loss_is_the_surrogate_for_each_member():
    models = [model_of("small_circuit", {"beta": beta}, loss="surrogate", seed=3) for beta in (0.1, 0.3)]
    x, y, stacked = samples(4, 1).detach(), samples(4, seed=1).detach(), qgnn.stack(models)
    step = stacked.training_step((x, y), 0)
    step["loss"].backward()
    for member, model in enumerate(models):
        loss = qgnn.noise_orders(model, x).loss(y)
        assert_same(step["member_losses"][member], loss)
        assert_same(stacked.circuit.weights.grad[member], torch.autograd.grad(loss, model.circuit.weights)[0])


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: qgnn.QuantumGNN(readout="mlp", loss="surrogate"), "linear"),
        (
            lambda: qgnn.QuantumRegressor(noise={"readout_error": 0.1}, loss="surrogate"),
            "one channel at one rate",
        ),
        (lambda: qgnn.noise_orders(model_of("with_variance", {"beta": 0.1}), samples(1, 1)), "not var"),
    ],
)
def test_what_the_surrogate_does_not_describe_is_refused(attempt, cause):
    with pytest.raises(qgnn.InputError, match=cause):
        attempt()
