"""torch's private members. They stand apart from Lightning's, which the engines and the device never load."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only

__all__ = ["tree_flatten", "tree_leaves", "tree_map_only"]

has_storage = torch._C._has_storage
outside_function_modes = torch._C.DisableTorchFunction


def is_transformed() -> bool:
    """Whether ``torch.func`` or forward mode is at work, so that tensors have no plain memory to read."""
    return torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0


def own_parameters(module: torch.nn.Module) -> dict:
    """As ``named_parameters(recurse=False)``, which takes as long as simulating five molecules."""
    return vars(module).get("_parameters", {})


def own_modules(module: torch.nn.Module) -> dict:
    return module._modules


class DispatchMode(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # It would import dynamo, which takes longer than a short fit.
