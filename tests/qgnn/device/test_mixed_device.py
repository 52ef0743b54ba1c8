"""qgnn.mixed as a PennyLane device."""

import pickle

import numpy as np
import pennylane as qml
import pytest

from qgnn import InputError


def test_a_state_too_large_for_memory_is_refused():
    with pytest.raises(InputError, match=r"density matrix of 30 wires would need about .* GB"):
        qml.QNode(qml.state, qml.device("qgnn.mixed", wires=30))()


def test_a_pickled_device_counts_each_execution_once():
    device = pickle.loads(pickle.dumps(qml.device("qgnn.mixed", wires=1)))
    with qml.Tracker(device) as tracker:
        assert device.execute(qml.tape.QuantumScript([qml.X(0)], [qml.expval(qml.Z(0))])) == -1
    assert tracker.totals["executions"] == tracker.totals["batches"] == 1


def test_a_transpiled_state_is_reordered_as_a_density_matrix():
    def circuit():
        qml.RY(0.4, 0)
        qml.RX(1.1, 1)
        qml.CNOT([0, 2])
        return qml.state()

    ours, theirs = (qml.QNode(circuit, qml.device(name, wires=3)) for name in ("qgnn.mixed", "default.mixed"))
    np.testing.assert_allclose(qml.transforms.transpile(ours, [(0, 1), (1, 2)])(), theirs(), atol=1e-12)
