"""The linear maps that a circuit becomes in the Pauli basis, beside its rotations."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qgnn.engines.circuit import Rotation
from qgnn.noise.patterns import Pattern


@dataclass(frozen=True, eq=False)
class Transfer:
    """A constant transfer matrix, (4ᵏ, 4ᵏ)."""

    wires: tuple[int, ...]
    matrix: np.ndarray

    @cached_property
    def structure(self) -> object:
        return self.matrix.tobytes()


class Noisy(NamedTuple):
    """A transfer matrix that a job's rates fill."""

    wires: tuple[int, ...]
    pattern: Pattern


@dataclass(frozen=True, eq=False)
class Variable:
    """A transfer matrix that is zero but at (rows, columns), which ``sources`` fill: (entries, 3)."""

    wires: tuple[int, ...]
    rows: np.ndarray
    columns: np.ndarray
    sources: np.ndarray

    @property
    def structure(self) -> object:
        return self.rows.tobytes(), self.columns.tobytes()


Primitive = Rotation | Transfer | Noisy | Variable

_PREPARE_ZERO = np.zeros((4, 4))
_PREPARE_ZERO[[0, 3], 0] = 1


def preparation(wire: int) -> Transfer:
    """Puts a wire in |0⟩. Before its first primitive a wire holds r_I = 1 and nothing else."""
    return Transfer((wire,), _PREPARE_ZERO)
