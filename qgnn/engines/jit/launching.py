"""Lanes, threads and working memory for a kernel."""

import os
import threading
from types import ModuleType

import numpy as np
import torch
from llvmlite import binding

from qgnn.engines.memory import memory_limit

VECTOR_BYTES = 64 if binding.get_host_cpu_features().get("avx512f") else 32
_CACHE_LINE = 64
_RETAINED_BYTES = 512e6

_local = threading.local()
# Not every threading layer of Numba takes two callers. Whoever cannot get this lock runs on their own thread.
_thread_pool = threading.Lock()
_pool_has_run = False


def _give_up_inherited_pool() -> None:
    """Threads do not survive a fork, and OpenMP cannot start them again."""
    if _pool_has_run:
        _thread_pool.acquire(blocking=False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_give_up_inherited_pool)


def lanes_and_threads(lanes: int, lane_bytes: int, thread_bytes: int = 0) -> tuple[int, int]:
    """These lanes on all of torch's threads, or fewer if the memory limit asks for it."""
    threads = torch.get_num_threads()
    if lane_bytes + thread_bytes < 1e6:
        return lanes, threads
    limit = memory_limit()
    if lanes * lane_bytes * min(threads, 2) > limit or lanes * lane_bytes + thread_bytes > limit:
        lanes = 1
    return lanes, max(1, min(threads, int(limit // (lanes * lane_bytes + thread_bytes))))


def launch(kernel: ModuleType, dtype: np.dtype, size: int, lanes: int, threads: int, work: tuple) -> None:
    """Calls the kernel with memory for ``size`` numbers a lane, and with a ticket before the work."""
    global _pool_has_run
    arguments, size = ((0,) * lanes, (np.zeros(1, np.intp), *work)), size * lanes * dtype.itemsize
    if threads > 1 and _thread_pool.acquire(blocking=False):
        allowed = torch.get_num_threads()
        try:
            _pool_has_run = True
            kernel.run_in_threads(_memory(threads, size).view(dtype), *arguments)
        finally:
            _thread_pool.release()
        if torch.get_num_threads() != allowed:  # Starting Numba's OpenMP pool resets the count.
            torch.set_num_threads(allowed)
    else:
        kernel.run(_memory(1, size)[0].view(dtype), *arguments)


def _memory(threads: int, size: int) -> np.ndarray:
    """(threads, at least size) aligned bytes, reused between calls because fresh pages are slow to touch."""
    size += -size % _CACHE_LINE
    block = getattr(_local, "block", None)
    if block is None or len(block) < threads * size:
        block = np.empty(threads * size + _CACHE_LINE, np.uint8)
        block = block[-block.ctypes.data % _CACHE_LINE :]
        _local.block = block if len(block) < _RETAINED_BYTES else None
    return block[: threads * size].reshape(threads, size)
