"""The circuits that a network runs, as they run: routed, and among their noisy locations."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from qgnn.compiler.backends import Inspection
from qgnn.compiler.placement import Placed
from qgnn.errors import InputError
from qgnn.layer.torch_layer import NoisyTorchLayer


def layers_of(model: torch.nn.Module) -> dict[str, NoisyTorchLayer]:
    layers = {name: module for name, module in model.named_modules() if isinstance(module, NoisyTorchLayer)}
    if not layers:
        raise InputError(f"{type(model).__name__} holds no qgnn.NoisyTorchLayer")
    return layers


@contextmanager
def evaluating(model: torch.nn.Module) -> Iterator[None]:
    """Evaluation mode within the block. Each submodule gets its own mode back."""
    modes = [(module, module.training) for module in model.modules()]
    for module, _ in modes:
        vars(module)["training"] = False
    try:
        yield
    finally:
        for module, mode in modes:
            vars(module)["training"] = mode


def placed_circuits(model: torch.nn.Module, call: Callable[[], Any]) -> list[Placed]:
    """Those that the model's layers would run during ``call``, in which each gives zeros instead."""
    inspection = Inspection()
    with torch.no_grad(), evaluating(model), ExitStack() as restoring:
        for layer in layers_of(model).values():
            restoring.callback(setattr, layer, "backend", layer.backend)
            layer.backend = inspection
        call()
    return inspection.placed
