"""Running tapes as they stand. Those of one skeleton share a recording, which takes their values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from pennylane.operation import Operator
from pennylane.tape import QuantumScript

from qgnn import engines
from qgnn.compiler.bindings import Bindings, join_columns
from qgnn.compiler.compiling import compile_tape
from qgnn.compiler.gates import takes_angles
from qgnn.compiler.outputs import Outputs
from qgnn.compiler.placement import Target
from qgnn.compiler.recording import Recording
from qgnn.compiler.rewriting import rewriting_key, rewritten, transformed
from qgnn.compiler.skeleton import Parts, put_together, take_apart
from qgnn.compiler.tracing import without_gradient
from qgnn.engines.memory import cached
from qgnn.internals.of_torch import is_transformed


def run_tape(tape: QuantumScript, target: Target, samples: int) -> tuple[torch.Tensor, Outputs]:
    """Simulates a tape for a stack of one: (1, samples, words), and what makes outputs of the words."""
    parts = None if is_transformed() else take_apart(tape)
    if parts and (result := run_parts(parts, target, samples, stacked=False)):
        return result
    bindings = Bindings(samples)
    circuit, outputs = compile_tape(tape, target, bindings)
    features = join_columns(bindings.columns, samples, target.device)
    prepared = engines.prepare(circuit, target.noise.form, target.must_match)
    return engines.run([prepared], None, target.noise, [], features), outputs


def run_parts(
    parts: Parts, target: Target, samples: int, stacked: bool
) -> tuple[torch.Tensor, Outputs] | None:
    """As ``run_tape``. With ``stacked`` each of the tensors has the members first.

    None if PennyLane reads the values in order to decompose the tape, or if it cannot run.
    """
    recorded = cached((parts.skeleton, target.key, samples), _record, parts, target, samples, stacked)
    return recorded.run(parts, target, stacked) if recorded else None


def run_rewritten(
    tape: QuantumScript, pipeline: Any, target: Target, samples: int
) -> tuple[torch.Tensor, Outputs] | None:
    """As ``run_tape`` on the tape that a QNode's transforms would give, without running them again.

    None if they must run, because they read the tape's values or may read anything else.
    """
    if is_transformed() or not (key := rewriting_key(pipeline)) or not (parts := take_apart(tape, True)):
        return None
    # Transforms drop a rotation by zero unless it has a gradient.
    trained = tuple([torch.is_grad_enabled() and tensor.requires_grad for tensor in parts.tensors])

    def rewrite(traced: Parts) -> QuantumScript:
        pairs = zip(traced.tensors, trained, strict=True)
        tensors = [tensor if is_trained else without_gradient(tensor) for tensor, is_trained in pairs]
        return rewritten(
            put_together(parts.skeleton, tensors, [*map(without_gradient, traced.angles)]), pipeline
        )

    def record() -> _RecordedTape | None:
        # Some decompositions differ between a tensor and a number.
        (true, *_), _ = transformed(tape, pipeline)

        def checked(traced: Parts) -> QuantumScript:
            if _outline(result := rewrite(traced)) != _outline(true):
                raise ValueError("the transforms give other gates for tensors")
            return result

        return _record(parts, target, samples, False, checked)

    recorded = cached((parts.skeleton, key, trained, target.key, samples), record)
    return recorded.run(parts, target, False) if recorded else None


def _outline(tape: QuantumScript) -> list[tuple]:
    return [(operation.name, operation.wires) for operation in tape.operations]


@dataclass(frozen=True)
class _Packing:
    """How a tape's tensors become a recording's arguments: those of one shape are stacked.

    ``shared`` groups become weights, followed by the angles. ``by_sample`` groups are joined as the inputs.
    """

    shared: list[list[int]]
    by_sample: dict[torch.Size, list[int]]
    samples: int
    device: torch.device

    @classmethod
    def of(cls, parts: Parts, samples: int, device: torch.device) -> _Packing:
        tape = put_together(*parts)
        # A wrong guess here costs time, not accuracy: the recording follows each number either way.
        batched = {id(value) for operation in tape.operations for value in _batched(operation, samples)}
        groups: dict[bool, dict[torch.Size, list[int]]] = {False: {}, True: {}}
        for number, tensor in enumerate(parts.tensors):
            groups[id(tensor) in batched].setdefault(tensor.shape, []).append(number)
        return cls(list(groups[False].values()), groups[True], samples, device)

    def pack(self, parts: Parts, members: int, stacked: bool) -> tuple[list[torch.Tensor], torch.Tensor]:
        """The weights, and the (members · samples, features) inputs."""
        tensors = parts.tensors
        if self.device.type != "cpu":
            tensors = [tensor.to(self.device) for tensor in tensors]

        def joined(group: list[int], axis: int) -> torch.Tensor:
            return tensors[group[0]] if len(group) == 1 else torch.stack([tensors[k] for k in group], axis)

        weights = [joined(group, int(stacked)).double() for group in self.shared]
        if parts.angles:
            weights.append(torch.tensor([parts.angles] * members, dtype=torch.float64, device=self.device))
        rows = members * self.samples
        columns = [joined(group, 1 + stacked).double().reshape(rows, -1) for group in self.by_sample.values()]
        return weights, columns[0] if len(columns) == 1 else join_columns(columns, rows, self.device)

    def unpack(self, like: Parts, weights: Sequence[torch.Tensor], inputs: torch.Tensor) -> Parts:
        """The parts of one member's packed values."""
        tensors: dict[int, torch.Tensor] = {}
        for group, weight in zip(self.shared, weights, strict=False):
            tensors.update(zip(group, weight.unbind() if len(group) > 1 else [weight], strict=True))
        widths = [len(group) * shape[1:].numel() for shape, group in self.by_sample.items()]
        for (shape, group), part in zip(self.by_sample.items(), inputs.split(widths, 1), strict=False):
            tensors.update(zip(group, part.reshape(-1, len(group), *shape[1:]).unbind(1), strict=True))
        angles = weights[-1][0].unbind() if like.angles else ()
        return Parts(like.skeleton, [tensors[number] for number in range(len(tensors))], [*angles])


def _batched(operation: Operator, samples: int) -> list[Any]:
    if takes_angles(operation):
        return [value for value in operation.data if np.shape(value) == (samples,)]
    parameters = zip(operation.data, operation.ndim_params, strict=True)
    return [value for value, axes in parameters if np.ndim(value) > axes and len(value) == samples]


class _RecordedTape(NamedTuple):
    packing: _Packing
    recording: Recording
    nbytes: int

    def run(self, parts: Parts, target: Target, stacked: bool) -> tuple[torch.Tensor, Outputs]:
        members = len(target.noise.variants)
        weights, inputs = self.packing.pack(parts, members, stacked)
        rows = np.arange(len(inputs)).reshape(members, -1) if stacked else None
        return self.recording(weights, inputs, rows, target.noise), self.recording.outputs


def _record(
    parts: Parts,
    target: Target,
    samples: int,
    stacked: bool,
    make: Callable[[Parts], QuantumScript] = lambda parts: put_together(*parts),
) -> _RecordedTape | None:
    if target.noise.form.structure.hardware and parts.has_stand_ins:  # The transpiler needs the gate itself.
        return None
    first = parts._replace(tensors=[tensor[0] for tensor in parts.tensors]) if stacked else parts
    try:
        packing = _Packing.of(first, samples, target.device)
        recording = Recording.of(
            lambda *traced: make(packing.unpack(first, *traced)), *packing.pack(first, 1, False), target
        )
    except Exception:  # Compiling the tape itself will say what is wrong with it, if anything is.
        return None
    return _RecordedTape(packing, recording, recording.nbytes) if recording else None
