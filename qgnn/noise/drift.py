"""Noise whose strength wanders: ``scale`` is multiplied by exp(u), u a stationary Gaussian process."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from qgnn.errors import InputError, check_number
from qgnn.streams import Stream

_WIDEST_SPREAD = 1.0
_TOLERANCE = 1e-8


class Drift(NamedTuple):
    """u has standard deviation ``spread``, and correlation exp(−t / ``correlation_time``) over t steps."""

    spread: float
    correlation_time: float

    @classmethod
    def of(cls, value: Any) -> Drift:
        if not isinstance(value, Mapping) or set(value) != set(cls._fields):
            raise InputError(f"noise.drift must be a mapping of spread and correlation_time; got {value!r}")
        check_number("noise.drift.spread", value["spread"], 0, _WIDEST_SPREAD)
        check_number("noise.drift.correlation_time", value["correlation_time"])
        return cls(**value)

    def factor(self, seed: int, step: int) -> float:
        """exp(u) at an optimizer step. It depends on nothing else, so a resumed fit meets the same noise."""
        return math.exp(self.spread * _path(seed, self.correlation_time, max(10, step.bit_length()))[step])


@lru_cache(maxsize=512)
def _path(seed: int, correlation_time: float, bits: int) -> np.ndarray:
    kept = math.exp(-1 / correlation_time) if correlation_time else 0.0
    draws, fresh = Stream.DRIFT.of(seed).standard_normal(2**bits), math.sqrt(1 - kept**2)
    return np.fromiter(accumulate(draws.tolist(), lambda last, draw: kept * last + fresh * draw), float)


@lru_cache(maxsize=64)
def quadrature(spread: float, is_sampled: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """The fewest nodes x of a standard normal, and weights, that average exp(−c·exp(spread·x)) to 1e-8.

    Trajectories have a far larger error of their own, so for them it is 1e-4.
    """
    tolerance = 1e-4 if is_sampled else _TOLERANCE
    strengths = np.geomspace(1e-3, 1e3, 61)[:, None]

    def means(nodes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.exp(-strengths * np.exp(spread * nodes)) @ weights

    exact = means(*_gauss_hermite(200))
    rules = map(_gauss_hermite, range(1, 200))
    return next(rule for rule in rules if np.abs(means(*rule) - exact).max() < tolerance)


def _gauss_hermite(count: int) -> tuple[np.ndarray, np.ndarray]:
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    felt = weights > 1e-3 * _TOLERANCE
    return nodes[felt], weights[felt] / weights[felt].sum()
