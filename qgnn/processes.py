"""Worker processes that share this machine's cores."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import chain, islice
from typing import Any, TypeVar

import torch
from joblib import cpu_count
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from qgnn.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")
_WAITING_FOR_EACH_WORKER = 2
_FEWEST_SHARED = 12  # Fewer would not repay the start of the workers.
_inherited: list[Callable] = []


class Bar(tqdm):
    monitor_interval = 0  # tqdm's monitor is a thread, and workers are forked.


def use_one_thread() -> None:
    """There is a worker for each core, so more threads would only compete."""
    torch.set_num_threads(1)
    threadpool_limits(1)
    # Qiskit's transpiler would also wait for ever on threads that a fork did not copy.
    os.environ.update(QISKIT_IN_PARALLEL="TRUE", QISKIT_FORCE_THREADS="FALSE")


def become_worker() -> None:
    """Makes this process single-threaded, and ends it with its parent."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    use_one_thread()


def map_on_cores(function: Callable[[Item], Result], items: Iterator[Item]) -> Iterator[tuple[Item, Result]]:
    """Each item with its result, in order, reading only a few ahead. The function must keep no state.

    On Linux, a forked process for each of torch's threads shares the work, if there are over 12 items.
    """
    workers = min(torch.get_num_threads(), cpu_count())
    can_fork = workers > 1 and sys.platform == "linux" and not multiprocessing.current_process().daemon
    ahead = list(islice(items, 1 + max(workers, _FEWEST_SHARED) if can_fork else 0))
    if len(ahead) <= _FEWEST_SHARED:
        yield from ((item, function(item)) for item in chain(ahead, items))
        return
    # The first runs here as a worker would run it, so that they inherit the kernels that it loads.
    first, threads = ahead.pop(0), torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        result = function(first)
    finally:
        torch.set_num_threads(threads)
    yield first, result
    workers = min(workers, len(ahead))
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _inherit, (function,))
    submitted = ((item, pool.submit(_call, item)) for item in chain(ahead, items))
    try:
        waiting = deque(islice(submitted, _WAITING_FOR_EACH_WORKER * workers))
        while waiting:
            item, future = waiting.popleft()
            yield item, future.result()
            waiting.extend(islice(submitted, 1))
    except BrokenProcessPool:
        raise InputError("a worker died, perhaps out of memory; OMP_NUM_THREADS sets their number") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _inherit(function: Callable) -> None:
    become_worker()
    _inherited.append(function)


def _call(item: Any) -> Any:
    return _inherited[-1](item)


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
