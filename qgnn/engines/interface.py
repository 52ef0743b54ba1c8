"""What the compiler and its clients ask of an engine."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch

from qgnn.engines.circuit import Circuit
from qgnn.noise.stack import NoiseForm


class Rates(NamedTuple):
    """The noise of a call's jobs.

    Attributes:
        table: as a tensor, it gets its gradient.
        rows: job (m, s) has ``table[rows[m, s]]``. It broadcasts.
        draws: (2, members, samples) uint64 seeds of trajectories, for each job's value and its gradient.
        dtype: of the arithmetic, where the table is real.
    """

    table: Any
    rows: np.ndarray
    trajectories: int = 1
    draws: np.ndarray | None = None
    dtype: np.dtype = np.dtype(np.float64)


class Plan(Protocol):
    @property
    def nbytes(self) -> int: ...

    @property
    def seconds(self) -> float:
        """Roughly what a job takes on one core, with its gradient."""


class UnfitError(Exception):
    """The circuit holds something that this engine cannot run. The message says what."""


class Engine(Protocol):
    def prepare(self, circuit: Circuit, form: NoiseForm) -> Plan:
        """Does all that does not depend on weights, features or rates."""

    def run(
        self,
        plans: Sequence[Any],
        rows: np.ndarray | None,
        rates: Rates,
        weights: Sequence[torch.Tensor],
        features: torch.Tensor,
        linear: Sequence[torch.Tensor] = (),
    ) -> torch.Tensor:
        """(members, samples, outputs), differentiable in the tensors and in the rates.

        Args:
            plans: one for all rows of the features, or one for each.
            rows: (members, samples), each job's row of the features. None gives every member every row.
            weights: float64, of any shapes, with the members first. A member's are flattened and joined
                here, because each torch operation and its backward pass costs as much as a molecule.
            features: float64 (rows, F).
            linear: each member's (w, b), for the one output w · outputs + b, whose gradient takes one pass.
        """
