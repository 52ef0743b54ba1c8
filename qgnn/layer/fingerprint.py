"""A snapshot of the Python state that a circuit function can read, by which a stale recording is noticed.

It covers closures, globals, defaults, and the attributes that the code names, through every helper that it
calls. State that cannot be read like this gives no snapshot, and the circuit is recorded on every call.
"""

from __future__ import annotations

import dis
import random
from collections.abc import Hashable, Mapping, Set
from enum import Enum
from functools import cache, partial
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pennylane as qml
import torch

_LIBRARIES = {"pennylane", "numpy", "torch", "scipy", "autograd", "math", "cmath", "itertools", "functools"}
_LIBRARIES |= {"operator", "_operator", "collections", "builtins", "abc", "typing", "types", "dataclasses"}
# Ways to reach state without naming it, or to get a new value on every call.
_UNSEEN = {"getattr", "vars", "globals", "eval", "exec", "__dict__", "asdict", "astuple", "attrgetter"}
_UNSEEN |= {"open", "load", "loadtxt", "input", "random", "default_rng", "Generator", "time", "environ"}
_UNSEEN |= {"parameters", "named_parameters", "buffers", "state_dict", "is_grad_enabled"}
_IMPLICIT = {"__call__", "__init__", "__getitem__", "__getattr__", "__iter__", "__len__", "forward"}
_IMPLICIT |= {"decomposition", "compute_decomposition", "compute_matrix", "compute_kraus_matrices"}
_ATOMS = {int, float, complex, bool, str, bytes, range, type(None), type(...)}
_MOST_OBJECTS = 20_000


class _UnreadableError(Exception):
    pass


def fingerprint(*roots: Any) -> Hashable | None:
    names = frozenset(_IMPLICIT)
    try:
        while True:
            walk = _Walk(names)
            snapshot = walk.visit(roots)
            # An object met early may be passed to a helper met later, which names more of its attributes.
            if not walk.filtered or walk.names == names:
                return snapshot
            names = walk.names
    except (_UnreadableError, RecursionError):
        return None


def random_state() -> tuple:
    """Changes when a circuit draws from a global generator, whatever name it reached that by."""
    _, numpy_key, numpy_position, *_ = np.random.get_state()
    return (
        random.getstate(),
        np.asarray(numpy_key).tobytes(),
        numpy_position,
        torch.get_rng_state().numpy().tobytes(),
    )


class _Walk:
    def __init__(self, names: frozenset[str]) -> None:
        self.names = names
        self.filtered = False
        self._seen: dict[int, tuple[int, Any]] = {}

    def visit(self, value: Any) -> Any:
        kind = type(value)
        if kind in _ATOMS:
            return kind, value
        if kind is ModuleType and _is_library(value.__name__):
            return value
        if id(value) in self._seen:
            return self._seen[id(value)][0]
        self._seen[id(value)] = (len(self._seen), value)
        if len(self._seen) > _MOST_OBJECTS:
            raise _UnreadableError
        if kind is FunctionType:
            return self._function(value)
        if isinstance(value, tuple | list | set | frozenset):
            return kind, *map(self.visit, value)
        if isinstance(value, Mapping):
            return kind, *map(self.visit, value), *map(self.visit, value.values())
        if kind is partial:
            return kind, self.visit(value.func), self.visit(value.args), self.visit(value.keywords)
        return self._other(value)

    def _function(self, function: FunctionType) -> Any:
        try:
            parts = [cell.cell_contents for cell in function.__closure__ or ()]
        except ValueError:
            raise _UnreadableError from None
        scope = function.__globals__
        if not _is_library(scope.get("__name__")):
            names = _names_in(function.__code__)
            self.names |= names
            parts += [function.__defaults__, function.__kwdefaults__, vars(function) or None]
            parts += [scope[name] for name in names if name in scope]
        return function.__code__, *map(self.visit, parts)

    def _other(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            if value.requires_grad:
                raise _UnreadableError
            return value.device, self.visit(value.numpy(force=True))
        if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
            return value.dtype, value.shape, value.tobytes()
        if isinstance(value, MethodType):
            return self.visit(value.__func__), self.visit(value.__self__)
        if isinstance(value, staticmethod | classmethod):
            return self.visit(value.__func__)
        if isinstance(value, property):
            return self.visit(value.fget)
        if isinstance(value, qml.wires.Wires):
            return self.visit(value.labels)
        if isinstance(value, qml.devices.Device):
            return self.visit(value.wires)
        if isinstance(value, slice):
            return self.visit((value.start, value.stop, value.step))
        if isinstance(value, Enum | PurePath | np.ufunc | np.dtype | torch.dtype | torch.device):
            return value
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, ModuleType):
            return value, self._named(vars(value))
        return self._instance(value)

    def _instance(self, value: Any) -> Any:
        kind = type(value)
        owner = getattr(value, "__self__", None)
        if callable(value) and not hasattr(value, "__dict__"):
            if isinstance(owner, ModuleType | None) and _is_library(getattr(value, "__module__", None)):
                return value
            raise _UnreadableError
        if not hasattr(value, "__dict__") or hasattr(kind, "__next__") or isinstance(value, random.Random):
            raise _UnreadableError
        state = vars(value)
        if _is_library(kind.__module__):
            return kind, self.visit(state)
        not_run = {"__init__"}
        if isinstance(value, torch.nn.Module):
            state = state | value._parameters | value._buffers | value._modules
            # A circuit often reads settings of the network that holds it, but does not call that network.
            if any(isinstance(module, qml.qnn.TorchLayer) for module in value.modules()):
                not_run |= {"forward", "__call__"}
        return self._class(kind, not_run), self._named(state)

    def _class(self, kind: type, not_run: Set[str] = frozenset()) -> Any:
        own = [vars(base) for base in kind.__mro__ if not _is_library(base.__module__)]
        return kind, *[self._named(attributes, not_run) for attributes in own]

    def _named(self, attributes: Mapping[str, Any], left_out: Set[str] = frozenset()) -> Any:
        self.filtered = True
        names = sorted(self.names.intersection(attributes) - left_out)
        return tuple((name, self.visit(attributes[name])) for name in names)


@cache
def _is_library(module: str | None) -> bool:
    return module is not None and module.partition(".")[0] in _LIBRARIES and "random" not in module


@cache
def _names_in(code: CodeType) -> frozenset[str]:
    names = frozenset(code.co_names)
    imported = {step.argval for step in dis.get_instructions(code) if step.opname == "IMPORT_NAME"}
    if names & _UNSEEN or not all(map(_is_library, imported)):
        raise _UnreadableError
    return names.union(
        *[_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    )
