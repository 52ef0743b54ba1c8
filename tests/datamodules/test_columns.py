"""Which columns are features, how their numbers are read, and what happens beyond their training range."""

import csv
import logging

import numpy as np
import pytest

import qgnn
from datamodules import DiabetesDataModule, TableDataModule
from qgnn.errors import InputError


def features(path, **settings):
    return TableDataModule(path, "y", **settings).scaling.features


def numbered(name, numbers=range(1, 11)):
    return f"{name},x,y\n" + "".join(f"{n},{n % 3},{n % 4}\n" for n in numbers)


@pytest.mark.parametrize("name", ["id", "ID", "Sample ID", "patientId", "index", "#", "No.", "row", "run_no"])
def test_a_running_index_is_left_out_and_the_features_are_printed(write, caplog, name):
    caplog.set_level(logging.INFO)
    assert features(write(numbered(name, [3, 1, 2, 4, 5, 7, 8]))) == ["x"]
    assert "Features: 'x'" in caplog.text and f"{name!r} numbers the rows" in caplog.text


@pytest.mark.parametrize(
    ("name", "numbers"),
    [("dose", range(1, 11)), ("acid", range(1, 11)), ("NO", range(5, 500, 37)), ("class_id", [1, 2, 1, 2])],
)
def test_a_column_that_only_resembles_an_index_stays(write, name, numbers):
    assert features(write(numbered(name, numbers))) == [name, "x"]


def test_an_index_stays_if_it_is_listed_or_alone_or_a_model_was_trained_on_it(write):
    assert features(write("id,y\n1,5\n2,6\n3,9\n")) == ["id"]
    model, path = qgnn.QuantumRegressor(n_layers=1), write(numbered("id"))
    model.adapt(TableDataModule(path, "y", features=["id", "x"]))
    data = TableDataModule(path, "y").serving(model.qgnn_history)
    assert data.samples("test").inputs.shape == (2, 2)


def read(path, **settings):
    return sorted(r.target for r in TableDataModule(path, "y", test_fraction=0, **settings).records("train"))


@pytest.mark.parametrize(
    "content",
    ["x,y\n1,950\n2,1.200\n", "x,y\n0.5,1.234\n2,950\n", "x;y\n1;950\n2;1,200\n", "x\ty\n1\t85\n2\t2.500\n"],
)
def test_whole_numbers_beside_what_may_be_thousands_are_ambiguous(write, content):
    with pytest.raises(InputError, match=r"is ambiguous.*data.decimal"):
        read(write(content))
    assert read(write(content), decimal="," if ";" in content else ".")[0] < 3


@pytest.mark.parametrize(
    "cells", ["1.200 3.450", "1 1.125 2", "950 1.200 0.5", "100 99.125", "0 1.250", "950 1200", "25 1.125"]
)
def test_ordinary_numbers_are_read(write, cells):
    assert read(write("x,y\n" + "".join(f"7,{cell}\n" for cell in cells.split()))) == sorted(
        map(float, cells.split())
    )


def test_values_beyond_the_training_range_are_held_at_its_edge_and_marked(write, tmp_path):
    model = qgnn.QuantumRegressor(n_layers=2)
    rows = "".join(f"{x},{x % 2},{10 * x}\n" for x in range(1, 11))
    model.adapt(TableDataModule(write("x,z,y\n" + rows), "y", test_fraction=0))
    new = write("x,z\n10,1\n17,1\n23,4\n1,0\n-5,0\n", "new.csv")
    assert TableDataModule(new).write_predictions(model, tmp_path / "out.csv") == (5, 0)
    with (tmp_path / "out.csv").open() as file:
        out = list(csv.DictReader(file))
    top, bottom = float(out[0]["prediction"]), float(out[3]["prediction"])
    assert [float(row["prediction"]) for row in out] == pytest.approx([top, top, top, bottom, bottom])
    assert [row["outside_range"] for row in out] == ["", "x", "x, z", "", "x"]


def test_the_diabetes_protocol_does_not_clip():
    assert DiabetesDataModule().samples("test").inputs.max() > np.pi
