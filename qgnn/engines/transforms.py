"""Whether torch is transforming the running code, in which case tensors have no plain memory to read."""

import torch


def is_transformed() -> bool:
    """Under ``torch.func`` or forward mode."""
    return torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0
