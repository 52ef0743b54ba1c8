"""Choosing β or σ from cross-validated errors. Nothing here reads a test set."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qgnn.errors import InputError

BETAS = (0.0, 1e-3, 3e-3, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5)
DAMPING_BETAS = (*BETAS, 0.75, 1.0)  # the damping channels erase nothing at β = ½
SIGMAS = (0.0, *(2.0**-power for power in range(10, 0, -1)))
MIN_GAIN = 0.01
"""The share of the held-out MSE that noise must remove to be worth adding."""


@dataclass(frozen=True)
class Scan:
    """Cross-validation along one setting. ``values`` rise from 0; the arrays are (values, folds × repeats).

    A run that failed has NaN, and its value cannot be chosen. ``shares`` weights the folds by the rows
    that each holds out.
    """

    symbol: str
    values: Sequence[float]
    held_out: np.ndarray
    train: np.ndarray
    d_eff: np.ndarray
    folds: int
    shares: np.ndarray | None = None

    def __post_init__(self) -> None:
        if not np.isfinite(self.held_out[0]).all():
            raise InputError(f"cross-validation failed at {self.symbol} = 0")

    @property
    def scores(self) -> np.ndarray:
        return np.average(self.held_out, axis=1, weights=self.shares)

    def score(self, value: float) -> float:
        return float(self.scores[self.values.index(value)])

    @property
    def best(self) -> float:
        """The value with the lowest held-out MSE, or 0 if it gains next to nothing."""
        lowest = self.values[int(np.nanargmin(self.scores))]
        return lowest if self.beats(lowest, 0.0) else 0.0

    def beats(self, value: float, other: float) -> bool:
        return self.score(value) < (1 - MIN_GAIN) * self.score(other)

    def gain(self, value: float) -> tuple[float, float]:
        """How far the held-out MSE lies below that at 0, and the standard error of that, fold by fold.

        Repeats hold out the same samples again, so they do not count as further folds.
        """
        differences = self.held_out[0] - self.held_out[self.values.index(value)]
        variance = np.cov(differences, aweights=self.shares)
        return self.score(0.0) - self.score(value), math.sqrt(variance / self.folds)
