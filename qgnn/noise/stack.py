"""The noise of a stack's members, divided into what a plan depends on and the rates that a job carries."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from qgnn.errors import InputError
from qgnn.noise import Noise, NoiseStructure
from qgnn.noise.drift import quadrature
from qgnn.noise.patterns import Pattern, entries_of, numbered

# A pattern that holds at these multiples of the scale holds at any.
_TELLING_FACTORS = (1.0, 0.618, 0.0)


@dataclass(frozen=True, eq=False)
class NoiseForm:
    """Where the channels act, and each one's pattern, which is None if it does nothing.

    Attributes:
        is_off: whether every member's scale is 0.
    """

    structure: NoiseStructure
    patterns: tuple[Pattern | None, ...]
    is_off: bool


# Equal forms are one object, so that a cache need not compare them.
_form = lru_cache(maxsize=1024)(NoiseForm)


@dataclass(frozen=True, eq=False)
class StackNoise:
    """Member m has ``noises[variants[m]]``.

    Attributes:
        rates: (variants, rates), the numbers that fill the patterns. As a tensor, it gets its gradient.
        factors: on each variant's scale, where drift has taken it. With None, results average over drift.
        probe: a list that gains an entry for each simulation, from which the locations' slopes follow.
    """

    noises: tuple[Noise, ...]
    variants: np.ndarray
    form: NoiseForm
    rates: Any
    factors: np.ndarray | None = None
    probe: list[Any] | None = field(default=None, repr=False)

    @classmethod
    def of(cls, members: Sequence[Noise], first_channel: np.ndarray | None = None) -> StackNoise:
        """From noises of one structure. ``first_channel``, (members, 4, 4), replaces that of ``channel``."""
        if first_channel is None:
            numbers = {noise: number for number, noise in enumerate(dict.fromkeys(members))}
            noises, variants = tuple(numbers), np.array([numbers[noise] for noise in members])
        else:
            noises, variants = tuple(members), np.arange(len(members))
        structure = noises[0].structure
        if any(noise.structure != structure for noise in noises):
            raise InputError(
                "stacked models may differ in rates, but not in their calibration, in whether they drift, "
                "or in where noise.rules and readout errors act"
            )
        channels = telling = _by_channel([noise.matrices for noise in noises])
        if first_channel is not None:
            channels[0] = first_channel
        if structure.drifts or structure.is_separate:
            telling = _by_channel(
                [noise.matrices_at(factor) for noise in noises for factor in _TELLING_FACTORS]
            )
        is_off = bool(structure.hardware) and not any(noise.scale for noise in noises)
        form = _form(structure, numbered([*map(entries_of, telling)]), is_off)
        return cls(noises, variants, form, _rates(form, channels))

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

    def at_step(self, seeds: Sequence[int], step: int) -> StackNoise:
        """The noise that the members of these seeds meet in one optimizer step."""
        if not self.form.structure.drifts:
            return self
        noises = [self.noises[variant] for variant in self.variants]
        return self.times(
            noises, [noise.drifting.factor(seed, step) for noise, seed in zip(noises, seeds, strict=True)]
        )

    @cached_property
    def over_drift(self) -> tuple[StackNoise, np.ndarray]:
        """A stack with each member at each node of a quadrature in turn, and the nodes' weights."""
        nodes, weights = quadrature(max(noise.drifting.spread for noise in self.noises))
        factors = np.exp(np.outer([noise.drifting.spread for noise in self.noises], nodes)).ravel()
        every = self.times([noise for noise in self.noises for _ in nodes], factors.tolist())
        return every.select(np.add.outer(self.variants * len(nodes), np.arange(len(nodes))).ravel()), weights

    def times(self, noises: Sequence[Noise], factors: Sequence[float]) -> StackNoise:
        """A member for each of these of its noises, with a factor on its scale."""
        matrices = [noise.matrices_at(factor) for noise, factor in zip(noises, factors, strict=True)]
        rates = _rates(self.form, _by_channel(matrices))
        return StackNoise(
            tuple(noises), np.arange(len(noises)), self.form, rates, np.array(factors), self.probe
        )


def _by_channel(matrices: Sequence[Sequence[np.ndarray]]) -> list[np.ndarray]:
    return [np.array(same) for same in zip(*matrices, strict=True)]


def _rates(form: NoiseForm, channels: Sequence[np.ndarray]) -> np.ndarray:
    columns = [
        matrices.reshape(len(matrices), -1)[:, pattern.places if pattern else slice(0)]
        for pattern, matrices in zip(form.patterns, channels, strict=True)
    ]
    return np.ascontiguousarray(np.concatenate(columns, 1))
