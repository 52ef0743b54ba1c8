"""torch's private members. They stand apart from Lightning's, which the engines and the device never load."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only

__all__ = ["tree_flatten", "tree_leaves", "tree_map_only"]

has_storage = torch._C._has_storage
outside_function_modes = torch._C.DisableTorchFunction
outside_transforms = torch._C._DisableFuncTorch


def is_transformed() -> bool:
    """Whether ``torch.func`` or forward mode is at work, so that tensors have no plain memory to read."""
    return torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0


def version_of(tensor: torch.Tensor) -> int:
    """It rises with each change in place."""
    return tensor._version


def own_parameters(module: torch.nn.Module) -> dict:
    """As ``named_parameters(recurse=False)``, which takes as long as simulating five molecules."""
    return vars(module).get("_parameters", {})


def all_parameters(module: torch.nn.Module, prefix: str = "") -> dict:
    """As ``named_parameters(remove_duplicate=False)``, in a small part of its time."""
    found = {prefix + name: value for name, value in module._parameters.items() if value is not None}
    for name, child in module._modules.items():
        if child is not None:
            found.update(all_parameters(child, f"{prefix}{name}."))
    return found


def root_metadata(state_dict: object) -> dict:
    """What the outermost module's hooks added to its ``state_dict``."""
    return getattr(state_dict, "_metadata", {}).get("", {})


class DispatchMode(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # It would import dynamo, which takes longer than a short fit.
