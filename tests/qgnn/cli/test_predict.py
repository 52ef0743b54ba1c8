import csv
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.datasets import load_diabetes
from torch_geometric.data import Batch

import qgnn as library
from datamodules import featurize

FIXTURES = Path(__file__).parents[2] / "fixtures"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())


def column(path, name):
    with open(path, newline="") as file:
        return [row[name] for row in csv.DictReader(file)]


def test_a_table_is_predicted_in_its_own_units_from_any_folder(qgnn, monkeypatch):
    x = np.linspace(10, 20, 40)
    Path("train.csv").write_text("x;price\n" + "".join(f"{v};{1000 + 50 * v}\n" for v in x))
    fit = qgnn(
        "fit -c table --data.path train.csv --data.target price --model.n_layers=3 --optimizer.lr=0.05"
    )
    folder, test_mse = fit.folder.absolute(), fit.summary["test_mse"]
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert qgnn("test --ckpt_path", folder).summary["test_mse"] == pytest.approx(test_mse)

    Path("new.csv").write_text("name,x\na,17\nb,none\nc,12\n")
    result = qgnn("predict --data.path new.csv --ckpt_path", folder)
    assert result.status == 0 and "2 of 3" in result.out
    first, missing, last = column("new_predictions.csv", "prediction")
    assert (float(first), missing, float(last)) == (
        pytest.approx(1850, abs=30),
        "",
        pytest.approx(1600, abs=30),
    )
    assert [bool(reason) for reason in column("new_predictions.csv", "reason")] == [False, True, False]


def test_a_smiles_checkpoint_remembers_its_column_and_elements(qgnn):
    molecules = ["CBr", "CCBr", "CCO", "CCN", "CCC", "OCBr", "CO", "CN"]
    Path("train.csv").write_text("mol,y\n" + "".join(f"{m},{100 + len(m)}\n" for m in molecules))
    fit = qgnn(
        "fit -c smiles --data.path train.csv --data.target y --data.smiles_column mol --trainer.max_epochs=3",
        "--model.readout=linear",
    )
    Path("new.csv").write_text("mol\nNCBr\nCI\nCCCCCCCC\nnonsense\n")
    assert qgnn("predict --data.path new.csv --out out/p.csv --ckpt_path", fit.checkpoint).status == 0
    assert 100 < float(column("out/p.csv", "prediction")[0]) < 106
    assert [bool(reason) for reason in column("out/p.csv", "reason")] == [False, True, True, True]


def test_a_diabetes_checkpoint_reads_raw_features_and_overwrites_nothing(qgnn):
    fit = qgnn("fit -c diabetes --trainer.max_epochs=3")
    features, targets = load_diabetes(return_X_y=True, scaled=False)
    order = np.random.default_rng(0).permutation(442)
    np.savetxt("new.csv", features[order[40:440]][:, [8, 2]], delimiter=",", header="s5,bmi", comments="")
    line = f"predict --ckpt_path {fit.checkpoint} --data.path new.csv"
    qgnn(line)
    predictions = np.array(column("new_predictions.csv", "prediction"), dtype=float)
    errors = (predictions - targets[order[40:440]]) / (np.ptp(targets[order[:40]]) / 2)
    assert np.mean(errors**2) == pytest.approx(fit.summary["test_mse"])

    kept = Path("new_predictions.csv").read_text()
    assert "new_predictions_2.csv" in qgnn(f"{line} --model.noise.beta=0.1").out
    assert Path("new_predictions_2.csv").read_text() != kept
    assert qgnn(f"{line} --out new_predictions.csv").status == 2
    assert Path("new_predictions.csv").read_text() == kept
    assert "data.path" in qgnn("predict --ckpt_path", fit.checkpoint).err


def test_a_file_with_no_usable_row_fails(qgnn):
    Path("new.csv").write_text("smiles\nnonsense\n")
    assert qgnn("predict --data.path new.csv --ckpt_path", FIXTURES / "QuantumGNN.ckpt").status == 1


def test_other_data_does_not_inherit_the_checkpoints_split(qgnn):
    Path("mine.csv").write_text("smiles,gap\nCCO,7\nCCN,6\nCCC,9\nCO,8\nCN,7\n")
    line = "test --data=datamodules.SmilesDataModule --data.path mine.csv --data.target gap --ckpt_path"
    assert qgnn(line, FIXTURES / "QuantumGNN.ckpt").summary["n_train"] == 4


@pytest.mark.parametrize("name", EXPECTED)
def test_format_1_checkpoints_still_give_their_results(qgnn, name):
    path, expected = FIXTURES / f"{name}.ckpt", EXPECTED[name]
    header = torch.load(path, weights_only=True)["qgnn"]
    assert header["format"] == 1 and header["rdkit"]
    assert qgnn("test --ckpt_path", path).summary["test_mse"] == pytest.approx(expected["test_mse"], rel=1e-9)

    Path("new.csv").write_text(expected["file"])
    qgnn("predict --data.path new.csv --ckpt_path", path)
    predictions = [float(cell) for cell in column("new_predictions.csv", "prediction")]
    assert predictions == pytest.approx(expected["predictions"], rel=1e-9)

    model = getattr(library, name).load_from_checkpoint(path, weights_only=True)
    assert model.noise == library.Noise("bit_flip", 0.02)
    if model.input_kind == "molecules":
        outputs = model(Batch.from_data_list([featurize(text) for text in column("new.csv", "smiles")]))
    else:
        rows = np.loadtxt("new.csv", delimiter=",", skiprows=1)
        outputs = model.scaling.unscale_targets(model(torch.from_numpy(model.scaling.scale_features(rows))))
    assert outputs.tolist() == pytest.approx(expected["predictions"], rel=1e-9)
