"""The noise of a stack's members, divided into what a plan depends on and the rates that a job carries."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from qgnn.errors import InputError
from qgnn.noise import Noise, NoiseStructure
from qgnn.noise.drift import quadrature
from qgnn.noise.patterns import Pattern, numbered, pattern_entries

# A pattern that holds at these multiples of the scale holds at any.
_TELLING_FACTORS = (1.0, 0.618, 0.0)


@dataclass(frozen=True, eq=False)
class NoiseForm:
    """Where the channels act, and each one's pattern, which is None if it does nothing.

    Attributes:
        is_off: whether every member's scale is 0.
        is_sampled: whether trajectories are to stand in for the exact noise.
    """

    structure: NoiseStructure
    patterns: tuple[Pattern | None, ...]
    is_off: bool
    is_sampled: bool


# Equal forms are one object, so that a cache need not compare them.
_form = lru_cache(maxsize=1024)(NoiseForm)


class Draws(NamedTuple):
    """The trajectories of each sample follow from each member's random int64 key."""

    trajectories: int
    keys: np.ndarray

    def seeds(self, members: int, samples: int) -> np.ndarray:
        """(2, members, samples): for each job's value, and for its gradient. The kernel mixes them."""
        steps = np.arange(2 * samples, dtype=np.uint64).reshape(-1, 2).T[:, None] << np.uint64(20)
        return self.keys.view(np.uint64)[:members, None] + steps


@dataclass(frozen=True, eq=False)
class StackNoise:
    """Member m has ``noises[variants[m]]``.

    Attributes:
        rates: (variants, rates), the numbers that fill the patterns. As a tensor, it gets its gradient.
        factors: on each variant's scale, where drift has taken it. With None, results average over drift.
        probe: a list that gains an entry for each simulation, from which the locations' slopes follow.
        draws: of one call's trajectories.
        is_single: whether the results need no more than float32's accuracy.
    """

    noises: tuple[Noise, ...]
    variants: np.ndarray
    form: NoiseForm
    rates: Any
    factors: np.ndarray | None = None
    probe: list[Any] | None = field(default=None, repr=False)
    draws: Draws | None = None
    is_single: bool = False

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
                "stacked models may differ in rates, but not in their calibration, in whether they set "
                "drift or protected, or in where noise.rules and readout errors act"
            )
        channels = telling = _by_channel([noise.matrices for noise in noises])
        if first_channel is not None:
            channels[0] = first_channel
        if structure.drifts or structure.is_separate:
            telling = _by_channel(
                [noise.matrices_at(factor) for noise in noises for factor in _TELLING_FACTORS]
            )
        is_off = bool(structure.hardware) and not any(noise.scale for noise in noises)
        form = _form(structure, numbered([*map(pattern_entries, telling)]), is_off, False)
        return cls(noises, variants, form, _rates(form, channels))

    @property
    def is_complex(self) -> bool:
        """As the surrogate's channels are."""
        return isinstance(self.rates, np.ndarray) and self.rates.dtype.kind == "c"

    @property
    def first(self) -> Noise:
        """That of the first member."""
        return self.noises[self.variants[0]]

    @property
    def are_rates_plain(self) -> bool:
        """Whether they are the noises' own, and need no gradient."""
        return isinstance(self.rates, np.ndarray) and not self.is_complex and self.probe is None

    @cached_property
    def in_single_precision(self) -> StackNoise:
        return replace(self, is_single=True)

    def sampled(self, draws: Draws) -> StackNoise:
        return replace(
            self, form=_form(self.form.structure, self.form.patterns, self.form.is_off, True), draws=draws
        )

    def select(self, members: np.ndarray) -> StackNoise:
        draws = self.draws and self.draws._replace(keys=self.draws.keys[members])
        return replace(self, variants=self.variants[members], draws=draws)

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
        nodes, weights = quadrature(max(noise.drifting.spread for noise in self.noises), bool(self.draws))
        factors = np.exp(np.outer([noise.drifting.spread for noise in self.noises], nodes)).ravel()
        every = self.times([noise for noise in self.noises for _ in nodes], factors.tolist())
        variants = np.add.outer(self.variants * len(nodes), np.arange(len(nodes))).ravel()
        draws = self.draws and self.draws._replace(
            keys=np.add.outer(self.draws.keys, np.arange(len(nodes))).ravel()
        )
        return replace(every, variants=variants, draws=draws), weights

    def times(self, noises: Sequence[Noise], factors: Sequence[float]) -> StackNoise:
        """A member for each of these of its noises, with a factor on its scale."""
        matrices = [noise.matrices_at(factor) for noise, factor in zip(noises, factors, strict=True)]
        rates = _rates(self.form, _by_channel(matrices))
        return replace(
            self,
            noises=tuple(noises),
            variants=np.arange(len(noises)),
            rates=rates,
            factors=np.array(factors),
        )


def _by_channel(matrices: Sequence[Sequence[np.ndarray]]) -> list[np.ndarray]:
    return [np.array(same) for same in zip(*matrices, strict=True)]


def _rates(form: NoiseForm, channels: Sequence[np.ndarray]) -> np.ndarray:
    columns = [
        matrices.reshape(len(matrices), -1)[:, pattern.places if pattern else slice(0)]
        for pattern, matrices in zip(form.patterns, channels, strict=True)
    ]
    return np.ascontiguousarray(np.concatenate(columns, 1))
