"""One call of a layer: from a recording, by one run of its function for a stack, or member by member."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
import torch
from pennylane.tape import QuantumScript

from qgnn.compiler.backends import Backend
from qgnn.compiler.bindings import batch_error
from qgnn.compiler.placement import Target, checked_together, with_noise_model
from qgnn.compiler.recording import Recording
from qgnn.compiler.rewriting import Same, transformed
from qgnn.compiler.shots import ShotSampler
from qgnn.compiler.skeleton import take_apart
from qgnn.compiler.tapes import run_parts, run_rewritten
from qgnn.engines.memory import cached
from qgnn.internals.of_torch import is_transformed, tree_leaves
from qgnn.layer.function import Grouping, Queued, make_tape, with_samples_checked

Weights = Mapping[str, torch.Tensor]


class Measured(NamedTuple):
    """(members, samples, outputs), and how the outputs divide into what the circuit function returned.

    ``tape`` is what it queued, if it ran for one member.
    """

    outputs: torch.Tensor
    grouping: Grouping
    sizes: Sequence[int]
    tape: QuantumScript | None = None


class _RecordedFunction(NamedTuple):
    recording: Recording
    grouping: Grouping
    nbytes: int


@dataclass(slots=True)
class Evaluation:
    """Runs a QNode's function for a stack, by the quickest route that is exact.

    Attributes:
        checked: the shapes of inputs on which the function has been seen to keep samples apart.
        queued: an earlier call's result, to use instead of calling the function again.
    """

    qnode: qml.QNode
    input_name: str
    shapes: Mapping[str, tuple]
    model: qml.NoiseModel | None
    checked: set[torch.Size]
    queued: Queued | None = None

    def measure(
        self,
        weights: Weights,
        inputs: torch.Tensor,
        rows: np.ndarray | None,
        target: Target,
        backend: Backend,
        static: bool,
        sampler: ShotSampler | None,
    ) -> Measured:
        members = len(target.noise.variants)
        at_once = backend.compiles and not is_transformed()
        static = static and self.model is None  # PennyLane reads the values to apply a noise model.
        if at_once and static and (measured := self._replay(weights, inputs, rows, target, sampler)):
            return measured
        # The function gets float32 where the stock layer would give it that, to go with its own tensors.
        types = [weight.dtype for weight in weights.values()]
        dtype = reduce(torch.promote_types, types, inputs.dtype if types else torch.float64)
        dtype = dtype if dtype == torch.float32 and backend.compiles else torch.float64
        inputs, weights = inputs.to(dtype), {name: weight.to(dtype) for name, weight in weights.items()}
        if at_once and members > 1 and (measured := self._run_stack(weights, inputs, rows, target, sampler)):
            return measured
        each = [
            self._run_member(
                self.weights_of(member, members, weights),
                inputs if rows is None else inputs[torch.from_numpy(rows[member])],
                target if members == 1 else target._replace(noise=target.noise.select(np.array([member]))),
                backend,
                sampler and sampler.of_member(member),
            )
            for member in range(members)
        ]
        return each[0] if members == 1 else each[0]._replace(outputs=torch.cat([one.outputs for one in each]))

    def weights_of(self, member: int, members: int, weights: Weights) -> dict[str, torch.Tensor]:
        return {
            name: weight
            if weight.shape == self.shapes[name]
            else weight.reshape(members, *self.shapes[name])[member]
            for name, weight in weights.items()
        }

    def call(self, weights: Weights, inputs: torch.Tensor) -> Queued:
        return make_tape(self.qnode.func, **{self.input_name: inputs}, **weights)

    def transformed(self, tape: QuantumScript) -> tuple[Sequence[QuantumScript], Callable]:
        """The tapes after the QNode's transforms and the noise model, and what joins their results."""
        pipeline = self.qnode.compile_pipeline
        if self.model is not None:
            pipeline = pipeline + qml.transform(with_noise_model)(model=self.model)
        return transformed(tape, pipeline)

    def _lone_tape(self, tape: QuantumScript) -> QuantumScript:
        tapes, join = self.transformed(tape)
        if not _passes_through(tapes, join):
            raise _JoinedError
        return tapes[0]

    def _checked_call(self, weights: Weights, inputs: torch.Tensor) -> Queued | None:
        """``call``, refusing a function that mixes up samples. None if there is no need to look."""
        if inputs.ndim < 2 or len(inputs) < 2 or inputs.shape in self.checked or is_transformed():
            return None
        result = with_samples_checked(partial(self.call, weights, inputs), inputs)
        self.checked.add(inputs.shape)
        return result

    def _replay(
        self, weights: Weights, inputs: torch.Tensor, rows: np.ndarray | None, target: Target, sampler: Any
    ) -> Measured | None:
        """None if the function cannot be recorded."""
        inputs, values = inputs.double(), [weight.double() for weight in weights.values()]
        shape = inputs.shape if rows is None else (rows.shape[1], inputs.shape[1])
        members = len(target.noise.variants)
        shapes = [(name, self.shapes[name], weight.numel() // members) for name, weight in weights.items()]
        key = self.qnode.func, *map(Same, self.qnode.compile_pipeline), target.key, tuple(shape), *shapes
        if not (recorded := cached(key, self._record, weights, inputs, rows, target)):
            return None
        recording = recorded.recording
        words = recording(values, inputs if inputs.ndim > 1 else inputs[None], rows, target.noise)
        return Measured(recording.outputs(words, sampler), recorded.grouping, recording.outputs.sizes)

    def _record(self, weights: Weights, inputs: torch.Tensor, rows: np.ndarray | None, target: Target) -> Any:
        groupings = []

        def build(traced: Sequence[torch.Tensor], traced_inputs: torch.Tensor) -> QuantumScript:
            tape, grouping = self.call(dict(zip(weights, traced, strict=True)), traced_inputs)
            groupings.append(grouping)
            return self._lone_tape(tape)

        first = [
            weight.double() for weight in self.weights_of(0, len(target.noise.variants), weights).values()
        ]
        recording = Recording.of(
            build, first, inputs if rows is None else inputs[torch.from_numpy(rows[0])], target
        )
        return recording and _RecordedFunction(recording, groupings[0], recording.nbytes)

    def _run_stack(
        self, weights: Weights, inputs: torch.Tensor, rows: np.ndarray | None, target: Target, sampler: Any
    ) -> Measured | None:
        """Runs the function once, under ``vmap``. None if that cannot be done."""
        members, calls = len(target.noise.variants), []

        def tensors_of(own: Weights, seen: torch.Tensor) -> list[torch.Tensor]:
            tape, grouping = self.call(own, seen)
            parts = take_apart(self._lone_tape(tape))
            calls.append((parts, grouping))
            return [seen, *(parts.tensors if parts else ())]

        stacked = {name: weight.reshape(members, *self.shapes[name]) for name, weight in weights.items()}
        seen = inputs.expand(members, *inputs.shape) if rows is None else inputs[torch.from_numpy(rows)]
        if seen.shape[1:] not in self.checked:
            self._checked_call({name: weight[0] for name, weight in stacked.items()}, seen[0])
        try:
            _, *tensors = torch.vmap(tensors_of)(stacked, seen)
        except Exception:  # It reads a value, draws one or joins results. A fault recurs member by member.
            return None
        [(parts, grouping)] = calls
        samples = seen.shape[1] if seen.ndim > 2 else 1
        if not parts or not (result := run_parts(parts._replace(tensors=tensors), target, samples, True)):
            return None
        words, outputs = result
        return Measured(outputs(words, sampler), grouping, outputs.sizes)

    def _run_member(
        self, weights: Weights, inputs: torch.Tensor, target: Target, backend: Backend, sampler: Any
    ) -> Measured:
        batch = len(inputs) if inputs.ndim > 1 else 1
        whole, grouping = self.queued or self._checked_call(weights, inputs) or self.call(weights, inputs)
        pipeline = self.qnode.compile_pipeline if backend.compiles and self.model is None else None
        if pipeline and (result := run_rewritten(whole, pipeline, target, batch)):
            words, measurements = result
            return Measured(measurements(words, sampler), grouping, measurements.sizes, whole)
        tapes, join = self.transformed(whole)
        if backend.compiles and _passes_through(tapes, join):
            outputs, sizes = backend.run(tapes[0], target, batch, sampler)
            return Measured(outputs, grouping, sizes, whole)
        results, target = [], checked_together(tapes, target)
        for tape in tapes:
            if (samples := _batch_size(tape)) not in (None, 1, batch):
                raise batch_error(f"a gate got a parameter of shape ({samples},) for a batch of {batch}")
            outputs, sizes = backend.run(tape, target, samples or 1, sampler)
            # A transform expects PennyLane's own shapes: no axis for a lone number or a lone sample.
            parts = [part.squeeze(-1) for part in (outputs[0] if samples else outputs[0, 0]).split(sizes, -1)]
            results.append(parts[0] if len(parts) == 1 else tuple(parts))
        parts = tree_leaves(join(tuple(results)))
        if len(whole.measurements) == 1 and len(parts) == batch > 1 and _batch_size(whole):
            parts = [torch.stack(parts)]  # Zero-noise extrapolation takes a batch for several measurements.
        parts = [_by_sample(part, batch, len(tapes) > 1 or _batch_size(tapes[0])) for part in parts]
        return Measured(
            torch.cat(parts, 1).to(inputs.device)[None], grouping, [part.shape[1] for part in parts], whole
        )


class _JoinedError(Exception):
    """A transform computes its result from those of its tapes."""


def _passes_through(tapes: Sequence[QuantumScript], join: Callable) -> bool:
    """Whether the result is that of one tape, as it stands."""
    marker = object()
    with suppress(Exception):
        return len(tapes) == 1 and join((marker,))[0] is marker
    return False


def _batch_size(tape: QuantumScript) -> int | None:
    try:
        return tape.batch_size
    except ValueError as error:
        raise batch_error(str(error).rstrip(".")) from None


def _by_sample(result: Any, batch: int, may_be_batched: object) -> torch.Tensor:
    result = torch.as_tensor(result)
    if may_be_batched and result.ndim and len(result) == batch:
        return result.reshape(batch, -1)
    return result.reshape(1, -1).expand(batch, -1)
