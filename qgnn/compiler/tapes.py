"""Running tapes as they stand. Those of one skeleton share a recording, which takes their values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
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
from qgnn.compiler.skeleton import Parts, put_together, take_apart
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
    if recorded is None:
        return None
    members = len(target.noise.variants)
    weights, inputs = recorded.packing.pack(parts, members, stacked)
    rows = np.arange(len(inputs)).reshape(members, -1) if stacked else None
    return recorded.recording(weights, inputs, rows, target.noise), recorded.recording.outputs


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

    def unpack(self, like: Parts, weights: Sequence[torch.Tensor], inputs: torch.Tensor) -> QuantumScript:
        """The tape of one member's packed values."""
        tensors: dict[int, torch.Tensor] = {}
        for group, weight in zip(self.shared, weights, strict=False):
            tensors.update(zip(group, weight.unbind() if len(group) > 1 else [weight], strict=True))
        widths = [len(group) * shape[1:].numel() for shape, group in self.by_sample.items()]
        for (shape, group), part in zip(self.by_sample.items(), inputs.split(widths, 1), strict=False):
            tensors.update(zip(group, part.reshape(-1, len(group), *shape[1:]).unbind(1), strict=True))
        angles = weights[-1][0].unbind() if like.angles else ()
        return put_together(like.skeleton, [tensors[number] for number in range(len(tensors))], angles)


def _batched(operation: Operator, samples: int) -> list[Any]:
    if takes_angles(operation):
        return [value for value in operation.data if np.shape(value) == (samples,)]
    parameters = zip(operation.data, operation.ndim_params, strict=True)
    return [value for value, axes in parameters if np.ndim(value) > axes and len(value) == samples]


class _RecordedTape(NamedTuple):
    packing: _Packing
    recording: Recording
    nbytes: int


def _record(parts: Parts, target: Target, samples: int, stacked: bool) -> _RecordedTape | None:
    first = parts._replace(tensors=[tensor[0] for tensor in parts.tensors]) if stacked else parts
    try:
        packing = _Packing.of(first, samples, target.device)
        recording = Recording.of(partial(packing.unpack, first), *packing.pack(first, 1, False), target)
    except Exception:  # Compiling the tape itself will say what is wrong with it, if anything is.
        return None
    return _RecordedTape(packing, recording, recording.nbytes) if recording else None
