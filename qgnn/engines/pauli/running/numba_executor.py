"""Chooses lanes, threads and working memory for a set of jobs, and calls the kernel."""

import numpy as np

from qgnn.engines.jit import launching
from qgnn.engines.pauli import layout
from qgnn.engines.pauli.running import kernel
from qgnn.engines.pauli.running.jobs import Jobs
from qgnn.engines.pauli.running.unrolling import unrolled_for

# Below this much memory traffic, waking a second thread costs more than it saves.
_NUMBERS_WORTH_THREADS = 10_000
_NUMBERS_IN_CACHE, _NARROW_BYTES = 100_000, 32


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
    dtype, most, with_gradients = rates.dtype, np.maximum.reduce(jobs.needs).tolist(), seeds is not None
    size, states = most[layout.FORWARD_SIZE + with_gradients], most[layout.FORWARD_STATES + with_gradients]
    is_sparse = dtype.kind != "c" and count < 2 * len(jobs.programs)
    # The widest vectors pay only while their memory stays in the cache.
    vector = launching.VECTOR_BYTES if size < _NUMBERS_IN_CACHE else _NARROW_BYTES
    lanes = 1 if is_sparse else vector // dtype.itemsize
    if states:
        lanes = min(launching.VECTOR_BYTES // dtype.itemsize, layout.SLICE_LANES)
    lanes, threads = launching.lanes_and_threads(lanes, size * dtype.itemsize, states * dtype.itemsize)
    size += -(-states // lanes)
    groups = kernel.group_jobs(jobs.table, jobs.needs, lanes)
    threads = min(threads, len(groups)) if size * len(groups) > _NUMBERS_WORTH_THREADS else 1

    plans = unrolled_for(jobs, lanes, dtype) or jobs

    results = np.promote_types(dtype, np.float64)
    outputs = np.empty((count if want_outputs else 0, jobs.outputs), results)
    gradients = np.zeros((0 if seeds is None else count, differentiated), results)
    slopes = np.zeros((len(gradients) * want_slopes, rates.shape[1]), results)
    seeds = outputs if seeds is None else np.ascontiguousarray(seeds, results)
    given = groups, jobs.table, plans.needs, weights, features, rates, seeds
    launching.launch(kernel, dtype, size, lanes, threads, (*given, outputs, gradients, slopes))
    return outputs, gradients, slopes
