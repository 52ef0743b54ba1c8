import json
import sys

import numpy as np
import pytest
import torch
import yaml

from datamodules import DiabetesDataModule
from qgnn import QuantumRegressor
from qgnn.cli import main
from qgnn.studies.data.folds import Fold, partitions
from qgnn.studies.validation import controls
from tests.devices import CHIP, LAYERED
from tests.qgnn.studies.small import OWN_CODE, SMALL, own_config, write_rows

FLAGS = [f"--{key}={value}" for key, value in SMALL.items()]


@pytest.fixture(autouse=True)
def few_decays(monkeypatch):
    monkeypatch.setattr(controls, "WEIGHT_DECAYS", (0.0, 0.1))


def tune(out, config, *flags):
    assert main(["tune", "-c", str(config), "--out", str(out), "--folds=3", "--workers=2", *flags]) == 0
    return json.loads((out / "tune.json").read_text())


def table_flags(path):
    return [f"--data.path={path}", "--data.target=y", "--model.n_layers=3", "--optimizer.lr=0.1"]


def test_test_labels_cannot_change_the_choice(tmp_path):
    train = write_rows(tmp_path / "train.csv", 18, target=lambda x, rng: rng.normal(size=len(x)))
    results = []
    for name, target in [("a", lambda x, rng: np.sin(x[:, 0])), ("b", lambda x, rng: 50 - 9 * x[:, 1])]:
        test = write_rows(tmp_path / "test.csv", seed=1, target=target)
        flags = [
            *table_flags(train),
            f"--data.test_path={test}",
            "--trainer.max_epochs=40",
            "--values=0.02,0.2",
        ]
        results.append(tune(tmp_path / name, "table", *flags))
    a, b = results
    assert a["value"] > 0  # labels that are pure noise are best not fitted
    assert a["test_mse"]["tuned"] != pytest.approx(b["test_mse"]["tuned"], rel=0.5)
    assert [a[key] for key in ("value", "scans", "forecast")] == [
        b[key] for key in ("value", "scans", "forecast")
    ]
    for ours, theirs in zip(a["controls"], b["controls"], strict=True):
        assert (ours["setting"], ours["cv_mse"]) == (theirs["setting"], theirs["cv_mse"])


def test_clean_data_wants_no_noise(tmp_path, capsys):
    path = write_rows(tmp_path / "rows.csv", 60, target=lambda x, rng: np.cos(x[:, 0]))
    result = tune(
        tmp_path, "table", *table_flags(path), "--trainer.max_epochs=40", "--values=0.1", "--repeats=1"
    )
    assert result["value"] == 0
    assert "Add no noise" in capsys.readouterr().out


def test_folds_match_training_by_hand_and_the_config_refits(tmp_path):
    result = tune(tmp_path, "diabetes", *FLAGS, "--values=0.05", "--model.noise.channel=bit_flip")
    data = DiabetesDataModule(n_train=12, n_test=20)
    raw = np.array([[*record.inputs, record.target] for record in data.records("train")])
    [part] = partitions(data.samples("train"), [Fold(3, 1, 2)])
    kept, held_out = part.kept, part.held_out
    unit = torch.from_numpy((raw - raw[kept].min(0)) / np.ptp(raw[kept], axis=0))
    x, y = torch.pi * unit[:, :2], 2 * unit[:, 2] - 1
    model = QuantumRegressor(n_layers=2, noise={"channel": "bit_flip", "beta": 0.05}, seed=1)
    model.adapt(data)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(6):
        optimizer.zero_grad()
        ((model(x[kept]) - y[kept]) ** 2).mean().backward()
        optimizer.step()
    by_hand = ((model(x[held_out]) - y[held_out]) ** 2).mean().item()
    by_hand *= (np.ptp(raw[kept, 2]) / np.ptp(raw[:, 2])) ** 2
    assert result["scans"]["beta"]["held_out_mse"][1][5] == pytest.approx(by_hand, rel=1e-9)

    assert (
        main(["fit", "-c", str(tmp_path / "tuned.yaml"), f"--trainer.default_root_dir={tmp_path / 'fit'}"])
        == 0
    )
    refit = json.loads(next(tmp_path.glob("fit/*/summary.json")).read_text())
    assert refit["test_mse"] == pytest.approx(result["test_mse"]["tuned"], rel=1e-9)
    assert QuantumRegressor.load_from_checkpoint(tmp_path / "tuned.ckpt").noises[0].beta == result["value"]
    assert "Ridge regression" in (tmp_path / "tune.html").read_text(encoding="utf-8")


def test_a_fixed_device_keeps_its_beta_and_is_told_when_that_is_too_much(tmp_path, capsys):
    path = write_rows(tmp_path / "rows.csv", 60, target=lambda x, rng: np.cos(x[:, 0]))
    flags = [
        "--choose=sigma",
        "--model.noise.beta=0.4",
        "--values=0.01",
        "--trainer.max_epochs=20",
        "--repeats=1",
    ]
    result = tune(tmp_path, "table", *table_flags(path), *flags)
    config = yaml.safe_load((tmp_path / "tuned.yaml").read_text())
    assert config["model"]["init_args"]["noise"]["beta"] == 0.4
    assert config["programming"]["sigma"] == result["value"] == 0
    assert result["test_mse"]["noiseless"] < result["test_mse"]["untuned"]
    printed = capsys.readouterr().out
    assert "already past the optimum" in printed
    assert [line.split()[0] for line in printed.splitlines() if "Gain" in line] == ["σ", "scale"]


def test_an_untrained_model_does_not_get_the_scale_that_erases_it(tmp_path, capsys):
    flags = ["--choose=scale", "--model.noise.beta=0.001", "--values=500", "--repeats=1"]
    result = tune(tmp_path, "diabetes", *FLAGS, *flags, "--trainer.max_epochs=1")
    assert (result["device"]["best"], result["device"]["position"]) == (500, "unknown")
    config = yaml.safe_load((tmp_path / "tuned.yaml").read_text())
    assert config["model"]["init_args"]["noise"]["scale"] == result["value"] == 1
    assert "erases the circuit" in capsys.readouterr().out


def test_a_classifier_on_a_device_is_placed_among_its_physical_scales(tmp_path, capsys):
    (chip := tmp_path / "chip.yaml").write_text(CHIP.replace("0.02}", "0.1}"))
    path = write_rows(tmp_path / "rows.csv", 30, target=lambda x, rng: x[:, 0] > 1.5)
    flags = [f"--model.noise.calibration={chip}", "--choose=scale", "--trainer.max_epochs=3", "--repeats=1"]
    data = [f"--data.path={path}", "--data.target=y", "--data.task=classification"]
    result = tune(tmp_path / "out", "hybrid", "--model.n_qubits=4", *data, *flags)
    scan = result["scans"]["scale"]
    assert scan["values"][-4:] == [1, 2, 4, 5], "two chances of 0.1 leave nothing to read at 5"
    assert np.isfinite(scan["held_out_loss"]).all() and result["device"]["own"] == 1
    assert result["test_loss"]["untuned"] != result["test_loss"]["noiseless"]
    assert "device" in capsys.readouterr().out
    assert main(["tune", "-c", "diabetes", "--out", str(tmp_path / "no"), *flags, "--values=11"]) == 2
    assert "may be up to 10" in capsys.readouterr().err


def test_a_users_module_on_a_device_is_scanned_by_scale_and_not_by_beta(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "tuned_layer.py").write_text(LAYERED)
    (chip := tmp_path / "chip.yaml").write_text(CHIP.replace("0.03]", "0.8]"))
    model = {
        "class_path": "tuned_layer.Net",
        "init_args": {"noise": {"calibration": str(chip), "layout": [0, 1]}},
    }
    config = {"model": model, "data": "datamodules.DiabetesDataModule", "trainer": {"max_epochs": 1}}
    (path := tmp_path / "own.yaml").write_text(json.dumps(config))
    result = tune(tmp_path / "out", path, "--choose=sigma", "--values=0.1", "--repeats=1", "--folds=2")
    assert set(result["scans"]) == {"sigma", "scale"}
    assert result["scans"]["scale"]["values"][-1] == result["device"]["own"] == 1
    del sys.modules["tuned_layer"]


def test_a_classical_model_on_its_own_datamodule_can_only_tune_sigma(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "tuned_classes.py").write_text(OWN_CODE)
    config = tmp_path / "own.yaml"
    config.write_text(json.dumps(own_config("tuned_classes", write_rows(tmp_path / "rows.csv"))))
    assert main(["tune", "-c", str(config), "--out", str(tmp_path / "out")]) == 2
    assert "--choose sigma" in capsys.readouterr().err
    result = tune(tmp_path / "out", config, "--choose=sigma", "--values=5", "--repeats=1")
    assert (result["value"], result["forecast"]) == (0, None)
    del sys.modules["tuned_classes"]


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--folds=1", "--folds"),
        ("--folds=7", "too few"),
        ("--values=2", "beta"),
        ("--model.noise.scale=0", "scale is 0"),
        ("--choose=scale", "needs noise to scale"),
        ("--metric=auc", "mse, rmse, mae, r2"),
        ("--choose=lr", "beta, sigma"),
        ("--data.n_trian=5", "n_trian"),
    ],
)
def test_bad_settings_are_refused(tmp_path, capsys, flag, message):
    assert main(["tune", "-c", "diabetes", "--out", str(tmp_path / "out"), *FLAGS, flag]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
