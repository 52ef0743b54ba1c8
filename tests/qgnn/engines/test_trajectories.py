"""Sampled noise against the exact engine: within its standard error, and without bias."""

import numpy as np
import pennylane as qml
import pytest
import torch

import qgnn
from qgnn import InputError, Noise
from qgnn.engines.statevector.unravelling import sparse_kraus, unravelled
from qgnn.noise import CHANNELS, rate_channels
from qgnn.noise.hardware import GateError, matrix_of
from qgnn.noise.maps import transfer_matrix
from qgnn.noise.stack import StackNoise
from tests.devices import props
from tests.layers import layer_of, samples
from tests.oracle import assert_same, assert_same_with_gradients

LEAK = [np.diag([1, 1, 1, 0.8]).tolist(), (0.6 * np.eye(4, k=3)).tolist()]
RULES = [
    {"channel": "joint_depolarizing", "p": 0.1},
    {"channel": "thermal_relaxation", "t1": 50, "t2": 60, "gate_time": 2, "wires": [1]},
    {"channel": "over_rotation", "angle": 0.2, "axis": "X"},
    {"channel": "zz_crosstalk", "angle": 0.2, "pairs": [[0, 2]]},
    {"channel": "kraus", "operators": LEAK, "gates": ["CRY"]},
]
NOISES = {name: Noise(name, 0.05) for name in rate_channels()} | {
    "weak damping": Noise("amplitude_damping", 0.001),
    "rules": Noise(rules=RULES, readout_error=[0.02, 0.1]),
    "device": Noise(calibration=props("manila"), scale=4),
    "drift": Noise("bit_flip", 0.04, drift={"spread": 0.2, "correlation_time": 3}),
    "drifting damping": Noise("amplitude_damping", 0.1, drift={"spread": 0.5, "correlation_time": 3}),
    "protected": Noise("bit_flip", 0.1, protected=["layer1/RY/0/beta/1"]),
}


def circuit(inputs, weights):
    for wire in range(3):
        qml.RY(inputs[..., wire] + weights[wire], wire)
    qml.CNOT([0, 1])
    qml.GeneralizedAmplitudeDamping(0.2, 0.3, 1)
    qml.CRY(3 * weights[3], [1, 2])
    qml.IsingXX(weights[4], [2, 0])
    return [qml.expval(qml.X(0) @ qml.Z(1)), qml.probs([2, 1])]


def layer_with(noise, trajectories=None, **options):
    return layer_of(circuit, 3, {"weights": 5}, noise, trajectories=trajectories, **options)


def assert_within_error(estimates, exact):
    error = estimates.std(0) / len(estimates) ** 0.5
    assert ((estimates.mean(0) - exact).abs() <= 4.5 * error + 1e-12).all()
    assert error.max() < 0.01


@pytest.mark.parametrize("beta", [1e-6, 0.1, 0.9])
@pytest.mark.parametrize("name", [*rate_channels(), "device"])
def test_the_draws_average_to_the_channel_and_can_be_undone(name, beta):
    device = GateError(beta / 2, beta, (3, 4, 5, 2))
    matrix = matrix_of(device, 1) if name == "device" else CHANNELS[name].matrix(beta)
    chances, operators = unravelled(sparse_kraus(matrix))
    np.testing.assert_allclose(transfer_matrix(operators * chances[:, None, None] ** 0.5), matrix, atol=1e-12)
    assert np.linalg.cond(operators).max() < 1e3


@pytest.mark.parametrize("noise", NOISES.values(), ids=NOISES)
def test_values_and_gradients_are_unbiased(noise):
    inputs, direction = samples(1, 3), torch.tensor([1.0, -2, 0.5, 1, 3], dtype=torch.float64)
    results = []
    for layer, seen in ((layer_with(noise), inputs), (layer_with(noise, 250), inputs.repeat(200, 1))):
        outputs = layer.eval()(seen)
        results.append(
            torch.cat([outputs, *torch.autograd.grad((outputs @ direction).sum(), seen)], 1).detach()
        )
    assert_within_error(results[1], results[0][0])
    assert results[1].std(0).min() > 0


def test_the_gradient_of_a_squared_error_is_unbiased_at_one_trajectory():
    """With one set of draws for both factors it would be that of the mean of cos²θ, which no flip changes."""

    def turn(inputs):
        qml.RX(inputs[..., 0], 0)
        return qml.expval(qml.Z(0))

    inputs = torch.full((40_000, 1), 0.7, dtype=torch.float64, requires_grad=True)
    layer_of(turn, 1, {}, Noise("bit_flip", 0.25), trajectories=1)(inputs).square().sum().backward()
    assert_within_error(inputs.grad, -0.25 * np.sin(1.4))


def test_draws_follow_the_seed_and_resume():
    inputs, (first, same, other) = (
        samples(3, 3),
        (layer_with(NOISES["rules"], 5, seed=seed) for seed in (1, 1, 2)),
    )
    with torch.no_grad():
        same(inputs)  # Evaluating leaves training's draws alone.
    outputs = first(inputs)
    assert torch.equal(outputs, same(inputs)) and not torch.equal(outputs, other(inputs))
    resumed = layer_with(NOISES["rules"], 5, seed=1)
    resumed.load_state_dict(first.state_dict())
    assert torch.equal(resumed(inputs), later := first(inputs)) and not torch.equal(later, outputs)


@pytest.mark.parametrize("name", ["amplitude_damping", "weak damping", "rules"])
def test_torch_threads_and_blocks_give_the_same_trajectories(name, small_blocks):
    def wide(inputs, weights):
        qml.StronglyEntanglingLayers(weights.reshape(1, 1, 5)[..., :3].expand(2, 7, 3), range(7))
        return circuit(inputs, weights)

    inputs, layers = (
        samples(5, 3),
        [layer_of(wide, 7, {"weights": 5}, NOISES[name], trajectories=3) for _ in range(3)],
    )
    for layer in layers:
        layer.weights = layers[0].weights
    on_torch, _ = torch.func.vjp(layers[0], inputs)
    assert_same_with_gradients(layers[1](inputs), on_torch, [layers[0].weights])
    threads = torch.get_num_threads()
    try:
        torch.set_num_threads(2)
        assert_same(layers[2](inputs), on_torch)
    finally:
        torch.set_num_threads(threads)


def test_members_of_a_stack_draw_as_they_do_alone():
    noises = [Noise("amplitude_damping", beta) for beta in (0.1, 0.05, 0.001)]

    def outputs(members):
        layer, noise = layer_with(None, 6), StackNoise.of([noises[member] for member in members])
        layer.hand_to_model(noise, members)
        return layer.evaluate({"weights": layer.weights.expand(len(members), -1)}, samples(4, 3), None, noise)

    assert_same(outputs([0, 1, 2]), torch.cat([outputs([member]) for member in range(3)]))


def test_slopes_stay_exact():
    exact, sampled = (
        qgnn.noise_jacobian(layer_with(NOISES["rules"], count), samples(2, 3)) for count in (None, 2)
    )
    assert torch.equal(exact, sampled)


@pytest.mark.parametrize(
    ("noise", "options", "message"),
    [
        (Noise("amplitude_damping", 1), {"trajectories": 2}, "erases a wire"),
        (None, {"trajectories": 0}, "trajectories must be"),
        (None, {"trajectories": 2, "backend": "pennylane"}, "need backend"),
    ],
)
def test_what_cannot_be_sampled_is_refused(noise, options, message):
    with pytest.raises(InputError, match=message):
        layer_with(noise, **options)(samples(1, 3))


@pytest.mark.parametrize("beta", [0.3, 0.9, 0.9999])
def test_undoing_strong_damping_does_not_spoil_the_gradient(beta):
    """The torch executor stores its states, and undoes nothing."""

    def deep(inputs):
        for step in range(100):
            qml.RX(inputs[..., step % 2], 0)
            if step > 80:
                qml.CRY(inputs[..., 1], [0, 1])
        return qml.expval(qml.Z(0) @ qml.Z(1))

    inputs = samples(3, 2)
    ours, other = (layer_of(deep, 2, {}, Noise("amplitude_damping", beta), trajectories=8) for _ in range(2))
    expected = torch.func.grad(lambda given: other(given).sum())(inputs)
    assert_same(torch.autograd.grad(ours(inputs).sum(), inputs)[0], expected, 1e-7)


def test_a_variance_is_refused():
    with pytest.raises(InputError, match="bias var"):
        layer_of(lambda inputs: (qml.RX(inputs[..., 0], 0), qml.var(qml.Z(0)))[1], 1, {}, trajectories=2)(
            samples(1, 1)
        )


def test_the_gradient_of_a_models_head_is_unbiased():
    inputs, gradients = samples(1, 2).detach().expand(20_000, -1), []
    for count in (None, 1):
        model = qgnn.HybridNetwork(n_features=2, n_qubits=2, n_layers=1, noise=Noise("bit_flip", 0.1))
        model.circuit.trajectories = count
        model.training_step((inputs, torch.zeros(len(inputs), dtype=torch.float64)), 0)["loss"].backward()
        gradients.append(torch.cat([weight.grad.flatten() for weight in model.readout.parameters()]))
    assert_same(*gradients, 0.02)


@pytest.mark.parametrize(
    ("noise", "depth"),
    [
        (Noise("amplitude_damping", 0.2), 6),
        (Noise("amplitude_damping", 0.9), 25),
        (Noise(calibration=props("manila"), scale=8), 3),
    ],
)
def test_strong_damping_keeps_every_trajectory_a_state_and_has_no_bias(noise, depth):
    def deep(inputs, weights):
        qml.StronglyEntanglingLayers(weights[:-1], range(3))
        qml.AngleEmbedding(inputs, range(3))
        qml.StronglyEntanglingLayers(weights[-1:], range(3))
        return qml.probs(range(3))

    inputs, results = samples(1, 3), []
    for count, seen in ((None, inputs), (1, inputs.repeat(8000, 1))):
        outputs = layer_of(deep, 3, {"weights": (depth, 3, 3)}, noise, trajectories=count)(seen)
        results.append(torch.cat([outputs, *torch.autograd.grad(outputs[:, 0].sum(), seen)], 1).detach())
    assert_same(results[1][:, :8].sum(1), np.ones(8000))
    assert_within_error(results[1], results[0][0])
