"""Timing calls within a process."""

import statistics
import time
from collections.abc import Callable, Sequence
from itertools import cycle
from typing import Any

_SECONDS, _LEAST_CALLS, _SLOW_SECONDS = 1.0, 3, 3.0


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - start, result


def steady_state(work: Callable[[Any], Any], arguments: Sequence[Any]) -> float:
    """The median seconds a call, taking the arguments in turn. The caller has made the first call already."""
    times: list[float] = []
    total = 0.0
    for argument in cycle(arguments):
        times.append(timed(work, argument)[0])
        total += times[-1]
        if total > (_SECONDS if len(times) >= _LEAST_CALLS else _SLOW_SECONDS):
            break
    return statistics.median(times)


def warmed_up(work: Callable[[Any], Any], arguments: Sequence[Any]) -> float:
    work(arguments[0])
    return steady_state(work, arguments)
