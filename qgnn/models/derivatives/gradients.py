"""The gradient of each sample's prediction."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch

from qgnn.data import Molecules, sample_count, take
from qgnn.errors import InputError
from qgnn.layer import NoisyTorchLayer
from qgnn.models.stackable import StackableModel
from qgnn.noise.stack import StackNoise

_NUMBERS_AT_ONCE = 2**23


def gradients_in_turn(
    model: torch.nn.Module, parameters: Sequence[torch.Tensor], inputs: Any
) -> torch.Tensor:
    """(samples, parameters) of any module, from one backward pass a sample."""
    lines = []
    with torch.inference_mode(False), torch.enable_grad(), ExitStack() as exact:
        for layer in model.modules():
            if isinstance(layer, NoisyTorchLayer):
                exact.enter_context(layer.running_with(None, None))
        inputs = inputs.collate() if isinstance(inputs, Molecules) else inputs
        for row in np.arange(sample_count(inputs))[:, None]:
            total = _total(model(take(inputs, row)), 1)
            lines.append(torch.cat([part.reshape(-1) for part in _gradients(total, parameters)]))
    return torch.stack(lines)


def per_sample_gradients(
    model: StackableModel, members: np.ndarray, inputs: Any, rows: np.ndarray, noise: StackNoise
) -> torch.Tensor:
    """(lines, samples, parameters). Line k has the k-th of the members, of the rows and of the noises.

    Each sample becomes a member with its own copy of the parameters, so one backward pass gives them all.
    """
    trainable = [name for name, parameter in model.named_parameters() if parameter.requires_grad]
    size = sum(parameter.numel() for parameter in model.parameters()) // len(model.seeds)
    lines, step = np.arange(len(rows)), max(1, _NUMBERS_AT_ONCE // (size * len(rows)))
    chunks = []
    with torch.inference_mode(False), torch.enable_grad():
        inputs = inputs.clone() if isinstance(inputs, torch.Tensor) else inputs
        parameters = {name: value.detach() for name, value in model.member_parameters().items()}
        for start in range(0, rows.shape[1], step):
            own_rows = rows[:, start : start + step]
            line_of = lines.repeat(own_rows.shape[1])
            owners = torch.from_numpy(members[line_of]).to(model.device)
            copies = {name: value.index_select(0, owners) for name, value in parameters.items()}
            leaves = [copies[name].requires_grad_() for name in trainable]
            predictions = model.evaluate_members(
                copies, inputs, own_rows.reshape(-1, 1), noise.select(line_of)
            )
            total = _total(predictions, own_rows.size)
            halves = [
                torch.cat([part.reshape(*own_rows.shape, -1) for part in _gradients(half, leaves)], 2)
                for half in ((total.real, total.imag) if total.is_complex() else (total,))
            ]
            chunks.append(torch.complex(*halves) if total.is_complex() else halves[0])
    return chunks[0] if len(chunks) == 1 else torch.cat(chunks, 1)


def _total(predictions: torch.Tensor, samples: int) -> torch.Tensor:
    if (outputs := predictions.numel() // samples) != 1:
        raise InputError(f"the Jacobian needs one output a sample; the model gives {outputs}")
    return predictions.sum()


def _gradients(total: torch.Tensor, leaves: Sequence[torch.Tensor]) -> tuple[torch.Tensor, ...]:
    return torch.autograd.grad(total, leaves, retain_graph=True, materialize_grads=True)
