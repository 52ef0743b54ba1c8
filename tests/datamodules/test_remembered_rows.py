"""A trained model is never scored on its training rows, however the data or its settings have changed."""

import json
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
import torch

import qgnn
from callbacks import GeneralizationGap
from datamodules import DiabetesDataModule, QM9DataModule, SmilesDataModule, TableDataModule
from qgnn.cli import main
from qgnn.data import SPLITS, recall_history
from qgnn.errors import InputError
from tests.classical import Network, quiet_trainer, weights

pytestmark = pytest.mark.filterwarnings("ignore::pytorch_lightning.utilities.warnings.PossibleUserWarning")
FIXTURES = Path(__file__).parents[1] / "fixtures"
ROWS = np.random.default_rng(0).uniform(0, 9, (60, 3)).round(4)
FIRST, SORTED = ROWS[:40], ROWS[:40][ROWS[:40, 2].argsort()]
SMALL_QM9 = {"heavy_atoms": 5, "n_train": 40, "pool": 40, "n_test": 60}


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(rows, name="rows.csv", **settings):
    np.savetxt(name, rows, "%.4f", ",", header="a,b,y", comments="")
    return TableDataModule(name, "y", **{"val_fraction": 0.1, "batch_size": 8} | settings)


def targets(data, split):
    return [record.target for record in data.records(split)]


def fitted(model, data, *callbacks):
    trainer = quiet_trainer(*callbacks, max_epochs=2)
    trainer.fit(model, data)
    trainer.save_checkpoint("model.ckpt")
    return model


def small():
    return qgnn.QuantumRegressor(n_layers=1)


def score(model, data, stage="test", **options):
    [result] = getattr(quiet_trainer(), stage)(model, data, verbose=False, **options)
    return next(iter(result.values()))


def command(line):
    assert main(line.split()) == 0
    return json.loads(max(Path().glob("runs/*/*/summary.json")).read_text())


FIT = "fit -c table --data.path=rows.csv --data.target=y --model.n_layers=1 --trainer.max_epochs=2"


def test_an_unchanged_file_gets_the_split_of_the_first_release():
    order = np.random.default_rng(3).permutation(40)
    data = table(FIRST, split_seed=3)
    for split, rows in zip(("test", "val", "train"), np.split(order, [8, 12]), strict=True):
        assert targets(data, split) == FIRST[rows, 2].tolist()


@pytest.mark.parametrize("stage", ["test", "validate"])
@pytest.mark.parametrize("build", [small, Network])
def test_a_sorted_file_or_another_seed_gives_the_same_score(build, stage):
    model = fitted(build(), table(FIRST))
    expected = score(model, table(FIRST), stage)
    assert score(model, table(SORTED), stage) == expected
    assert score(build(), table(SORTED), stage, ckpt_path="model.ckpt") == expected
    assert score(build(), table(FIRST, split_seed=1), stage, ckpt_path="model.ckpt") == expected


class Recalling(Network):
    def on_load_checkpoint(self, checkpoint):
        recall_history(self, checkpoint)


@pytest.mark.parametrize("build", [small, Recalling])
def test_load_from_checkpoint_brings_the_rows_along(build):
    model = fitted(build(), table(FIRST))
    expected = score(model, table(FIRST))
    loaded = type(model).load_from_checkpoint("model.ckpt", weights_only=True)
    assert score(loaded, table(SORTED)) == expected


def test_a_module_of_unknown_history_is_not_scored_silently(caplog):
    fitted(Network(), table(FIRST))
    score(Network.load_from_checkpoint("model.ckpt"), table(SORTED))
    assert "not known which rows this Network was trained on" in caplog.text


@pytest.mark.parametrize("build", [small, Network])
def test_a_fit_resumed_on_a_sorted_file_ends_as_an_unbroken_one(build):
    results = []
    fitted(build(), table(FIRST))
    for rows in (FIRST, SORTED):
        quiet_trainer(max_epochs=4).fit(model := build(), table(rows), ckpt_path="model.ckpt")
        results.append(weights(model))
    assert torch.equal(*results)


@pytest.mark.parametrize("build", [small, Network])
def test_a_grown_file_keeps_known_rows_in_their_splits_and_new_ones_are_remembered(build):
    fitted(build(), first := table(FIRST))
    trainer = quiet_trainer(max_epochs=3)
    trainer.fit(build(), grown := table(ROWS[::-1]), ckpt_path="model.ckpt")
    trainer.save_checkpoint("model.ckpt")
    assert [len(targets(grown, split)) for split in SPLITS] == [42, 6, 12]
    score(build(), again := table(ROWS, split_seed=5), ckpt_path="model.ckpt")
    for split in SPLITS:
        assert set(targets(first, split)) < set(targets(grown, split)) == set(targets(again, split))


def test_a_row_stays_trained_on_when_it_is_copied_corrected_or_away_for_a_while():
    model = fitted(small(), first := table(FIRST))
    trained = np.isin(FIRST[:, 2], targets(first, "train"))
    fitted(model, table(ROWS[40:]))
    corrected = FIRST + np.outer(trained, [0, 0, 0.5])
    for rows in (corrected[::-1], np.concatenate([FIRST[trained], SORTED])):
        score(model, data := table(rows))
        assert targets(data, "test") == targets(first, "test")


def test_a_training_row_with_an_edited_feature_is_not_scored():
    model = fitted(small(), first := table(FIRST))
    edited = np.concatenate([FIRST, ROWS[40:45]])
    edited[np.flatnonzero(np.isin(FIRST[:, 2], targets(first, "train")))[:12], 0] += 0.01
    score(model, data := table(edited))
    assert targets(data, "test") == targets(first, "test")


def test_a_file_saved_with_fewer_digits_is_recognised_or_refused():
    rows = np.random.default_rng(1).normal(size=(40, 3))

    def saved(rows, digits):
        np.savetxt("rows.csv", rows, f"%.{digits}g", ",", header="a,b,y", comments="")
        return TableDataModule("rows.csv", "y")

    model = fitted(small(), first := saved(rows, 17))
    expected = score(model, first)
    assert score(model, saved(rows[::-1], 12)) == pytest.approx(expected, rel=1e-9)
    with pytest.raises(InputError, match="with its numbers rounded"):
        score(model, saved(rows[::-1], 5))


def test_unused_training_rows_stay_out_of_the_score():
    model = fitted(small(), first := table(FIRST, n_train=5))
    score(model, data := table(SORTED, n_train=5))
    assert [targets(data, split) for split in SPLITS] == [targets(first, split) for split in SPLITS]


def test_validation_rows_are_not_taken_from_the_training_rows():
    model = fitted(small(), table(FIRST, val_fraction=0))
    with pytest.raises(InputError, match="no val split"):
        score(model, table(FIRST, val_fraction=0.3), "validate")


def test_a_new_spelling_of_a_training_molecule_is_not_scored():
    Path("m.csv").write_text("smiles,y\n" + "".join(f"{'C' * n}O,{n}\n" for n in range(1, 6)))
    model = fitted(qgnn.QuantumGNN(), first := SmilesDataModule("m.csv", "y"))
    Path("m.csv").write_text("smiles,y\n" + "".join(f"O{'C' * n},{n}.5\n" for n in [2, 4, 1, 5, 3] * 2))
    score(model, data := SmilesDataModule("m.csv", "y"))
    assert set(data.samples("test").inputs.smiles) == set(first.samples("test").inputs.smiles)


def test_the_next_model_on_a_datamodule_gets_its_own_scaling_and_split():
    model = fitted(small(), table(FIRST))
    score(model, data := table(2 * ROWS))
    assert fitted(small(), data).scaling == table(2 * ROWS).scaling != model.scaling


def test_a_loader_made_without_the_model_is_refused_if_it_leaks_or_is_scaled_otherwise():
    model = fitted(small(), first := table(FIRST))
    assert score(model, table(FIRST).test_dataloader()) == score(model, first)
    with pytest.raises(InputError, match="holds rows that the model was trained on"):
        score(model, first.train_dataloader())
    with pytest.raises(InputError, match="not scaled as the model was trained"):
        score(model, table(2 * FIRST).test_dataloader())


def test_the_command_line_scores_a_sorted_file_as_before_and_a_new_one_whole():
    table(FIRST)
    fit = command(FIT)
    table(SORTED)
    again = command("test --ckpt_path runs/table/version_0")
    assert (again["test_mse"], again["train_mse"]) == pytest.approx((fit["test_mse"], fit["train_mse"]))
    table(ROWS[40:], "new.csv")
    whole = command("test --ckpt_path runs/table/version_0 --data.test_path=new.csv")
    assert (whole["n_test"], whole["train_mse"]) == (20, pytest.approx(fit["train_mse"]))
    line = "test --ckpt_path runs/table/version_0 --data.path=new.csv --data.test_path=rows.csv"
    assert main(line.split()) == 2


@pytest.mark.parametrize("model", ["qgnn.QuantumRegressor", "tests.classical.Network"])
def test_a_sweeps_checkpoints_remember(model, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    table(FIRST)
    data = {"class_path": "datamodules.TableDataModule", "init_args": {"path": "rows.csv", "target": "y"}}
    run = {
        "model": {"class_path": model},
        "data": data,
        "trainer": {"max_epochs": 1, "default_root_dir": "runs/t"},
    }
    Path("run.yaml").write_text(json.dumps(run))
    Path("sweep.yaml").write_text("base: run.yaml\ngrid: {programming.sigma: [0, 0.1]}\n")
    assert main(["sweep", "sweep.yaml", "--out", "out", "--workers=1"]) == 0
    table(SORTED)
    folders = list(Path("out/runs").glob("[!.]*"))
    for folder in folders:
        expected = json.loads((folder / "summary.json").read_text())["test_mse"]
        assert command(f"test --ckpt_path {folder / 'model.ckpt'}")["test_mse"] == pytest.approx(expected)
    assert len(folders) == 2


@pytest.mark.parametrize("build", [small, Network])
def test_diabetes_under_another_seed_leaves_out_the_training_patients(build):
    fitted(build(), first := DiabetesDataModule())
    score(build(), data := DiabetesDataModule(split_seed=1), ckpt_path="model.ckpt")
    unseen = [row for row in data.rows("test") if row not in first.rows("train")]
    assert [record.origin for record in data.records("test")] == [f"patient {row}" for row in unseen]
    assert len(unseen) < 400


def test_diabetes_patients_who_look_alike_all_stay_in_the_test_set():
    model = fitted(small(), DiabetesDataModule(features=["sex"]))
    score(model, data := DiabetesDataModule(features=["sex"]))
    assert len(data.samples("test")) == 400


def test_qm9_under_another_seed_leaves_out_the_training_molecules():
    model = fitted(qgnn.QuantumGNN(), first := QM9DataModule(**SMALL_QM9))
    score(model, data := QM9DataModule(**SMALL_QM9, split_seed=1))
    drawn = set(QM9DataModule(**SMALL_QM9, split_seed=1).samples("test").inputs.smiles)
    assert (
        set(data.samples("test").inputs.smiles) == drawn - set(first.samples("train").inputs.smiles) != drawn
    )


def test_a_checkpoint_holds_24_bytes_a_row():
    fitted(small(), table(FIRST))
    rows = torch.load("model.ckpt", weights_only=True)["qgnn"]["history"]["rows"]
    assert sum(keys.untyped_storage().nbytes() for keys in rows.values()) == 24 * 40


def as_format_1(path):
    checkpoint = torch.load(path, weights_only=True)
    checkpoint["qgnn"] = {"format": 1, "rdkit": version("rdkit"), "class_path": "qgnn.QuantumRegressor"}
    del checkpoint["hyper_parameters"]["scaling"]["clip"]
    torch.save(checkpoint, "old.ckpt")


def test_format_1_scores_its_own_file_and_a_new_one_but_not_a_changed_one(capsys):
    train = targets(table(FIRST, val_fraction=0), "train")
    fit = command(FIT)
    as_format_1("runs/table/version_0/checkpoints/last.ckpt")
    for flags in ("", "--data.split_seed=4", "--model.noise.beta=1e-12"):
        assert command(f"test --ckpt_path old.ckpt {flags}")["test_mse"] == pytest.approx(fit["test_mse"])
    table(ROWS[40:])
    assert command("test --ckpt_path old.ckpt")["n_test"] == 4
    assert "does not list its training rows" in capsys.readouterr().err

    # Swapping two middling rows leaves the scaling as it was, but not the training error.
    middling = np.abs(FIRST - 4.5).max(axis=1).argsort()
    pair = [next(row for row in middling if (FIRST[row, 2] in train) == side) for side in (True, False)]
    swapped = FIRST.copy()
    swapped[pair] = FIRST[pair[::-1]]
    for rows in (SORTED, ROWS, swapped):
        table(rows)
        assert main(["test", "--ckpt_path", "old.ckpt"]) == 2
        assert "has changed since this checkpoint was trained" in capsys.readouterr().err


def test_format_1_without_a_run_config_is_judged_by_its_scaling():
    model = fitted(small(), table(FIRST), GeneralizationGap())
    as_format_1("model.ckpt")
    old = qgnn.QuantumRegressor.load_from_checkpoint("old.ckpt")
    assert score(old, table(FIRST)) == score(model, table(FIRST))
    with pytest.raises(InputError, match="has changed"):
        score(old, table(SORTED))


def test_format_1_on_bundled_data_knows_its_rows_from_its_config():
    seen, drawn = DiabetesDataModule().rows("train"), DiabetesDataModule(split_seed=1).rows("test")
    flags = "--data.split_seed=1 --trainer.default_root_dir=runs/d"
    summary = command(f"test --ckpt_path {FIXTURES / 'QuantumRegressor.ckpt'} {flags}")
    assert summary["n_test"] == len(np.setdiff1d(drawn, seen)) < 400
