"""Sampled outputs that give a trainable head an unbiased gradient.

The gradient of (w·f − y)² by w is 2 (w·f − y) f. With one estimate of f in both places, its mean would hold
f's variance, and training would shrink w. So the second f is a *twin*, from draws of its own.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import torch

from qgnn.internals.of_torch import tree_leaves, tree_map_only, version_of

# A twin follows these operations. Any other, as every loss has, gives a plain tensor.
_PRODUCTS = {
    *("linear", "bilinear", "conv1d", "conv2d", "conv3d", "matmul", "__matmul__", "__rmatmul__", "mm", "mv"),
    *("bmm", "addmm", "dot", "einsum", "tensordot", "mul", "multiply", "__mul__", "__rmul__", "layer_norm"),
}
_OTHERS = {
    *("add", "__add__", "__radd__", "sub", "__sub__", "__rsub__", "neg", "__neg__", "div", "__truediv__"),
    *("sum", "mean", "avg_pool1d", "avg_pool2d", "relu", "leaky_relu", "gelu", "silu", "tanh", "sigmoid"),
    *("__getitem__", "view", "view_as", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "expand"),
    *("T", "t", "mT", "transpose", "permute", "movedim", "cat", "concat", "stack", "hstack", "column_stack"),
    *("contiguous", "clone", "to", "type", "type_as", "float", "double"),
}


class Twinned(torch.Tensor):
    """Acts as the plain tensor that it wraps. Its twin is computed only if a trainable factor meets it."""

    plain: torch.Tensor
    twin: Callable[[], torch.Tensor]
    version: int

    @classmethod
    def of(cls, plain: torch.Tensor, twin: Callable[[], torch.Tensor]) -> Twinned:
        wrapped = plain.as_subclass(cls)
        wrapped.plain, wrapped.twin, wrapped.version = plain, cache(torch.no_grad()(twin)), version_of(plain)
        return wrapped

    @classmethod
    def __torch_function__(cls, func: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__  # type: ignore[attr-defined]

        def call(sampled: Callable[[Twinned], torch.Tensor]) -> Any:
            positional, named = tree_map_only(cls, sampled, (args, kwargs or {}))
            return func(*positional, **named)

        tensors = [item for item in tree_leaves((args, kwargs)) if isinstance(item, torch.Tensor)]
        own = [item for item in tensors if isinstance(item, cls)]
        if (
            (name not in _PRODUCTS and name not in _OTHERS and name != "dropout")
            or (name in _PRODUCTS and len(own) > 1)  # such as an error times itself
            or (kwargs and (kwargs.get("inplace") or "out" in kwargs))
            or any(version_of(item.plain) != item.version for item in own)  # changed in place
            or not torch.is_grad_enabled()
        ):
            return call(lambda item: item.plain)
        if name == "dropout":  # Both need the same mask.
            return own[0] * call(lambda item: torch.ones_like(item.plain))
        result = call(lambda item: item.plain)
        if not isinstance(result, torch.Tensor):
            return result
        if name in _PRODUCTS and any(item.requires_grad for item in tensors if item is not own[0]):
            other = call(lambda item: item.twin() + (item.plain - item.plain.detach()))
            return cls.of(result.detach() + (other - other.detach()), other.detach)
        return cls.of(result, lambda: call(lambda item: item.twin()))
