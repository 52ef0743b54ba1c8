"""A recording is reused only while it is true."""

import functools
import types

import numpy as np
import pennylane as qml
import pytest
import torch

from qgnn.layer import torch_layer
from tests.layers import check_against_pennylane, layer_of, samples
from tests.oracle import assert_same

OFFSET = 0.0


def turning(angle):
    def circuit(inputs, weights):
        qml.RY(angle(inputs, weights), 0)
        return qml.expval(qml.Z(0))

    return circuit


@pytest.fixture
def tapes_made(monkeypatch):
    made, make_tape = [], torch_layer.make_tape
    monkeypatch.setattr(torch_layer, "make_tape", lambda *a, **k: made.append(1) or make_tape(*a, **k))
    return made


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
def test_classical_processing_is_recorded_once_and_follows_new_values(angle, tapes_made):
    circuit = turning(angle)
    layer = layer_of(circuit, 1, {"weights": 2})
    for seed in range(3):
        check_against_pennylane(layer, circuit, 1, samples(3, 2, seed=seed))
        layer.weights.data += 0.4
    assert len(tapes_made) == 1


def test_a_circuit_that_reads_its_networks_settings_is_recorded_once_for_each(tapes_made):
    class Network(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.factor = 2
            self.quantum = layer_of(turning(lambda x, w: self.factor * x[..., 0]), 1, {"weights": 2}, None)

        def forward(self, inputs):
            return self.quantum(inputs)

    network, inputs = Network(), samples(2, 1)
    for network.factor in (2, 2, 3, 3):
        assert_same(network(inputs), torch.cos(network.factor * inputs))
    assert len(tapes_made) == 2


def in_place(x, w):
    angle = torch.zeros((), dtype=torch.float64)
    angle += w[0]
    return angle


@pytest.mark.parametrize(
    "angle",
    [
        lambda x, w: w[0] if w[0] > 1 else x[..., 0],
        lambda x, w: x[..., 0] * w[0].item(),
        lambda x, w: x[..., 0] * w.detach().numpy()[0],
        lambda x, w: x[..., 0] * w.tolist()[0],
        lambda x, w: x[..., 0] * w[w.argmax()],
        lambda x, w: x[..., int(w[0])],
        in_place,
    ],
)
def test_a_circuit_that_reads_values_is_never_stale(angle):
    circuit = turning(lambda x, w: angle(x, w) + 0 * w[1])
    layer = layer_of(circuit, 1, {"weights": 2})
    for weights in ([0.5, 1.2], [1.5, 0.3], [0.2, 0.1]):
        layer.weights.data = torch.tensor(weights, dtype=torch.float64)
        check_against_pennylane(layer, circuit, 1, samples(3, 2))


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

    yield lambda: cell, write_cell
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


@pytest.mark.parametrize(("read", "write"), states())
def test_changed_python_state_is_noticed(read, write):
    layer, inputs = layer_of(turning(lambda x, w: x[..., 0] + read()), 1, {"weights": 2}, None), samples(2, 1)
    for value in (0.0, 0.5, 1.0, 0.5):
        write(value)
        assert_same(layer(inputs), torch.cos(inputs + read()), 1e-12)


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
