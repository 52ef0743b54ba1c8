"""Sampled outputs that give a trainable head an unbiased gradient.

The gradient of (w·f − y)² by w is 2 (w·f − y) f. With one estimate of f in both places, its mean would hold
f's variance, and training would shrink w. So the second f is a *twin*, from draws of its own.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import autoray
import torch

from qgnn.internals.of_torch import is_transformed, tree_leaves, tree_map_only, version_of

# A twin follows these operations, also in place. Any other, as every loss has, gives a plain tensor.
_QUOTIENTS = {"div", "truediv"}
_PRODUCTS = {
    *("linear", "bilinear", "conv1d", "conv2d", "conv3d", "matmul", "rmatmul", "mm", "mv", "bmm", "addmm"),
    *("dot", "inner", "outer", "einsum", "tensordot", "mul", "multiply", "rmul", *_QUOTIENTS),
    *("conv_transpose1d", "conv_transpose2d", "layer_norm"),
}
_DROPOUTS = {"dropout", "dropout1d", "dropout2d", "dropout3d"}
_OTHERS = {
    *("add", "radd", "sub", "rsub", "neg", "sum", "mean", "cumsum", "avg_pool1d", "avg_pool2d"),
    *("adaptive_avg_pool1d", "adaptive_avg_pool2d", "index_add", "scatter_add", "where", "masked_fill"),
    *("relu", "leaky_relu", "elu", "gelu", "silu", "softplus", "tanh", "sigmoid"),
    *("getitem", "setitem", "select", "index_select", "gather", "narrow", "split", "chunk", "unbind"),
    *("view", "view_as", "reshape", "reshape_as", "flatten", "unflatten", "ravel", "squeeze", "unsqueeze"),
    *("expand", "expand_as", "repeat", "repeat_interleave", "tile", "pad", "flip", "roll"),
    *("T", "t", "mT", "transpose", "swapaxes", "permute", "movedim", "moveaxis"),
    *("cat", "concat", "concatenate", "stack", "hstack", "vstack", "column_stack"),
    *("contiguous", "clone", "to", "type", "type_as", "float", "double", "cpu", "cuda"),
}
_FOLLOWED = _PRODUCTS | _DROPOUTS | _OTHERS
_RESHAPE_IN_PLACE = {"squeeze_", "unsqueeze_", "t_", "transpose_", "swapaxes_"}
# Twins wait on each other by recursion, and a sum in a loop would chain them past Python's limit.
_LONGEST_WAIT = 32


class _Twin:
    """Computed when it is first called. ``wait`` is how many twins in a row must be computed for that."""

    def __init__(self, compute: Callable[[], Any], needs: Iterable[_Twin] = ()) -> None:
        self._compute: Callable[[], Any] | None = compute
        self.wait: int = 1 + max((twin.wait for twin in needs), default=0)
        if self.wait > _LONGEST_WAIT:
            self()

    def __call__(self) -> Any:
        if self._compute:
            with torch.no_grad():
                self._value, self._compute, self.wait = self._compute(), None, 0
        return self._value

    def part(self, place: int) -> _Twin:
        return _Twin(lambda: self()[place], [self])


class Twinned(torch.Tensor):
    """Acts as the plain tensor that it wraps. Its twin is computed only if a trainable factor meets it."""

    plain: torch.Tensor
    twin: _Twin
    _first_values: torch.Tensor
    _first_version: int

    def pair(self, plain: torch.Tensor, twin: _Twin) -> Twinned:
        self.plain, self.twin = plain, twin
        self._first_values, self._first_version = plain.detach().clone(), version_of(plain)
        return self

    def has_twin(self) -> bool:
        """Not after a change that it did not follow. One through ``data`` or NumPy leaves the version."""
        is_same = is_transformed() or self.plain.equal(self._first_values)
        return is_same and version_of(self.plain) == self._first_version

    @classmethod
    def __torch_function__(cls, func: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__  # type: ignore[attr-defined]
        kwargs, stem = kwargs or {}, name.strip("_")
        if (
            stem not in _FOLLOWED
            or "out" in kwargs
            or name in _RESHAPE_IN_PLACE
            or (stem == "setitem" and not isinstance(args[0], cls))  # Its target cannot change class.
            or not torch.is_grad_enabled()
        ):
            return _called(func, (args, kwargs), without_twin)
        if not (kwargs.get("inplace") or name in (f"{stem}_", "__setitem__")):
            return _followed(stem, func, (args, kwargs))
        target, result = args[0], _followed(stem, partial(_on_a_copy, func), (args, kwargs))
        plain = without_twin(target).copy_(without_twin(result))
        if not isinstance(result, cls):
            return target
        return target.pair(plain, result.twin) if isinstance(target, cls) else _paired(plain, result.twin)


# PennyLane tells a tensor's library by the package of its class.
autoray.register_backend(Twinned, "torch")


def with_twin(plain: torch.Tensor, compute: Callable[[], torch.Tensor]) -> torch.Tensor:
    return _paired(plain, _Twin(compute))


def without_twin(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.plain if isinstance(tensor, Twinned) else tensor


def _paired(plain: Any, twin: _Twin) -> Any:
    is_real = torch.is_tensor(plain) and plain.is_floating_point()
    return plain.as_subclass(Twinned).pair(plain, twin) if is_real else plain


def _called(func: Callable, arguments: tuple, value_of: Callable[[Any], torch.Tensor]) -> Any:
    positional, named = tree_map_only(torch.Tensor, value_of, arguments)
    return func(*positional, **named)


def _on_a_copy(func: Callable, target: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
    func(copy := target.clone(), *args, **kwargs)
    return copy


def _followed(name: str, func: Callable, arguments: tuple) -> Any:
    """The result of an operation that changes no argument, with its twin."""
    tensors = [item for item in tree_leaves(arguments) if isinstance(item, torch.Tensor)]
    own = [item for item in tensors if isinstance(item, Twinned) and item.has_twin()]
    if (
        not own
        or (name in _PRODUCTS and len(own) > 1)  # such as an error times itself
        or (name in _QUOTIENTS and own[0] is not tensors[0])
    ):
        return _called(func, arguments, without_twin)
    if name in _DROPOUTS:  # Both need the same mask.
        return own[0] * _called(func, arguments, lambda item: torch.ones_like(item.plain))
    result = _called(func, arguments, without_twin)
    if name in _PRODUCTS and any(item.requires_grad for item in tensors if item is not own[0]):
        swapped = own[0].twin() + _only_gradient(own[0].plain)
        other = _called(func, arguments, lambda item: swapped if item is own[0] else without_twin(item))
        return with_twin(result.detach() + _only_gradient(other), other.detach)
    # The other arguments may have changed by the time that the twin is wanted.
    twins = {id(item): item.twin for item in own}
    copies = {id(item): item.detach().clone() for item in tensors if id(item) not in twins}

    def twin_of(item: torch.Tensor) -> torch.Tensor:
        return twins[id(item)]() if id(item) in twins else copies[id(item)]

    twin = _Twin(partial(_called, func, arguments, twin_of), twins.values())
    if isinstance(result, tuple):
        return tuple(_paired(part, twin.part(place)) for place, part in enumerate(result))
    return _paired(result, twin)


def _only_gradient(tensor: torch.Tensor) -> torch.Tensor:
    """Zeros, also where a mask has made it infinite."""
    return (tensor - tensor.detach()).nan_to_num()
