"""qgnn.mixed against default.mixed, and against closed forms where that has no answer."""

import numpy as np
import pennylane as qml
import pytest

from tests.mixed import ANGLES, LABELS, MEASUREMENTS, assert_agree, both, gates, gradient, scalar, taken_whole

pytestmark = pytest.mark.usefixtures("only_our_simulator")


@pytest.mark.parametrize("interface", ["numpy", "torch", "autograd"])
@pytest.mark.parametrize("name", MEASUREMENTS)
def test_values_and_gradients(name, interface):
    def circuit(x):
        gates(x)
        return MEASUREMENTS[name]()

    assert_agree(both(circuit, LABELS), ANGLES, interface)


@pytest.mark.parametrize("interface", ["numpy", "torch", "autograd"])
@pytest.mark.parametrize("batch", [1, 3])
def test_batches_keep_their_axis(batch, interface):
    def circuit(x):
        gates([x[:, 0], x[0, 0], x[0, 1], x[:, 2], 0.4, x[:, 3]])
        return MEASUREMENTS["several"]()

    assert_agree(both(circuit), np.random.default_rng(1).normal(size=(batch, 4)), interface)


@pytest.mark.parametrize("labels", [[1, 0, 2], [1, 2, 0], ["b", "a", 7]])
@pytest.mark.parametrize("measurement", [qml.state, qml.probs])
def test_a_device_without_wires_orders_them_as_default_mixed(labels, measurement):
    def circuit(x):
        qml.RX(x[0], labels[0])
        qml.RY(x[1], labels[1])
        return measurement(), qml.expval(qml.Z(labels[2]))

    assert_agree(both(circuit), ANGLES, "numpy")


@pytest.mark.parametrize("interface", ["torch", "autograd"])
def test_noisy_templates(interface):
    def circuit(x):
        qml.AngleEmbedding(x[:2, 0], range(3))
        qml.StronglyEntanglingLayers(x, range(3))
        return tuple(qml.expval(qml.Z(wire)) for wire in range(3))

    noisy = [qml.noise.insert(qnode, qml.PhaseDamping, 0.03) for qnode in both(circuit, 3)]
    assert_agree(noisy, np.random.default_rng(2).normal(size=(2, 3, 3)), interface)


def test_mid_circuit_measurements():
    def circuit(x):
        qml.RX(x[0], 0)
        outcome = qml.measure(0, reset=True)
        qml.cond(outcome, qml.RY)(x[1], 1)
        qml.RX(x[2], 0)
        return qml.expval(qml.Z(1)), qml.expval(outcome), qml.probs(op=outcome), qml.var(qml.Y(0))

    ours, theirs = both(circuit)
    assert_agree((ours, theirs), ANGLES, "numpy")
    # default.mixed's own gradient is NaN here.
    slope = [
        (scalar(theirs(ANGLES + step)) - scalar(theirs(ANGLES - step))) / 2e-5 for step in 1e-5 * np.eye(6)
    ]
    for interface in ("torch", "autograd"):
        np.testing.assert_allclose(gradient(ours, ANGLES, interface), slope, atol=1e-8)


def test_a_shallow_circuit_too_wide_for_a_density_matrix():
    @qml.qnode(qml.device("qgnn.mixed", wires=40))
    def chain(x):
        qml.RY(x, 0)
        for wire in range(39):
            qml.CNOT([wire, wire + 1])
            qml.BitFlip(0.01, wire + 1)
        return qml.expval(qml.Z(39)), qml.purity([39])

    z = np.cos(0.3) * 0.98**39
    assert chain(0.3) == pytest.approx((z, (1 + z**2) / 2))


@pytest.mark.parametrize("interface", ["numpy", "torch", "autograd"])
def test_what_is_left_undecomposed(interface):
    circuits = both(lambda x: (taken_whole(x), qml.probs([3, 0]))[1], 4)
    assert_agree(circuits, np.random.default_rng(3).normal(size=(2, 4, 3)), interface)
