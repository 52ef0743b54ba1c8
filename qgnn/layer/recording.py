"""A tape compiled for the simulator, and a circuit function recorded once for many calls."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pennylane as qml
import torch
from pennylane.tape import QuantumScript

from qgnn.errors import InputError
from qgnn.layer.bindings import Bindings, join_columns
from qgnn.layer.caching import BoundedCache
from qgnn.layer.fingerprint import random_state
from qgnn.layer.lowering import Lowering
from qgnn.layer.placement import Location, StackNoise, elementary, with_noise
from qgnn.layer.readout import Readout
from qgnn.layer.tracing import Replay, Tracer
from qgnn.simulator import Block, Jobs, Primitive, Program, fuse, preparation, simulate

_programs: BoundedCache[Program] = BoundedCache(lambda program: program.code.nbytes)


def make_tape(function: Callable, **arguments: Any) -> QuantumScript:
    """What a circuit function queues, with the measurements that it returns, in their order."""
    with qml.queuing.AnnotatedQueue() as queue:
        returned = function(**arguments)
    measurements = list(_flattened(returned))
    if not measurements or not all(
        isinstance(item, qml.measurements.MeasurementProcess) for item in measurements
    ):
        raise InputError(f"a circuit must return a measurement, or a list or tuple of them; got {returned!r}")
    return QuantumScript(QuantumScript.from_queue(queue).operations, measurements)


def _flattened(returned: Any) -> Iterator[Any]:
    if isinstance(returned, list | tuple) or (isinstance(returned, np.ndarray) and returned.ndim):
        for item in returned:
            yield from _flattened(item)
    else:
        yield returned


def compile_tape(
    tape: QuantumScript, all_wires: Sequence[Any] | None, noise: StackNoise, bindings: Bindings
) -> tuple[Program, Readout]:
    """``all_wires``, the device's if it has any, are what a measurement without wires measures."""
    lowering = Lowering(bindings, noise.matrices)
    primitives = list(lowering.primitives(with_noise(elementary(tape.operations), noise.shared)))
    readout = Readout(tape.measurements, all_wires or standard_order(tape.wires), noise.shared)
    return plan(lowering, primitives, readout.wires, readout.words), readout


def plan(lowering: Lowering, primitives: list[Primitive], wires: Sequence[Any], words: np.ndarray) -> Program:
    """The program that starts every wire in |0⟩ and gives these words on these wires."""
    measured = lowering.numbers(wires)
    blocks = fuse([*map(preparation, range(len(lowering.wires))), *primitives])
    return _programs.get((*blocks, measured, words.tobytes()), Program, blocks, np.array(measured), words)


def standard_order(wires: Sequence[Any]) -> list[Any]:
    """As PennyLane orders a device without wires: 0…n−1 if those are the labels, else as they were met."""
    return sorted(wires) if set(wires) == set(range(len(wires))) else list(wires)


def run_tape(
    tape: QuantumScript, all_wires: Sequence[Any] | None, noise: StackNoise, batch: int, device: torch.device
) -> tuple[torch.Tensor, Readout]:
    """Simulates a tape as it stands, for a stack of one: its readout's words, (1, batch, words)."""
    bindings = Bindings(batch)
    program, readout = compile_tape(tape, all_wires, noise, bindings)
    features = join_columns(bindings.columns, batch, device)
    jobs = Jobs([program], np.arange(batch)[None], noise.variants)
    return simulate(jobs, [], features), readout


@contextmanager
def _tracing(arguments: Sequence[torch.Tensor]) -> Iterator[tuple[Tracer, list[torch.Tensor]]]:
    with torch.inference_mode(False), torch.enable_grad():
        copies = [argument.detach().clone().requires_grad_() for argument in arguments]
        tracer = Tracer(copies)
        with tracer:
            yield tracer, copies


@dataclass(eq=False)
class Recording:
    """A circuit function's program, good for any values of arguments of the recorded shapes."""

    program: Program
    readout: Readout
    replay: Replay
    weight_shapes: list[torch.Size]
    input_shape: torch.Size
    _last_jobs: tuple[StackNoise | None, Jobs | None] = field(default=(None, None), init=False)

    @classmethod
    def of(
        cls,
        build: Callable[..., QuantumScript],
        weights: Mapping[str, torch.Tensor],
        inputs: torch.Tensor,
        all_wires: Sequence[Any] | None,
        noise: StackNoise,
    ) -> Recording | None:
        """None if the circuit depends on chance, or on its arguments other than through its angles."""
        before = random_state()
        count = sum(weight.numel() for weight in weights.values())
        with _tracing([*weights.values(), inputs]) as (tracer, copies):
            tape = build(dict(zip(weights, copies, strict=False)), copies[-1])
            bindings = Bindings(len(inputs) if inputs.ndim > 1 else 1, count, inputs.shape[-1], tracer)
            compiled = compile_tape(tape, all_wires, noise, bindings) if tracer.is_complete else None
        if compiled is None or not tracer.is_complete or random_state() != before:
            return None
        return cls(
            *compiled,
            tracer.replay(bindings.columns),
            [weight.shape for weight in weights.values()],
            inputs.shape,
        )

    def __call__(
        self,
        weights: Sequence[torch.Tensor],
        inputs: torch.Tensor,
        rows: np.ndarray | None,
        noise: StackNoise,
    ) -> torch.Tensor:
        """The readout's words, (members, samples, words), from (members, ...) weights and 2-D inputs."""
        members = len(noise.variants)
        if self.replay.wanted:
            weights = [
                weight.reshape(members, *shape)
                for weight, shape in zip(weights, self.weight_shapes, strict=True)
            ]
            seen = inputs.expand(members, -1, -1) if rows is None else inputs[torch.from_numpy(rows)]
            if members == 1:
                inputs = self._features(*[weight[0] for weight in weights], seen[0])
            else:
                inputs = torch.vmap(self._features)(*weights, seen).flatten(0, 1)
            rows = np.arange(len(inputs)).reshape(members, -1)
        last_noise, jobs = self._last_jobs
        if rows is not None:
            jobs = Jobs([self.program], rows, noise.variants)
        elif jobs is None or last_noise is not noise:
            jobs = Jobs([self.program], np.tile(np.arange(len(inputs)), (members, 1)), noise.variants)
            self._last_jobs = noise, jobs
        return simulate(jobs, weights, inputs)

    def _features(self, *arguments: torch.Tensor) -> torch.Tensor:
        *weights, inputs = arguments
        columns = self.replay(*weights, inputs.reshape(self.input_shape))
        return join_columns([inputs, *columns], len(inputs), inputs.device)


def record_block(
    function: Callable[[torch.Tensor], None],
    weights: int,
    wires: Sequence[Any],
    noise: StackNoise,
    first: bool,
) -> Block:
    """The one block that a function of a vector of weights queues on one or two wires, here numbered from 0.

    With ``first`` it starts from |0⟩. Its angles must be affine in the weights.
    """
    with _tracing([torch.zeros(weights, dtype=torch.float64)]) as (tracer, (vector,)):
        with qml.queuing.AnnotatedQueue() as queue:
            function(vector)
        bindings = Bindings(1, weights, 0, tracer)
        lowering = Lowering(bindings, noise.matrices)
        start = [preparation(wire) for wire in lowering.numbers(wires) if first]
        operations = with_noise(QuantumScript.from_queue(queue).operations, noise.shared)
        (block,) = fuse([*start, *lowering.primitives(operations)])
    assert tracer.is_complete and not bindings.columns
    return block


def count_locations(tape: QuantumScript, noise: StackNoise) -> int:
    return sum(isinstance(item, Location) for item in with_noise(elementary(tape.operations), noise.shared))
