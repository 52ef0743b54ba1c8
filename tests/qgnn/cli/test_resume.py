import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from qgnn.runs.saving import writing

CLASSICAL = "--model=tests.classical.Network --model.hidden=4 --model.dropout=0.2 --optimizer=Adam"
POINTS = "--data=tests.classical.Points"
PLATEAU = (
    "--optimizer.lr=0.5 --lr_scheduler=pytorch_lightning.cli.ReduceLROnPlateau "
    "--lr_scheduler.monitor=val_loss --lr_scheduler.patience=1 --lr_scheduler.threshold=0.9 "
    "--lr_scheduler.factor=0.5"
)
RUNS = {
    "regressor": "-c diabetes --data.batch_size=10 --model.n_layers=2 --model.noise.beta=0.01",
    "regressor with shots": "-c diabetes --data.batch_size=10 --model.n_layers=2 --model.shots=50",
    "gnn": "-c qm9_ha8 --data.heavy_atoms=5 --data.n_train=14 --data.pool=20 --data.n_test=5 "
    "--data.batch_size=4",
    "classical, shuffling loader": f"{CLASSICAL} {POINTS}",
    "classical, loader with a generator": f"{CLASSICAL} {POINTS} --data.own_generator=true",
    "classical, plateau scheduler": f"{CLASSICAL} {POINTS} {PLATEAU}",
    "classical, step scheduler": f"{CLASSICAL} {POINTS} --lr_scheduler=StepLR --lr_scheduler.step_size=2",
    "classical, max_steps": f"{CLASSICAL} {POINTS} --trainer.max_steps=22",
}
SIX_EPOCHS = "--trainer.max_epochs=6 --programming.sigma=0.01 --trainer.default_root_dir=out"


@pytest.mark.parametrize("name", RUNS)
def test_an_interrupted_fit_resumes_to_the_same_end(qgnn, monkeypatch, name):
    monkeypatch.setattr(writing, "SECONDS_BETWEEN_SAVES", 0)
    line = f"fit {RUNS[name]} {SIX_EPOCHS}"
    handler = signal.getsignal(signal.SIGINT)
    broken = qgnn(line, "--trainer.callbacks=tests.classical.Interrupt", "--trainer.callbacks.step=10")
    assert broken.status == 130 and "Traceback" not in broken.err
    assert "--ckpt_path out/version_0/checkpoints/last.ckpt" in broken.err
    assert signal.getsignal(signal.SIGINT) is handler

    resumed, whole = qgnn("fit --ckpt_path out/version_0 --trainer.callbacks=null"), qgnn(line)
    assert torch.equal(resumed.weights, whole.weights)
    assert resumed.summary == whole.summary


@pytest.mark.parametrize("name", ["regressor", "classical, shuffling loader", "classical, plateau scheduler"])
def test_a_finished_fit_can_be_lengthened(qgnn, name):
    line = f"fit {RUNS[name]} {SIX_EPOCHS}"
    short = qgnn(line, "--trainer.max_epochs=3")
    again = qgnn("fit --ckpt_path", short.checkpoint)
    assert again.summary == short.summary and again.folder != short.folder
    longer = qgnn("fit --trainer.max_epochs=6 --ckpt_path", again.checkpoint)
    assert torch.equal(longer.weights, qgnn(line).weights)


def test_classical_optimizer_flags_win_over_the_saved_state(qgnn):
    first = qgnn(f"fit {CLASSICAL} {POINTS} --trainer.max_epochs=1")
    frozen = qgnn("fit --trainer.max_epochs=2 --optimizer.lr=0 --ckpt_path", first.checkpoint)
    assert frozen.summary["epochs"] == 2 and torch.equal(frozen.weights, first.weights)
    other = qgnn("fit --optimizer=SGD --ckpt_path", first.checkpoint)
    assert other.status == 2 and "optimizer class" in other.err


def test_a_new_rate_outlasts_a_scheduler_that_starts_from_the_first(qgnn):
    schedule = "--lr_scheduler=CosineAnnealingWarmRestarts --lr_scheduler.T_0=10"
    first = qgnn(f"fit {CLASSICAL} {POINTS} {schedule} --trainer.max_epochs=1")
    frozen = qgnn("fit --trainer.max_epochs=4 --optimizer.lr=0 --ckpt_path", first.checkpoint)
    assert frozen.summary["epochs"] == 4 and torch.equal(frozen.weights, first.weights)


def test_a_killed_fit_resumes_to_the_same_end(qgnn):
    line = f"fit {RUNS['regressor']} --programming.sigma=0.01 --gap.epochs=[1]"
    command = [sys.executable, "-m", "qgnn", *line.split(), "--trainer.max_epochs=1000000"]
    checkpoint = Path("runs/diabetes/version_0/checkpoints/last.ckpt")
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            while not checkpoint.exists() and process.poll() is None:
                time.sleep(0.05)
        finally:
            process.kill()
    end = f"--trainer.max_epochs={torch.load(checkpoint, weights_only=True)['epoch'] + 4}"
    assert torch.equal(qgnn("fit --ckpt_path", checkpoint, end).weights, qgnn(line, end).weights)


REPLICAS = """
import pytorch_lightning as pl, torch

class SaveReplica(pl.Callback):
    def on_train_end(self, trainer, model):
        torch.save(model.state_dict(), f"replica{trainer.global_rank}.pt")
"""


def test_two_processes_stay_equal_and_measure_as_one_does(qgnn):
    Path("replicas.py").write_text(REPLICAS)
    line = f"fit {RUNS['regressor']} {SIX_EPOCHS} --data.n_train=39 --trainer.callbacks=replicas.SaveReplica"
    done = subprocess.run(
        [sys.executable, "-m", "qgnn", *line.split(), "--trainer.strategy=ddp", "--trainer.devices=2"],
        env=os.environ
        | {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert [path.name for path in Path("out").iterdir()] == ["version_0"]
    first, second = (torch.load(f"replica{rank}.pt") for rank in (0, 1))
    assert all(torch.equal(first[name], second[name]) for name in first)

    both = json.loads(Path("out/version_0/summary.json").read_text())
    alone = qgnn("test --ckpt_path out/version_0").summary
    for name in ("train_mse", "test_mse", "gen_gap", "d_eff", "gamma", "n_train"):
        assert both[name] == pytest.approx(alone[name], rel=1e-10)
