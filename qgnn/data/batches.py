"""Batches of a split, in which each member of a stack can see rows of its own."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import SequentialSampler

from qgnn.data.samples import Samples
from qgnn.errors import InputError
from qgnn.streams import Stream

EVALUATION_BATCH = 512


class MemberBatch(NamedTuple):
    """Member m of a stack sees the samples ``rows[m]`` of ``batch``."""

    batch: Any
    rows: np.ndarray


def unpack(batch: Any) -> tuple[Any, torch.Tensor, np.ndarray | None]:
    """A batch's inputs, its targets and, if members see different samples, their (members, samples) rows."""
    if isinstance(batch, MemberBatch):
        return *unpack(batch.batch)[:2], batch.rows
    if isinstance(batch, tuple | list) and len(batch) == 2:
        inputs, targets = batch
    elif getattr(batch, "y", None) is not None:
        inputs, targets = batch, batch.y
    else:
        raise InputError(
            f"a batch must be an (inputs, targets) pair or a PyG Batch with y; got a {type(batch).__name__}"
        )
    return inputs, targets.squeeze(1) if targets.ndim == 2 else targets, None


def by_member(values: torch.Tensor, rows: np.ndarray | None, members: int) -> torch.Tensor:
    """(members, samples, ...): the targets, or other values of a batch's samples, that each member sees."""
    return values.expand(members, *values.shape) if rows is None else values[torch.from_numpy(rows)]


class Batches:
    """A data loader whose order depends on the seed and the epoch alone, so that a resumed run repeats it.

    Args:
        dataset: the split.
        batch_size: None for the whole split at once.
        seeds: one shuffling seed for each member, or None for the stored order.
        subsets: (members, n) rows, if each member has its own part of ``dataset``.
        shard: (rank, processes). The processes share out every batch.
    """

    batch_sampler = None
    """Lightning looks for one wherever it finds a ``sampler``."""

    def __init__(
        self,
        dataset: Samples,
        batch_size: int | None = EVALUATION_BATCH,
        seeds: Sequence[int] | None = None,
        subsets: np.ndarray | None = None,
        shard: tuple[int, int] = (0, 1),
    ) -> None:
        self.dataset = dataset
        self._subsets = np.arange(len(dataset))[None] if subsets is None else subsets
        self._size = self._subsets.shape[1]
        self.batch_size = min(batch_size or self._size, self._size)
        self._seeds = seeds if len(self) > 1 else None
        self._shard = shard
        self._epoch = 0
        self._only_batch: Any = None

    def __len__(self) -> int:
        return math.ceil(self._size / self.batch_size)

    @property
    def sampler(self) -> Batches | SequentialSampler:
        """Lightning announces each epoch through ``sampler.set_epoch``, and sees here whether we shuffle."""
        return SequentialSampler(range(self._size)) if self._seeds is None else self

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch

    def __iter__(self) -> Iterator[Any]:
        if len(self) == 1:
            if self._only_batch is None:
                self._only_batch = self._batch(self._subsets)
            yield self._only_batch
            return
        order = self._order()
        self._epoch += 1
        for start in range(0, self._size, self.batch_size):
            yield self._batch(order[:, start : start + self.batch_size])

    def _order(self) -> np.ndarray:
        if self._seeds is None:
            return self._subsets
        shuffles = {
            seed: Stream.SHUFFLE.of(seed, self._epoch).permutation(self._size) for seed in set(self._seeds)
        }
        return np.take_along_axis(self._subsets, np.stack([shuffles[seed] for seed in self._seeds]), axis=1)

    def _batch(self, rows: np.ndarray) -> Any:
        rank, processes = self._shard
        if processes > 1:
            # Wrapping round gives every process as many rows, as torch's DistributedSampler does.
            count = rows.shape[1]
            rows = rows[:, np.arange(rank, math.ceil(count / processes) * processes, processes) % count]
        if (rows == rows[0]).all():
            return self.dataset.take(rows[0]).as_batch()
        needed, positions = np.unique(rows, return_inverse=True)
        return MemberBatch(self.dataset.take(needed).as_batch(), positions.reshape(rows.shape))
