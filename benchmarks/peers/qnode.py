"""A model's quantum function as PennyLane users run it: a plain QNode on torch, with noise inserted."""

from collections.abc import Callable
from typing import Any

import pennylane as qml
import torch

from benchmarks.peers import PENNYLANE_CHANNELS
from benchmarks.problems import Problem


def plain_qnode(problem: Problem, device: str) -> Callable[[Any], torch.Tensor]:
    layer, noise = problem.layer, problem.layer.noise
    qnode = qml.QNode(layer.qnode.func, qml.device(device, wires=layer.qnode.device.wires), interface="torch")
    noisy = qml.noise.insert(qnode, PENNYLANE_CHANNELS[noise.channel], noise.beta, position="all")

    def forward(inputs: Any) -> torch.Tensor:
        results = [noisy(part, **layer.qnode_weights) for part in problem.circuit_inputs(inputs)]
        if problem.has_molecules:
            readout = problem.model.readout
            return torch.stack(results) @ readout.weight0[0] + readout.bias0
        return results[0] if isinstance(results[0], torch.Tensor) else torch.stack(list(results[0]), -1)

    return forward
