"""Follows a circuit's arguments through torch operations to its gates, so that it need not run again.

Most gate parameters are ``scale · (one weight or input) + offset``, which the kernel computes itself.
Anything else is computed by replaying the torch operations that made it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode, handle_torch_function, has_torch_function

from qgnn.internals.of_torch import (
    DispatchMode,
    is_transformed,
    outside_function_modes,
    tree_flatten,
    tree_leaves,
    tree_map_only,
)

_METADATA = {
    *("shape", "size", "ndim", "dim", "numel", "__len__", "dtype", "device", "layout", "requires_grad"),
    *("is_complex", "is_floating_point", "is_cuda", "is_sparse", "is_conj", "result_type"),
}
_REARRANGEMENTS = {
    *("__getitem__", "select", "unbind", "split", "chunk", "reshape", "view", "flatten", "ravel", "squeeze"),
    *("unsqueeze", "T", "t", "transpose", "permute", "expand", "broadcast_to", "repeat", "tile", "flip"),
    *("stack", "cat", "hstack", "clone", "contiguous", "roll"),
}
_CASTS = {"to", "type", "double", "as_tensor", "without_gradient"}
# name → (factor on the first operand, factor on the second)
_SUMS = dict.fromkeys(["add", "__add__", "__radd__"], (1, 1))
_SUMS |= {"sub": (1, -1), "__sub__": (1, -1), "__rsub__": (-1, 1)}
_PRODUCTS = {"mul", "multiply", "__mul__", "__rmul__"}
_QUOTIENTS = {"div", "true_divide", "__truediv__"}
_COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge"}
_IN_PLACE = {"__setitem__", *(f"__i{op}__" for op in ("add", "sub", "mul", "truediv", "div", "pow", "mod"))}


class Affine(NamedTuple):
    """A tensor as ``scale · values[position] + offset``, element by element."""

    position: torch.Tensor
    scale: torch.Tensor
    offset: torch.Tensor


@dataclass(frozen=True)
class _Name:
    number: int


class _Call(NamedTuple):
    function: Callable
    arguments: tuple
    results: list[int | None]


@dataclass(frozen=True)
class Replay:
    """Computes some of the traced tensors from new arguments."""

    calls: list[_Call]
    wanted: list[Any]

    def __call__(self, *arguments: torch.Tensor) -> list[torch.Tensor]:
        known: dict[int | None, torch.Tensor] = dict(enumerate(arguments))
        for function, (args, kwargs), results in self.calls:
            result = function(
                *_filled(args, known), **{name: _filled(item, known) for name, item in kwargs.items()}
            )
            known.update(
                zip(results, [result] if torch.is_tensor(result) else tree_leaves(result), strict=True)
            )
        return _filled(self.wanted, known)


def _filled(item: Any, known: dict[int | None, torch.Tensor]) -> Any:
    """Several times quicker than a map over a pytree, which would cost more than the operations."""
    if isinstance(item, list | tuple) and not isinstance(item, torch.Size):
        parts = [_filled(part, known) for part in item]
        return parts if isinstance(item, list) else tuple(parts)
    return known[item.number] if isinstance(item, _Name) else item


class Tracer(TorchFunctionMode):
    """Active in a ``with`` block. ``values`` is the arguments, flattened and joined.

    ``is_complete`` turns false when a value escapes, as into a Python branch: the trace then holds for
    these arguments alone.
    """

    def __init__(self, arguments: Sequence[torch.Tensor]) -> None:
        super().__init__()
        self.is_complete = True
        self.is_following = False
        self._dtype, self._is_grad_enabled = arguments[0].dtype, torch.is_grad_enabled()
        self._tensors: list[torch.Tensor] = []
        self._numbers: dict[int, int] = {}
        self._addresses: set[int] = set()
        self._forms: dict[int, Affine] = {}
        self._calls: list[_Call] = []
        first = 0
        for argument in arguments:
            positions = torch.arange(
                first, first + argument.numel(), dtype=torch.float64, device=argument.device
            )
            positions = positions.reshape(argument.shape)
            form = Affine(positions, torch.ones_like(positions), torch.zeros_like(positions))
            self._forms[self._track(argument)] = form
            first += argument.numel()

    def follows(self, value: object) -> bool:
        return id(value) in self._numbers

    def check_constant(self, tensor: torch.Tensor) -> None:
        """Gives up if a tensor that is taken as a constant has a gradient, or a followed tensor's memory."""
        with outside_function_modes():
            if is_transformed() or tensor.requires_grad or _address(tensor) in self._addresses:
                self.is_complete = False

    def form(self, value: object) -> Affine | None:
        return self._forms.get(self._numbers.get(id(value), -1))

    def replay(self, tensors: Sequence[torch.Tensor]) -> Replay:
        wanted = [self._named(tensor) for tensor in tensors]
        needed = {name.number for name in wanted if isinstance(name, _Name)}
        calls = []
        for call in reversed(self._calls):
            if needed.intersection(call.results):
                calls.append(call)
                needed.update(leaf.number for leaf in tree_leaves(call.arguments) if isinstance(leaf, _Name))
        return Replay(calls[::-1], wanted)

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if not self.is_complete or not any(map(self.follows, tree_leaves((args, kwargs)))):
            return func(*args, **kwargs)
        self.is_following = True
        try:
            return self._follow(func, args, kwargs)
        finally:
            self.is_following = False

    def _follow(self, func: Callable, args: tuple, kwargs: dict) -> Any:
        result = func(*args, **kwargs)
        name = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__  # type: ignore[attr-defined]
        if name in _METADATA or (name == "type" and isinstance(result, str)):
            return result
        results = tree_leaves(result)
        changes_argument = (
            name in _IN_PLACE
            or (name.endswith("_") and not name.endswith("__"))
            or kwargs.get("out") is not None
        )
        # Whole numbers and booleans made from values can decide shapes, and so the circuit. A comparison
        # that only chooses between numbers cannot.
        operands = filter(self.follows, tree_leaves((args, kwargs)))
        smooth = (name == "where" or all(item.dtype != torch.bool for item in operands)) and all(
            isinstance(item, torch.Tensor)
            and (item.is_floating_point() or item.is_complex() or name.strip("_") in _COMPARISONS)
            for item in results
        )
        if (
            changes_argument
            or kwargs.get("inplace")
            or is_transformed()
            or not smooth
            or "unique" in name
            or torch.is_grad_enabled() != self._is_grad_enabled
        ):
            self.is_complete = False
            return result
        arguments = tree_map_only(torch.Tensor, self._named, (args, kwargs))
        forms = (
            self._forms_of(name, func, args, kwargs) if results and results[0].dtype == self._dtype else None
        )
        numbers = [None if self.follows(item) else self._track(item) for item in results]
        self._calls.append(_Call(func, arguments, numbers))
        if forms:
            self._forms.update({number: form for number, form in zip(numbers, forms, strict=True) if number})
        return result

    def _track(self, tensor: torch.Tensor) -> int:
        self._numbers[id(tensor)] = len(self._tensors)
        self._addresses |= {_address(tensor)} - {0}
        self._tensors.append(tensor)  # Held, so that its id is not given to another.
        return len(self._tensors) - 1

    def _named(self, tensor: torch.Tensor) -> Any:
        if self.follows(tensor):
            return _Name(self._numbers[id(tensor)])
        self.check_constant(tensor)
        return tensor.detach().clone()

    def _forms_of(self, name: str, function: Callable, args: tuple, kwargs: dict) -> list[Affine] | None:
        if "tensors" in kwargs:  # as PennyLane calls stack and cat
            kwargs = dict(kwargs)
            args = (kwargs.pop("tensors"),)
        if not args:
            return None
        if name in _REARRANGEMENTS:
            operands, structure = tree_flatten(args[0])
            forms = [form for form in map(self.form, operands) if form]
            if len(forms) < len(operands):
                return None
            parts = [
                function(structure.unflatten(part), *args[1:], **kwargs) for part in zip(*forms, strict=True)
            ]
            return [Affine(*form) for form in zip(*map(tree_leaves, parts), strict=True)]
        first = self.form(args[0])
        if first and name in _CASTS:
            return [first]
        if first and name in ("neg", "__neg__"):
            return [Affine(first.position, -first.scale, -first.offset)]
        if len(args) != 2 or kwargs or self.follows(args[0]) == self.follows(args[1]):
            return None
        side = int(self.follows(args[1]))
        form, other = self.form(args[side]), args[1 - side]
        if form is None:
            return None
        if name in _SUMS:
            own, others = _SUMS[name][side], _SUMS[name][1 - side]
            scale, offset = own * form.scale, own * form.offset + others * other
        elif name in _PRODUCTS:
            scale, offset = form.scale * other, form.offset * other
        elif name in _QUOTIENTS and side == 0:
            scale, offset = form.scale / other, form.offset / other
        else:
            return None
        return [Affine(*torch.broadcast_tensors(form.position, scale, offset))]


def without_gradient(tensor: torch.Tensor) -> torch.Tensor:
    """``detach`` for a value that never has a gradient, so that its gates may take it from the arguments."""
    if has_torch_function((tensor,)):
        return handle_torch_function(without_gradient, (tensor,), tensor)
    return tensor.detach()


def _address(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


class UnseenUseDetector(DispatchMode):
    """Notices an operation on a followed tensor that the tracer cannot see, as in ``vmap`` or TorchScript."""

    def __init__(self, tracer: Tracer) -> None:
        super().__init__()
        self._tracer = tracer

    def __torch_dispatch__(self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        tracer = self._tracer
        for leaf in () if tracer.is_following else tree_leaves((args, kwargs)):
            if isinstance(leaf, torch.Tensor):
                tracer.check_constant(leaf)
        with outside_function_modes():
            return func(*args, **(kwargs or {}))
