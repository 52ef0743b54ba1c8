import pennylane as qml
import torch

from qgnn import NoisyTorchLayer
from tests.oracle import assert_same_with_gradients, default_mixed

BIT_FLIP = {"channel": "bit_flip", "beta": 0.05}


def layer_of(circuit, wires, shapes, noise=BIT_FLIP, **options):
    torch.manual_seed(0)
    qnode = (
        circuit
        if isinstance(circuit, qml.QNode)
        else qml.QNode(circuit, qml.device("default.qubit", wires=wires))
    )
    return NoisyTorchLayer(qnode, shapes, noise=noise, **options).double()


def samples(*shape, seed=0):
    return torch.rand(
        shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed)
    ).requires_grad_()


def check_against_pennylane(layer, circuit, wires, inputs, noise=BIT_FLIP):
    expected = default_mixed(circuit, wires, inputs, layer.qnode_weights, **noise)
    outputs = layer(inputs)
    assert_same_with_gradients(
        outputs[:, None] if outputs.ndim == 1 else outputs, expected, [inputs, *layer.parameters()]
    )
