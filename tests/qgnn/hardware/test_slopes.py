"""Each location's slope, against finite differences."""

from dataclasses import replace

import numpy as np
import pennylane as qml
import pytest
import torch

import qgnn
from qgnn import InputError, Noise
from qgnn.models import location_chances
from tests.devices import props
from tests.layers import layer_of, samples
from tests.molecules import MIXED, batch_of
from tests.oracle import assert_same, default_mixed

RULES = [
    {"channel": "joint_depolarizing", "p": 0.03},
    {"channel": "thermal_relaxation", "t1": 50, "t2": 60, "gate_time": 2, "wires": [1]},
    {"channel": "over_rotation", "angle": 0.05, "axis": "X", "gates": ["RY"]},
    {"channel": "zz_crosstalk", "angle": 0.1, "pairs": [[0, 1]]},
]
NOISES = {
    "uniform": Noise("amplitude_damping", 0.02),
    "rules": Noise("bit_flip", 0.01, RULES, [0.01, 0.03], scale=0.7),
    "device": Noise(calibration=props("manila"), scale=2),
    "drifting": Noise("depolarizing", 0.01, drift={"spread": 0.3, "correlation_time": 5}),
}
MODELS = {
    "regressor": (lambda noise: qgnn.QuantumRegressor(n_layers=2, noise=noise), samples(3, 2).detach()),
    "gnn": (lambda noise: qgnn.QuantumGNN(n_qubits=5, noise=noise), batch_of(*MIXED[:3])),
    "pooled": (lambda noise: qgnn.QuantumGNN(readout="pooled", noise=noise), batch_of(*MIXED[:3])),
}


def by_scale(make, noise, inputs):
    up, down = (make(replace(noise, scale=noise.scale * (1 + step)))(inputs) for step in (1e-5, -1e-5))
    return (up - down).detach() / 2e-5


@pytest.mark.parametrize("noise", NOISES.values(), ids=NOISES)
@pytest.mark.parametrize(("make", "inputs"), MODELS.values(), ids=MODELS)
def test_slopes_sum_to_the_derivative_by_the_scale(make, inputs, noise):
    jacobian = qgnn.noise_jacobian(make(noise), inputs)
    assert jacobian.shape == (3, len(qgnn.noise_locations(make(noise), inputs)))
    assert_same(jacobian.sum(1), by_scale(make, noise, inputs), 1e-8)


@pytest.mark.parametrize("name", ["rules", "device"])
def test_each_slope_is_that_of_its_location_alone(name):
    """With every other location protected, the scale acts on one."""
    make, inputs = MODELS["regressor"]
    labels = [*map(str, qgnn.noise_locations(make(NOISES[name]), inputs))]
    for label in np.random.default_rng(0).choice(labels, 6, replace=False):
        noise = replace(NOISES[name], protected=[other for other in labels if other != label])
        assert_same(
            qgnn.noise_jacobian(make(noise), inputs)[:, labels.index(label)],
            by_scale(make, noise, inputs),
            1e-8,
        )


def test_slopes_are_pennylanes_by_each_rate():
    def gates(inputs, weights):
        return qml.RY(inputs[..., 0], 0), qml.CRX(weights, [0, 1]), qml.H(0)

    def plain(inputs, weights):
        gates(inputs, weights)
        return qml.probs([0, 1])

    def written_out(inputs, weights, factors):
        with qml.QueuingManager.stop_recording():
            operations, rates = gates(inputs, weights), iter(0.1 * factors)
        for gate in operations:
            qml.apply(gate)
            for wire in gate.wires:
                qml.AmplitudeDamping(next(rates), wire)
        return qml.probs([0, 1])

    layer, inputs = layer_of(plain, 2, {"weights": ()}, Noise("amplitude_damping", 0.1)), samples(2, 1)
    expected = torch.autograd.functional.jacobian(
        lambda factors: default_mixed(written_out, 2, inputs, {"weights": layer.weights, "factors": factors}),
        torch.ones(4, dtype=torch.float64),
    )
    assert_same(qgnn.noise_jacobian(layer, inputs), expected)
    assert [*map(str, qgnn.noise_locations(layer, inputs))] == [
        "layer1/RY/0/beta/1",
        "layer1/CRX/0/beta/1",
        "layer1/CRX/1/beta/1",
        "layer2/Hadamard/0/beta/1",
    ]


def test_a_network_that_runs_its_layer_on_patches():
    def make(noise):
        def circuit(inputs):
            qml.RX(inputs[..., 0], 0)
            return qml.expval(qml.Z(0))

        torch.manual_seed(0)
        return torch.nn.Sequential(
            layer_of(circuit, 1, {}, noise), torch.nn.Linear(4, 1), torch.nn.Flatten(0)
        ).double()

    noise, inputs = Noise("bit_flip", 0.1), samples(3, 4, 1)
    assert_same(qgnn.noise_jacobian(make(noise), inputs)[:, 0], by_scale(make, noise, inputs), 1e-8)


@pytest.mark.parametrize("name", ["uniform", "device"])
def test_protection_removes_a_locations_noise_and_stacks(name):
    make, inputs = MODELS["regressor"]
    labels = [*map(str, qgnn.noise_locations(make(NOISES[name]), inputs))]
    noises = [replace(NOISES[name], protected=chosen) for chosen in ([], labels, labels[::3])]
    none, every, some = qgnn.stack([*map(make, noises)])(inputs)
    assert_same(none, make(NOISES[name])(inputs))
    assert_same(every, make(None)(inputs))
    assert_same(some, qgnn.QuantumRegressor(n_layers=2, noise=noises[2], backend="pennylane")(inputs))
    with pytest.raises(InputError, match="no noisy location"):
        make(replace(NOISES[name], protected=["layer1/RX/9/beta/1"]))(inputs)


def test_error_probabilities():
    def circuit(inputs):
        qml.CNOT([0, 1])
        return qml.expval(qml.Z(0))

    noise = Noise("phase_damping", 0.1, [RULES[0]], [0.01, 0.03], scale=2)
    found = location_chances(layer_of(circuit, 2, {}, noise), samples(1, 1))
    chances = [chance for _, chance in found.values()]
    np.testing.assert_allclose(chances, [0.2, 0.2, 0.06 * 15 / 16, 0.04])


def test_each_layer_of_a_network_has_its_own_columns():
    def circuit(inputs):
        qml.RX(inputs[..., 0], 0)
        return [qml.expval(qml.Z(0))]

    network = torch.nn.Sequential(*[layer_of(circuit, 1, {}, Noise("bit_flip", beta)) for beta in (0.1, 0.2)])
    inputs = samples(3, 1).detach()
    inner = 0.8 * inputs.cos()
    assert_same(
        qgnn.noise_jacobian(network, inputs),
        torch.cat([0.12 * inner.sin() * inputs.cos(), -0.4 * inner.cos()], 1),
    )
    assert [site.module for site in qgnn.noise_locations(network, inputs)] == ["0", "1"]


def test_protection_is_no_error_where_a_sweep_has_no_noise():
    make, inputs = MODELS["regressor"]
    assert_same(make(Noise(protected=["layer1/RX/0/beta/1"]))(inputs), make(None)(inputs))
