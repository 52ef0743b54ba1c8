"""Channels that belong to one circuit: a device's, or with ``is_separate`` one for each location."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from qgnn.errors import InputError
from qgnn.noise import Noise
from qgnn.noise.hardware import DeviceChannel, GateError, ReadoutError, check_scale, matrix_of
from qgnn.noise.patterns import Entries, numbered, pattern_entries
from qgnn.noise.stack import NoiseForm, StackNoise

ChannelKey = int | DeviceChannel
"""One of the channels that a ``Noise`` numbers, or one of its device's."""
_NUDGE = 1e-3
_DIFFERENCES = np.array([25, -48, 36, -16, 3]) / (12 * _NUDGE)  # backward, of the fourth order


class Site(NamedTuple):
    """A noisy location, by a description that means the same in every circuit.

    Attributes:
        layer: 1 more than the depth, in two-wire gates, of what precedes it.
        gate: the one that it follows, or "idle" or "readout".
        source: "beta", "rule0", "rule1", …, "readout_error" or "device".
        number: among the locations that are alike in all else, from 1.
        module: the layer's name, in a network that has several. ``str`` leaves it out.
    """

    layer: int
    gate: str
    wires: tuple[str, ...]
    source: str
    number: int
    module: str = ""

    def __str__(self) -> str:
        return f"layer{self.layer}/{self.gate}/{'-'.join(self.wires)}/{self.source}/{self.number}"


def _ids(sites: Sequence[Site]) -> np.ndarray:
    """64-bit hashes, by which a batch of molecules matches its sites far sooner than by a dict."""
    return np.array([*map(hash, sites)], np.int64)


def entries_for(channel: ChannelKey, form: NoiseForm) -> Entries | None:
    """None if the channel does nothing."""
    if isinstance(channel, int):
        return (pattern := form.patterns[channel]) and pattern.entries
    return None if form.is_off else _general_entries(len(channel.figures))


@cache
def _general_entries(figures: int) -> Entries | None:
    times = (101.0, 67.0, 83.0, 47.0)[: figures - 2]
    channel = GateError(0.1, 1.0, times) if times else ReadoutError(0.1, 0.3)
    return pattern_entries(matrix_of(channel, 1)[None])


class CircuitChannels:
    """They are numbered after the form's own, and ``form`` has the patterns of both.

    Args:
        keys: none of which does nothing.
        sites: one for each key if locations are separate, and else empty.
        must_match: whether every location that is protected must be among the sites.
    """

    def __init__(
        self, keys: Sequence[ChannelKey], sites: Sequence[Site], form: NoiseForm, must_match: bool
    ) -> None:
        self.keys, self.sites, self._must_match = keys, sites, must_match
        self._first = sum(len(pattern.places) for pattern in form.patterns if pattern)
        patterns = numbered([entries_for(key, form) for key in keys], self._first)
        self.form = NoiseForm(form.structure, (*form.patterns, *patterns), form.is_off, form.is_sampled)
        self._bounds = np.cumsum([0, *[len(pattern.places) for pattern in patterns if pattern]])
        kinds = defaultdict(list)
        for number, key in enumerate(keys):
            kinds[key if isinstance(key, int) else (len(key.figures),)].append(number)
        self._kinds = [_Kind(numbers, keys, patterns) for numbers in kinds.values()]
        self.highest_scale = min(
            (key.highest_scale for key in keys if not isinstance(key, int)), default=np.inf
        )
        self.site_ids = _ids(sites)
        """Equal for equal sites of any circuits."""
        self._numbers = {str(site): number for number, site in enumerate(sites)}
        # What was last computed, after the stack's own rates, which tell it from any other stack.
        self._latest: tuple[object, np.ndarray] = None, np.empty(0)
        self._tangents = self._latest

    def in_module(self, name: str) -> CircuitChannels:
        named = copy.copy(self)
        named.sites = [site._replace(module=name) for site in self.sites]
        named.site_ids = _ids(named.sites)
        return named

    def rates(self, noise: StackNoise) -> np.ndarray:
        """(variants, rates): the stack's own, then these channels'."""
        known, rates = self._latest
        if known is not noise.rates:
            rates = np.concatenate([noise.rates, self._own_rates(noise, 1.0)], 1)
            self._latest = noise.rates, rates
        return rates

    def slopes(self, gradients: np.ndarray, noise: StackNoise) -> np.ndarray:
        """(samples, channels) by a factor on each, from the (members, samples, rates) gradients."""
        known, tangents = self._tangents
        if known is not noise.rates:
            nudged = np.array([self._own_rates(noise, 1 - k * _NUDGE) for k in range(len(_DIFFERENCES))])
            tangents = np.tensordot(_DIFFERENCES, nudged - nudged[0], 1)
            self._tangents = noise.rates, tangents
        own = gradients[..., self._first :][..., : self._bounds[-1]]
        return np.add.reduceat(np.einsum("msr,mr->sr", own, tangents[noise.variants]), self._bounds[:-1], 1)

    def error_probabilities(self, noise: Noise) -> np.ndarray:
        """Of each channel, without drift."""
        chances = {key: noise.error_probability(key) for key in set(self.keys)}
        kept = np.isin([*self._numbers], noise.protected or (), invert=True) if self.sites else True
        return np.array([chances[key] for key in self.keys]) * kept

    def _own_rates(self, noise: StackNoise, nudge: float) -> np.ndarray:
        factors = self._factors(noise, nudge)
        rates = np.empty((len(factors), self._bounds[-1]))
        for kind in self._kinds:
            matrices = kind.matrices(noise, factors[:, kind.numbers])
            rates[:, kind.columns - self._first] = matrices.reshape(*matrices.shape[:2], -1)[..., kind.places]
        return rates

    def _factors(self, noise: StackNoise, nudge: float) -> np.ndarray:
        """(variants, channels), on each noise's scale."""
        factors = np.full((len(noise.noises), len(self.keys)), nudge)
        for row, own in zip(factors, noise.noises, strict=True):
            check_scale(own.scale, self.highest_scale)
            for label in own.protected or ():
                if label in self._numbers:
                    row[self._numbers[label]] = 0
                elif self._must_match and own.scale and (own.readout_error or not own.is_off):
                    raise InputError(
                        f"noise.protected names {label!r}, which is no noisy location of the circuit"
                    )
        return factors if noise.factors is None else factors * noise.factors[:, None]


class _Kind:
    """Channels of one pattern, whose matrices are computed together."""

    def __init__(self, numbers: list[int], keys: Sequence[ChannelKey], patterns: Sequence) -> None:
        self.numbers, self._key = np.array(numbers), keys[numbers[0]]
        self.places = patterns[numbers[0]].places
        self.columns = np.add.outer(
            [patterns[number].first for number in numbers], np.arange(len(self.places))
        )
        self._figures = np.array([getattr(keys[number], "figures", ()) for number in numbers])

    def matrices(self, noise: StackNoise, factors: np.ndarray) -> np.ndarray:
        """(variants, channels, size, size)."""
        if not isinstance(self._key, int):
            return self._key.matrices(self._figures, factors * [[own.scale] for own in noise.noises])
        # A variant's locations have one factor, but for those that are protected.
        whole = [
            own.matrices_at(row.max())[self._key] for own, row in zip(noise.noises, factors, strict=True)
        ]
        return np.where(factors[..., None, None] > 0, np.array(whole)[:, None], np.eye(len(whole[0])))
