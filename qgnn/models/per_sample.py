"""Every sample's gradient from one backward pass, by making each sample a member with its own parameters."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from qgnn.data import Molecules
from qgnn.noise.stack import StackNoise

if TYPE_CHECKING:
    from qgnn.models.base import QuantumModel

_NUMBERS_AT_ONCE = 2**23


def sample_count(inputs: Any) -> int:
    return len(inputs) if isinstance(inputs, torch.Tensor | Molecules) else getattr(inputs, "num_graphs", 1)


def per_sample_gradients(
    model: QuantumModel, members: np.ndarray, inputs: Any, rows: np.ndarray, noise: StackNoise
) -> torch.Tensor:
    """(lines, samples, parameters). Line k has the k-th of the members, of the rows and of the noises."""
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
            total = model.evaluate_members(
                copies, inputs, own_rows.reshape(-1, 1), noise.select(line_of)
            ).sum()
            if total.is_complex():
                gradients = torch.complex(_gradient(total.real, leaves), _gradient(total.imag, leaves))
            else:
                gradients = _gradient(total, leaves)
            chunks.append(gradients.unflatten(0, own_rows.shape))
    return chunks[0] if len(chunks) == 1 else torch.cat(chunks, 1)


def _gradient(total: torch.Tensor, leaves: list[torch.Tensor]) -> torch.Tensor:
    gradients = torch.autograd.grad(total, leaves, retain_graph=True, materialize_grads=True)
    return torch.cat([gradient.reshape(len(gradient), -1) for gradient in gradients], 1)
