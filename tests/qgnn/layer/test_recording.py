"""Every call gives the value and gradient that running the circuit function afresh gives."""

import functools
import types
import warnings

import numpy as np
import pennylane as qml
import pytest
import torch

from qgnn.compiler import compiling
from qgnn.noise import Noise
from qgnn.noise.stack import StackNoise
from tests.layers import check_against_pennylane, layer_of, samples
from tests.oracle import assert_same, assert_same_with_gradients

STATIC = pytest.mark.parametrize("static", [False, True])
OFFSET = 0.0


def turning(angle):
    def circuit(inputs, weights):
        qml.RY(angle(inputs, weights), 0)
        return qml.expval(qml.Z(0))

    return circuit


@pytest.fixture
def lowerings(monkeypatch):
    """Grows by one each time that a tape is lowered for the simulator, which is the slow step."""
    made, lowering = [], compiling.Lowering
    monkeypatch.setattr(compiling, "Lowering", lambda *arguments: made.append(1) or lowering(*arguments))
    return made


@STATIC
@pytest.mark.parametrize(
    "angle",
    [
        lambda x, w: 2 * x[..., 1] - 0.5,
        lambda x, w: 1 - w[1] / 3,
        lambda x, w: -(np.pi * w.flip(0))[0],
        lambda x, w: torch.stack([w[0], w[1]]).reshape(2, 1)[1, 0],
        lambda x, w: w[0] * x[..., 0] + w[1],
        lambda x, w: torch.arctan(x @ w),
        lambda x, w: qml.math.sin(x[..., 0]) ** 2,
        lambda x, w: 2 / (1 + w[0]),
        lambda x, w: w[0].detach() * x[..., 0],
    ],
)
def test_classical_processing_is_lowered_once_and_follows_new_values(angle, static, lowerings):
    circuit = turning(angle)
    layer = layer_of(circuit, 1, {"weights": 2}, static=static)
    for seed in range(3):
        check_against_pennylane(layer, circuit, 1, samples(3, 2, seed=seed))
        layer.weights.data += 0.4
    assert len(lowerings) <= 1


@pytest.mark.parametrize(("static", "expected"), [(False, 4), (True, 1)])
def test_only_a_static_function_is_not_run_on_every_call(static, expected):
    calls = []
    layer = layer_of(turning(lambda x, w: calls.append(1) or x[..., 0]), 1, {"weights": 2}, static=static)
    for seed in range(4):
        layer(samples(2, 1, seed=seed))
    assert len(calls) == expected


def test_a_circuit_follows_its_networks_settings(lowerings):
    class Network(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.factor = 2
            self.quantum = layer_of(turning(lambda x, w: self.factor * x[..., 0]), 1, {"weights": 2}, None)

        def forward(self, inputs):
            return self.quantum(inputs)

    network, inputs = Network(), samples(2, 1)
    for network.factor in (2, 2, 3, 3):
        assert_same(network(inputs), torch.cos(network.factor * inputs[:, 0]))
    assert len(lowerings) <= 1


def in_place(x, w):
    angle = torch.zeros((), dtype=torch.float64)
    angle += w[0]
    return angle


def product(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    return x[:, 0] * w[0] if x.dim() > 1 else x[0] * w[0]


def threshold(w: torch.Tensor) -> torch.Tensor:
    return (w[0] > 1).double()


with warnings.catch_warnings(action="ignore"):
    SCRIPTED_PRODUCT, SCRIPTED_THRESHOLD = torch.jit.script(product), torch.jit.script(threshold)


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, tensor):
        return tensor.view_as(tensor)

    @staticmethod
    def backward(ctx, gradient):
        return -gradient


@STATIC
@pytest.mark.parametrize(
    "angle",
    [
        lambda x, w: torch.Tensor(x)[..., 0],
        lambda x, w: torch.nn.Parameter(w)[0].detach() + x[..., 0],
        lambda x, w: torch.vmap(torch.sin)(w)[0] * x[..., 0],
        lambda x, w: torch.func.grad(lambda v: v.pow(3).sum())(w)[0] * x[..., 0],
        lambda x, w: SCRIPTED_PRODUCT(x, w),
        lambda x, w: SCRIPTED_THRESHOLD(w) + x[..., 0],
        lambda x, w: Reversed.apply(w)[0] + x[..., 0],
        lambda x, w: w[0] if w[0] > 1 else x[..., 0],
        lambda x, w: x[..., 0] * w[0].item(),
        lambda x, w: x[..., 0] * w.detach().numpy()[0],
        lambda x, w: x[..., 0] * w.tolist()[0],
        lambda x, w: x[..., 0] * w[w.argmax()],
        lambda x, w: x[..., int(w[0])],
        in_place,
    ],
)
def test_a_circuit_that_reads_values_is_never_stale(angle, static):
    circuit = turning(lambda x, w: angle(x, w) + 0 * w[1])
    layer = layer_of(circuit, 1, {"weights": 2}, static=static)
    for seed, weights in enumerate(([0.5, 1.2], [1.5, 0.3], [0.2, 0.1])):
        layer.weights.data = torch.tensor(weights, dtype=torch.float64)
        check_against_pennylane(layer, circuit, 1, samples(3, 2, seed=seed))


@STATIC
@pytest.mark.parametrize("angle", [lambda x, w: np.sin(x[..., 0]), lambda x, w: np.sin(x.numpy())[..., 0]])
def test_inputs_may_pass_through_numpy(angle, static):
    layer = layer_of(turning(angle), 1, {"weights": 2}, None, static=static)
    for seed in range(3):
        inputs = samples(3, 1, seed=seed).detach()
        assert_same(layer(inputs), inputs[:, 0].sin().cos())


def test_a_change_that_keeps_the_value_still_changes_the_gradient():
    settings = {"index": 0, "factor": 1}
    angle = turning(lambda x, w: 1 + settings["factor"] * w[settings["index"]])
    layer = layer_of(angle, 1, {"weights": 2}, None, init_method=torch.nn.init.zeros_)
    for settings["index"], settings["factor"] in ((0, 1), (1, 1), (1, 3)):
        expected = torch.cos(1 + settings["factor"] * layer.weights[settings["index"]])
        assert_same_with_gradients(layer(samples(1, 1))[0], expected, [layer.weights])


def test_a_float32_module_inside_a_circuit_trains():
    encoder = torch.nn.Linear(2, 1)
    layer = layer_of(turning(lambda x, w: encoder(x)[..., 0]), 1, {"weights": 2}, None).float()
    inputs = torch.rand(3, 2)
    assert_same_with_gradients(layer(inputs), encoder(inputs)[:, 0].cos(), [encoder.weight], 1e-6)


class Settings(torch.nn.Module):
    offset = 0.0

    def read(self):
        return self.offset

    @property
    def derived(self):
        return 2 * self.offset


def states():
    """(read, write) pairs, each another way for a circuit to see changing state."""
    cell, nested, array, tensor = 0.0, {"a": [0.0]}, np.zeros(1), torch.zeros(1, dtype=torch.float64)
    module, plain, imported = Settings(), types.SimpleNamespace(offset=0.0), types.ModuleType("settings")
    imported.offset = 0.0
    parameter = torch.nn.Parameter(tensor.clone())

    def write_cell(value):
        nonlocal cell
        cell = value

    def helper(settings):
        return settings.offset

    def write_module(value):
        module.offset = value

    class Number:
        def __float__(self):
            return cell

    def write_attribute(value):
        vars(plain).pop("flag", None) if value == 0.5 else setattr(plain, "flag", 1)

    yield lambda: cell, write_cell
    yield lambda: float(Number()), write_cell
    yield lambda: 1.0 * hasattr(plain, "flag"), write_attribute
    yield lambda: OFFSET, lambda value: globals().update(OFFSET=value)
    yield lambda: nested["a"][0], lambda value: nested["a"].__setitem__(0, value)
    yield lambda: array[0], array.fill
    yield lambda: tensor[0], tensor.fill_
    yield lambda: parameter[0], parameter.data.fill_
    yield lambda: plain.offset, lambda value: setattr(plain, "offset", value)
    yield lambda: imported.offset, lambda value: setattr(imported, "offset", value)
    yield lambda: getattr(module, "off" + "set"), write_module
    yield module.read, write_module
    yield lambda: module.derived, write_module
    yield lambda: helper(module), write_module
    yield functools.partial(helper, module), write_module


@pytest.mark.parametrize(("read", "write"), [*states()])
def test_changed_python_state_is_noticed(read, write):
    layer, inputs = layer_of(turning(lambda x, w: x[..., 0] + read()), 1, {"weights": 2}, None), samples(2, 1)
    for value in (0.0, 0.5, 1.0, 0.5):
        write(value)
        assert_same(layer(inputs), torch.cos(inputs[:, 0] + read()), 1e-12)


@pytest.mark.parametrize("read", [lambda path: float(path.read_text()), lambda path: np.genfromtxt(path)])
def test_a_changed_file_is_noticed(read, tmp_path):
    path = tmp_path / "angle.txt"
    layer = layer_of(turning(lambda x, w: read(path)), 1, {"weights": 2}, None)
    for value in (0.0, 0.5, 1.0):
        path.write_text(str(value))
        assert_same(layer(samples(1, 1)), [np.cos(value)])


def test_changed_gates_rates_matrices_and_observables_are_noticed():
    class Turn(qml.operation.Operation):
        def decomposition(self):
            return [qml.RX(0.3 * step, self.wires)]

    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, [0, 1], rotation="XY"[step == 1])
        qml.CNOT([1, 0] if step == 2 else [0, 1])
        qml.BitFlip(0.1 * (step == 3), 0)
        qml.QubitUnitary(qml.RY.compute_matrix(0.4 * (step == 4)), 1)
        qml.adjoint(Turn(wires=0)) if step > 5 else None
        return qml.expval(qml.Z(0) + (1 + (step == 5)) * qml.Z(1))

    layer, inputs = layer_of(circuit, 2, {"weights": 2}, None), samples(2, 2)
    for step in (0, 1, 2, 3, 4, 5, 6, 7, 0):  # noqa: B007
        check_against_pennylane(layer, circuit, 2, inputs, {})


def test_an_unseeded_random_template_is_drawn_on_every_call():
    def circuit(inputs, weights):
        qml.RandomLayers(weights, range(2), seed=None)
        return qml.probs(range(2))

    layer = layer_of(circuit, 2, {"weights": (2, 6)})
    assert len({layer(samples(1, 1))[0, 0].item() for _ in range(4)}) > 1


@pytest.mark.parametrize(
    "angle",
    [
        lambda x, w: w[0] * x[..., 0] + 0.2,
        lambda x, w: torch.Tensor(x)[..., 0] * w[1],
        lambda x, w: SCRIPTED_PRODUCT(x, w),
        lambda x, w: w[0] if w[0] > 0.5 else x[..., 0],
        lambda x, w: x[..., 0] * w[0].item(),
    ],
)
@pytest.mark.parametrize("rows", [None, np.array([[0, 1], [2, 0], [1, 1]])])
@STATIC
def test_each_member_of_a_stack_gets_its_own_angles(angle, rows, static):
    layer = layer_of(turning(angle), 1, {"weights": 2}, static=static)
    weights, inputs, betas = samples(3, 2, seed=1), samples(3, 1), (0, 0.1, 0.2)
    noise = StackNoise.of([Noise("bit_flip", beta) for beta in betas])
    seen = [inputs] * 3 if rows is None else inputs[rows]
    expected = [
        (1 - 2 * beta) * angle(x, w).cos().expand(len(x))
        for beta, x, w in zip(betas, seen, weights, strict=True)
    ]
    outputs = layer.evaluate({"weights": weights}, inputs, rows, noise)[..., 0]
    assert_same_with_gradients(outputs, torch.stack(expected), [weights, inputs])


GENERATOR, COUNTER, DRAW = np.random.default_rng(0), iter(range(100)), np.random.rand


@pytest.mark.parametrize(
    "draw",
    [
        lambda: np.random.rand(),
        lambda: torch.rand(()).double(),
        lambda: GENERATOR.normal(),
        lambda: next(COUNTER),
        DRAW,
    ],
)
def test_chance_inside_a_circuit_is_drawn_on_every_call(draw):
    layer = layer_of(turning(lambda x, w: x[..., 0] + draw()), 1, {"weights": 2})
    assert len({layer(samples(1, 1)).item() for _ in range(4)}) == 4
