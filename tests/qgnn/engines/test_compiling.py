"""The kernels' cache and threads, in processes of their own."""

import os
import subprocess
import sys

SMALL_KERNEL = """
import numpy as np
from qgnn.engines.pauli.running.kernel import group_jobs
plan = np.zeros(16, np.int32)
print(group_jobs(np.zeros((3, 4), np.int64), np.array([[plan.ctypes.data]]), 2).tolist())
"""
GROUPS = "[[0, 1], [2, 2]]\n"


def run(script, **environment):
    done = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


def test_a_truncated_cache_is_written_again(tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path)}
    run(SMALL_KERNEL, **cache)
    for pattern in ("*.nbc", "*.nbi"):
        [path] = tmp_path.rglob(pattern)
        path.write_bytes(path.read_bytes()[:100])
        done = run(SMALL_KERNEL, **cache)
        assert (done.stdout, "Compiling" in done.stderr) == (GROUPS, True)
    assert "Compiling" not in run(SMALL_KERNEL, **cache).stderr


def test_it_runs_where_no_folder_is_writable():
    # Permissions do not bind root, so the file system's refusal is staged where Numba tries a folder.
    read_only = """
import tempfile
def refuse(*arguments, **keywords): raise PermissionError("read-only")
tempfile.TemporaryFile = refuse
"""
    done = run(read_only + SMALL_KERNEL)
    assert done.stdout == GROUPS and "NUMBA_CACHE_DIR" in done.stderr


def test_the_first_threaded_call_leaves_torchs_thread_count():
    script = """
import torch, qgnn
torch.set_num_threads(2)
qgnn.QuantumRegressor()(torch.rand(400, 2))
print(torch.get_num_threads())
"""
    assert run(script, NUMBA_NUM_THREADS="4", OMP_NUM_THREADS="4").stdout == "2\n"
