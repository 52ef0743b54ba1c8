"""The time that the simulator's kernels take within other work, and the arithmetic that they do in it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.timing import timed
from qgnn.engines.pauli.running import kernel, numba_executor
from qgnn.engines.pauli.running.jobs import PROGRAM, Jobs

_SWEEPS_IN_A_GRADIENT = 3


@dataclass
class Meter:
    seconds: float = 0.0
    multiply_adds: int = 0


@contextmanager
def metered(count: bool = False) -> Iterator[Meter]:
    """Counting the multiply-adds takes time of its own, outside the kernels."""
    meter, run_jobs = Meter(), numba_executor.run_jobs

    def clocked(function: Callable) -> Callable:
        def call(*arguments: Any) -> None:
            meter.seconds += timed(function, *arguments)[0]

        return call

    def counted(jobs: Jobs, *arguments: Any) -> Any:
        costs = np.array([program.multiply_adds for program in jobs.programs])
        *_, seeds, _, _ = arguments
        sweeps = 1 if seeds is None else _SWEEPS_IN_A_GRADIENT
        meter.multiply_adds += sweeps * int(costs[jobs.table[:, PROGRAM]].sum())
        return run_jobs(jobs, *arguments)

    # The module itself stays as it is, because Numba reads it when it compiles.
    clocks = {name: clocked(getattr(kernel, name)) for name in ("run", "run_in_threads")}
    with (
        patch.object(numba_executor, "kernel", SimpleNamespace(**vars(kernel) | clocks)),
        patch.object(numba_executor, "run_jobs", counted if count else run_jobs),
    ):
        yield meter
