"""The datamodules against the real models."""

import csv

import numpy as np
import pytest
import pytorch_lightning as pl
import torch
from torch_geometric.data import Batch

import qgnn
from datamodules import QM9DataModule, SmilesDataModule, TableDataModule, featurize


def written_predictions(kind, path, model, out):
    kind(path).write_predictions(model, out)
    with out.open() as file:
        return [float(row["prediction"] or "nan") for row in csv.DictReader(file)]


def test_a_table_is_predicted_as_it_was_scaled_for_training(write, tmp_path):
    data = TableDataModule(write("a,b,c,y\n0,5,1,100\n1,7,1,300\n4,6,1,200\n"), "y", test_fraction=0)
    model = qgnn.QuantumRegressor(n_layers=2)
    model.adapt(data)
    expected = 200 + 100 * model(torch.tensor([[np.pi / 2, np.pi, 0]], dtype=torch.float64)).item()
    new = write("c,b,a\n9,7,2\n", "new.csv")
    assert written_predictions(TableDataModule, new, model, tmp_path / "out.csv") == pytest.approx([expected])


def test_a_model_trained_in_electronvolts_keeps_them_on_a_users_file(write, tmp_path):
    model = qgnn.QuantumGNN()
    model.adapt(QM9DataModule(heavy_atoms=4, n_train=10, pool=10, n_test=10))
    data = SmilesDataModule(write("smiles,gap\nCCO,7.5\n"), "gap", test_fraction=0)
    model.adapt(data)
    assert data.samples("train").targets.tolist() == [0], "the model leaves the datamodule as it is"
    data.follow(model.qgnn_history)
    assert data.samples("train").targets.tolist() == [7.5]
    ethanol = model(Batch.from_data_list([featurize("CCO")])).item()
    new = write("smiles\nOCC\nCCBr\nCCCCC\n[H]OC([2H])C\n", "new.csv")
    predictions = written_predictions(SmilesDataModule, new, model, tmp_path / "out.csv")
    np.testing.assert_allclose(predictions, [ethanol, np.nan, np.nan, ethanol])


@pytest.mark.parametrize("unit", [1e-3, 500])
def test_molecular_targets_of_any_size_train_with_the_defaults(write, tmp_path, unit):
    smiles, gaps, _ = QM9DataModule(heavy_atoms=4).selection
    targets = unit * np.array(gaps)
    path = write("smiles,y\n" + "".join(f"{s},{y}\n" for s, y in zip(smiles, targets, strict=True)))
    model = qgnn.QuantumGNN()
    trainer = pl.Trainer(max_epochs=40, accelerator="cpu", barebones=True, gradient_clip_val=1.0)
    trainer.fit(model, SmilesDataModule(path, "y", test_fraction=0))
    errors = written_predictions(SmilesDataModule, path, model, tmp_path / "out.csv") - targets
    assert np.mean(errors**2) < 0.25 * targets.var()
