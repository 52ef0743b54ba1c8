"""A real Dask cluster on the loopback interface."""

import os
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from qgnn.errors import InputError
from qgnn.studies.sweep.engine import run_sweeps
from qgnn.studies.sweep.results import load_runs
from qgnn.studies.sweep.spec import Sweep
from qgnn.studies.workers import cluster
from tests.qgnn.studies.small import BETA, OWN_CODE, SEED, own_config, small_sweep, write_rows

distributed = pytest.importorskip("distributed")


def test_a_cluster_without_our_files_survives_a_killed_worker(tmp_path, monkeypatch, local_cluster):
    with local_cluster(2) as local, distributed.Client(local, set_as_default=False) as client:
        # The workers started elsewhere, so they can find none of these relative paths and modules.
        pids = client.run(os.getpid)
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
        write_rows(tmp_path / "rows.csv")
        for name in ("shipped_classes.py", "circuit.py"):
            (tmp_path / name).write_text(OWN_CODE)
        circuit = {"circuit": "circuit.py:circuit", "weight_shapes": {"weights": [1, 2]}}
        model = {"class_path": "qgnn.QuantumCircuitModel", "init_args": circuit}
        table = {"data.path": "rows.csv", "data.target": "y", "trainer.max_epochs": 3, "model.n_layers": 2}
        sweeps = {
            "table": Sweep("table", table, [{BETA: [0, 0.1], SEED: [0, 1]}]),
            "own": Sweep(own_config("shipped_classes", "rows.csv", model), {}, [{BETA: [0, 0.1]}]),
        }
        with ThreadPoolExecutor(1) as threads:
            sweep = threads.submit(run_sweeps, sweeps, tmp_path / "far", scheduler=local.scheduler_address)
            while not (busy := [worker for worker, tasks in client.processing().items() if tasks]):
                assert not sweep.done(), sweep.result()
            os.kill(pids[busy[0]], signal.SIGKILL)
            assert sweep.result() == []
    assert not run_sweeps(sweeps, tmp_path / "near", 1)
    for name, sweep in sweeps.items():
        far, near = (load_runs(tmp_path / place / name) for place in ("far", "near"))
        assert [run.id for run in far] == [run.id for run in near]
        assert len(far) == len(sweep)
        for ours, theirs in zip(near, far, strict=True):
            assert theirs.summary["test_mse"] == pytest.approx(ours.summary["test_mse"], rel=1e-9)
    x = torch.ones(1, 2, dtype=torch.float64)
    assert far[-1].load_model()(x).item() == pytest.approx(near[-1].load_model()(x).item())
    del sys.modules["shipped_classes"]


def test_an_absent_scheduler_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(InputError, match="no Dask scheduler answers"):
            run_sweeps({"": small_sweep({SEED: [0]})}, tmp_path, scheduler=address)
