"""Lightning's own command line fits, tests and resumes our configs."""

import sys

import numpy as np
import pytest
import torch
from pytorch_lightning.cli import LightningCLI

from datamodules import DiabetesDataModule
from qgnn import QuantumRegressor
from qgnn.runs.config.schema import find_config
from tests.classical import weights

RUNS = {
    "diabetes": "--model.n_layers=1 --data.batch_size=16 --model.noise.beta=0.02",
    "table": "--model.n_layers=1 --data.path=t.csv --data.target=y --data.batch_size=8",
    "qm9_ha8": "--data.heavy_atoms=5 --data.n_train=14 --data.pool=20 --data.n_test=5 --data.batch_size=4",
}
QUIET = "--trainer.accelerator=cpu --trainer.enable_progress_bar=false --trainer.enable_model_summary=false"
QUIET += " --seed_everything=0 --trainer.log_every_n_steps=1"
# What the stock command says of any optimizer block, any resumed fit, and data with no validation split.
pytestmark = pytest.mark.filterwarnings(
    "ignore:.*configure_optimizers` will be overridden",
    "ignore:The dirpath has changed",
)


class Open(QuantumRegressor):
    def __init__(self, **settings):
        super().__init__(**settings)


@pytest.fixture
def lightning(qgnn, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["cli.py"])
    np.savetxt("t.csv", np.random.default_rng(0).random((30, 4)), "%.4f", ",", header="a,b,c,y", comments="")
    return lambda line, *classes: LightningCLI(*classes, args=f"{line} {QUIET}".split())


def checkpoint(cli):
    return cli.trainer.checkpoint_callback.best_model_path


@pytest.mark.parametrize("name", RUNS)
def test_fit_test_and_resume(lightning, qgnn, name):
    run = f"-c {find_config(name)} {RUNS[name]}"
    short = lightning(f"fit {run} --trainer.max_epochs=2")
    ours = qgnn(f"fit -c {name} {RUNS[name]} --trainer.max_epochs=2")
    assert torch.equal(weights(short.model), ours.weights)

    tested = lightning(f"test {run} --ckpt_path {checkpoint(short)}")
    assert float(tested.trainer.callback_metrics["test_mse"]) == pytest.approx(ours.summary["test_mse"])
    by_us = qgnn(f"test -c {name} {RUNS[name]} --ckpt_path", checkpoint(short))
    assert by_us.summary["test_mse"] == ours.summary["test_mse"]

    resumed = lightning(f"fit {run} --trainer.max_epochs=3 --ckpt_path {checkpoint(short)}")
    assert torch.equal(weights(resumed.model), weights(lightning(f"fit {run} --trainer.max_epochs=3").model))
    loaded = type(short.model).load_from_checkpoint(checkpoint(resumed))
    assert torch.equal(weights(loaded), weights(resumed.model))


def test_resuming_within_an_epoch(lightning):
    run = f"fit -c {find_config('diabetes')} {RUNS['diabetes']} --trainer.callbacks=qgnn.runs.ExactResume"
    short = lightning(f"{run} --trainer.max_steps=4")
    resumed = lightning(f"{run} --trainer.max_steps=8 --ckpt_path {checkpoint(short)}")
    assert torch.equal(weights(resumed.model), weights(lightning(f"{run} --trainer.max_steps=8").model))


def test_a_cli_of_fixed_classes(lightning):
    classes = QuantumRegressor, DiabetesDataModule
    short = lightning("fit --model.n_layers=1 --trainer.max_epochs=1", *classes)
    assert torch.equal(
        weights(lightning(f"test --ckpt_path {checkpoint(short)}", *classes).model), weights(short.model)
    )


def test_a_subclass_that_passes_its_settings_on(lightning):
    short = lightning(f"fit -c {find_config('diabetes')} --model={__name__}.Open --trainer.max_epochs=1")
    assert torch.equal(weights(Open.load_from_checkpoint(checkpoint(short))), weights(short.model))
