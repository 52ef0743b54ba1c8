"""Per-sample derivatives of the predictions with respect to the parameters."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch

from qgnn.data import Molecules
from qgnn.errors import InputError
from qgnn.layer import NoisyTorchLayer
from qgnn.models.base import QuantumModel
from qgnn.models.per_sample import per_sample_gradients, sample_count


def jacobian(model: torch.nn.Module, inputs: Any) -> torch.Tensor:
    """J[a, i] = ∂ model(inputs)[a] / ∂θᵢ, (samples, parameters), for any module with one output a sample.

    Columns follow the trainable ``model.parameters()``. Shots are ignored, and ``.grad`` is left alone.
    A stack gives (members, samples, parameters).
    """
    jacobians = member_jacobians(model, inputs)
    return jacobians if getattr(model, "stacked", False) else jacobians[0]


def member_jacobians(model: torch.nn.Module, inputs: Any, rows: np.ndarray | None = None) -> torch.Tensor:
    """(members, samples, parameters), where member m sees the inputs ``rows[m]``, or all of them."""
    if isinstance(model, QuantumModel) and (model.stacked or not _has_own_forward(model)):
        if rows is None:
            rows = np.tile(np.arange(sample_count(inputs)), (len(model.seeds), 1))
        if _has_own_forward(model):
            return torch.cat(
                [member_jacobians(model.member(k), inputs, own[None]) for k, own in enumerate(rows)]
            )
        return per_sample_gradients(model, np.arange(len(rows)), inputs, rows, model.stack_noise)
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    lines = []
    with torch.inference_mode(False), torch.enable_grad(), ExitStack() as exact:
        for layer in model.modules():
            if isinstance(layer, NoisyTorchLayer):
                exact.enter_context(layer.running_with(None, None))
        for sample in _one_by_one(inputs):
            prediction = model(sample)
            if prediction.numel() != 1:
                raise InputError(
                    f"the Jacobian needs one output a sample; the model gives {prediction.numel()}"
                )
            gradients = torch.autograd.grad(prediction.sum(), parameters, materialize_grads=True)
            lines.append(torch.cat([gradient.reshape(-1) for gradient in gradients]))
    whole = torch.stack(lines)
    return whole[None] if rows is None else whole[torch.from_numpy(rows)]


def _has_own_forward(model: QuantumModel) -> bool:
    names = ("forward", "predict_members")
    return any(getattr(type(model), name) is not getattr(QuantumModel, name) for name in names)


def _one_by_one(inputs: Any) -> Iterator[Any]:
    """Batches of one, copied: a tensor made in inference mode cannot be saved for a backward pass."""
    inputs = inputs.collate() if isinstance(inputs, Molecules) else inputs
    if isinstance(inputs, torch.Tensor):
        return (sample.clone() for sample in inputs.split(1))
    return (type(inputs).from_data_list([graph]) for graph in inputs.to_data_list())
