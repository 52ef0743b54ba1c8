import csv
import json
import lzma
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from rdkit import Chem
from sklearn.datasets import load_diabetes

from datamodules import DiabetesDataModule, QM9DataModule, qm9
from qgnn.data import History, Scaling
from qgnn.errors import InputError

REFERENCE = json.loads((Path(__file__).parents[1] / "reference/diabetes.json").read_text())


def test_diabetes_is_the_reference_split_scaled_by_its_training_rows():
    features, targets = load_diabetes(return_X_y=True)
    table = np.column_stack([features[:, [2, 8]], targets])
    train = table[REFERENCE["train_rows"]]
    for split in ("train", "test"):
        unit = (table[REFERENCE[f"{split}_rows"]] - train.min(0)) / np.ptp(train, axis=0)
        samples = DiabetesDataModule().samples(split)
        np.testing.assert_allclose(samples.inputs, np.pi * unit[:, :2], atol=1e-12)
        np.testing.assert_allclose(samples.targets, 2 * unit[:, 2] - 1, atol=1e-12)


@pytest.mark.parametrize(("n_train", "n_val", "n_test"), [(20, 10, 400), (300, 42, 100), (10, 0, 432)])
def test_diabetes_splits_are_disjoint(n_train, n_val, n_test):
    data = DiabetesDataModule(split_seed=3, n_train=n_train, n_val=n_val, n_test=n_test)
    assert len({*data.rows("train"), *data.rows("val"), *data.rows("test")}) == n_train + n_val + n_test


def test_a_smaller_diabetes_training_set_keeps_the_test_set():
    assert DiabetesDataModule(n_train=10).rows("test").tolist() == REFERENCE["test_rows"]


def test_a_models_scaling_chooses_the_diabetes_columns():
    data = DiabetesDataModule()
    data.samples("train")
    data.follow(History(Scaling(["age"], [0], [np.pi], -1, 1)))
    ages = load_diabetes(scaled=False).data[REFERENCE["train_rows"], :1]
    np.testing.assert_allclose(data.samples("train").inputs, ages)


def test_diabetes_loads_no_heavy_library_that_it_does_not_need():
    script = (
        "import sys, datamodules; datamodules.DiabetesDataModule().samples('test');"
        "print({'rdkit', 'torch_geometric', 'pandas', 'ogb', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_the_qm9_table_is_whole_and_its_sizes_are_rdkits():
    with lzma.open(qm9.TABLE, "rt") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 130_831
    for row in rows[::200]:
        assert int(row["heavy_atoms"]) == Chem.MolFromSmiles(row["smiles"]).GetNumHeavyAtoms()
        homo, lumo, gap = (float(row[f"{name}_hartree"]) for name in ("homo", "lumo", "gap"))
        assert lumo - homo == pytest.approx(gap, abs=1.1e-4)


def test_qm9_gaps_are_in_electronvolts():
    selection = QM9DataModule(heavy_atoms=1).selection
    assert selection.smiles == ["C", "N", "O"]
    assert selection.gaps[0] == pytest.approx(13.7363, abs=1e-4)


def smiles_of(data, split):
    return data.samples(split).inputs.smiles.tolist()


def test_qm9_training_sets_are_nested_and_the_test_set_is_fixed():
    small, large = QM9DataModule(pool=100), QM9DataModule(n_train=2000, n_val=50)
    assert smiles_of(small, "train") == smiles_of(large, "train")[:80]
    assert smiles_of(small, "test") == smiles_of(large, "test")
    assert len({s for split in ("train", "val", "test") for s in smiles_of(large, split)}) == 3550
    assert smiles_of(QM9DataModule(split_seed=1), "train") != smiles_of(small, "train")
    assert set(large.samples("test").inputs.sizes) == {8}
    assert small.scaling is None and small.samples("val") is None


def test_qm9_batches_are_pyg_graphs_with_their_own_labels():
    data = QM9DataModule(heavy_atoms=5, pool=80, n_test=20)
    pairs = zip(*data.selection[:2], strict=True)
    gaps = {Chem.CanonSmiles(smiles): gap for smiles, gap in pairs}
    batch = next(iter(data.train_dataloader()))
    assert batch.num_graphs == 16
    assert batch.y.tolist() == [gaps[smiles] for smiles in batch.smiles]


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        (QM9DataModule, {"n_train": 2001}, r"data.n_train \(2001\) is above data.pool"),
        (QM9DataModule, {"heavy_atoms": 5}, "the 127 molecules with data.heavy_atoms = 5"),
        (QM9DataModule, {"batch_size": 0}, "data.batch_size"),
        (DiabetesDataModule, {"n_train": 43}, "data.n_train.*442"),
        (DiabetesDataModule, {"split_seed": -1}, "data.split_seed"),
        (DiabetesDataModule, {"features": ["height"]}, "data.features.*bmi"),
    ],
)
def test_bad_settings_are_named(kind, settings, message):
    with pytest.raises(InputError, match=message):
        kind(**settings).samples("train")
