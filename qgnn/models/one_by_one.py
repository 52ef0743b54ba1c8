"""Members of a model whose own code may reach its parameters directly, as by calling a submodule."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from qgnn.compiler.shots import ShotSampler
from qgnn.data import Molecules
from qgnn.noise.stack import StackNoise


class _Evaluating(torch.nn.Module):
    """``functional_call`` can only call ``forward``."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, *arguments: Any) -> torch.Tensor:
        return self.model.evaluate(*arguments)


def evaluate_one_by_one(
    model: Any,
    parameters: Mapping[str, torch.Tensor],
    inputs: Any,
    rows: np.ndarray | None,
    noise: StackNoise,
    sampler: ShotSampler | None,
) -> torch.Tensor:
    """(members, samples). The model holds each member's parameters and noise while it evaluates that one."""
    evaluating, predictions, members = _Evaluating(model), [], len(noise.variants)
    shapes = {name: value.shape[model.stacked :] for name, value in model.named_parameters()}
    for member in range(members):
        own = {name: parameters[name].reshape(members, *shape)[member] for name, shape in shapes.items()}
        own_noise, shots = noise.select(np.array([member])), sampler and sampler.of_member(member)
        arguments = own, inputs if rows is None else _taken(inputs, rows[member]), None, own_noise, shots
        with model.circuit.running_with(own_noise, shots):
            held = {f"model.{name}": value for name, value in own.items()}
            predictions.append(torch.func.functional_call(evaluating, held, arguments).reshape(-1))
    return torch.stack(predictions)


def _taken(inputs: Any, rows: np.ndarray) -> Any:
    if isinstance(inputs, torch.Tensor):
        return inputs[torch.from_numpy(rows)]
    if isinstance(inputs, Molecules):
        return inputs.take(rows)
    return type(inputs).from_data_list(inputs.index_select(rows))
