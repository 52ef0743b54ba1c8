"""Cutting runs into stacks that fit in memory and keep the workers equally busy."""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass

MAX_MEMBERS = 128
_STACK_BYTES = 300e6  # what a stack's largest arrays may take; the measurements hold a few copies
_EVALUATION_BATCH = 512
# Rough costs in seconds. Only their ratios matter: they order the stacks and weight the progress bar.
_TRAINER_STEP, _MEMBER_SAMPLE = 2e-3, 1e-5


@dataclass(frozen=True)
class Workload:
    """The size of one run."""

    epochs: int
    n_train: int
    batch_size: int
    n_params: int
    n_outputs: int
    stackable: bool = True

    def seconds(self, members: int) -> float:
        steps = math.ceil(self.n_train / self.batch_size)
        return self.epochs * (steps * _TRAINER_STEP + members * self.n_train * _MEMBER_SAMPLE)

    @property
    def max_members(self) -> int:
        # The Jacobian, the optimizer's copies of the weights, and one batch of the circuit's outputs.
        outputs = self.n_outputs * max(self.batch_size, _EVALUATION_BATCH)
        numbers = self.n_params * (self.n_train + 16) + outputs
        return max(1, min(MAX_MEMBERS, int(_STACK_BYTES / (8 * numbers)))) if self.stackable else 1


def stack_sizes(groups: Sequence[tuple[Workload, int]], workers: int) -> list[list[int]]:
    """For each (workload, number of runs), the sizes of its stacks.

    Every stack pays the trainer's overhead, so groups are cut further only where that ends the sweep sooner.
    """
    pieces = [math.ceil(runs / workload.max_members) for workload, runs in groups]
    best, best_time = list(pieces), _finish_time(groups, pieces, workers)
    for _ in range(2 * workers):
        divisible = [index for index, (_, runs) in enumerate(groups) if pieces[index] < runs]
        if not divisible:
            break
        longest = max(divisible, key=lambda i: groups[i][0].seconds(math.ceil(groups[i][1] / pieces[i])))
        pieces[longest] += 1
        if (time := _finish_time(groups, pieces, workers)) < 0.99 * best_time:
            best, best_time = list(pieces), time
    return [_even_parts(runs, count) for (_, runs), count in zip(groups, best, strict=True)]


def _finish_time(groups: Sequence[tuple[Workload, int]], pieces: list[int], workers: int) -> float:
    """When the last worker is done, if each takes the longest stack left."""
    durations = [
        workload.seconds(size)
        for (workload, runs), count in zip(groups, pieces, strict=True)
        for size in _even_parts(runs, count)
    ]
    clocks = [0.0] * workers
    for duration in sorted(durations, reverse=True):
        heapq.heapreplace(clocks, clocks[0] + duration)
    return max(clocks)


def _even_parts(total: int, count: int) -> list[int]:
    return [total // count + (index < total % count) for index in range(count)]
