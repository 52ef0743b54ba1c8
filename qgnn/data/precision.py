"""Serving float64 data to a network of another precision."""

import copy
from typing import Any

import torch


def network_dtype(module: torch.nn.Module) -> torch.dtype | None:
    """That of the first classical layer, if there is one. A layer with a ``qnode`` takes any."""
    classical = (layer for layer in module.modules() if not hasattr(layer, "qnode"))
    parameters = (parameter for layer in classical for parameter in layer.parameters(recurse=False))
    return next((parameter.dtype for parameter in parameters if parameter.is_floating_point()), None)


def cast_batch(batch: Any, dtype: torch.dtype | None) -> Any:
    """A tensor, an (inputs, targets) pair or a PyG batch, with its real numbers as ``dtype``."""
    if isinstance(batch, torch.Tensor):
        return batch.to(dtype=dtype) if batch.is_floating_point() else batch
    if type(batch) is tuple:
        return tuple(cast_batch(part, dtype) for part in batch)
    if hasattr(batch, "y"):
        batch = copy.copy(batch)
        batch.y = cast_batch(batch.y, dtype)
    return batch
