"""Calling a circuit function, and the shape that ``TorchLayer`` gives to what it returns."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from operator import is_
from typing import Any

import numpy as np
import pennylane as qml
import torch
from pennylane.operation import Operator
from pennylane.ops.functions import bind_new_parameters
from pennylane.tape import QuantumScript

from qgnn.compiler.bindings import Bindings
from qgnn.compiler.gates import elementary, takes_angles
from qgnn.compiler.tracing import Tracer
from qgnn.errors import InputError

Grouping = tuple[int, ...]
"""The number of measurements in each item of a returned tuple. A list is one item, and a lone one none."""
Queued = tuple[QuantumScript, Grouping]


def make_tape(function: Callable, **arguments: Any) -> Queued:
    """What a circuit function queues, with the measurements that it returns, in their order."""
    with qml.queuing.AnnotatedQueue() as queue:
        returned = function(**arguments)
    groups = [list(_flattened(item)) for item in (returned if isinstance(returned, tuple) else [returned])]
    measurements = [item for group in groups for item in group]
    if not measurements or not all(
        isinstance(item, qml.measurements.MeasurementProcess) for item in measurements
    ):
        raise InputError(f"a circuit must return a measurement, or a list or tuple of them; got {returned!r}")
    tape = QuantumScript(QuantumScript.from_queue(queue).operations, measurements)
    return tape, () if measurements[0] is returned else tuple(map(len, groups))


def _flattened(returned: Any) -> Iterator[Any]:
    if isinstance(returned, list | tuple) or (isinstance(returned, np.ndarray) and returned.ndim):
        for item in returned:
            yield from _flattened(item)
    else:
        yield returned


@qml.QueuingManager.stop_recording()
def with_own_values(tape: QuantumScript) -> QuantumScript:
    """The tape with copies of the arrays that its maker may keep, and change in place."""

    def own(value: Any) -> Any:
        if isinstance(value, torch.Tensor) and value.grad_fn is None:
            return value.clone()
        return value.copy() if isinstance(value, np.ndarray) else value

    def rebound(gate: Operator) -> Operator:
        values = [*map(own, gate.data)]
        return gate if all(map(is_, values, gate.data)) else bind_new_parameters(gate, values)

    return tape.copy(operations=[*map(rebound, tape.operations)])


def with_samples_checked(call: Callable[[], Queued], inputs: torch.Tensor) -> Queued:
    """``call``'s result, unless a gate gives one sample the input of another, as ``inputs[0]`` does."""
    with Tracer([inputs]) as tracer:
        tape, grouping = call()
        bindings = Bindings(len(inputs), 0, inputs.shape[1], tracer)
        for gate in elementary(op for op in tape.operations if any(map(tracer.form, op.data))):
            for value in gate.data:
                if tracer.form(value) and takes_angles(gate):
                    bindings.angle(value, gate.name)
    return tape, grouping


def stock_shaped(outputs: torch.Tensor, batch: torch.Size, grouping: Grouping, sizes: Sequence[int]) -> Any:
    """Joined outputs as ``TorchLayer`` arranges them. ``sizes`` are each measurement's number of outputs."""
    width = outputs.shape[-1]
    if not grouping and width == 1:
        return outputs.view(batch)
    if len(grouping) > 1 and sum(grouping) == len(sizes):
        widths = np.add.reduceat(sizes, np.cumsum([0, *grouping[:-1]]))
        if (widths == widths[0]).all():
            return outputs.view(*batch, len(grouping), widths[0]).movedim(-2, 0).contiguous()
    return outputs.view(*batch, width)
