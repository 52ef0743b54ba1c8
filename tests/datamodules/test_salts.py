"""A salt is refused, cut to its largest fragment or kept whole, and a model remembers which."""

import csv

import numpy as np
import pytest
import pytorch_lightning as pl
import torch
from rdkit import Chem
from torch_geometric.data import Data

import qgnn
from datamodules import GraphDataModule, SmilesDataModule, fraction_split
from qgnn.data import History
from qgnn.errors import InputError
from qgnn.studies.data.folds import Fold, partitions

ACIDS = ["C" * length + "C(=O)O" for length in range(1, 6)]
FORMS = [(form, k) for k, acid in enumerate(ACIDS) for form in (acid, f"[Na+].{acid[:-1]}[O-]", f"{acid}.O")]
TEXT = "smiles,y\n" + "".join(f"{form},{k}\n" for form, k in FORMS)


@pytest.mark.parametrize(
    ("salt", "parent"),
    [
        ("CC[NH3+].[Cl-]", "CCN"),
        ("Cl.NCC", "CCN"),
        ("OS(=O)(=O)O.CN", "CN"),
        ("[Br-].C[N+](C)(C)C", "C[N+](C)(C)C"),
        ("[K+].[O-]c1ccccc1[N+](=O)[O-]", "O=[N+]([O-])c1ccccc1O"),
        ("[Na+].c1cc[cH-]c1", "c1cc[cH-]c1"),
        ("[Fe+2].c1cc[cH-]c1.c1cc[cH-]c1", "c1cc[cH-]c1"),
        ("CCO.CCN", "CCO"),
        ("CCN.CCO", "CCO"),
        ("CC(=O)[O-]", "CC(=O)[O-]"),
    ],
)
def test_the_largest_fragment_is_the_neutral_parent(salt, parent):
    data = GraphDataModule([Data(smiles=salt, y=torch.ones(1))], test_fraction=0, salts="largest")
    assert data.samples("train").inputs.smiles.tolist() == [parent]


@pytest.mark.parametrize("salts", ["largest", "whole"])
@pytest.mark.parametrize("seed", range(3))
def test_the_forms_of_one_parent_share_a_split_and_a_fold(write, caplog, seed, salts):
    data = SmilesDataModule(write(TEXT), "y", test_fraction=0.4, split_seed=seed, salts=salts)
    train, test = ([record.target for record in data.records(split)] for split in ("train", "test"))
    assert (len(train), len(test)) == (9, 6) and not set(train) & set(test)
    for part in partitions(data.samples("train"), [Fold(3, seed, k) for k in range(3)]):
        assert len(part.held_out) == 3 and len({train[row] for row in part.held_out}) == 1
    assert caplog.text.count("largest fragment in 10 of 15 rows") == (salts == "largest")


def test_the_parent_of_a_training_salt_is_not_scored(write, caplog):
    path = write("smiles,y\nCCN.Cl,1\nCCO,2\n")
    first = SmilesDataModule(path, "y", test_fraction=0, salts="whole")
    other = write("smiles,y\nCCN,3\nCCO.O,4\nCCCC,5\n", "other.csv")
    for seed in range(3):
        data = SmilesDataModule(other, "y", test_fraction=0.7, split_seed=seed)
        data.follow(History.from_dict(first.history().as_dict()))
        assert [record.target for record in data.records("test")] == [5]
    assert len(SmilesDataModule(path, "y", test_path=other, salts="whole").records("test")) == 3
    assert "2 of the 3 test rows have the parent compound" in caplog.text


def test_a_run_that_split_a_salt_from_its_parent_keeps_its_splits(write, monkeypatch):
    def origins(data):
        return [[record.origin for record in data.records(split)] for split in ("train", "test")]

    path = write(TEXT)
    with monkeypatch.context() as patch:
        patch.setattr(fraction_split, "parent_digests", lambda records: np.zeros(len(records)))
        first = SmilesDataModule(path, "y", test_fraction=0.4, salts="whole")
        before = origins(first)
    data = SmilesDataModule(path, "y", test_fraction=0.4, salts="whole")
    assert origins(data) != before
    data.follow(History.from_dict(first.history().as_dict()))
    assert origins(data) == before


def test_a_salt_of_a_training_molecule_is_no_test_row(write):
    test_path = write("smiles,y\nCC(=O)[O-].[K+],7\n", "test.csv")
    with pytest.raises(InputError, match="also in the training data"):
        SmilesDataModule(write(TEXT), "y", test_path=test_path, salts="largest").samples("test")


def test_a_whole_salt_has_its_parents_scaffold(write):
    rows = [
        "C1CCNC1",
        "C1CC[NH2+]C1.[Cl-]",
        "CCCCCCCC1CCNC1.OS(=O)(=O)c1ccccc1",
        "c1ccccc1",
        "C1CC1",
        "C1CCC1",
    ]
    path = write("smiles,y\n" + "".join(f"{smiles},{k}\n" for k, smiles in enumerate(rows)))
    for seed in range(3):
        data = SmilesDataModule(
            path, "y", test_fraction=0.5, split_seed=seed, split="scaffold", salts="whole"
        )
        assert sorted(record.target for record in data.records("train")) == [0, 1, 2]


def test_a_model_predicts_a_salt_as_it_was_trained_to(write, tmp_path):
    model = qgnn.QuantumGNN(readout="local")
    trainer = pl.Trainer(max_epochs=1, barebones=True, accelerator="cpu", precision="64-true")
    trainer.fit(model, SmilesDataModule(write(TEXT), "y", salts="largest"))
    trainer.save_checkpoint(tmp_path / "model.ckpt")
    model = qgnn.load(tmp_path / "model.ckpt")
    predicted = model.predict(["CCC(=O)[O-].[Li+]", Chem.MolFromSmiles("CCC(=O)O"), "CC(=O)O"])
    salt, acid, other = predicted["prediction"]
    assert salt == acid != other and predicted["smiles_used"].tolist() == ["CCC(=O)O", "CCC(=O)O", "CC(=O)O"]
    SmilesDataModule(write("smiles\nCCC(=O)[O-].[Li+]\n")).write_predictions(model, tmp_path / "out.csv")
    [row] = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert (row["smiles"], float(row["prediction"])) == ("CCC(=O)[O-].[Li+]", pytest.approx(acid))
    assert row["smiles_used"] == "CCC(=O)O"


def test_a_model_that_trained_on_whole_salts_predicts_them_whole(write, tmp_path, caplog):
    model = qgnn.QuantumGNN(readout="pooled", n_circuits=1)
    model.adapt(SmilesDataModule(write(TEXT), "y", salts="whole"))
    SmilesDataModule(write("smiles\nCC(=O)O.O\n"), salts="largest").write_predictions(
        model, tmp_path / "out.csv"
    )
    [row] = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert "keeps to that" in caplog.text and "smiles_used" not in row and row["outside_range"] == ""


@pytest.mark.parametrize(
    ("trained", "asked", "sizes"),
    [("largest", "whole", [3]), ("whole", None, [4]), ("refuse", "largest", [3]), ("refuse", "whole", [])],
)
def test_a_trained_model_keeps_its_way(write, caplog, trained, asked, sizes):
    first = SmilesDataModule(write("smiles,y\nC,1\nCC,2\n"), "y", test_fraction=0, salts=trained)
    path = write("smiles,y\nC,1\nCCN.Cl,2\n", "new.csv")
    data = SmilesDataModule(path, "y", test_fraction=0, drop_invalid=True, salts=asked)
    data.follow(History.from_dict(first.history().as_dict()))
    assert data.samples("train").inputs.sizes.tolist() == [1, *sizes]
    assert ("keeps to that" in caplog.text) == (asked == "whole")
