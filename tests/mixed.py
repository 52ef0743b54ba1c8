"""The same circuit on qgnn.mixed and on default.mixed."""

import numpy as np
import pennylane as qml
import torch
from pennylane import numpy as pnp
from scipy.stats import unitary_group

from qgnn.compiler.pennylane_backend import double_precision

LABELS = ["a", 2, 0, "idle"]
ANGLES = np.random.default_rng(0).uniform(0.1, 0.9, 6)
HERMITIAN = np.array([[1, 2 - 1j], [2 + 1j, -3]])
UNITARY = unitary_group.rvs(4, random_state=1)

MEASUREMENTS = {
    "expval": lambda: qml.expval(qml.X("a") @ qml.Y(0)),
    "hamiltonian": lambda: qml.expval(qml.Hamiltonian([0.3, -1.2, 2], [qml.Z(2), qml.X(0), qml.I(0)])),
    "hermitian": lambda: qml.expval(qml.Hermitian(HERMITIAN, 2)),
    "wide_projector": lambda: qml.expval(qml.Projector([1, 0, 1, 0], LABELS)),
    "wide_var": lambda: qml.var(
        qml.Hermitian(np.kron(UNITARY + UNITARY.conj().T, np.diag([1, 2, 4, 7])), LABELS)
    ),
    "identity": lambda: qml.expval(qml.I("idle")),
    "var": lambda: qml.var(qml.Y(2)),
    "probs": lambda: qml.probs([0, "a"]),
    "probs_of_hadamard": lambda: qml.probs(op=qml.Hadamard(2)),
    "state": qml.state,
    "density_matrix": lambda: qml.density_matrix([0, "a"]),
    "purity": lambda: qml.purity([2, 0]),
    "vn_entropy": lambda: qml.vn_entropy([2]),
    "mutual_info": lambda: qml.mutual_info(["a"], [0]),
    "several": lambda: (qml.purity([0]), qml.probs([2]), qml.density_matrix([2]), qml.expval(qml.Z(0))),
}


def gates(x):
    qml.RX(x[0], "a")
    qml.Rot(x[1], 0.3, x[2], 2)
    qml.CRZ(x[3], [2, "a"])
    qml.AmplitudeDamping(0.1, "a")
    qml.Hadamard(0)
    qml.IsingXY(x[4], [0, 2])
    qml.QubitUnitary(UNITARY, ["a", 0])
    qml.DepolarizingChannel(0.05, 0)
    qml.CRY(x[5], ["a", 2])


def both(circuit, wires=None, device=None, **options):
    return [
        qml.QNode(circuit, qml.device(name, wires=wires, **device or {}), **options)
        for name in ("qgnn.mixed", "default.mixed")
    ]


def assert_same(got, expected, tolerance=1e-9):
    assert type(got) is type(expected) or {type(got), type(expected)} == {np.float64, np.ndarray}
    if isinstance(got, tuple | list):
        for one, other in zip(got, expected, strict=True):
            assert_same(one, other, tolerance)
    elif isinstance(got, dict):
        assert got.keys() == expected.keys()
        assert_same(list(got.values()), [expected[key] for key in got], tolerance)
    else:
        got, expected = qml.math.unwrap([got, expected])
        np.testing.assert_allclose(got, expected, atol=tolerance, rtol=0, equal_nan=False, strict=True)


def scalar(results):
    """Depends on the real and the imaginary part of every entry."""
    total = 0
    for result in results if isinstance(results, tuple) else [results]:
        flat = qml.math.reshape(result, (-1,))
        weights = qml.math.convert_like(np.exp(1j * np.arange(len(flat))), flat)
        total = total + qml.math.real(qml.math.sum(flat * weights))
    return total


def gradient(qnode, values, interface):
    if interface == "autograd":
        return qml.grad(lambda x: scalar(qnode(x)))(pnp.array(values))
    x = torch.tensor(values, requires_grad=True)
    return torch.autograd.grad(scalar(qnode(x)) + 0 * x.real.sum(), x)[0]


def assert_agree(qnodes, values, interface):
    ours, theirs = qnodes
    convert = {"numpy": np.array, "autograd": pnp.array, "torch": torch.tensor}[interface]
    with double_precision():
        expected = theirs(convert(values))
        slope = None if interface == "numpy" else gradient(theirs, values, interface)
    assert_same(ours(convert(values)), expected)
    if slope is not None:
        assert_same(gradient(ours, values, interface), slope)


def taken_whole(x):
    qml.AngleEmbedding(x[..., 0], range(4))
    qml.StronglyEntanglingLayers(x, range(4))
    qml.BasicEntanglerLayers(x[..., 1], range(4))
    qml.SimplifiedTwoDesign(x[0, :, 2], x[:, 1:, 1:], range(4))
    for gate in (qml.IsingXX, qml.IsingYY, qml.IsingZZ, qml.IsingXY):
        gate(x[:, 0, 0], [0, 2])
    qml.MultiRZ(x[0, 1, 0], range(4))
    qml.PauliRot(x[0, 2, 0], "XYIZ", range(4))
    qml.U3(*x[1, 0], 3)
    qml.U2(*x[1, 1, :2], 0)
