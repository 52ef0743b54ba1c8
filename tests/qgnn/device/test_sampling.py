"""Shots on qgnn.mixed."""

import numpy as np
import pennylane as qml
import pytest

from tests.mixed import ANGLES, LABELS, assert_agree, assert_same, both, gates

pytestmark = pytest.mark.usefixtures("only_our_simulator")


@pytest.mark.parametrize("shots", [50, (20, 30)])
def test_a_seed_draws_the_samples_of_default_mixed(shots):
    def circuit(x):
        gates(x)
        return qml.sample(), qml.counts(wires=[2]), qml.expval(qml.X(0) + qml.Y(2)), qml.var(qml.Z("a"))

    assert_agree(both(circuit, LABELS, {"seed": 3}, shots=shots), ANGLES, "numpy")


def test_samples_of_some_wires_follow_their_probabilities():
    def circuit(x):
        gates(x)
        return qml.probs([0, "a"]), qml.expval(qml.Y(0))

    ours, theirs = both(circuit, device={"seed": 4})
    batch = np.outer(ANGLES, [1, 2])
    assert_same(qml.set_shots(ours, 40_000)(batch), theirs(batch), 0.02)


def test_classical_shadows():
    def circuit(x):
        qml.RX(x[0], 0)
        qml.CNOT([0, 1])
        return qml.shadow_expval(qml.Z(1), seed=1)

    assert_agree(both(circuit, 2, {"seed": 5}, shots=100), ANGLES, "numpy")
