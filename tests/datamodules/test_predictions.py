import csv
from pathlib import Path

import numpy as np
import pytest
import torch

import qgnn
from datamodules import SmilesDataModule, TableDataModule
from qgnn.data import History, Scaling
from qgnn.errors import InputError


class Difference(torch.nn.Module):
    """Predicts 100 + 10 (a - b) in original units."""

    input_kind = "table"
    qgnn_history = History(Scaling(["a", "b"], [0, 0], [np.pi, np.pi], 90, 110))

    def forward(self, x):
        return x[:, 0] - x[:, 1]


class AtomCount(torch.nn.Module):
    input_kind = "molecules"
    qgnn_history = None

    def problems(self, molecules):
        return ["too large for the model" if size > 4 else None for size in molecules.sizes]

    def forward(self, molecules):
        return torch.from_numpy(molecules.sizes).double()


def predict(kind, path, model):
    out = Path(path).with_name("out.csv")
    counts = kind(path).write_predictions(model, out)
    with out.open(newline="", encoding="utf-8") as file:
        return counts, list(csv.DictReader(file))


def test_rows_keep_their_order_and_get_original_units_across_chunks(write):
    rows = [f"id{i};0,5;{'x' if i % 100 == 7 else i}\n" for i in range(1200)]
    counts, out = predict(TableDataModule, write("name;B;A\n" + "".join(rows)), Difference())
    assert counts == (1188, 12)
    for i, row in enumerate(out):
        assert row["name"] == f"id{i}"
        if i % 100 == 7:
            assert row["prediction"] == "" and "column 'A' holds 'x'" in row["reason"]
        else:
            assert float(row["prediction"]) == pytest.approx(95 + 10 * i) and row["reason"] == ""


def test_a_molecule_that_cannot_be_predicted_keeps_its_place(write):
    counts, out = predict(SmilesDataModule, write('smiles\nCC\nC1\nCCCCC\n""\nC.O\nC,C\nOCC\n'), AtomCount())
    assert counts == (2, 5)
    assert [row["prediction"] for row in out] == ["2.0", "", "", "", "", "", "3.0"]
    for row, cause in zip(out[1:6], ["not valid", "too large", "empty", "salt", "2 cells"], strict=True):
        assert cause in row["reason"]


def test_a_file_with_no_usable_row_is_still_written(write):
    assert predict(SmilesDataModule, write("smiles\nCCCCCC\n"), AtomCount())[0] == (0, 1)


def test_a_non_finite_output_gets_a_reason(write, monkeypatch):
    monkeypatch.setattr(Difference, "forward", lambda self, x: x[:, 0] / x[:, 1])
    counts, out = predict(TableDataModule, write("a,b\n1,0\n1,1\n"), Difference())
    assert counts == (1, 1) and "not finite" in out[0]["reason"]


def test_copied_text_cannot_become_a_formula(write):
    notes = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1+1", "x;=1+1", "-1.5", "a-b"]
    content = "smiles,=note\n" + "".join(f'C,"{note}"\n' for note in notes)
    _, out = predict(SmilesDataModule, write(content), AtomCount())
    expected = ["'=1+1", "'+A1", "'-A1", "'@SUM(A1)", "'\t'=1+1", "x;'=1+1", "-1.5", "a-b"]
    assert [row["'=note"] for row in out] == expected


def test_earlier_predictions_in_the_input_are_kept_under_another_name(write):
    _, out = predict(SmilesDataModule, write("smiles,prediction\nC,9\n"), AtomCount())
    assert out == [{"smiles": "C", "input_prediction": "9", "prediction": "1.0", "reason": ""}]


def test_the_input_is_never_overwritten(write, tmp_path):
    path = write("smiles\nC\n")
    (tmp_path / "link.csv").symlink_to(path)
    for out in (Path(path), tmp_path / "link.csv"):
        with pytest.raises(InputError, match="overwrite their input"):
            SmilesDataModule(path).write_predictions(AtomCount(), out)
    assert Path(path).read_text() == "smiles\nC\n"


def test_a_failure_part_way_leaves_the_earlier_output(write, tmp_path):
    out = Path(write("earlier", "out.csv"))
    with pytest.raises(InputError, match="row 602"):
        SmilesDataModule(write("smiles\n" + "C\n" * 600 + '"C\n')).write_predictions(AtomCount(), out)
    assert out.read_text() == "earlier"
    assert {path.name for path in tmp_path.iterdir()} == {"data.csv", "out.csv"}


def test_data_that_does_not_fit_the_model_is_refused(write):
    with pytest.raises(InputError, match="trained on molecules"):
        predict(TableDataModule, write("a,b\n1,2\n"), AtomCount())
    with pytest.raises(InputError, match="no column 'b'; its columns are 'a', 'c'"):
        predict(TableDataModule, write("a,c\n1,2\n"), Difference())


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_processes_predict_what_one_does(tmp_path, monkeypatch):
    monkeypatch.setattr("datamodules.predictor.CHUNK", 2)
    monkeypatch.setattr("qgnn.processes.cpu_count", lambda: 2)
    path, model = tmp_path / "new.csv", qgnn.QuantumGNN(4, noise=qgnn.Noise("bit_flip", 0.01))
    path.write_text("\n".join(["smiles", *["CCO", "C(", "CN", "CCCCCC", "C1CC1", "O", "CC=O"] * 4]))
    results = []
    for threads in (1, 2):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        results.append(predict(SmilesDataModule, path, model))
    assert results[0] == results[1] and results[0][0] == (20, 8)
