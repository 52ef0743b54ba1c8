"""A fit that is resumed from within an epoch ends where an unbroken one does."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader, Dataset, IterableDataset

from datamodules import DiabetesDataModule
from qgnn import InputError, QuantumRegressor
from qgnn.runs import ExactResume
from tests.classical import Network, Points, quiet_trainer, weights

# The resumed fits save nothing, and so lack the ModelCheckpoint of the first.
pytestmark = pytest.mark.filterwarnings("ignore:Be aware that when using `ckpt_path`")

OURS = "-c diabetes --data.batch_size=10 --model.n_layers=1 --data.n_val=8 --data.n_test=8"
THEIRS = (
    "--model=tests.classical.Network --model.hidden=4 --model.dropout=0.2 --optimizer=Adam "
    "--data=tests.classical.Points"
)
PLATEAU = (
    "--lr_scheduler=pytorch_lightning.cli.ReduceLROnPlateau --lr_scheduler.patience=0 "
    "--lr_scheduler.threshold=0.02 --lr_scheduler.factor=0.5 --lr_scheduler.monitor="
)
RUNS = {
    "ours": f"{OURS} --model.shots=50 --lr_scheduler=StepLR --lr_scheduler.step_size=1",
    "ours, accumulating": f"{OURS} --trainer.accumulate_grad_batches=3 {PLATEAU}train_loss",
    "theirs": f"{THEIRS} {PLATEAU}val_loss",
    "theirs, accumulating": f"{THEIRS} --trainer.accumulate_grad_batches=3 --data.own_generator=true",
}
THREE_EPOCHS = "--trainer.max_epochs=3 --programming.sigma=0.01 --trainer.enable_progress_bar=false"
TIME_IS_UP = """
import pytorch_lightning as pl

class TimeIsUp(pl.Callback):
    def on_train_batch_end(self, trainer, model, outputs, batch, index):
        trainer.should_stop |= (trainer.current_epoch, index) == (1, 1)
"""


@pytest.mark.parametrize("name", RUNS)
def test_max_steps_and_a_time_limit(qgnn, name):
    Path("clock.py").write_text(TIME_IS_UP)
    line = f"fit {RUNS[name]} {THREE_EPOCHS}"
    whole = qgnn(line)
    for stop in ("--trainer.max_steps=5", "--trainer.callbacks=clock.TimeIsUp"):
        short = qgnn(line, stop)
        assert not torch.equal(short.weights, whole.weights)
        resumed = qgnn("fit --trainer.max_steps=-1 --trainer.callbacks=null --ckpt_path", short.folder)
        assert torch.equal(resumed.weights, whole.weights)
        assert "shots" in line or resumed.summary == whole.summary


def test_a_fit_in_many_pieces(qgnn):
    line = f"fit {RUNS['theirs']} {THREE_EPOCHS}"
    piece = qgnn(line, "--trainer.max_time=00:00:00:00", "--trainer.min_steps=1")
    for steps in (2, 2, 3, 4, 9, 11):
        before = piece
        piece = qgnn(f"fit --trainer.max_time=null --trainer.max_steps={steps} --ckpt_path", piece.folder)
        if torch.equal(before.weights, piece.weights):
            assert piece.summary == before.summary
    assert torch.equal(piece.weights, qgnn(line, "--trainer.max_steps=11").weights)


class Jittered(Dataset):
    def __len__(self):
        return 20

    def __getitem__(self, index):
        return Points().train[index][0] + torch.rand(2), Points().train[index][1]


class Stream(IterableDataset):
    def __iter__(self):
        return (Jittered()[index] for index in torch.randperm(20).tolist())


class Loaded(Points):
    def __init__(self, dataset=Jittered, **options):
        super().__init__()
        self.dataset, self.options = dataset(), options

    def train_dataloader(self):
        return DataLoader(self.dataset, 5, shuffle=isinstance(self.dataset, Jittered), **self.options)


class Scheduled(Network):
    def __init__(self, interval="epoch", monitor="val_loss"):
        super().__init__(hidden=3, dropout=0.2)
        self.schedule = {"interval": interval, "monitor": monitor}

    def training_step(self, batch, batch_idx):
        loss = super().training_step(batch, batch_idx)
        if self.training:
            self.log("loss", loss, on_epoch=True)
        return loss

    def configure_optimizers(self):
        optimizer = super().configure_optimizers()
        plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.7, patience=0, threshold=0.9)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": plateau, **self.schedule}}


def fit(model, data, *callbacks, start=None, seed=0, **settings):
    pl.seed_everything(seed, verbose=False)
    model = model()
    settings = {"max_epochs": 3, "enable_checkpointing": bool(callbacks)} | settings
    quiet_trainer(ExactResume(), *callbacks, **settings).fit(model, data(), ckpt_path=start)
    return weights(model)


def saving(folder, **when):
    return ModelCheckpoint(folder, save_top_k=-1, **when)


SCRIPTS = {
    "ours": (lambda: QuantumRegressor(n_layers=1), lambda: DiabetesDataModule(batch_size=10, n_test=5), {}),
    "random dataset": (Scheduled, Loaded, {}),
    "workers": (Scheduled, lambda: Loaded(num_workers=1), {"max_epochs": 2}),
    "stream": (Network, lambda: Loaded(Stream), {}),
    "reloading": (Scheduled, Loaded, {"reload_dataloaders_every_n_epochs": 2}),
    "frequent validation": (Scheduled, Loaded, {"val_check_interval": 2}),
    "plateau at every step": (lambda: Scheduled("step", "loss_step"), Loaded, {}),
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_every_checkpoint_of_a_model_checkpoint(tmp_path, caplog, name):
    model, data, settings = SCRIPTS[name]
    whole = fit(model, data, **settings)
    fit(model, data, saving(tmp_path / "steps", every_n_train_steps=1), **settings)
    fit(model, data, saving(tmp_path / "validations", save_on_train_epoch_end=False), **settings)
    fit(model, data, saving(tmp_path / "epochs", save_on_train_epoch_end=True), max_steps=7, **settings)
    paths = sorted(tmp_path.glob("*/*.ckpt"))
    assert len(paths) >= 12
    assert [
        path for path in paths if not torch.equal(fit(model, data, start=path, seed=1, **settings), whole)
    ] == []
    # Validation draws from the generator that the stream uses, which is enough for a warning.
    assert name == "stream" or "not end exactly" not in caplog.text


def test_persistent_workers_are_refused(tmp_path):
    def data():
        return Loaded(num_workers=1, persistent_workers=True)

    fit(Network, data, saving(tmp_path), max_epochs=1)
    with pytest.raises(InputError, match="persistent_workers=False"):
        fit(Network, data, start=next(tmp_path.iterdir()))


def test_what_cannot_be_exact_is_said(tmp_path, caplog):
    fit(Scheduled, Points, saving(tmp_path), max_steps=2)
    [path] = tmp_path.iterdir()
    fit(Scheduled, lambda: Points(n_train=40), start=path)
    assert "another number of batches" in caplog.text
    fit(lambda: Scheduled(monitor="loss_epoch"), Points, start=path)
    assert "follows loss_epoch" in caplog.text
    fit(Scheduled, lambda: Loaded(Stream), saving(tmp_path / "stream"), max_steps=2)
    fit(Scheduled, lambda: Loaded(Stream), start=next(tmp_path.glob("stream/*")))
    assert "IterableDataset shares" in caplog.text
    contents = torch.load(path)
    contents["qgnn_resume"] = {"random": [contents["qgnn_resume"]["mid_epoch"][0]["random"]], "monitored": {}}
    torch.save(contents, path)
    fit(Scheduled, Points, start=path)
    assert "does not say where" in caplog.text


def test_two_processes(qgnn):
    Path("clock.py").write_text(TIME_IS_UP)
    loopback = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    line = f"{RUNS['ours, accumulating']} {THREE_EPOCHS} --trainer.strategy=ddp --trainer.devices=2"
    for words in (
        line,
        f"{line} --trainer.callbacks=clock.TimeIsUp",
        "--ckpt_path runs/diabetes/version_1 --trainer.callbacks=null",
    ):
        command = [sys.executable, "-m", "qgnn", "fit", *words.split()]
        subprocess.run(command, env=os.environ | loopback, check=True)
    whole, short, resumed = (
        torch.load(f"runs/diabetes/version_{number}/checkpoints/last.ckpt")["state_dict"]["circuit.weights"]
        for number in range(3)
    )
    assert torch.equal(resumed, whole) and not torch.equal(short, whole)
