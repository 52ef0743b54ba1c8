"""The noise of a stack's members, divided into what a plan depends on and the rates that a job carries."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from qgnn.errors import InputError
from qgnn.noise import Noise, NoiseStructure

UNIT = -1


class Pattern(NamedTuple):
    """A transfer matrix's non-zero (row, column, k): 1 if k is ``UNIT``, and else rate ``first + k``."""

    entries: tuple[tuple[int, int, int], ...]
    first: int


@dataclass(frozen=True, eq=False)
class NoiseForm:
    """Where the channels act, and each one's pattern, which is None if it does nothing."""

    structure: NoiseStructure
    patterns: tuple[Pattern | None, ...]


# Equal forms are one object, so that a cache need not compare them.
_form = lru_cache(maxsize=1024)(NoiseForm)


@dataclass(frozen=True, eq=False)
class StackNoise:
    """Member m has ``noises[variants[m]]``.

    Attributes:
        rates: (variants, rates), the numbers that fill the patterns. As a tensor, it gets its gradient.
    """

    noises: tuple[Noise, ...]
    variants: np.ndarray
    form: NoiseForm
    rates: Any

    @classmethod
    def of(cls, members: Sequence[Noise], first_channel: np.ndarray | None = None) -> StackNoise:
        """From noises of one structure. ``first_channel``, (members, 4, 4), replaces that of ``channel``."""
        if first_channel is None:
            numbers = {noise: number for number, noise in enumerate(dict.fromkeys(members))}
            noises, variants = tuple(numbers), np.array([numbers[noise] for noise in members])
        else:
            noises, variants = tuple(members), np.arange(len(members))
        if any(noise.structure != noises[0].structure for noise in noises):
            raise InputError(
                "stacked models may differ in rates, but not in where noise.rules and readout errors act"
            )
        channels = [np.array(same) for same in zip(*[noise.matrices for noise in noises], strict=True)]
        if first_channel is not None:
            channels[0] = first_channel
        rates: list[list[complex]] = []
        patterns = tuple([_pattern(matrices, rates) for matrices in channels])
        table = np.array(rates, channels[0].dtype).reshape(-1, len(noises)).T.copy()
        return cls(noises, variants, _form(noises[0].structure, patterns), table)

    @property
    def is_complex(self) -> bool:
        """As the surrogate's channels are."""
        return isinstance(self.rates, np.ndarray) and self.rates.dtype.kind == "c"

    @property
    def first(self) -> Noise:
        """That of the first member."""
        return self.noises[self.variants[0]]

    def select(self, members: np.ndarray) -> StackNoise:
        return replace(self, variants=self.variants[members])


def _pattern(matrices: np.ndarray, rates: list[Any]) -> Pattern | None:
    """Entries that are equal in every variant share a rate, which is added to ``rates``."""
    count, size, _ = matrices.shape
    numbers = {(0,) * count: None, (1,) * count: UNIT}
    entries = []
    for place, values in enumerate(map(tuple, matrices.reshape(count, -1).T.tolist())):
        if (number := numbers.setdefault(values, len(numbers) - 2)) is not None:
            entries.append((place // size, place % size, number))
    first = len(rates)
    rates += list(numbers)[2:]
    return None if entries == [(row, row, UNIT) for row in range(size)] else Pattern(tuple(entries), first)
