"""Damaged checkpoints are refused, and what qgnn 0.1.0 wrote opens whole."""

import csv
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import torch

from qgnn import InputError, Noise, QuantumCircuitModel, QuantumRegressor
from qgnn.studies.sweep.results import count_runs, load_runs
from tests.projects import forget_imports_from, run_config, unpack_format_1

KEEPS_NOISE = """
import pytorch_lightning as pl
import torch

import qgnn
from tests.classical import Network


class Noisy(Network):
    def __init__(self, noise: qgnn.Noise = qgnn.Noise()):
        super().__init__()
        self.save_hyperparameters({"noise": noise})

    def forward(self, inputs):
        return (1 - self.hparams.noise.beta) * super().forward(inputs)
"""


def zero_a_weight(path):
    """In place, so that the file still parses."""
    with zipfile.ZipFile(path) as archive:
        weights = archive.read(next(name for name in archive.namelist() if name.endswith("/data/0")))
    path.write_bytes(path.read_bytes().replace(weights, bytes(8) + weights[8:]))
    torch.load(path, weights_only=True)


def test_zeroed_weights_are_refused_wherever_a_checkpoint_is_opened(qgnn, tmp_path):
    unpack_format_1(tmp_path)
    run = load_runs("sweep")[0]
    for path in (Path("run/version_0/checkpoints/last.ckpt"), Path("ring.ckpt"), run.folder / "model.ckpt"):
        zero_a_weight(path)
    for command in ("fit", "test", "predict --data.path new.csv"):
        refusal = qgnn(f"{command} --ckpt_path run/version_0")
        assert refusal.status == 2 and "checksums" in refusal.err
    with pytest.raises(InputError, match="checksums"):
        run.load_model()
    with pytest.raises(InputError, match="checksums"):
        QuantumRegressor.load_from_checkpoint(run.folder / "model.ckpt")
    with pytest.raises(InputError, match="checksums"):
        QuantumCircuitModel.load_from_checkpoint("ring.ckpt")
    with open("ring.ckpt", "rb") as file, pytest.raises(InputError, match="checksums"):
        QuantumCircuitModel.load_from_checkpoint(file)


def test_a_users_module_may_keep_a_noise_in_its_hyperparameters(qgnn, tmp_path):
    Path("keeps_noise.py").write_text(KEEPS_NOISE)
    Path("my.yaml").write_text(json.dumps(run_config({"class_path": "keeps_noise.Noisy"})))
    fit = qgnn("fit -c my.yaml --model.noise.beta=0.25")
    assert torch.load(fit.checkpoint, weights_only=True)["hyper_parameters"]["noise"] == Noise(beta=0.25)
    assert qgnn("test --ckpt_path", fit.folder).summary["test_mse"] == pytest.approx(fit.summary["test_mse"])
    assert qgnn("fit --trainer.max_epochs=3 --ckpt_path", fit.folder).summary["epochs"] == 3
    forget_imports_from(tmp_path)


@pytest.mark.parametrize("imports", ["qgnn, pytorch_lightning", "pytorch_lightning, qgnn"])
def test_importing_qgnn_is_enough_to_load_a_saved_noise(tmp_path, imports):
    torch.save(Noise(beta=0.25), tmp_path / "saved.ckpt")
    script = f"import {imports}, torch, sys; assert torch.load(sys.argv[1], weights_only=True).beta == 0.25"
    subprocess.run([sys.executable, "-c", script, tmp_path / "saved.ckpt"], check=True)


def test_every_format_1_checkpoint_predicts_as_it_did(qgnn, tmp_path):
    expected = json.loads((unpack_format_1(tmp_path) / "expected.json").read_text())
    assert len(expected) == 5
    for number, (path, case) in enumerate(expected.items()):
        assert qgnn(f"predict --ckpt_path {path} --data.path {case['file']} --out {number}.csv").status == 0
        with open(f"{number}.csv") as file:
            predictions = [float(row["prediction"]) for row in csv.DictReader(file)]
        assert predictions == pytest.approx(case["predictions"], rel=1e-9)


def test_a_format_1_run_is_tested_repeated_and_resumed(qgnn, tmp_path):
    error = json.loads((unpack_format_1(tmp_path) / "run/version_0/summary.json").read_text())["test_mse"]
    assert qgnn("test --ckpt_path run/version_0").summary["test_mse"] == pytest.approx(error, rel=1e-9)
    assert qgnn("fit -c run/version_0/config.yaml").summary["test_mse"] == pytest.approx(error, rel=1e-9)
    assert qgnn("fit --ckpt_path run/version_0 --trainer.max_epochs=4").summary["epochs"] == 4


def test_a_format_1_sweep_is_read_reported_and_extended(qgnn, tmp_path):
    unpack_format_1(tmp_path)
    with open("sweep/results.csv") as file:
        table = {row["run"]: float(row["test_mse"]) for row in csv.DictReader(file)}
    runs = load_runs("sweep")
    assert {run.id: run.summary["test_mse"] for run in runs} == table
    assert (len(runs), count_runs("sweep")) == (2, 3)
    saved = torch.load(runs[1].folder / "model.ckpt", weights_only=True)["state_dict"]
    torch.testing.assert_close(dict(runs[1].load_model().state_dict()), dict(saved))
    assert qgnn("report sweep").status == 0
    assert "Finished runs: 2." in Path("sweep/report.html").read_text(encoding="utf-8")

    Path("again.yaml").write_text(f"{{base: {runs[0].folder / 'config.json'}, grid: {{model.seed: [0]}}}}")
    assert qgnn("sweep again.yaml --out sweep --workers 1").status == 0
    [again] = load_runs("sweep")
    assert again.id not in table, "0.1.0's numerics are not today's"
    assert not Path("sweep/failures.txt").exists()


def test_a_format_1_tune_folder_is_repeated_and_tuned_again(qgnn, tmp_path):
    error = json.loads((unpack_format_1(tmp_path) / "tune/tune.json").read_text())["test_mse"]["tuned"]
    assert qgnn("fit -c tune/tuned.yaml").summary["test_mse"] == pytest.approx(error, rel=1e-9)
    assert (
        qgnn("tune -c tune/tuned.yaml --values 0.2 --folds 2 --repeats 1 --workers 1 --out tune").status == 0
    )
    assert json.loads(Path("tune/tune.json").read_text())["scans"]["beta"]["values"] == [0, 0.2]
