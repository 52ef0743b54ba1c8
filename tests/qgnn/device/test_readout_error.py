"""``readout_prob`` on qgnn.mixed."""

import numpy as np
import pennylane as qml
import pytest

from qgnn import InputError


@pytest.mark.parametrize("chance", [0.1, 1])
@pytest.mark.parametrize("route", ["words", "state", "samples", "pennylane"])
def test_readout_error_flips_each_bit_in_the_measured_basis(route, chance):
    @qml.qnode(
        qml.device("qgnn.mixed", readout_prob=chance, seed=6), shots=40_000 if route == "samples" else None
    )
    def circuit(x):
        qml.RY(x, 0)
        qml.RY(2 * x, 1)
        if route == "pennylane":
            qml.QubitUnitary(np.eye(16), range(4))
        measured = qml.expval(qml.X(0) @ qml.Z(1)), qml.var(qml.X(1)), qml.probs([0])
        return (*measured, qml.probs(op=qml.Hadamard(0))) if route == "state" else measured

    shrink = 1 - 2 * chance
    expected = [
        shrink**2 * np.sin(0.4) * np.cos(0.8),
        1 - (shrink * np.sin(0.8)) ** 2,
        (1 + shrink * np.cos(0.4)) / 2,
        (1 - shrink * np.cos(0.4)) / 2,
    ]
    np.testing.assert_allclose(
        np.hstack(circuit(0.4)[:3]), expected, atol=0.02 if route == "samples" else 1e-9
    )


def test_readout_error_leaves_the_state_alone():
    @qml.qnode(qml.device("qgnn.mixed", wires=1, readout_prob=0.2))
    def circuit():
        qml.X(0)
        return qml.state(), qml.purity([0])

    with pytest.warns(UserWarning, match="not affected by readout error"):
        state, purity = circuit()
    np.testing.assert_allclose(state, np.diag([0, 1]), atol=1e-12)
    assert purity == pytest.approx(1)


@pytest.mark.parametrize("chance", [-0.1, 1.5, "0.1", float("nan")])
def test_a_bad_readout_prob_is_refused(chance):
    with pytest.raises(InputError, match="readout_prob"):
        qml.device("qgnn.mixed", readout_prob=chance)
