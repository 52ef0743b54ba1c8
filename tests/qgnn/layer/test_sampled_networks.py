"""Layers that sample, inside a user's own network, with default settings."""

import copy
import pickle

import numpy as np
import pennylane as qml
import pytest
import torch
from torch import nn

from qgnn import Noise, NoisyTorchLayer
from tests.oracle import assert_same

INPUTS = torch.full((20_000, 1), 0.7, dtype=torch.float64)
SAMPLING = [{"trajectories": 1}, {"shots": 1}]


def circuit(inputs, weights):
    qml.RX(inputs[..., 0] + weights, 0)
    qml.RY(inputs[..., 0], 1)
    return [qml.expval(qml.Z(0)), qml.expval(qml.Z(1))]


def layer(start=0.1, **options):
    qnode, start = qml.QNode(circuit, qml.device("default.qubit")), torch.tensor(start, dtype=torch.float64)
    return NoisyTorchLayer(
        qnode, {"weights": ()}, Noise("bit_flip", 0.25), "fast", {"weights": start}, **options
    )


def moved_copy(original):
    twin = copy.deepcopy(original)
    twin.weights.data += 1e-3
    return original, twin


@pytest.mark.parametrize("options", SAMPLING)
@pytest.mark.parametrize(
    "make",
    [
        lambda options: (layer(**options), layer(**options)),
        lambda options: (layer(seed=3, **options), layer(0.101, seed=3, **options)),
        lambda options: moved_copy(layer(**options)),
    ],
    ids=["no seed", "one seed", "a copy"],
)
def test_two_layers_draw_independently(make, options):
    torch.manual_seed(0)
    one, other = make(options)
    assert_same((one(INPUTS) * other(INPUTS)).mean(0), layer()(INPUTS[0]) ** 2, 0.03)


@pytest.mark.parametrize("options", SAMPLING)
def test_a_layer_without_a_seed_follows_torchs_and_resumes_without_it(options):
    torch.manual_seed(0)
    first, resumed = layer(**options), layer(**options)
    torch.manual_seed(0)
    assert torch.equal(layer(**options)(INPUTS[:50]), first(INPUTS[:50]))
    resumed.load_state_dict(first.state_dict())
    assert torch.equal(resumed(INPUTS[:50]), first(INPUTS[:50]))


def test_an_exact_layer_leaves_torchs_generator_alone():
    before = torch.get_rng_state()
    layer()(INPUTS[:2])
    assert torch.equal(before, torch.get_rng_state())


class ByHand(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale, self.vector = (
            nn.Parameter(torch.tensor(1.5)),
            nn.Parameter(torch.tensor([0.5, -0.4, 0.2])),
        )

    def forward(self, outputs):
        return self.scale * (torch.cat([outputs, 1 - outputs[:, :1]], 1) @ self.vector)


class Then(nn.Linear):
    def __init__(self, change):
        super().__init__(2, 1)
        self.change, self.scale = change, nn.Parameter(torch.tensor(1.5))

    def forward(self, outputs):
        return super().forward(self.change(outputs, self.scale))


def in_place(outputs, scale):
    total = torch.zeros_like(outputs)
    total += outputs
    total *= scale
    total[:, 1] = -total[:, 0]
    total /= 2
    return nn.functional.dropout(total, 0.3, inplace=True)


def changing_an_operand(outputs, scale):
    shift = torch.zeros(2)
    shifted = outputs + shift
    shift += 1
    return shifted


HEADS = {
    "in place": lambda: Then(in_place),
    "in parts": lambda: Then(lambda outputs, scale: torch.stack(outputs.unbind(1), 1).cpu() / scale),
    "changing an operand": lambda: Then(changing_an_operand),
    "linear": lambda: nn.Linear(2, 1),
    "deep": lambda: nn.Sequential(nn.Flatten(), nn.Linear(2, 5), nn.Dropout(0.3), nn.Linear(5, 1)),
    "by hand": ByHand,
}


@pytest.mark.parametrize("head", HEADS.values(), ids=HEADS)
@pytest.mark.parametrize("square", [torch.square, lambda error: error * error])
def test_the_gradient_of_a_head_is_unbiased(head, square):
    gradients = []
    for count in (None, 1):
        torch.manual_seed(0)
        network = nn.Sequential(layer(trajectories=count, seed=0), head()).double()
        square(network(INPUTS.repeat(5, 1)) - 0.2).mean().backward()
        gradients.append(
            torch.cat([weight.grad.flatten() for weight in network.parameters() if weight.grad is not None])
        )
    assert_same(*gradients, 0.01)


def test_outputs_act_as_plain_tensors():
    outputs, head = layer(trajectories=2)(INPUTS[:4]), nn.Linear(2, 1).double()
    values = outputs.detach().clone()
    assert type(values) is torch.Tensor and repr(outputs).startswith("tensor(")
    assert torch.equal(pickle.loads(pickle.dumps(outputs)), values)
    assert torch.equal(head(outputs), head(values))
    assert_same(torch.autograd.grad(head(outputs).sum(), outputs)[0], head.weight.expand(4, 2))
    outputs[:] = 3
    assert_same(torch.autograd.grad(head(outputs).sum(), head.weight)[0], [[12, 12]])


def test_a_head_sees_a_change_through_data():
    outputs, head = layer(trajectories=2)(INPUTS[:4]), nn.Linear(2, 1).double()
    outputs.data.fill_(3)
    assert_same(torch.autograd.grad(head(outputs).sum(), head.weight)[0], [[12, 12]])


@pytest.mark.parametrize("kind", [list, np.array, torch.tensor])
def test_a_heads_gradient_is_from_the_circuit_as_it_was_called(kind):
    angles, calls = kind([0.0]), []

    def reading(inputs):
        calls.append(1)
        qml.RX(angles if kind is np.array else angles[0], 0)
        qml.RX(inputs[..., 0], 0)
        return qml.expval(qml.Z(0))

    qnode = qml.QNode(reading, qml.device("default.qubit"))
    sampled, inputs = (
        NoisyTorchLayer(qnode, {}, Noise("bit_flip", 0.1), seed=0, trajectories=1),
        INPUTS.clone(),
    )
    outputs, scale = sampled(inputs), torch.tensor(1.0, requires_grad=True)
    angles[0] += 2
    inputs += 1
    (scale * outputs).mean().backward()
    assert_same(scale.grad, 0.8**2 * np.cos(0.7), 0.02)
    assert len(calls) == 1


@pytest.mark.parametrize("device", ["default.qubit", "qgnn.mixed"])
def test_outputs_may_go_on_into_pennylane(device):
    first, qnode = layer(trajectories=2), qml.QNode(circuit, qml.device(device))
    outputs = first(INPUTS[:4])
    got = qml.qnn.TorchLayer(qnode, {"weights": ()}, nn.init.zeros_)(outputs)
    assert_same(got[:, 1], outputs[:, 0].cos(), 1e-6)
    assert torch.autograd.grad(got.sum(), first.weights)[0] != 0


def test_a_long_sum_and_a_mask_before_a_trainable_factor():
    outputs, scale = layer(trajectories=1, seed=0)(INPUTS[:4]), torch.tensor(2.0, requires_grad=True)
    masked = sum(outputs for _ in range(600)) + torch.tensor([0, -torch.inf])
    assert torch.equal(masked * scale, masked.detach() * 2)


def test_an_ensemble_of_heads_under_vmap():
    outputs, heads = layer(trajectories=1, seed=0)(INPUTS[:4]), torch.eye(2).double().requires_grad_()
    assert_same(torch.vmap(lambda head: 2 * (outputs @ head))(heads), 2 * outputs.T)
