import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pennylane as qml
import pytest
import torch
from torch.autograd import forward_ad

from qgnn import InputError, NoisyTorchLayer
from tests.layers import BIT_FLIP, check_against_pennylane, layer_of, samples
from tests.oracle import assert_same, assert_same_with_gradients, default_mixed

BACKENDS = pytest.mark.parametrize("backend", ["fast", "pennylane"])
SHAPES = {"weights": (2, 3, 3)}


def templates(inputs, weights):
    qml.AngleEmbedding(inputs, range(3))
    qml.StronglyEntanglingLayers(weights, range(3))
    return [qml.expval(qml.Z(wire)) for wire in range(3)]


def written_out(inputs, weights):
    for wire in range(3):
        qml.RX(inputs[..., wire], wire)
    for layer in range(2):
        for wire in range(3):
            qml.Rot(*weights[layer, wire], wire)
        for wire in range(3):
            qml.CNOT([wire, (wire + layer + 1) % 3])
    return [qml.expval(qml.Z(wire)) for wire in range(3)]


@pytest.fixture
def layer():
    return layer_of(templates, 3, SHAPES)


@BACKENDS
def test_a_template_gets_the_noise_of_its_gates(backend):
    check_against_pennylane(layer_of(templates, 3, SHAPES, backend=backend), written_out, 3, samples(3, 3))


def test_without_noise_it_equals_the_stock_layer_on_a_state_vector():
    ours = layer_of(templates, 3, SHAPES, noise=None)
    stock = qml.qnn.TorchLayer(ours.qnode, SHAPES).double()
    stock.load_state_dict(ours.state_dict())
    assert isinstance(ours, qml.qnn.TorchLayer)
    assert_same(ours(samples(4, 3)), stock(samples(4, 3)), 1e-12)


def test_an_evolution_is_one_gate_with_a_trainable_time():
    def circuit(inputs, time):
        qml.evolve(qml.X(0) @ qml.Y(1), time)
        return qml.expval(qml.Z(0))

    layer = layer_of(circuit, 2, {"time": ()})
    assert_same_with_gradients(layer(samples(1, 1))[0], 0.9 * torch.cos(2 * layer.time), [layer.time])


def test_fusing_keeps_every_noisy_location():
    def circuit(inputs):
        for _ in range(7):
            qml.RZ(inputs[..., 0], 0)
            qml.CZ([0, 1])
        return [qml.expval(qml.Z(0)), qml.expval(qml.Z(1))]

    assert_same(layer_of(circuit, 2, {})(samples(1, 1)), [[0.9**14, 0.9**7]], 1e-14)


@BACKENDS
@pytest.mark.parametrize("batch", [(), (1,), (2,), (4,), (2, 3), (0,)])
def test_outputs_are_joined_after_the_batch_axes(batch, backend):
    def circuit(inputs, weight):
        qml.RY(inputs[..., 0] * weight, 0)
        return qml.expval(qml.Z(0)), qml.probs(), qml.var(qml.X(1))

    layer, inputs = layer_of(circuit, 2, {"weight": 1}, None, backend=backend), samples(*batch, 1)
    z, zero = torch.cos(inputs * layer.weight), torch.zeros_like(inputs)
    assert_same(layer(inputs), torch.cat([z, (1 + z) / 2, zero, (1 - z) / 2, zero, zero + 1], -1))


def test_it_trains_between_classical_layers_in_float32():
    torch.manual_seed(0)
    quantum = NoisyTorchLayer(qml.QNode(templates, qml.device("default.qubit")), SHAPES, noise=BIT_FLIP)
    network = torch.nn.Sequential(torch.nn.Linear(2, 3), quantum, torch.nn.Linear(3, 1))
    network(torch.rand(5, 2)).sum().backward()
    assert all(p.grad.dtype == torch.float32 and p.grad.abs().sum() > 0 for p in network.parameters())


def test_whole_number_inputs_do_not_truncate_the_weights(layer):
    inputs = torch.tensor([[1, 2, 3]])
    assert_same(layer(inputs), layer(inputs.double()), 0)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer))])
def test_copies_are_equal_and_independent(duplicate):
    layer, inputs = layer_of(lambda inputs, weights: templates(inputs, weights), 3, SHAPES), samples(2, 3)
    before, twin = layer(inputs), duplicate(layer)
    assert_same(twin(inputs), before, 0)
    twin.weights.data += 1
    check_against_pennylane(twin, written_out, 3, inputs)
    assert_same(layer(inputs), before, 0)


@BACKENDS
def test_substituted_weights_take_effect(backend):
    layer, inputs, other = (
        layer_of(templates, 3, SHAPES, backend=backend),
        samples(2, 3),
        samples(2, 3, 3, seed=5),
    )
    layer(inputs)
    expected = default_mixed(written_out, 3, inputs, {"weights": other}, **BIT_FLIP)
    assert_same_with_gradients(
        torch.func.functional_call(layer, {"weights": other}, inputs), expected, [other]
    )
    layer.load_state_dict({"weights": other.detach()}, assign=True)
    assert_same(layer(inputs), expected)


def test_a_starting_tensor_is_copied():
    start = torch.zeros(2, 3, 3, dtype=torch.float64)
    layer_of(templates, 3, SHAPES, init_method={"weights": start}).weights.data += 1
    assert not start.any()


def test_changing_the_noise_takes_effect(layer):
    layer(samples(2, 3))
    layer.noise = noise = {"channel": "amplitude_damping", "beta": 0.2}
    check_against_pennylane(layer, written_out, 3, samples(2, 3), noise)


def test_second_derivatives_and_torch_func_are_right(layer):
    inputs = samples(1, 3)
    expected = torch.autograd.functional.hessian(
        lambda x: default_mixed(written_out, 3, x, layer.qnode_weights, **BIT_FLIP).square().sum(), inputs
    )
    assert_same(torch.autograd.functional.hessian(lambda x: layer(x).square().sum(), inputs), expected)
    assert_same(torch.func.jacrev(layer)(inputs), torch.autograd.functional.jacobian(layer, inputs))


def test_forward_mode_keeps_its_tangent(layer):
    inputs, tangent = samples(2, 3).detach(), samples(2, 3, seed=1).detach()
    with torch.no_grad(), forward_ad.dual_level():
        pushed = forward_ad.unpack_dual(layer(forward_ad.make_dual(inputs, tangent))).tangent
    assert_same(pushed, torch.tensordot(torch.autograd.functional.jacobian(layer, inputs), tangent))


def test_a_first_call_in_inference_mode_does_not_spoil_training():
    def circuit(inputs, weight):
        qml.RY(torch.sin(inputs[..., 0] * torch.tensor(0.37, dtype=torch.float64)) * weight, 0)
        return qml.expval(2 * qml.Z(0)), qml.probs(0)

    layer = layer_of(circuit, 1, {"weight": ()})
    with torch.inference_mode():
        layer(torch.rand(2, 1))
    check_against_pennylane(layer, circuit, 1, samples(2, 1))


@BACKENDS
def test_amplitude_embedded_inputs_with_zeros_train(backend):
    def circuit(inputs, weights):
        qml.AmplitudeEmbedding(inputs, range(2), normalize=True, pad_with=0.0)
        qml.CRX(weights[0], [0, 1])
        qml.RZ(weights[1], 1)
        return qml.probs(range(2))

    layer = layer_of(circuit, 2, {"weights": 2}, {"channel": "phase_damping", "beta": 0.1}, backend=backend)
    inputs = torch.tensor([[1.0, 0, 0], [0, 3, 4], [0, 0, 2]], dtype=torch.float64, requires_grad=True)
    expected = default_mixed(circuit, 2, inputs, layer.qnode_weights, "phase_damping", 0.1)
    assert_same(layer(inputs), expected)
    assert torch.autograd.gradcheck(layer, inputs)
    layer(inputs)[:, 3].sum().backward()
    assert layer.weights.grad.isfinite().all() and layer.weights.grad.any()


@pytest.mark.parametrize(
    "prepare",
    [
        lambda x: qml.BasisState(np.array([1, 0]), [1, 0]),
        lambda x: qml.BasisEmbedding(2, [0, 1]),
        lambda x: qml.StatePrep(np.array([0.5, 0.5j, -0.5, 0.5]), [1, 0]),
        lambda x: qml.AmplitudeEmbedding(x, [0, 1], normalize=True),
        lambda x: qml.QubitDensityMatrix(np.array([[0.7, 0.2j], [-0.2j, 0.3]]), 1),
    ],
)
def test_state_preparation(prepare):
    def circuit(inputs, weights):
        prepare(inputs)
        qml.CRot(*weights, [1, 2])
        qml.RX(inputs[..., 0], 0)
        return qml.probs(range(3)), qml.expval(qml.Y(1))

    check_against_pennylane(layer_of(circuit, 3, {"weights": 3}), circuit, 3, samples(3, 4))


@pytest.mark.parametrize(
    "template",
    [
        lambda x, w: qml.BasicEntanglerLayers(w, range(3)),
        lambda x, w: qml.IQPEmbedding(x, range(3)),
        lambda x, w: qml.QAOAEmbedding(x, w.reshape(1, 6), range(3)),
        lambda x, w: qml.RandomLayers(w, range(3), seed=3),
        lambda x, w: qml.SimplifiedTwoDesign(w[0], w[:, :2].reshape(1, 2, 2), range(3)),
        lambda x, w: qml.adjoint(qml.QFT(range(3))),
        lambda x, w: qml.ctrl(qml.BasicEntanglerLayers(w[:, :2], [0, 1]), 2),
        lambda x, w: qml.ApproxTimeEvolution(
            qml.Hamiltonian([1, 0.5], [qml.X(0) @ qml.Y(2), qml.Z(0)]), w[0, 0], 2
        ),
    ],
)
def test_templates(template):
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, range(3), rotation="Y")
        template(inputs, weights)
        return qml.probs(range(3)), qml.expval(qml.X(0) @ qml.Y(1))

    check_against_pennylane(layer_of(circuit, 3, {"weights": (2, 3)}, None), circuit, 3, samples(2, 3), {})


@BACKENDS
def test_a_users_transforms_survive(backend):
    def circuit(inputs, weight):
        qml.RX(inputs[..., 0], 0)
        qml.H(0)
        qml.H(0)
        qml.RY(weight, 0)
        return [qml.expval(qml.Z(0)), qml.expval(qml.X(0))]

    @qml.transform
    def doubled(tape):
        return [tape], lambda results: [2 * result for result in results[0]]

    qnode = qml.QNode(circuit, qml.device("default.qubit"))
    qnode = qml.transforms.split_non_commuting(doubled(qml.transforms.cancel_inverses(qnode)))
    layer = layer_of(qnode, 1, {"weight": ()}, {"beta": 0.075}, backend=backend)
    for inputs in (samples(1, 1), samples(2, 1)):
        turned = torch.stack([layer.weight.cos(), layer.weight.sin()])
        assert_same(layer(inputs), 2 * 0.9**2 * inputs.cos() * turned)


def test_two_threads_agree_with_serial_calls(layer):
    def run(seed):
        inputs = samples(20 + seed % 5, 3, seed=seed)
        outputs = layer(inputs)
        return torch.cat([outputs, *torch.autograd.grad(outputs.square().sum(), inputs)])

    with ThreadPoolExecutor(2) as pool:
        threaded = list(pool.map(run, range(60)))
    for seed, result in enumerate(threaded):
        assert_same(result, run(seed), 0)


@pytest.mark.parametrize(
    ("measure", "cause"),
    [
        (lambda weight: qml.purity(0), "PurityMP"),
        (lambda weight: qml.expval(weight * qml.Z(0)), "trainable"),
        (lambda weight: qml.probs(op=qml.H(0)), "basis of Hadamard"),
        (lambda weight: qml.expval(qml.Z(5)), "its device has"),
        (lambda weight: 3, "must return a measurement"),
    ],
)
def test_what_it_cannot_measure_is_refused_by_name(measure, cause):
    def circuit(inputs, weight):
        qml.RX(inputs[..., 0], 0)
        return measure(weight)

    with pytest.raises(InputError, match=cause):
        layer_of(circuit, 1, {"weight": ()})(samples(2, 1))


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("batch", [1, 2, 3])
def test_indexing_the_batch_axis_by_mistake_is_refused(batch, dtype, static):
    def circuit(inputs, weight):
        qml.RX(2 * inputs[0], 0)
        return qml.expval(qml.Z(0))

    with pytest.raises(InputError, match=r"inputs\[\.\.\., i\]"):
        layer_of(circuit, 1, {"weight": ()}, static=static).to(dtype)(samples(batch, 2).to(dtype))


def test_what_the_device_would_add_is_not_dropped():
    transformed = qml.noise.insert(qml.device("default.mixed", wires=3), qml.BitFlip, 0.1)
    for device in (transformed, qml.device("default.mixed", wires=3, readout_prob=0.1)):
        with pytest.raises(InputError, match="device"):
            NoisyTorchLayer(qml.QNode(templates, device), SHAPES)


def test_a_circuit_above_the_memory_limit_is_refused_with_the_estimate():
    def circuit(inputs, weights):
        qml.StronglyEntanglingLayers(weights, range(18))
        return qml.expval(qml.Z(0))

    with pytest.raises(InputError, match=r"would need about .* GB, above the limit of 4 GB"):
        layer_of(circuit, 18, {"weights": (10, 18, 3)})(samples(1, 1))
