"""Where a tape can run: on qgnn's engines, or on PennyLane's own devices."""

from typing import Protocol

import torch
from pennylane.tape import QuantumScript

from qgnn.compiler.pennylane_backend import PennyLaneBackend
from qgnn.compiler.placement import Target
from qgnn.compiler.shots import ShotSampler
from qgnn.compiler.tapes import run_tape
from qgnn.noise.stack import StackNoise


class Backend(Protocol):
    compiles: bool
    """Whether it runs a ``Circuit``, so that a recording or a composed molecule may stand in for the tape."""

    def run(
        self, tape: QuantumScript, target: Target, samples: int, sampler: ShotSampler | None
    ) -> tuple[torch.Tensor, list[int]]:
        """A stack of one's (1, samples, outputs), and each measurement's number of outputs."""


class EngineBackend:
    compiles = True

    def run(
        self, tape: QuantumScript, target: Target, samples: int, sampler: ShotSampler | None
    ) -> tuple[torch.Tensor, list[int]]:
        words, outputs = run_tape(tape, target, samples)
        return outputs(words, sampler), outputs.sizes


BACKENDS: dict[str, type[Backend]] = {"fast": EngineBackend, "pennylane": PennyLaneBackend}


def backend_for(wanted: Backend, noise: StackNoise) -> Backend:
    """The surrogate's complex channels exist in the engines alone."""
    return EngineBackend() if noise.is_complex else wanted
