"""Folds keep groups together, and fit their own scaling and starting bias."""

import json

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

from datamodules import QM9DataModule, SmilesDataModule, TableDataModule
from qgnn import QuantumGNN
from qgnn.cli import main
from qgnn.runs import load_config, train_stack
from qgnn.studies.data.folds import Fold, FoldsDataModule, partitions
from qgnn.studies.validation import controls
from qgnn.studies.validation.classical import classical_controls

FOLDS = [Fold(3, 0, part) for part in range(3)]
SIZES = [9, 4, 3, 2, 1, 1]


def grouped_table(path):
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.repeat(range(len(SIZES)), SIZES))
    rows = np.column_stack([labels, rng.uniform(0, 5, (len(labels), 2)), labels**2 + rng.random(len(labels))])
    np.savetxt(path, rows, delimiter=",", header="g,a,b,y", comments="")
    data = TableDataModule(str(path), "y", test_fraction=0, group="g")
    raw = np.array([[*record.inputs, record.target] for record in data.records("train")])
    return data, raw


def members_rows(data):
    train = data.samples("train")
    views = [FoldsDataModule(train, None, [part], None) for part in partitions(train, FOLDS)]
    return [(view.member_rows("train")[0], view.member_rows("test")[0]) for view in views]


def test_replicates_of_a_molecule_are_held_out_together(tmp_path):
    rows = [
        f"{smiles},{k}\n" for n in range(1, 7) for k, smiles in enumerate(["O" + "C" * n, "C" * n + "O"] * 2)
    ]
    (tmp_path / "m.csv").write_text("smiles,y\n" + "".join(rows))
    data = SmilesDataModule(str(tmp_path / "m.csv"), "y", test_fraction=0)
    smiles, parts = data.samples("train").inputs.smiles, members_rows(data)
    assert all(not set(smiles[kept]) & set(smiles[held_out]) for kept, held_out in parts)
    assert sorted(np.concatenate([held_out for _, held_out in parts])) == list(range(24))


def test_unequal_folds_score_as_fits_on_their_own_files_do(tmp_path, monkeypatch):
    monkeypatch.setattr(controls, "WEIGHT_DECAYS", (0.0,))
    data, raw = grouped_table(tmp_path / "all.csv")
    settings = {"data.target": "y", "model.n_layers": 1, "trainer.max_epochs": 3}
    flags = [f"--{key}={value}" for key, value in settings.items()]
    flags += [f"--data.path={tmp_path / 'all.csv'}", "--data.group=g", "--data.test_fraction=0"]
    flags += ["--folds=3", "--repeats=1", "--values=0.1", "--workers=1"]
    assert main(["tune", "-c", "table", "--out", str(tmp_path / "out"), *flags]) == 0
    result = json.loads((tmp_path / "out/tune.json").read_text())

    parts, errors = members_rows(data), []
    for kept, held_out in parts:
        assert not set(raw[kept, 2] // 1) & set(raw[held_out, 2] // 1)
        for name, rows in (("path", kept), ("test_path", held_out)):
            np.savetxt(tmp_path / name, raw[rows], delimiter=",", header="a,b,y", comments="")
            settings[f"data.{name}"] = str(tmp_path / name)
        [alone] = train_stack([load_config("table", settings)])
        errors.append(alone.summary["test_mse"] * (np.ptp(raw[kept, 2]) / np.ptp(raw[:, 2])) ** 2)
    sizes = [len(held_out) for _, held_out in parts]
    assert sorted(sizes) == [5, 6, 9]
    assert result["scans"]["beta"]["held_out_mse"][0] == pytest.approx(errors, rel=1e-9)
    assert result["controls"][3]["cv_mse"] == pytest.approx(np.average(errors, weights=sizes), rel=1e-9)


def test_the_controls_are_scaled_inside_each_fold_and_count_each_row_once(tmp_path):
    data, raw = grouped_table(tmp_path / "all.csv")
    train = data.samples("train")
    mean, ridge, _ = classical_controls(train, None, partitions(train, FOLDS), train.task.scoring.primary)
    y = train.targets.numpy()
    by_ridge, by_mean = np.empty(len(y)), np.empty(len(y))
    for kept, held_out in members_rows(data):
        x = np.pi * ((raw - raw[kept].min(0)) / np.ptp(raw[kept], axis=0))[:, :2].clip(0, 1)
        by_ridge[held_out] = (
            Ridge(float(ridge["setting"].split()[-1])).fit(x[kept], y[kept]).predict(x[held_out])
        )
        by_mean[held_out] = y[kept].mean()
    assert ridge["cv_mse"] == pytest.approx(np.mean((by_ridge - y) ** 2), rel=1e-9)
    assert ridge["cv_mae"] == pytest.approx(np.abs(by_ridge - y).mean() * np.ptp(raw[:, 2]) / 2, rel=1e-9)
    assert mean["cv_mse"] == pytest.approx(np.mean((by_mean - y) ** 2))


def test_each_member_starts_at_its_own_mean():
    train = QM9DataModule(heavy_atoms=4, n_train=12, pool=12, n_test=4).samples("train")
    config = load_config("qm9_ha8", {"trainer.max_epochs": 1, "optimizer.lr": 0})
    parts = partitions(train, FOLDS)
    outcomes = train_stack([config] * 3, FoldsDataModule(train, None, parts, None))
    biases = [outcome.checkpoint["state_dict"]["readout.bias0"].item() for outcome in outcomes]
    assert biases == pytest.approx([train.targets[part.kept].mean().item() for part in parts])


def test_each_members_checkpoint_has_its_folds_scaling(tmp_path):
    (tmp_path / "m.csv").write_text("smiles,y\n" + "".join(f"{'C' * n},{n}\n" for n in range(1, 7)))
    data = SmilesDataModule(str(tmp_path / "m.csv"), "y", test_fraction=0)
    y, config = (
        np.array([r.target for r in data.records("train")]),
        load_config("smiles", {"trainer.max_epochs": 1}),
    )
    parts = partitions(data.samples("train"), FOLDS)
    outcomes = train_stack([config] * 3, FoldsDataModule(data.samples("train"), None, parts, None))
    for part, outcome in zip(parts, outcomes, strict=True):
        torch.save(outcome.checkpoint, tmp_path / "member.ckpt")
        scaling, kept = QuantumGNN.load_from_checkpoint(tmp_path / "member.ckpt").scaling, y[part.kept]
        assert (scaling.target_low, scaling.target_high) == pytest.approx((kept.min(), kept.max()))


def test_fewer_groups_than_folds_are_refused(tmp_path, capsys):
    grouped_table(tmp_path / "all.csv")
    flags = [
        f"--data.path={tmp_path / 'all.csv'}",
        "--data.target=y",
        "--data.group=g",
        "--data.test_fraction=0",
    ]
    assert main(["tune", "-c", "table", "--out", str(tmp_path / "out"), "--folds=7", *flags]) == 2
    assert "6 distinct training samples or groups are too few" in capsys.readouterr().err
