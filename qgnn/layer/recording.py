"""A tape compiled for the simulator, and a function that makes tapes recorded once for many calls."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
import torch
from pennylane.tape import QuantumScript

from qgnn.errors import InputError
from qgnn.layer.bindings import Bindings, join_columns
from qgnn.layer.caching import BoundedCache
from qgnn.layer.lowering import Lowering
from qgnn.layer.placement import Location, StackNoise, check_noise_applies, elementary, with_noise
from qgnn.layer.readout import Readout
from qgnn.layer.tracing import Replay, Tracer, Witness
from qgnn.layer.wires import deferred, with_named_wires
from qgnn.simulator import Block, Jobs, Primitive, Program, fuse, preparation, simulate

_programs: BoundedCache[Program] = BoundedCache(lambda program: program.code.nbytes)
# A recording weighs far more than its plan: its key, its templates and what it replays.
recordings: BoundedCache[Any] = BoundedCache(
    lambda recording: 500_000 + (recording.program.code.nbytes if recording else 0)
)


class Target(NamedTuple):
    """Where a tape is to run.

    wires: the PennyLane device's, if it has any, which a measurement without wires measures.
    device: of the tensors.
    must_match: whether a noise rule that matches no gate of this tape is an error.
    """

    wires: qml.wires.Wires | None
    noise: StackNoise
    device: torch.device
    must_match: bool = True

    @property
    def key(self) -> Hashable:
        return self.wires, self.noise.key, self.device, self.must_match


def noisy_circuit(tape: QuantumScript, target: Target) -> tuple[list[Any], list[Any]]:
    """The tape's elementary gates with their noise, and its measurements, each on named wires."""
    wires, noise = target.wires, target.noise.shared
    if wires is not None and not wires.contains_wires(tape.wires):
        raise InputError(f"the circuit uses the wires {list(tape.wires)}, but its device has {list(wires)}")
    gates = list(elementary(tape.operations))
    measurements = with_named_wires(gates, tape.measurements, wires)
    if target.must_match:
        check_noise_applies(gates, (wire for item in measurements for wire in item.wires), noise)
    return deferred(list(with_noise(gates, noise)), measurements)


def compile_tape(tape: QuantumScript, target: Target, bindings: Bindings) -> tuple[Program, Readout]:
    operations, measurements = noisy_circuit(tape, target)
    lowering = Lowering(bindings, target.noise.matrices)
    primitives = list(lowering.primitives(operations))
    readout = Readout(measurements, target.noise.shared)
    return plan(lowering, primitives, readout.wires, readout.words), readout


def plan(lowering: Lowering, primitives: list[Primitive], wires: Sequence[Any], words: np.ndarray) -> Program:
    """The program that starts every wire in |0⟩ and gives these words on these wires."""
    measured = lowering.numbers(wires)
    blocks = fuse([*map(preparation, range(len(lowering.wires))), *primitives])
    return _programs.get((*blocks, measured, words.tobytes()), Program, blocks, np.array(measured), words)


@contextmanager
def _tracing(arguments: Sequence[torch.Tensor]) -> Iterator[tuple[Tracer, list[torch.Tensor]]]:
    with torch.inference_mode(False), torch.enable_grad():
        copies = [argument.detach().clone().requires_grad_() for argument in arguments]
        tracer = Tracer(copies)
        with tracer:
            yield tracer, copies


@dataclass(eq=False)
class Recording:
    """The program of a function that makes tapes, good for any values of arguments of the recorded shapes."""

    program: Program
    readout: Readout
    replay: Replay
    weight_shapes: list[torch.Size]
    input_shape: torch.Size
    _last_jobs: tuple[StackNoise | None, Jobs | None] = field(default=(None, None), init=False)

    @classmethod
    def of(
        cls,
        build: Callable[[Sequence[torch.Tensor], torch.Tensor], QuantumScript],
        weights: Sequence[torch.Tensor],
        inputs: torch.Tensor,
        target: Target,
    ) -> Recording | None:
        """None if the tape depends on the arguments in a way that cannot be followed."""
        count = sum(weight.numel() for weight in weights)
        with _tracing([*weights, inputs]) as (tracer, copies), Witness(tracer):
            try:
                tape = build(copies[:-1], copies[-1])
                bindings = Bindings(len(inputs) if inputs.ndim > 1 else 1, count, inputs.shape[-1], tracer)
                compiled = compile_tape(tape, target, bindings) if tracer.is_complete else None
            except InputError:
                raise
            except Exception:  # NumPy, for one, refuses the copies because they require a gradient.
                return None
        if compiled is None or not tracer.is_complete:
            return None
        return cls(
            *compiled, tracer.replay(bindings.columns), [weight.shape for weight in weights], inputs.shape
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
