"""qgnn.mixed against default.mixed, and against closed forms where that has no answer."""

import logging
import pickle

import numpy as np
import pennylane as qml
import pytest
import torch
from pennylane import numpy as pnp
from scipy.stats import unitary_group

from qgnn import InputError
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


@pytest.fixture
def only_our_simulator(mocker):
    mocker.patch("qgnn.device.mixed.get_final_state", side_effect=AssertionError("ran on PennyLane"))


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


@pytest.mark.usefixtures("only_our_simulator")
class TestOnOurSimulator:
    @pytest.mark.parametrize("interface", ["numpy", "torch", "autograd"])
    @pytest.mark.parametrize("name", MEASUREMENTS)
    def test_values_and_gradients(self, name, interface):
        def circuit(x):
            gates(x)
            return MEASUREMENTS[name]()

        assert_agree(both(circuit, LABELS), ANGLES, interface)

    @pytest.mark.parametrize("interface", ["numpy", "torch", "autograd"])
    @pytest.mark.parametrize("batch", [1, 3])
    def test_batches_keep_their_axis(self, batch, interface):
        def circuit(x):
            gates([x[:, 0], x[0, 0], x[0, 1], x[:, 2], 0.4, x[:, 3]])
            return MEASUREMENTS["several"]()

        assert_agree(both(circuit), np.random.default_rng(1).normal(size=(batch, 4)), interface)

    @pytest.mark.parametrize("labels", [[1, 0, 2], [1, 2, 0], ["b", "a", 7]])
    @pytest.mark.parametrize("measurement", [qml.state, qml.probs])
    def test_a_device_without_wires_orders_them_as_default_mixed(self, labels, measurement):
        def circuit(x):
            qml.RX(x[0], labels[0])
            qml.RY(x[1], labels[1])
            return measurement(), qml.expval(qml.Z(labels[2]))

        assert_agree(both(circuit), ANGLES, "numpy")

    @pytest.mark.parametrize("interface", ["torch", "autograd"])
    def test_noisy_templates(self, interface):
        def circuit(x):
            qml.AngleEmbedding(x[:2, 0], range(3))
            qml.StronglyEntanglingLayers(x, range(3))
            return tuple(qml.expval(qml.Z(wire)) for wire in range(3))

        noisy = [qml.noise.insert(qnode, qml.PhaseDamping, 0.03) for qnode in both(circuit, 3)]
        assert_agree(noisy, np.random.default_rng(2).normal(size=(2, 3, 3)), interface)

    @pytest.mark.parametrize("interface", ["torch", "autograd"])
    def test_trainable_channels_and_observables(self, interface):
        def circuit(x):
            gates(x)
            qml.DepolarizingChannel(x[0], 2)
            qml.GeneralizedAmplitudeDamping(x[1], x[2], 0)
            return qml.expval(qml.dot([x[3], x[4]], [qml.Z(2), qml.X(0)])), qml.expval(qml.Z(0))

        assert_agree(both(circuit), ANGLES, interface)

    @pytest.mark.parametrize("interface", ["torch", "autograd"])
    def test_complex_parameters(self, interface):
        def circuit(x):
            qml.AmplitudeEmbedding(x[0], [0, 1], normalize=True)
            qml.QubitUnitary(x, [1, 0])
            qml.BitFlip(0.1, 0)
            return qml.density_matrix([0, 1]), qml.expval(qml.Y(0))

        assert_agree(both(circuit), UNITARY, interface)

    @pytest.mark.parametrize("interface", ["torch", "autograd"])
    @pytest.mark.parametrize("wires", [[2, "a"], LABELS])
    def test_a_sparse_hamiltonian_has_the_gradient_of_its_terms(self, wires, interface):
        terms = qml.Y("a") @ qml.Z(2) + 0.5 * qml.X(2)

        def circuit(x, observable):
            gates(x)
            return qml.expval(observable)

        ours, theirs = both(circuit)
        sparse = qml.SparseHamiltonian(terms.sparse_matrix(wires), wires)
        assert_agree((lambda x: ours(x, sparse), lambda x: theirs(x, terms)), ANGLES, interface)

    @pytest.mark.parametrize("interface", ["torch", "autograd"])
    def test_second_derivatives(self, interface):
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

    def test_forward_mode(self):
        def circuit(x):
            qml.RX(x, 0)
            return qml.expval(qml.Z(0))

        with torch.autograd.forward_ad.dual_level():
            dual = torch.autograd.forward_ad.make_dual(*torch.tensor([0.4, 1.0], dtype=torch.float64))
            tangent = torch.autograd.forward_ad.unpack_dual(both(circuit)[0](dual)).tangent
        assert tangent.item() == pytest.approx(-np.sin(0.4))

    def test_third_derivative_in_autograd(self):
        @qml.qnode(qml.device("qgnn.mixed"))
        def circuit(x):
            qml.RX(x, 0)
            qml.BitFlip(0.1, 0)
            return qml.expval(qml.Z(0))

        assert qml.grad(qml.grad(qml.grad(circuit)))(pnp.array(0.4)) == pytest.approx(0.8 * np.sin(0.4))
        assert qml.grad(circuit, argnums=0)(0.4) == pytest.approx(-0.8 * np.sin(0.4))

    @pytest.mark.parametrize("interface", ["torch", "autograd"])
    @pytest.mark.parametrize("method", ["parameter-shift", "hadamard", "finite-diff"])
    def test_other_diff_methods(self, method, interface):
        def circuit(x):
            gates(x)
            return MEASUREMENTS["expval"]()

        options = {"gradient_kwargs": {"aux_wire": "idle"}} if method == "hadamard" else {}
        ours = both(circuit, LABELS, diff_method=method, **options)[0]
        expected = gradient(both(circuit)[1], ANGLES, "autograd")
        np.testing.assert_allclose(gradient(ours, ANGLES, interface), expected, atol=1e-6)

    def test_mid_circuit_measurements(self):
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
            (scalar(theirs(ANGLES + step)) - scalar(theirs(ANGLES - step))) / 2e-5
            for step in 1e-5 * np.eye(6)
        ]
        for interface in ("torch", "autograd"):
            np.testing.assert_allclose(gradient(ours, ANGLES, interface), slope, atol=1e-8)

    @pytest.mark.parametrize("shots", [50, (20, 30)])
    def test_a_seed_draws_the_samples_of_default_mixed(self, shots):
        def circuit(x):
            gates(x)
            return qml.sample(), qml.counts(wires=[2]), qml.expval(qml.X(0) + qml.Y(2)), qml.var(qml.Z("a"))

        assert_agree(both(circuit, LABELS, {"seed": 3}, shots=shots), ANGLES, "numpy")

    def test_samples_of_some_wires_follow_their_probabilities(self):
        def circuit(x):
            gates(x)
            return qml.probs([0, "a"]), qml.expval(qml.Y(0))

        ours, theirs = both(circuit, device={"seed": 4})
        batch = np.outer(ANGLES, [1, 2])
        assert_same(qml.set_shots(ours, 40_000)(batch), theirs(batch), 0.02)

    def test_classical_shadows(self):
        def circuit(x):
            qml.RX(x[0], 0)
            qml.CNOT([0, 1])
            return qml.shadow_expval(qml.Z(1), seed=1)

        assert_agree(both(circuit, 2, {"seed": 5}, shots=100), ANGLES, "numpy")

    def test_a_shallow_circuit_too_wide_for_a_density_matrix(self):
        @qml.qnode(qml.device("qgnn.mixed", wires=40))
        def chain(x):
            qml.RY(x, 0)
            for wire in range(39):
                qml.CNOT([wire, wire + 1])
                qml.BitFlip(0.01, wire + 1)
            return qml.expval(qml.Z(39)), qml.purity([39])

        z = np.cos(0.3) * 0.98**39
        assert chain(0.3) == pytest.approx((z, (1 + z**2) / 2))

    def test_a_probability_of_zero_has_a_gradient(self):
        def circuit(x):
            qml.RX(x[0], 0)
            return qml.probs([0, 1]), qml.purity([0])

        slope = gradient(both(circuit)[0], ANGLES[:1], "torch")
        assert slope.item() == pytest.approx(np.sin(ANGLES[0]) * (np.cos(2) - 1) / 2)

    def test_torch_layer_and_torch_func(self):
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


class TestOnPennyLane:
    def test_snapshots(self):
        def circuit(x):
            qml.RX(x[0], 0)
            qml.Snapshot("before")
            qml.AmplitudeDamping(0.2, 0)
            qml.Snapshot("after", qml.expval(qml.Z(0)))
            return qml.expval(qml.Y(0))

        assert_agree([qml.snapshots(qnode) for qnode in both(circuit, 1)], ANGLES, "numpy")
        assert_agree(both(circuit, 1), ANGLES, "numpy")

    @pytest.mark.parametrize("interface", ["numpy", "torch", "autograd"])
    def test_a_wide_matrix_and_the_logged_reason(self, interface, caplog):
        def circuit(x):
            gates(x)
            qml.QubitUnitary(np.kron(UNITARY, UNITARY), LABELS)
            return MEASUREMENTS["several"]()

        with caplog.at_level(logging.INFO, "qgnn.device"):
            assert_agree(both(circuit), ANGLES, interface)
        assert "QubitUnitary on more than 3 wires" in caplog.text

    def test_a_density_matrix_that_replaces_a_used_wire(self):
        def circuit(x):
            gates(x)
            qml.QubitDensityMatrix(np.diag([0.3, 0.7]), 2)
            return qml.density_matrix([2, 0])

        assert_agree(both(circuit), ANGLES, "numpy")

    def test_trainable_thermal_relaxation(self):
        def circuit(x):
            gates(x)
            qml.ThermalRelaxationError(x[0], 1.2, 1.3, x[1], 0)
            return qml.expval(qml.Z(0))

        assert_agree(both(circuit), ANGLES, "autograd")

    def test_jax(self):
        jax = pytest.importorskip("jax")

        def circuit(x):
            gates(x)
            return MEASUREMENTS["several"]()

        ours, theirs = (
            jax.jit(jax.value_and_grad(lambda x, qnode=qnode: scalar(qnode(x)))) for qnode in both(circuit)
        )
        assert_same(ours(jax.numpy.array(ANGLES)), theirs(jax.numpy.array(ANGLES)), 1e-5)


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
