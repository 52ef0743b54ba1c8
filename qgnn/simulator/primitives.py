"""The three kinds of linear map that a circuit is made of. Wires are numbered from 0."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np


class Source(NamedTuple):
    """The number ``scale · values[position] + offset``; a job's values are its weights, then its features."""

    position: int = -1
    scale: float = 0.0
    offset: float = 0.0


@dataclass(frozen=True, eq=False)
class Rotation:
    """exp(−iθP/2) for the Pauli word P."""

    wires: tuple[int, ...]
    word: tuple[int, ...]
    angle: Source

    @property
    def structure(self) -> object:
        return self.word


@dataclass(frozen=True, eq=False)
class Transfer:
    """A constant Pauli transfer matrix, (variants, 4ᵏ, 4ᵏ): one for all jobs, or one for each variant."""

    wires: tuple[int, ...]
    matrices: np.ndarray

    @cached_property
    def structure(self) -> object:
        return self.matrices.dtype.char, self.matrices.tobytes()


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


Primitive = Rotation | Transfer | Variable

_PREPARE_ZERO = np.zeros((1, 4, 4))
_PREPARE_ZERO[0, [0, 3], 0] = 1


def preparation(wire: int) -> Transfer:
    """Puts a wire in |0⟩. Before its first primitive a wire holds r_I = 1 and nothing else."""
    return Transfer((wire,), _PREPARE_ZERO)
