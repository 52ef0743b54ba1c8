"""A function that makes tapes, recorded once for many calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from pennylane.tape import QuantumScript

from qgnn import engines
from qgnn.compiler.bindings import Bindings, join_columns
from qgnn.compiler.compiling import compile_tape
from qgnn.compiler.outputs import Outputs
from qgnn.compiler.placement import Target
from qgnn.compiler.tracing import Replay, Tracer, UnseenUseDetector
from qgnn.errors import InputError
from qgnn.noise.stack import StackNoise

# A recording weighs far more than its plan: its key, its templates and what it replays.
_BYTES_BESIDE_THE_PLAN = 500_000


@dataclass(frozen=True)
class Recording:
    """A plan that is good for any values of arguments of the recorded shapes, and for any rates."""

    plan: engines.Prepared
    outputs: Outputs
    replay: Replay
    weight_shapes: list[torch.Size]
    input_shape: torch.Size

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
        with torch.inference_mode(False), torch.enable_grad():
            copies = [argument.detach().clone().requires_grad_() for argument in (*weights, inputs)]
            with Tracer(copies) as tracer, UnseenUseDetector(tracer):
                try:
                    tape = build(copies[:-1], copies[-1])
                    bindings = Bindings(
                        len(inputs) if inputs.ndim > 1 else 1, count, inputs.shape[-1], tracer
                    )
                    compiled = compile_tape(tape, target, bindings) if tracer.is_complete else None
                except InputError:
                    raise
                except Exception:  # NumPy, for one, refuses the copies because they require a gradient.
                    return None
        if compiled is None or not tracer.is_complete:
            return None
        plan = engines.prepare(compiled[0], target.noise.form, target.must_match)
        shapes = [weight.shape for weight in weights]
        return cls(plan, compiled[1], tracer.replay(bindings.columns), shapes, inputs.shape)

    @property
    def nbytes(self) -> int:
        return _BYTES_BESIDE_THE_PLAN + self.plan.nbytes

    def __call__(
        self,
        weights: Sequence[torch.Tensor],
        inputs: torch.Tensor,
        rows: np.ndarray | None,
        noise: StackNoise,
    ) -> torch.Tensor:
        """The words that ``outputs`` takes, (members, samples, words), from (members, ...) weights."""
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
        return engines.run([self.plan], rows, noise, weights, inputs)

    def _features(self, *arguments: torch.Tensor) -> torch.Tensor:
        *weights, inputs = arguments
        columns = self.replay(*weights, inputs.reshape(self.input_shape))
        return join_columns([inputs, *columns], len(inputs), inputs.device)
