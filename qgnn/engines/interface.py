"""What the compiler and its clients ask of an engine."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch

from qgnn.engines.circuit import Circuit
from qgnn.noise.stack import NoiseForm


class Rates(NamedTuple):
    """Job (m, s) has ``table[rows[m, s]]``, and ``rows`` broadcasts. A tensor ``table`` gets its gradient."""

    table: Any
    rows: np.ndarray


class Plan(Protocol):
    @property
    def nbytes(self) -> int: ...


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
