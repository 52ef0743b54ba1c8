"""Chooses lanes, threads and working memory for a set of jobs, and calls the kernel."""

import os
import threading

import numpy as np
import torch

from qgnn.engines.memory import memory_limit
from qgnn.engines.pauli.running import kernel
from qgnn.engines.pauli.running.jobs import Jobs

_REAL_LANES, _COMPLEX_LANES = 4, 2
_CACHE_LINE = 64
_RETAINED_BYTES = 512e6
# Below this much memory traffic, waking a second thread costs more than it saves.
_NUMBERS_WORTH_THREADS = 10_000

_local = threading.local()
# Not every threading layer of Numba takes two callers. Whoever cannot get this lock runs on their own thread.
_thread_pool = threading.Lock()
_pool_has_run = threading.Event()


def _give_up_inherited_pool() -> None:
    """Threads do not survive a fork, and OpenMP cannot start them again."""
    if _pool_has_run.is_set():
        _thread_pool.acquire(blocking=False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_give_up_inherited_pool)


def run_jobs(
    jobs: Jobs,
    weights: np.ndarray,
    features: np.ndarray,
    rates: np.ndarray,
    want_outputs: bool,
    seeds: np.ndarray | None,
    differentiated: int,
    want_slopes: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Outputs, and each job's derivatives of Σ seeds · outputs: (jobs, differentiated) and (jobs, rates).

    Each is empty if it was not asked for. ``seeds`` has one row, or one a member, or one a job. The
    gradient is with respect to the first ``differentiated`` of a job's weights and features.
    """
    count = len(jobs.table)
    dtype, is_complex = rates.dtype, rates.dtype.kind == "c"
    lanes = _COMPLEX_LANES if is_complex else _REAL_LANES
    size = jobs.forward_size if seeds is None else jobs.gradient_size
    threads = allowed = torch.get_num_threads()
    lane_bytes = size * dtype.itemsize
    affordable = memory_limit() // lane_bytes if lane_bytes > 1e6 else lanes * threads
    if not is_complex and count < 2 * len(jobs.programs):
        lanes = 1
    if affordable < lanes * threads:
        lanes, threads = 1, max(1, min(threads, int(affordable)))
    groups = kernel.group_jobs(jobs.table, len(jobs.programs), lanes)
    threads = min(threads, len(groups)) if size * len(groups) > _NUMBERS_WORTH_THREADS else 1

    outputs = np.empty((count if want_outputs else 0, jobs.outputs), dtype)
    gradients = np.zeros((0 if seeds is None else count, differentiated), dtype)
    slopes = np.zeros((len(gradients) * want_slopes, rates.shape[1]), dtype)
    seeds = outputs if seeds is None else np.ascontiguousarray(seeds, dtype)
    ticket, width = np.zeros(1, np.intp), (0,) * lanes
    given = ticket, groups, jobs.table, jobs.addresses, weights, features, rates, seeds
    work = *given, outputs, gradients, slopes
    if threads > 1 and _thread_pool.acquire(blocking=False):
        try:
            _pool_has_run.set()
            kernel.run_in_threads(_memory(threads, lanes * lane_bytes).view(dtype), width, work)
        finally:
            _thread_pool.release()
        if torch.get_num_threads() != allowed:  # Starting Numba's OpenMP pool resets the count.
            torch.set_num_threads(allowed)
    else:
        kernel.run(_memory(1, lanes * lane_bytes)[0].view(dtype), width, work)
    return outputs, gradients, slopes


def _memory(threads: int, size: int) -> np.ndarray:
    """(threads, at least size) aligned bytes, reused between calls because fresh pages are slow to touch."""
    size += -size % _CACHE_LINE
    block = getattr(_local, "block", None)
    if block is None or len(block) < threads * size:
        block = np.empty(threads * size + _CACHE_LINE, np.uint8)
        block = block[-block.ctypes.data % _CACHE_LINE :]
        _local.block = block if len(block) < _RETAINED_BYTES else None
    return block[: threads * size].reshape(threads, size)
