"""A salt is refused, cut to its largest fragment or kept whole, and a model remembers which."""

import csv

import pytest
import pytorch_lightning as pl
import torch
from torch_geometric.data import Data

import qgnn
from datamodules import GraphDataModule, SmilesDataModule
from qgnn.data import History
from qgnn.errors import InputError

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
        ("CCO.CCN", "CCO"),
        ("CCN.CCO", "CCO"),
        ("CC(=O)[O-]", "CC(=O)[O-]"),
    ],
)
def test_the_largest_fragment_is_the_neutral_parent(salt, parent):
    data = GraphDataModule([Data(smiles=salt, y=torch.ones(1))], test_fraction=0, salts="largest")
    assert data.samples("train").inputs.smiles.tolist() == [parent]


@pytest.mark.parametrize("seed", range(3))
def test_the_forms_of_one_parent_share_a_split(write, seed):
    data = SmilesDataModule(write(TEXT), "y", test_fraction=0.4, split_seed=seed, salts="largest")
    train, test = ([record.target for record in data.records(split)] for split in ("train", "test"))
    assert (len(train), len(test)) == (9, 6) and not set(train) & set(test)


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
    salt, acid, other = model.predict(["CCC(=O)[O-].[Li+]", "CCC(=O)O", "CC(=O)O"])["prediction"]
    assert salt == acid != other
    SmilesDataModule(write("smiles\nCCC(=O)[O-].[Li+]\n")).write_predictions(model, tmp_path / "out.csv")
    [row] = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert (row["smiles"], float(row["prediction"])) == ("CCC(=O)[O-].[Li+]", pytest.approx(acid))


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
