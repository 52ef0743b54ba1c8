"""The gradients of each sample's outputs, as a task's ``effective_outputs`` combines them."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch

from qgnn.data import Molecules, sample_count, take
from qgnn.layer import NoisyTorchLayer
from qgnn.models.stackable import StackableModel
from qgnn.noise.stack import StackNoise
from qgnn.tasks import Task

_NUMBERS_AT_ONCE = 2**23


def gradients_in_turn(
    model: torch.nn.Module, parameters: Sequence[torch.Tensor], inputs: Any, task: Task
) -> torch.Tensor:
    """(samples, outputs, parameters) of any module, from one backward pass for each sample and output."""
    lines = []
    with torch.inference_mode(False), torch.enable_grad(), ExitStack() as exact:
        for layer in model.modules():
            if isinstance(layer, NoisyTorchLayer):
                exact.enter_context(layer.running_with(None, None))
        inputs = inputs.collate() if isinstance(inputs, Molecules) else inputs
        for row in np.arange(sample_count(inputs))[:, None]:
            outputs = task.effective_outputs(model(take(inputs, row)).reshape(-1))
            lines.append(torch.stack([_gradients(output, parameters, ()) for output in outputs]))
    return torch.stack(lines)


def per_sample_gradients(
    model: StackableModel, members: np.ndarray, inputs: Any, rows: np.ndarray, noise: StackNoise, task: Task
) -> torch.Tensor:
    """(lines, samples, outputs, parameters). Line k has the k-th of the members, rows and noises.

    Each sample becomes a member with its own copy of the parameters, so an output takes one backward pass.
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
            totals = task.effective_outputs(predictions.reshape(own_rows.size, -1)).sum(0)
            chunks.append(torch.stack([_gradients(total, leaves, own_rows.shape) for total in totals], 2))
    return chunks[0] if len(chunks) == 1 else torch.cat(chunks, 1)


def _gradients(total: torch.Tensor, leaves: Sequence[torch.Tensor], shape: tuple[int, ...]) -> torch.Tensor:
    """(*shape, parameters), from leaves whose leading axis holds ``shape``."""
    if total.is_complex():
        return torch.complex(_gradients(total.real, leaves, shape), _gradients(total.imag, leaves, shape))
    parts = torch.autograd.grad(total, leaves, retain_graph=True, materialize_grads=True)
    return torch.cat([part.reshape(*shape, -1) for part in parts], -1)
