"""A layer's drift, trajectories and shots. They follow from its seeds and how often it has been called."""

import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch

from qgnn.internals.of_torch import has_storage, outside_transforms
from qgnn.noise.stack import StackNoise
from qgnn.streams import Stream

_DRIFT, _TRAINING, _EVALUATION = range(3)
_STREAMS = {_TRAINING: Stream.TRAINING_CALLS, _EVALUATION: Stream.EVALUATION_CALLS}
_SAVED = "random_calls"


class Chance:
    """Training and evaluation count their ``calls`` apart, so that measuring never changes a fit.

    Attributes:
        seeds: one for each member.
        in_model: whether they are those of a qgnn model, which has no other layer.
    """

    def __init__(self, seed: int | None) -> None:
        self.seeds: tuple[int, ...] = (seed or 0,)
        self.calls, self.in_model = [0, 0, 0], False
        self._needs_own = seed is None
        self._own: int | None = None

    def hand_to_model(self, seeds: Sequence[int]) -> None:
        self.seeds, self.in_model, self._needs_own, self._own = tuple(seeds), True, False, None

    def prepare_to_sample(self) -> None:
        """Takes a missing seed from torch's generator, which a layer that never samples leaves alone."""
        if self._needs_own and self._own is None:
            self._own = int(torch.randint(2**62, (), device="cpu"))

    def drifted(self, noise: StackNoise) -> StackNoise:
        """Layers without a seed drift together, as they would on one device."""
        return noise.at_step(self.seeds, self._next(_DRIFT))

    def keys(self, members: int, is_training: bool, weights: Iterable[torch.Tensor]) -> np.ndarray:
        """(members,) new random int64. Members other than the layer's own, as a Jacobian's, take one seed.

        Outside a model they follow the weights too, since a network's layers may have the same seed.
        """
        kind = _TRAINING if is_training else _EVALUATION
        seeds = self.seeds if self._own is None else [self._own]
        seeds = seeds if len(seeds) == members else seeds[:1]
        counts = [self._next(kind), *([] if self.in_model else [_checksum(weights)])]
        streams = [_STREAMS[kind].of(seed, *counts) for seed in seeds]
        return np.concatenate([stream.integers(2**62, size=members // len(seeds)) for stream in streams])

    def save(self, state: dict[str, Any], prefix: str) -> None:
        """Only once it has drawn, so that an exact layer's state is that of a stock one."""
        if any(self.calls):
            state[prefix + _SAVED] = torch.tensor(self.calls + ([] if self._own is None else [self._own]))

    def load(self, state: dict[str, Any], prefix: str) -> None:
        saved = state.pop(prefix + _SAVED, torch.zeros(3, dtype=torch.int64)).tolist()
        self.calls = saved[:3]
        if self._needs_own and saved[3:]:
            self._own = saved[3]

    def _next(self, kind: int) -> int:
        self.calls[kind] += 1
        return self.calls[kind] - 1


def _checksum(weights: Iterable[torch.Tensor]) -> int:
    """In float32, so that rounding does not change it. Those that ``torch.func`` hides are left out."""
    with outside_transforms():
        arrays = [weight.detach().float().numpy(force=True) for weight in weights if has_storage(weight)]
    return zlib.crc32(b"".join(array.tobytes() for array in arrays))
