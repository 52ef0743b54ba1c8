import numpy as np
import pennylane as qml
import pytest
import torch

from qgnn import InputError, Noise
from tests.layers import check_against_pennylane, layer_of, samples
from tests.oracle import assert_same, assert_same_with_gradients

BACKENDS = pytest.mark.parametrize("backend", ["fast", "pennylane"])


def circuit_with(after_first=lambda: None, after_second=lambda: None, after_pair=lambda: None):
    def circuit(inputs, weights):
        qml.RX(inputs[..., 0], "a")
        after_first()
        qml.RY(weights[0], "b")
        after_second()
        qml.CRY(weights[1], ["a", "b"])
        after_pair()
        return qml.probs(["a", "b"]), qml.expval(qml.X("b")), qml.expval(qml.Z("a") @ qml.Z("b"))

    return circuit


def check(noise, backend, **written):
    layer = layer_of(circuit_with(), ["a", "b"], {"weights": 2}, noise, backend=backend)
    check_against_pennylane(layer, circuit_with(**written), ["a", "b"], samples(3, 1), {})


@BACKENDS
def test_rules_by_gate_width_name_and_wire(backend):
    rules = [
        {"channel": "amplitude_damping", "beta": 0.1, "gate_width": 1},
        {"channel": "depolarizing", "beta": 0.2, "gate_width": 2, "wires": ["b"]},
        {"channel": "bit_flip", "beta": 0.3, "gates": ["RY"]},
    ]
    check(
        Noise(rules=rules),
        backend,
        after_first=lambda: qml.AmplitudeDamping(0.1, "a"),
        after_second=lambda: (qml.AmplitudeDamping(0.1, "b"), qml.BitFlip(0.3, "b")),
        after_pair=lambda: qml.DepolarizingChannel(0.2, "b"),
    )


@BACKENDS
def test_kraus_rules_on_one_and_two_wires(backend):
    one = [[[0.6, 0], [0, 0.6]], [[0, "-0.8j"], ["0.8j", 0]]]
    two = [0.8 * np.eye(4), 0.6 * qml.matrix(qml.X(0) @ qml.Z(1))]
    rules = [{"channel": "kraus", "operators": one, "gates": ["RX"]}, {"channel": "kraus", "operators": two}]
    check(
        Noise(**Noise(rules=rules).as_dict()),
        backend,
        after_first=lambda: qml.PauliError("Y", 0.64, "a"),
        after_pair=lambda: qml.PauliError("XZ", 0.36, ["a", "b"]),
    )


@BACKENDS
def test_a_pennylane_noise_model(backend):
    model = qml.NoiseModel({qml.noise.op_eq(qml.RX): qml.noise.partial_wires(qml.AmplitudeDamping, 0.3)})
    check(model, backend, after_first=lambda: qml.AmplitudeDamping(0.3, "a"))


@pytest.mark.parametrize("t2", [30, 80, 100])
def test_thermal_relaxation_follows_t1_and_t2(t2):
    def circuit(inputs):
        qml.RY(inputs[..., 0], 0)
        return [qml.expval(qml.X(0)), qml.expval(qml.Z(0))]

    noise, x = (
        Noise(rules=[{"channel": "thermal_relaxation", "t1": 50, "t2": t2, "gate_time": 10}]),
        samples(3, 1),
    )
    expected = torch.cat([x.sin() * np.exp(-10 / t2), 1 - (1 - x.cos()) * np.exp(-10 / 50)], 1)
    assert_same(layer_of(circuit, 1, {}, noise)(x), expected, 1e-12)


@BACKENDS
def test_readout_error_confuses_the_outcomes(backend):
    noise = Noise(readout_error={"a": [0.1, 0.3], "b": 0.05})
    ideal, inputs = layer_of(circuit_with(), ["a", "b"], {"weights": 2}, None), samples(3, 1)
    exact = ideal(inputs)
    confusion = torch.tensor(np.kron([[0.9, 0.3], [0.1, 0.7]], [[0.95, 0.05], [0.05, 0.95]]))
    read = exact[:, :4] @ confusion.T
    expected = torch.cat(
        [read, 0.9 * exact[:, 4:5], read @ torch.tensor([[1.0], [-1], [-1], [1]]).double()], 1
    )
    noisy = layer_of(circuit_with(), ["a", "b"], {"weights": 2}, noise, backend=backend)
    assert_same_with_gradients(noisy(inputs), expected, [inputs])


@pytest.mark.parametrize(
    "noise",
    [
        Noise(rules=[{"channel": "bit_flip", "beta": 0.1, "gates": ["CNOT"]}]),
        Noise(rules=[{"channel": "bit_flip", "beta": 0.1, "wires": [0]}]),
        Noise(readout_error={"c": 0.1}),
        qml.NoiseModel({qml.noise.op_eq(qml.RZ): qml.noise.partial_wires(qml.BitFlip, 0.3)}),
    ],
)
def test_noise_that_matches_nothing_is_an_error(noise):
    with pytest.raises(InputError, match=r"matches no gate|not measured"):
        layer_of(circuit_with(), ["a", "b"], {"weights": 2}, noise)(samples(1, 1))


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"channel": "bitflip"}, "noise.channel"),
        *[({"beta": beta}, "noise.beta") for beta in (-0.1, 1.1, float("nan"), "0.1", True)],
        ({"readout_error": [0.1, 2]}, "noise.readout_error"),
        ({"rate": 0.1}, "mapping of channel, beta"),
        ({"rules": [{"channel": "bit_flip", "betta": 0.1}]}, "needs beta"),
        ({"rules": [{"channel": "thermal_relaxation", "t1": 1, "t2": 3, "gate_time": 1}]}, "t2"),
        ({"rules": [{"channel": "kraus", "operators": [[[1, 0], [0, 0.5]]]}]}, "preserve the trace"),
        ({"rules": [{"channel": "kraus", "operators": [[1, 0], [0]]}]}, "matrices"),
    ],
)
def test_bad_settings_are_named(settings, named):
    with pytest.raises(InputError, match=named):
        Noise.of(settings)


@pytest.mark.parametrize("shots", [10, 1000])
def test_shots_have_the_exact_mean_and_a_variance_that_falls_as_one_over_shots(shots):
    repeats, x = 20_000, samples(1, 1)
    exact = layer_of(circuit_with(), ["a", "b"], {"weights": 2})(x)[0].detach()
    sampled = layer_of(circuit_with(), ["a", "b"], {"weights": 2}, shots=shots)(x.expand(repeats, 1)).detach()
    variance = torch.cat([exact[:4] * (1 - exact[:4]), 1 - exact[4:] ** 2]) / shots
    assert ((sampled.mean(0) - exact).abs() < 4 * (variance / repeats).sqrt()).all()
    torch.testing.assert_close(sampled.var(0), variance, rtol=0.08, atol=0)


def test_shots_are_seeded_and_keep_the_exact_gradient():
    first, second, other = (
        layer_of(circuit_with(), ["a", "b"], {"weights": 2}, shots=50, seed=s) for s in (1, 1, 2)
    )
    exact, x = layer_of(circuit_with(), ["a", "b"], {"weights": 2}), samples(4, 1)
    second.eval()(x)
    drawn = first(x)
    assert torch.equal(drawn, second.train()(x))
    assert not torch.equal(drawn, other(x))
    assert not torch.equal(drawn, first(x))
    assert_same(
        torch.autograd.grad(drawn[:, 1:].sum(), x)[0], torch.autograd.grad(exact(x)[:, 1:].sum(), x)[0]
    )
