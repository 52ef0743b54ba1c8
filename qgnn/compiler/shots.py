"""Finite shots: the value is sampled, and the gradient is that of the exact expectation."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from qgnn.streams import Stream


class ShotSampler:
    """Seeded streams, two for each member, so that evaluating never changes what training draws."""

    def __init__(self, shots: int, seeds: Sequence[int]) -> None:
        self.shots = shots
        self.training = True
        self._streams = {
            training: [stream.of(seed) for seed in seeds]
            for training, stream in ((True, Stream.TRAINING_SHOTS), (False, Stream.EVALUATION_SHOTS))
        }

    def of_member(self, member: int) -> ShotSampler:
        """A sampler for a stack of one, which draws from this member's streams."""
        part = copy.copy(self)
        part._streams = {mode: streams[member : member + 1] for mode, streams in self._streams.items()}
        return part

    def frequencies(self, probabilities: torch.Tensor) -> torch.Tensor:
        """Observed frequencies for (members, ..., outcomes) probabilities."""
        exact = probabilities.numpy(force=True).clip(0)
        if not np.isfinite(exact).all():
            return probabilities
        exact /= exact.sum(-1, keepdims=True)
        streams = zip(self._streams[self.training], exact, strict=True)
        counts = np.stack([stream.multinomial(self.shots, member) for stream, member in streams])
        return torch.as_tensor(counts / self.shots).to(probabilities) + (
            probabilities - probabilities.detach()
        )

    def means(self, expectations: torch.Tensor) -> torch.Tensor:
        """Sample means of observables whose values are ±1."""
        plus = (1 + expectations) / 2
        return 2 * self.frequencies(torch.stack([plus, 1 - plus], -1))[..., 0] - 1

    def state_dict(self) -> dict[str, Any]:
        return {
            str(mode): [stream.bit_generator.state for stream in streams]
            for mode, streams in self._streams.items()
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for mode, streams in self._streams.items():
            for stream, saved in zip(streams, state[str(mode)], strict=True):
                stream.bit_generator.state = saved
