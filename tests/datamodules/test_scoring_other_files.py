"""A trained model on a file that differs from its own: in digits, target or unit, or in having no labels."""

import warnings

import numpy as np
import pytest
import torch

import qgnn
from datamodules import SmilesDataModule, TableDataModule
from qgnn.errors import InputError
from tests.classical import quiet_trainer

pytestmark = pytest.mark.filterwarnings("ignore::pytorch_lightning.utilities.warnings.PossibleUserWarning")
ROWS, FRESH = np.split(np.random.default_rng(0).normal([50, 0, 9], [20, 0.3, 5], (260, 3)), [60])
FORMATS = ["%.4f", "%.2f", "%.4g", "%.7g", ["%.17g", "%.3f", "%.17g"]]


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(rows, form="%.17g", name="new.csv", header="a,b,y"):
    np.savetxt(name, rows, form, ",", header=header, comments="")
    return name


@pytest.fixture
def model():
    trainer = quiet_trainer(max_epochs=1)
    trainer.fit(qgnn.QuantumRegressor(n_layers=1), TableDataModule(saved(ROWS, name="own.csv"), "y"))
    trainer.save_checkpoint("model.ckpt")
    return qgnn.QuantumRegressor.load_from_checkpoint("model.ckpt")


def scored(model, path="own.csv", target="y", **settings):
    quiet_trainer().test(model, data := TableDataModule(path, target, **settings), verbose=False)
    return len(data.samples("test"))


@pytest.mark.parametrize("form", FORMATS)
def test_rounded_training_rows_are_never_scored(model, form):
    half = saved(ROWS[:30], form)
    with pytest.raises(InputError, match=r"also in the training data \(own.csv, row \d+\)"):
        scored(model, test_path=half)
    assert scored(model, test_path=saved(ROWS, form, "all.csv"), drop_invalid=True) == 12
    for paths in ({"path": half}, {"path": saved(FRESH, name="other.csv"), "test_path": half}):
        with pytest.raises(InputError, match="with its numbers rounded"):
            scored(model, **paths)


@pytest.mark.parametrize("form", FORMATS)
def test_a_fit_refuses_a_test_file_that_differs_only_in_digits(form):
    paths = saved(ROWS, name="own.csv"), saved(ROWS, form)
    for path, test_path in (paths, paths[::-1]):
        with pytest.raises(InputError, match=r"all 60 rows .* also in the training data"):
            TableDataModule(path, "y", test_path=test_path).samples("test")


def test_a_final_five_may_be_rounded_either_way():
    rows = ROWS.round(2) + 0.005
    path = saved(rows, "%.3f", "own.csv")
    for shift in (-0.005, 0.005):
        with pytest.raises(InputError, match="all 60 rows"):
            TableDataModule(path, "y", test_path=saved(rows + shift, "%.2f")).samples("test")


@pytest.mark.parametrize("form", [*FORMATS, "%.0f"])
@pytest.mark.parametrize("count", [1, 200])
def test_an_honest_test_file_is_scored_whatever_its_digits(model, form, count):
    assert scored(model, test_path=saved(FRESH[:count], form)) == count


@pytest.mark.parametrize("form", FORMATS)
def test_a_new_table_with_the_digits_of_the_old_one_is_scored(form):
    model = qgnn.QuantumRegressor(n_layers=1)
    model.adapt(TableDataModule(saved(ROWS, form, "own.csv"), "y"))
    assert scored(model, saved(FRESH[:30], form)) == 6


def test_rows_between_whole_training_values_are_not_their_twins():
    doses = np.arange(10.0)[:, None].repeat(3, axis=1)
    data = TableDataModule(saved(doses, name="own.csv"), "y", test_path=saved(doses + 0.25))
    assert len(data.samples("test")) == 10


def test_dropped_test_rows_are_reported_once(caplog):
    path = saved(np.vstack([ROWS, FRESH]))
    data = TableDataModule(saved(ROWS, name="own.csv"), "y", test_path=path, drop_invalid=True)
    quiet_trainer(max_epochs=1).fit(model := qgnn.QuantumRegressor(n_layers=1), data)
    quiet_trainer().test(model, data, verbose=False)
    assert caplog.text.count("Dropped 60 of 260 rows") == 1


def test_another_column_is_refused_as_the_target_and_another_name_is_reported(model, caplog):
    with pytest.raises(InputError, match=r"trained to predict 'y', but data.target is 'z'"):
        scored(model, saved(ROWS[:, [0, 1, 2, 0]], header="a,b,y,z"), "z")
    assert scored(model, target="Y") == 12 and "trained to predict" not in caplog.text
    assert scored(model, saved(ROWS, header="a,b,z"), "z") == 12
    assert "trained to predict 'y', but data.target is 'z'" in caplog.text


def test_a_feature_in_another_unit_is_reported(model, caplog):
    scored(model, test_path=saved(FRESH))
    assert "training range" not in caplog.text
    scored(model, test_path=saved(FRESH + np.array([273.15, 0, 0])))
    assert "In 200 of the 200 test rows, 'a' is outside its training range" in caplog.text
    assert "'b' is outside" not in caplog.text


def test_a_trainer_predicts_the_test_split_or_a_whole_unlabelled_file(model):
    data = TableDataModule("own.csv", "y")
    assert torch.equal(*quiet_trainer().predict(model, data), model(data.samples("test").inputs))
    new = TableDataModule(saved(FRESH[:, 1::-1], header="b,a"))
    low, high = np.array(model.scaling.feature_low), np.array(model.scaling.feature_high)
    angles = np.pi * ((FRESH[:, :2] - low) / (high - low)).clip(0, 1)
    torch.testing.assert_close(*quiet_trainer().predict(model, new), model(torch.tensor(angles)))
    with pytest.raises(InputError, match=r"new.csv, row 3: column 'a' holds 'nan'"):
        quiet_trainer().predict(model, TableDataModule(saved([[1, 2], [np.nan, 2]], header="a,b")))


def test_a_trainer_predicts_unlabelled_molecules(write):
    model = qgnn.QuantumGNN()
    model.adapt(data := SmilesDataModule(write("smiles,y\nCO,1\nCCO,2\n"), "y", test_fraction=0))
    [outputs] = quiet_trainer().predict(model, SmilesDataModule(write("smiles\nOC\nOCC\n", "new.csv")))
    train = data.samples("train")
    torch.testing.assert_close(outputs, model(train.inputs)[train.targets.argsort()])


def test_a_fit_without_a_validation_split_does_not_warn_of_it():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        quiet_trainer(max_epochs=1).fit(qgnn.QuantumRegressor(n_layers=1), TableDataModule(saved(ROWS), "y"))
    assert not [warning for warning in caught if "Total length" in str(warning.message)]
