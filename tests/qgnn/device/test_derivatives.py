"""Derivatives on qgnn.mixed, of any order and by any method."""

import numpy as np
import pennylane as qml
import pytest
import torch
from pennylane import numpy as pnp

from qgnn.compiler.pennylane_backend import double_precision
from tests.mixed import (
    ANGLES,
    LABELS,
    MEASUREMENTS,
    UNITARY,
    assert_agree,
    assert_same,
    both,
    gates,
    gradient,
    scalar,
)

pytestmark = pytest.mark.usefixtures("only_our_simulator")


@pytest.mark.parametrize("interface", ["torch", "autograd"])
def test_trainable_channels_and_observables(interface):
    def circuit(x):
        gates(x)
        qml.DepolarizingChannel(x[0], 2)
        qml.GeneralizedAmplitudeDamping(x[1], x[2], 0)
        return qml.expval(qml.dot([x[3], x[4]], [qml.Z(2), qml.X(0)])), qml.expval(qml.Z(0))

    assert_agree(both(circuit), ANGLES, interface)


@pytest.mark.parametrize("interface", ["torch", "autograd"])
def test_complex_parameters(interface):
    def circuit(x):
        qml.AmplitudeEmbedding(x[0], [0, 1], normalize=True)
        qml.QubitUnitary(x, [1, 0])
        qml.BitFlip(0.1, 0)
        return qml.density_matrix([0, 1]), qml.expval(qml.Y(0))

    assert_agree(both(circuit), UNITARY, interface)


@pytest.mark.parametrize("interface", ["torch", "autograd"])
@pytest.mark.parametrize("wires", [[2, "a"], LABELS])
def test_a_sparse_hamiltonian_has_the_gradient_of_its_terms(wires, interface):
    terms = qml.Y("a") @ qml.Z(2) + 0.5 * qml.X(2)

    def circuit(x, observable):
        gates(x)
        return qml.expval(observable)

    ours, theirs = both(circuit)
    sparse = qml.SparseHamiltonian(terms.sparse_matrix(wires), wires)
    assert_agree((lambda x: ours(x, sparse), lambda x: theirs(x, terms)), ANGLES, interface)


@pytest.mark.parametrize("interface", ["torch", "autograd"])
def test_second_derivatives(interface):
    def circuit(x):
        gates(x)
        return MEASUREMENTS["several"]()

    ours, theirs = (lambda x, qnode=qnode: scalar(qnode(x)) ** 2 for qnode in both(circuit))
    with double_precision():
        expected = torch.autograd.functional.hessian(theirs, torch.tensor(ANGLES))
    if interface == "torch":
        assert_same(torch.autograd.functional.hessian(ours, torch.tensor(ANGLES)), expected)
    elif np.lib.NumpyVersion(np.__version__) < "2.2.0":
        pytest.skip("PennyLane's tensors break autograd's second derivatives here, on default.mixed too")
    else:
        assert_same(qml.jacobian(qml.grad(ours))(pnp.array(ANGLES)), expected.numpy())


def test_forward_mode():
    def circuit(x):
        qml.RX(x, 0)
        return qml.expval(qml.Z(0))

    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(*torch.tensor([0.4, 1.0], dtype=torch.float64))
        tangent = torch.autograd.forward_ad.unpack_dual(both(circuit)[0](dual)).tangent
    assert tangent.item() == pytest.approx(-np.sin(0.4))


def test_third_derivative_in_autograd():
    @qml.qnode(qml.device("qgnn.mixed"))
    def circuit(x):
        qml.RX(x, 0)
        qml.BitFlip(0.1, 0)
        return qml.expval(qml.Z(0))

    assert qml.grad(qml.grad(qml.grad(circuit)))(pnp.array(0.4)) == pytest.approx(0.8 * np.sin(0.4))
    assert qml.grad(circuit, argnums=0)(0.4) == pytest.approx(-0.8 * np.sin(0.4))


@pytest.mark.parametrize("interface", ["torch", "autograd"])
@pytest.mark.parametrize("method", ["parameter-shift", "hadamard", "finite-diff"])
def test_other_diff_methods(method, interface):
    def circuit(x):
        gates(x)
        return MEASUREMENTS["expval"]()

    options = {"gradient_kwargs": {"aux_wire": "idle"}} if method == "hadamard" else {}
    ours = both(circuit, LABELS, diff_method=method, **options)[0]
    expected = gradient(both(circuit)[1], ANGLES, "autograd")
    np.testing.assert_allclose(gradient(ours, ANGLES, interface), expected, atol=1e-6)


def test_a_probability_of_zero_has_a_gradient():
    def circuit(x):
        qml.RX(x[0], 0)
        return qml.probs([0, 1]), qml.purity([0])

    slope = gradient(both(circuit)[0], ANGLES[:1], "torch")
    assert slope.item() == pytest.approx(np.sin(ANGLES[0]) * (np.cos(2) - 1) / 2)


def test_torch_layer_and_torch_func():
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, range(2))
        qml.BasicEntanglerLayers(weights, range(2))
        qml.BitFlip(0.1, 0)
        return [qml.expval(qml.Z(wire)) for wire in range(2)]

    torch.manual_seed(0)
    ours, theirs = (qml.qnn.TorchLayer(qnode, {"weights": (2, 2)}) for qnode in both(circuit))
    ours.load_state_dict(theirs.state_dict())
    inputs = torch.rand(3, 2)
    assert_same(ours(inputs), theirs(inputs), 1e-6)
    assert_same(torch.func.jacrev(ours)(inputs), torch.autograd.functional.jacobian(theirs, inputs), 1e-6)
