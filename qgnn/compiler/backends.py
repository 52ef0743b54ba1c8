"""Where a tape can run: on qgnn's engines, or on PennyLane's own devices."""

from typing import Protocol

import torch
from pennylane.measurements import ProbabilityMP
from pennylane.tape import QuantumScript

from qgnn.compiler.pennylane_backend import PennyLaneBackend
from qgnn.compiler.placement import Placed, Target, place_noise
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
    """The surrogate's complex channels, and the locations' slopes, exist in the engines alone."""
    return EngineBackend() if noise.is_complex or noise.probe is not None else wanted


class Inspection:
    """Runs nothing and gives zeros. It keeps each tape as it would run."""

    compiles = False

    def __init__(self) -> None:
        self.placed: list[Placed] = []

    def run(
        self, tape: QuantumScript, target: Target, samples: int, sampler: ShotSampler | None
    ) -> tuple[torch.Tensor, list[int]]:
        self.placed.append(placed := place_noise(tape, target))
        sizes = [
            2 ** len(item.wires) if isinstance(item, ProbabilityMP) else 1 for item in placed.measurements
        ]
        return torch.zeros(1, samples, sum(sizes), dtype=torch.float64, device=target.device), sizes
