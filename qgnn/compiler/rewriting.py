"""A QNode's transforms. A recording can hold those of PennyLane's that depend on nothing but the tape."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from inspect import signature
from typing import Any

import pennylane as qml
import torch
from pennylane import transforms
from pennylane.tape import QuantumScript
from torch.overrides import TorchFunctionMode

from qgnn.internals.of_torch import outside_function_modes

_PURE = {
    getattr(transforms, name).tape_transform
    for name in (
        *("compile", "decompose", "merge_rotations", "cancel_inverses", "commute_controlled"),
        *("remove_barrier", "undo_swaps", "combine_global_phases"),
    )
}
_COMPILE, _MERGE = transforms.compile.tape_transform, transforms.merge_rotations.tape_transform
_COMPILE_STEPS = signature(_COMPILE).parameters["pipeline"].default


class Same:
    """Stands for one object in a key, whatever that takes to be equal to it."""

    def __init__(self, held: object) -> None:
        self.held = held

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and other.held is self.held

    def __hash__(self) -> int:
        return id(self.held)


def transformed(tape: QuantumScript, pipeline: Any) -> tuple[Sequence[QuantumScript], Callable]:
    """The tapes that any pipeline gives, and what joins their results."""
    # A copy, because ``merge_rotations`` empties the tape that it is given.
    return pipeline((tape.copy(),)) if pipeline else ((tape,), lambda results: results)


def rewriting_key(pipeline: Iterable[Any]) -> Hashable | None:
    """Equal for pipelines that do the same to any tape. None if one of the transforms may read more."""
    if all(_is_pure(step.tape_transform, step.args, step.kwargs) for step in _steps(pipeline)):
        return qml.decomposition.enabled_graph(), *map(Same, pipeline)
    return None


def rewritten(tape: QuantumScript, pipeline: Iterable[Any]) -> QuantumScript:
    """The tape after a pipeline that has a key, for a tracer to follow."""
    for step in _steps(pipeline):
        function, settings = _traceable(step.tape_transform), step.kwargs
        if step.tape_transform is _COMPILE:
            steps = map(_taken_apart, settings.get("pipeline", _COMPILE_STEPS))
            settings = settings | {
                "pipeline": [partial(qml.transform(_traceable(f)), **own) for f, _, own in steps]
            }
        with qml.QueuingManager.stop_recording():
            (tape,), _ = function(tape, **settings)
    return tape


def _steps(pipeline: Iterable[Any]) -> list[Any]:
    """Less a last one that only splits the batch, which the engines take whole."""
    *others, last = pipeline
    return others if last.tape_transform is transforms.broadcast_expand.tape_transform else [*others, last]


def _is_pure(function: Callable | None, args: tuple, settings: dict[str, Any]) -> bool:
    if function not in _PURE or args:
        return False
    if function is _COMPILE and not all(
        _is_pure(*_taken_apart(step)) for step in settings.get("pipeline", ())
    ):
        return False
    return not any(
        callable(value) or (name.endswith("_decomps") and value) for name, value in settings.items()
    )


def _taken_apart(step: Any) -> tuple[Callable | None, tuple, dict[str, Any]]:
    inner, args, settings = (
        (step.func, step.args, step.keywords) if isinstance(step, partial) else (step, (), {})
    )
    return getattr(inner, "tape_transform", None), args, settings


def _traceable(function: Any) -> Callable:
    return _merged if function is _MERGE else function


def _merged(tape: QuantumScript, **settings: Any) -> Any:
    """``merge_rotations`` reads each sum of angles, but ignores what it read if the sum has a gradient."""
    # It decomposes adjoints first, which may need their true values.
    if any(isinstance(operation, qml.ops.Adjoint) and operation.data for operation in tape.operations):
        return _MERGE(tape, **settings)
    with _TrainableValuesHidden():
        return _MERGE(tape, **settings)


class _TrainableValuesHidden(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        if func.__name__ == "detach" and args[0].requires_grad:
            with outside_function_modes():
                return torch.ones(args[0].shape)
        return func(*args, **(kwargs or {}))
