"""Layers that sample, inside a user's own network, with default settings."""

import copy
import pickle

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


HEADS = {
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
        gradients.append(torch.cat([weight.grad.flatten() for weight in network.parameters()]))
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
