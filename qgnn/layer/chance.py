"""A layer's drift and trajectories. They follow from its seeds and from how often it has been called."""

from collections.abc import Sequence

import numpy as np

from qgnn.noise.stack import Draws, StackNoise
from qgnn.streams import Stream

_DRIFT, _TRAINING, _EVALUATION = range(3)
_STREAMS = {_TRAINING: Stream.TRAINING_CALLS, _EVALUATION: Stream.EVALUATION_CALLS}


class Chance:
    """Training and evaluation count their ``calls`` apart, so that measuring never changes a fit."""

    def __init__(self, seeds: Sequence[int]) -> None:
        self.seeds, self.calls = tuple(seeds), [0, 0, 0]

    def drifted(self, noise: StackNoise) -> StackNoise:
        return noise.at_step(self.seeds, self._next(_DRIFT))

    def sampled(self, noise: StackNoise, trajectories: int, is_training: bool) -> StackNoise:
        """With new draws. Members other than the layer's own, such as a Jacobian's, take the first seed."""
        kind, members = _TRAINING if is_training else _EVALUATION, len(noise.variants)
        seeds, call = self.seeds if len(self.seeds) == members else self.seeds[:1], self._next(kind)
        streams = [_STREAMS[kind].of(seed, call) for seed in seeds]
        keys = [stream.integers(2**62, size=members // len(seeds)) for stream in streams]
        return noise.sampled(Draws(trajectories, np.concatenate(keys)))

    def _next(self, kind: int) -> int:
        self.calls[kind] += 1
        return self.calls[kind] - 1
