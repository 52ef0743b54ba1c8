"""Sweeps lose nothing. Workers are forked, so they share what a test has patched."""

import errno
import json
import multiprocessing
import os
import signal
import sys
import time
from pathlib import Path

import psutil
import pytest

from qgnn.cli import main
from qgnn.errors import InputError
from qgnn.processes import use_one_thread
from qgnn.studies.storage.run_store import RunStore
from qgnn.studies.sweep.engine import run_sweeps
from qgnn.studies.workers import job
from tests.qgnn.studies.small import BETA, CHANNEL, SEED, SIGMA, SMALL, read_table, small_sweep, stored

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers are forked on Linux only")

# These two channels train as two stacks.
SWEEPS = {"": small_sweep({CHANNEL: ["amplitude_damping", "bit_flip"], BETA: [0.01, 0.1], SEED: [0, 1]})}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    assert not run_sweeps(SWEEPS, folder, 2)
    return (folder / "results.csv").read_text()


def before_training(monkeypatch, action):
    """Has each worker call ``action`` with every member's model arguments."""
    train = job.train_stack

    def patched(configs, *arguments):
        for config in configs:
            action(config.model.init_args)
        return train(configs, *arguments)

    monkeypatch.setattr(job, "train_stack", patched)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_killed_sweep_takes_its_workers_along_and_resumes(tmp_path, monkeypatch, unbroken):
    def start():
        use_one_thread()  # this process's thread pools do not survive a fork
        run_sweeps(SWEEPS, tmp_path, 2)

    with monkeypatch.context() as patch:
        before_training(patch, lambda model: model["noise"]["channel"] == "bit_flip" and time.sleep(600))
        sweep = multiprocessing.get_context("fork").Process(target=start)
        sweep.start()
    try:
        wait_for(lambda: len(stored(tmp_path)) == 4)
        workers = psutil.Process(sweep.pid).children()
        with pytest.raises(InputError, match="another sweep is writing"):
            run_sweeps(SWEEPS, tmp_path, 2)
    finally:
        sweep.kill()
    assert len(workers) == 2
    wait_for(lambda: not any(map(is_alive, workers)))
    sweep.join()
    before = stored(tmp_path)
    assert not run_sweeps(SWEEPS, tmp_path, 2)
    assert before.items() < stored(tmp_path).items()
    assert (tmp_path / "results.csv").read_text() == unbroken


def test_a_dead_worker_is_replaced(tmp_path, monkeypatch, unbroken):
    def die_once(model):
        if model["noise"]["channel"] == "bit_flip" and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)

    before_training(monkeypatch, die_once)
    assert not run_sweeps(SWEEPS, tmp_path, 2)
    assert (tmp_path / "died").exists()
    assert (tmp_path / "results.csv").read_text() == unbroken


def test_a_run_that_always_kills_its_worker_fails_alone(tmp_path, monkeypatch):
    before_training(monkeypatch, lambda model: model["seed"] == 1 and os.kill(os.getpid(), signal.SIGKILL))
    [failure] = run_sweeps({"": small_sweep({SEED: [0, 1, 2]})}, tmp_path, 1)
    assert str(failure).startswith("model.seed=1: its worker died")
    assert [row[SEED] for row in read_table(tmp_path)] == ["0", "2"]


def test_a_full_disk_stops_the_sweep_and_keeps_what_finished(tmp_path, monkeypatch, unbroken):
    write, files = Path.write_bytes, []

    def fill_up(path, content):
        files.append(path)
        if len(files) > 22:
            write(path, content[:10])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill_up)
        with pytest.raises(InputError, match="No space left"):
            run_sweeps(SWEEPS, tmp_path, 2)
    assert len(stored(tmp_path)) == len(list((tmp_path / "runs").iterdir())) == 4
    assert not run_sweeps(SWEEPS, tmp_path, 2)
    assert (tmp_path / "results.csv").read_text() == unbroken


def test_a_damaged_run_is_computed_again(tmp_path):
    sweeps = {"": small_sweep({SEED: [0]})}
    run_sweeps(sweeps, tmp_path, 1)
    [row] = read_table(tmp_path)
    (RunStore(tmp_path).folder(row["run"]) / "summary.json").write_text("")
    run_sweeps(sweeps, tmp_path, 1)
    assert read_table(tmp_path) == [row]


def test_a_diverging_run_is_reported_and_the_rest_of_its_stack_finishes(tmp_path, capsys):
    grid = {SIGMA: [0, 0.1, 1.7e308, 0.2]}
    (tmp_path / "sweep.yaml").write_text(json.dumps({"base": "diabetes", "set": SMALL, "grid": grid}))
    assert main(["sweep", str(tmp_path / "sweep.yaml"), "--out", str(tmp_path), "--workers=1"]) == 1
    assert [row[SIGMA] for row in read_table(tmp_path)] == ["0", "0.1", "0.2"]
    assert "Failed: programming.sigma=1.7e+308" in capsys.readouterr().err
    assert "loss is nan" in (tmp_path / "failures.txt").read_text()
