"""What qgnn.mixed leaves to PennyLane's simulator."""

import logging

import numpy as np
import pennylane as qml
import pytest

from tests.mixed import (
    ANGLES,
    LABELS,
    MEASUREMENTS,
    UNITARY,
    assert_agree,
    assert_same,
    both,
    gates,
    scalar,
    taken_whole,
)


def test_snapshots():
    def circuit(x):
        qml.RX(x[0], 0)
        qml.Snapshot("before")
        qml.AmplitudeDamping(0.2, 0)
        qml.Snapshot("after", qml.expval(qml.Z(0)))
        return qml.expval(qml.Y(0))

    assert_agree([qml.snapshots(qnode) for qnode in both(circuit, 1)], ANGLES, "numpy")
    assert_agree(both(circuit, 1), ANGLES, "numpy")


@pytest.mark.parametrize("interface", ["numpy", "torch", "autograd"])
def test_a_wide_matrix_and_the_logged_reason(interface, caplog):
    def circuit(x):
        gates(x)
        qml.QubitUnitary(np.kron(UNITARY, UNITARY), LABELS)
        return MEASUREMENTS["several"]()

    with caplog.at_level(logging.INFO, "qgnn.device"):
        assert_agree(both(circuit), ANGLES, interface)
    assert "QubitUnitary on more than 3 wires" in caplog.text


def test_a_density_matrix_that_replaces_a_used_wire():
    def circuit(x):
        gates(x)
        qml.QubitDensityMatrix(np.diag([0.3, 0.7]), 2)
        return qml.density_matrix([2, 0])

    assert_agree(both(circuit), ANGLES, "numpy")


def test_trainable_thermal_relaxation():
    def circuit(x):
        gates(x)
        qml.ThermalRelaxationError(x[0], 1.2, 1.3, x[1], 0)
        return qml.expval(qml.Z(0))

    assert_agree(both(circuit), ANGLES, "autograd")


def test_jax():
    jax = pytest.importorskip("jax")

    def circuit(x):
        gates(x)
        return MEASUREMENTS["several"]()

    ours, theirs = (
        jax.jit(jax.value_and_grad(lambda x, qnode=qnode: scalar(qnode(x)))) for qnode in both(circuit)
    )
    assert_same(ours(jax.numpy.array(ANGLES)), theirs(jax.numpy.array(ANGLES)), 1e-5)


def test_what_the_device_left_undecomposed_is_decomposed_for_pennylane():
    def circuit(x):
        taken_whole(x)
        qml.QubitUnitary(np.kron(UNITARY, UNITARY), range(4))
        return qml.probs([3, 0])

    assert_agree(both(circuit, 4), np.random.default_rng(3).normal(size=(2, 4, 3)), "torch")
