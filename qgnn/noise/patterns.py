"""A channel's transfer matrix as a fixed pattern, and the rates that fill it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

UNIT = -1
_IDENTITY = np.eye(4).tobytes()


class Entries(NamedTuple):
    """A (size, size) matrix's non-zero (row, column, k): 1 if k is ``UNIT``, and else its k-th rate."""

    size: int
    cells: tuple[tuple[int, int, int], ...]


class Pattern(NamedTuple):
    """Entries whose rates stand among a job's from ``first`` on."""

    entries: Entries
    first: int

    @property
    def places(self) -> np.ndarray:
        """Where each of its rates stands in the flattened matrix."""
        return _places(self.entries)

    def matrices(self, rates: np.ndarray) -> np.ndarray:
        """(variants, size, size) from (variants, rates)."""
        matrices = np.zeros((len(rates), *[self.entries.size] * 2), rates.dtype)
        for row, column, k in self.entries.cells:
            matrices[:, row, column] = 1 if k == UNIT else rates[:, self.first + k]
        return matrices


def pattern_entries(matrices: np.ndarray) -> Entries | None:
    """The pattern of (variants, size, size), or None if all are the identity. Equal entries share a rate."""
    count, size, _ = matrices.shape
    if matrices.tobytes() == _IDENTITY:  # as most readout errors are
        return None
    numbers = {(0,) * count: None, (1,) * count: UNIT}
    entries = []
    for place, values in enumerate(map(tuple, matrices.reshape(count, -1).T.tolist())):
        if (number := numbers.setdefault(values, len(numbers) - 2)) is not None:
            entries.append((place // size, place % size, number))
    return None if entries == [(row, row, UNIT) for row in range(size)] else Entries(size, tuple(entries))


def numbered(channels: Sequence[Entries | None], first: int = 0) -> tuple[Pattern | None, ...]:
    """Patterns whose rates follow one another from ``first`` on."""
    patterns = []
    for entries in channels:
        patterns.append(Pattern(entries, first) if entries else None)
        first += len(_places(entries)) if entries else 0
    return tuple(patterns)


@lru_cache(maxsize=1024)
def _places(entries: Entries) -> np.ndarray:
    places = {k: row * entries.size + column for row, column, k in entries.cells if k != UNIT}
    return np.array([*places.values()], np.int64)
