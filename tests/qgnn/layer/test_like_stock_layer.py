"""What PennyLane's own layer and transforms do, ours does."""

import pennylane as qml
import pytest
import torch

from qgnn import InputError, NoisyTorchLayer
from qgnn.compiler.pennylane_backend import double_precision
from tests.layers import BIT_FLIP, layer_of, samples
from tests.oracle import assert_same, assert_same_with_gradients

BACKENDS = pytest.mark.parametrize("backend", ["fast", "pennylane"])
MODES = pytest.mark.parametrize("mode", [{}, {"static": True}, {"backend": "pennylane"}], ids=str)


def z(wire):
    return qml.expval(qml.Z(wire))


@double_precision()
def check_against_stock(ours, qnode, inputs):
    stock = qml.qnn.TorchLayer(qnode, {"weights": ours.weights.shape})
    stock.qnode_weights["weights"] = ours.weights
    expected = stock(inputs)
    assert_same_with_gradients(ours(inputs), expected, [inputs, ours.weights])


@MODES
@pytest.mark.parametrize(
    "returned",
    [
        lambda: z(0),
        lambda: qml.var(qml.X(1)),
        lambda: qml.probs(1),
        lambda: [z(0)],
        lambda: (z(0),),
        lambda: [z(0), qml.probs(1)],
        lambda: (z(0), z(1)),
        lambda: (qml.probs(0), qml.probs(1)),
        lambda: ([z(0), z(1)], [z(1), qml.var(qml.Z(0))]),
    ],
)
def test_shapes_are_the_stock_layers(returned, mode):
    def circuit(inputs, weights):
        qml.RX(inputs[..., 0] * weights[0], 0)
        qml.CRY(weights[1], [0, 1])
        return returned()

    layer = layer_of(circuit, 2, {"weights": 2}, None, **mode)
    for batch in ((), (1,), (2,), (2, 3)):
        check_against_stock(layer, layer.qnode, samples(*batch, 1))


@MODES
@pytest.mark.parametrize("labels", [(1, 0, 2), (2, 0, 1), (0, 2, 1), (1, 2, 0), ("b", "a", "c"), (5, 1, 0)])
def test_probs_without_wires_has_pennylanes_order(labels, mode):
    first, second, only_measured = labels

    def circuit(inputs, weights):
        qml.RX(inputs[..., 0], first)
        qml.RY(weights[0], second)
        return [qml.probs(), z(only_measured)]

    layer = layer_of(circuit, None, {"weights": 2}, None, **mode)
    check_against_stock(layer, layer.qnode, samples(2, 1))


class MyGate(qml.operation.Operation):
    num_params = 1

    @staticmethod
    def compute_decomposition(angle, wires):
        return [qml.RY(angle, wires[0]), qml.CNOT(wires)]


@MODES
@pytest.mark.parametrize(
    "condition",
    [
        qml.noise.op_eq(MyGate),
        qml.noise.wires_in([0, 1]),
        qml.noise.op_in([qml.RX, qml.RY]),
        qml.noise.op_eq(qml.RZ),
    ],
    ids=["own gate", "wires", "parts", "in a template"],
)
def test_a_noise_model_gives_what_add_noise_gives(condition, mode):
    def circuit(inputs, weights):
        qml.RX(inputs[..., 0], 1)
        MyGate(weights[0], [0, 1])
        qml.prod(qml.RX(weights[1], 0), qml.RY(0.3, 0))
        qml.AngleEmbedding(weights, [0, 1], rotation="Z")
        return [z(0), z(1)]

    model = qml.NoiseModel({condition: lambda op, **_: qml.AmplitudeDamping(0.2, op.wires[0])})
    qnode = qml.QNode(circuit, qml.device("default.mixed", wires=2))
    layer = layer_of(qnode, 2, {"weights": 2}, model, **mode)
    check_against_stock(layer, qml.noise.add_noise(qnode, model), samples(2, 1))


def teleporting(inputs, weights):
    qml.RY(inputs[..., 0], 0)
    qml.RX(weights[0], "b")
    first = qml.measure(0, reset=True)
    qml.cond(first, qml.RY, qml.RX)(weights[1], "b")
    qml.RX(0.4, 0)
    second = qml.measure(0)
    qml.cond(first & ~second, qml.AngleEmbedding)(weights, ["b", 0])
    return [z("b"), qml.probs([0, "b"]), qml.expval(first + 2 * second), qml.probs(op=[second, first])]


@MODES
@pytest.mark.parametrize("batch", [1, 3])
def test_mid_circuit_measurements_are_deferred(batch, mode):
    layer = layer_of(teleporting, [0, "b"], {"weights": 2}, None, **mode)
    check_against_stock(layer, qml.QNode(teleporting, qml.device("default.qubit")), samples(batch, 1))


@MODES
def test_deferring_adds_no_noise_of_its_own(mode):
    def circuit(inputs):
        qml.RX(inputs[..., 0], 0)
        qml.cond(qml.measure(0, reset=True), qml.X)(1)
        qml.RX(inputs[..., 0], 0)
        return [z(0), z(1)]

    inputs = samples(2, 1)
    expected = torch.cat([0.9 * inputs.cos(), 0.9**2 * inputs.cos()], 1)
    assert_same_with_gradients(layer_of(circuit, 2, {}, **mode)(inputs), expected, [inputs])


def test_postselection_is_refused_by_name():
    def circuit(inputs):
        qml.RX(inputs[..., 0], 0)
        qml.measure(0, postselect=0)
        return z(0)

    with pytest.raises(InputError, match="postselection"):
        layer_of(circuit, 1, {})(samples(1, 1))


@BACKENDS
@pytest.mark.parametrize("batch", [1, 2, 3])
@pytest.mark.parametrize(
    "measure", [lambda: z(0), lambda: [z(0), qml.expval(2 * qml.Z(0))]], ids=["one", "two"]
)
def test_zero_noise_extrapolation_mitigates_a_batch(measure, batch, backend):
    def circuit(inputs, weights):
        qml.RX(inputs[..., 0], 0)
        qml.RX(weights[0], 0)
        return measure()

    qnode = qml.noise.mitigate_with_zne(
        qml.QNode(circuit, qml.device("default.qubit")),
        [1, 3, 5],
        qml.noise.fold_global,
        qml.noise.richardson_extrapolate,
    )
    layer, inputs = layer_of(qnode, 1, {"weights": 2}, backend=backend), samples(batch, 1)
    # Each of the 2, 6 and 10 gates shrinks ⟨Z⟩ by 0.9, and the factors are Lagrange's at 0.
    mitigated = (15 * 0.9**2 - 10 * 0.9**6 + 3 * 0.9**10) / 8 * torch.cos(inputs[:, 0] + layer.weights[0])
    outputs = layer(inputs)
    expected = torch.stack([mitigated, 2 * mitigated], 1) if isinstance(measure(), list) else mitigated
    assert_same_with_gradients(outputs, expected, [inputs, layer.weights])


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize("measure", [lambda: z(1), lambda: qml.probs([0, 1])], ids=["one", "several"])
def test_vectorised_jacobians_and_hessians(measure, static):
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, [0, 1])
        qml.CRY(weights[0], [0, 1])
        return measure()

    layer, inputs, derive = (
        layer_of(circuit, 2, {"weights": 2}, static=static),
        samples(3, 2),
        torch.autograd.functional,
    )
    assert_same(derive.jacobian(layer, inputs, vectorize=True), derive.jacobian(layer, inputs))

    def total(values):
        return layer(values).square().sum()

    assert_same(derive.hessian(total, inputs, vectorize=True), derive.hessian(total, inputs))


@BACKENDS
@pytest.mark.parametrize(
    ("channel", "values"),
    [
        (qml.GeneralizedAmplitudeDamping, [0.2, 0.3]),
        (qml.ResetError, [0.1, 0.2]),
        (qml.ThermalRelaxationError, [0.1, 1.2, 1.0, 0.3]),
        (qml.ThermalRelaxationError, [0.1, 1.2, 2.0, 0.3]),
    ],
)
@pytest.mark.parametrize("trained", [slice(None), slice(1, 2)], ids=["all", "one"])
def test_channels_of_several_parameters_train(channel, values, trained, backend):
    def circuit(inputs, weights):
        given = list(values)
        given[trained] = weights[trained]
        qml.RY(inputs[..., 0], 0)
        channel(*given, wires=0)
        return [qml.expval(qml.X(0)), z(0)]

    start, inputs = torch.tensor(values, dtype=torch.float64), samples(2, 1).detach()
    layer = layer_of(
        circuit, 1, {"weights": len(values)}, None, init_method={"weights": start}, backend=backend
    )
    with double_precision():
        expected = qml.QNode(circuit, qml.device("default.mixed"))(inputs, values)
    assert_same(layer(inputs), torch.stack(expected, 1))
    assert torch.autograd.gradcheck(
        lambda w: torch.func.functional_call(layer, {"weights": w}, inputs), layer.weights
    )


class OnAppleSilicon(torch.Tensor):
    """Stands in for a tensor on MPS, which has no float64 and does not mix with those on the CPU."""

    is_mps = True

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        result = super().__torch_function__(func, types, args, kwargs)
        if func is torch.Tensor.cpu:
            return result.as_subclass(torch.Tensor)
        if isinstance(result, cls) and result.as_subclass(torch.Tensor).dtype == torch.float64:
            raise TypeError("Cannot convert a MPS Tensor to float64 dtype")
        return result


@MODES
def test_a_float32_network_runs_where_there_is_no_float64(mode):
    def circuit(inputs, weights):
        qml.RX(inputs[..., 0] * weights[0], 0)
        return z(0)

    layer = NoisyTorchLayer(qml.QNode(circuit, qml.device("default.qubit")), {"weights": 2}, BIT_FLIP, **mode)
    inputs, weights = torch.rand(3, 1), layer.weights.as_subclass(OnAppleSilicon)
    outputs = torch.func.functional_call(layer, {"weights": weights}, inputs.as_subclass(OnAppleSilicon))
    assert isinstance(outputs, OnAppleSilicon)
    assert_same_with_gradients(
        outputs.cpu(), 0.9 * torch.cos(inputs[:, 0] * layer.weights[0]), [layer.weights], 1e-6
    )
