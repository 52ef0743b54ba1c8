"""Rows that belong together stay together, and a test file may not repeat the training rows."""

import numpy as np
import pytest

from datamodules import SmilesDataModule, TableDataModule
from qgnn.data import SPLITS
from qgnn.errors import InputError


def text(rows):
    return "a,b,y\n" + "".join(",".join(map(str, row)) + "\n" for row in rows.tolist())


def test_the_rows_of_a_group_share_a_split_and_its_column_is_no_feature(write):
    rows = "".join(f"{i % 10},{i},{i % 10}\n" for i in range(55))
    data = TableDataModule(write("Patient,a,y\n" + rows), "y", val_fraction=0.2, group="patient")
    assert [len({record.target for record in data.records(split)}) for split in SPLITS] == [6, 2, 2]
    assert sum(len(data.samples(split)) for split in SPLITS) == 55
    assert data.scaling.features == ["a"]


@pytest.mark.parametrize("seed", range(4))
def test_a_molecule_in_two_groups_joins_them(write, seed):
    path = write("smiles,lab,y\nCO,p,1\nCN,p,1\nNC,q,1\nCC,q,1\nCF,r,2\nCCC,r,2\n")
    data = SmilesDataModule(path, "y", test_fraction=0.5, split_seed=seed, group="lab")
    splits = sorted([record.target for record in data.records(split)] for split in ("train", "test"))
    assert splits == [[1, 1, 1, 1], [2, 2]]


def test_a_row_needs_its_group_and_a_test_file_needs_other_groups(write):
    with pytest.raises(InputError, match="row 3: column 'g' is empty"):
        TableDataModule(write("g,a,y\np,1,2\n,2,3\n"), "y", group="g").samples("train")
    paths = {"path": write("g,a,y\np,1,2\nq,2,3\n"), "test_path": write("g,a,y\nr,5,5\nq,7,7\n", "t.csv")}
    with pytest.raises(InputError, match=r"t.csv, row 3: .* group .*data.csv, row 3"):
        TableDataModule(**paths, target="y", group="g").samples("train")


def test_a_test_file_that_repeats_some_training_rows_is_refused_or_loses_them(write):
    rows = np.random.default_rng(0).random((30, 3))
    paths = {"path": write(text(rows[:20])), "test_path": write(text(rows[18:]), "test.csv")}
    with pytest.raises(InputError, match=r"test.csv, row 2: .*data.csv, row 20\)\nSet data.drop_invalid"):
        TableDataModule(**paths, target="y").samples("train")
    data = TableDataModule(**paths, target="y", drop_invalid=True)
    assert [record.target for record in data.records("test")] == rows[20:, 2].tolist()


@pytest.mark.parametrize("values", [2, 1000])
@pytest.mark.parametrize("drop_invalid", [False, True])
def test_a_copy_of_the_training_table_is_refused(write, values, drop_invalid):
    rows = np.random.default_rng(0).integers(values, size=(50, 3))
    paths = {"path": write(text(rows)), "test_path": write(text(rows[::-1]), "test.csv")}
    with pytest.raises(InputError, match=r"all 50 rows .* also in the training data") as refusal:
        TableDataModule(**paths, target="y", drop_invalid=drop_invalid).samples("train")
    assert "drop_invalid" not in str(refusal.value)


@pytest.mark.parametrize("values", [2, 4, 8])
def test_honest_coincidences_are_kept_and_counted(write, caplog, values):
    rows = np.random.default_rng(0).integers(values, size=(150, 3))
    data = TableDataModule(write(text(rows[:100])), "y", test_path=write(text(rows[100:]), "test.csv"))
    assert len(data.samples("test")) == 50
    assert "test rows equal a training row" in caplog.text


def test_more_repeats_than_chance_explains_are_refused(write):
    rows = np.random.default_rng(0).integers(8, size=(100, 3))
    with pytest.raises(InputError, match="also in the training data"):
        TableDataModule(write(text(rows)), "y", test_path=write(text(rows[:50]), "t.csv")).samples("test")
