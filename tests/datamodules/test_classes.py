"""Classes, categories and several targets, from a file to its splits and back to predictions."""

import csv
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

from datamodules import GraphDataModule, SmilesDataModule, TableDataModule
from datamodules.predictions import model_inputs_of, predict_rows
from qgnn.data import SPLITS, History
from qgnn.errors import InputError
from qgnn.tasks import Classification, Regression
from tests.classical import Classifier, quiet_trainer

COLOURS = ["red", "green", "blue"]
KINDS = ["cat"] * 60 + ["Dog"] * 30 + ["=eel"] * 10


def animals(kinds=KINDS, start=0):
    rows = range(start, start + len(kinds))
    return pd.DataFrame(
        {"colour": [COLOURS[i % 3] for i in rows], "mass": [i + 1 / 7 for i in rows], "kind": kinds}
    )


@pytest.fixture
def table(write):
    def table(frame, target="kind", test=None, **settings):
        if test is not None:
            settings["test_path"] = write(test.to_csv(index=False), "test.csv")
        return TableDataModule(write(frame.to_csv(index=False)), target, **settings)

    return table


def counts(data, split):
    return Counter(record.target for record in data.records(split))


@pytest.mark.parametrize("seed", range(3))
def test_words_are_classes_and_every_split_has_them_in_proportion(table, seed):
    data = table(animals(), val_fraction=0.1, n_train=30, split_seed=seed)
    for split, tenths in zip(SPLITS, (3, 1, 2), strict=True):
        assert counts(data, split) == {"cat": 6 * tenths, "Dog": 3 * tenths, "=eel": tenths}
    train = data.samples("train")
    assert train.task == Classification(("=eel", "cat", "Dog")) and train.targets.dtype == torch.int64
    assert [train.task.classes[i] for i in train.targets] == [r.target for r in data.records("train")]


def test_groups_stay_whole_in_a_stratified_split(table):
    data = table(animals().assign(cage=np.arange(100) // 2), group="cage")
    train, test = ({record.group for record in data.records(split)} for split in ("train", "test"))
    assert not train & test and counts(data, "test") == {"cat": 12, "Dog": 6, "=eel": 2}


def test_numbers_are_classes_only_on_request_and_keep_their_spelling(table):
    frame = animals(["+1"] * 20 + ["1.0"] + ["-1"] * 20 + ["10"] * 10 + ["2"] * 10)
    assert table(frame).samples("train").task == Regression()
    assert table(frame, task="classification").samples("train").task.classes == ("-1", "+1", "2", "10")


def test_labels_that_differ_in_case_or_spaces_are_one_class(table, caplog):
    clean = table(animals()).samples("test")
    found = table(animals(["CAT", " cat ", *KINDS[2:]])).samples("test")
    assert found.task == clean.task and np.array_equal(found.keys, clean.keys)
    assert "count as one label: 'cat', 'CAT'" in caplog.text


@pytest.mark.parametrize(
    ("frame", "settings", "cause"),
    [
        (animals(["cat"] * 20), {}, "only one class, 'cat'"),
        (animals([*KINDS, "dgo"]), {}, "row 102: the class 'dgo' is in no other row.*too small to split"),
        (animals().assign(cage=KINDS), {"group": "cage"}, "60 rows of one group"),
        (animals([*KINDS, "N/A"]), {}, "row 102: .*marks a missing label"),
        (animals([*KINDS, ""]), {}, "row 102: column 'kind' is empty"),
        (
            animals(),
            {"test": animals(["cat", "fox"], 200)},
            "test.csv, row 3: the class 'fox' is in no train",
        ),
        (animals(), {"n_train": 3}, "'=eel' is in no training row.*more rows"),
        (animals(), {"task": "regression"}, "'cat', which is not a plain number"),
        (animals(), {"target": ["mass", "kind"]}, "several targets must all be numbers"),
        (animals(), {"features": ["kind"]}, "must be different columns"),
        (animals(), {"categories": ["kind"]}, "not among the features"),
        (animals().assign(legs=["4"] * 99 + ["four"]), {}, "row 101: column 'legs' holds 'four'"),
        (animals().assign(legs=["4"] * 9 + ["n/a"] * 91), {}, "row 11: column 'legs' holds 'n/a'"),
        (animals().assign(price=["$4", "$5"] * 50), {}, r"'\$4', which is not a plain number"),
        (animals().assign(pet=[f"no{i // 2}" for i in range(100)]), {}, "'pet' holds 50 different texts"),
    ],
)
def test_bad_labels_are_refused_with_their_cause(table, frame, settings, cause):
    with pytest.raises(InputError, match=cause):
        table(frame, **settings).samples("train")


def test_a_test_row_of_a_new_class_can_be_dropped(table):
    test = table(animals(), test=animals(["cat", "fox", "dog"], 200), drop_invalid=True).samples("test")
    assert test.targets.tolist() == [1, 2] and len(test.keys) == 2


def test_categories_are_one_hot_and_an_unseen_one_is_none_of_them(table, caplog):
    frame = animals().assign(id=[f"a{i}" for i in range(100)], legs=[2, 4] * 50)
    test = frame[:2].assign(colour=["RED", "pink"], mass=[0.5, 1.5])
    data = table(frame, test=test, categories=["legs"])
    assert data.scaling.features == ["mass", "colour=blue", "colour=green", "colour=red", "legs=2", "legs=4"]
    np.testing.assert_allclose(data.samples("test").inputs[:, 1:] / np.pi, [[0, 0, 1, 1, 0], [0, 0, 0, 0, 1]])
    assert "'colour' holds 'pink'" in caplog.text


def test_a_stray_spelling_of_a_category_is_merged_or_pointed_out(table, caplog):
    frame = animals()
    frame.loc[:2, "colour"] = ["\uff52\uff45\uff44", "green\u200b", "blue."]
    assert table(frame, test_fraction=0).scaling.categories == {"colour": ["blue", "blue.", "green", "red"]}
    assert "only one row holds 'blue.'" in caplog.text


def test_a_table_of_categories_alone_is_split_again_as_it_was(table):
    first, second = (table(animals().drop(columns="mass"), split_seed=seed) for seed in (0, 1))
    second.follow(first.history(), fitting=False)
    assert torch.equal(first.samples("test").inputs, second.samples("test").inputs)


@pytest.mark.parametrize("target", ["kind", ["mass", "age"]])
def test_a_checkpoint_remembers_its_rows_classes_and_categories(table, tmp_path, target):
    frame = animals().assign(age=np.arange(100) % 11, size=np.arange(100) / 7)
    first = table(frame, target)
    torch.save(first.history().as_dict(), tmp_path / "history.pt")
    history = History.from_dict(torch.load(tmp_path / "history.pt", weights_only=True))
    changed = frame[::-1].assign(colour=frame.colour.str.upper(), kind=frame.kind.str.lower())
    second = table(changed[changed.columns[::-1]], target, split_seed=1)
    second.follow(history, fitting=False)
    for one, other in zip(*(data.samples("test").as_batch() for data in (first, second)), strict=True):
        assert torch.equal(one, other)
    for leak in (changed[:40], changed[:40].round(2)):
        with pytest.raises(InputError, match="is also in the training data"):
            table(frame, target, test=leak).samples("test")


def test_each_of_several_targets_has_its_own_scale_and_place(table):
    frame = animals().assign(age=1000 * np.arange(100))
    data = table(frame, ["mass", "age"])
    targets = data.samples("train").targets
    np.testing.assert_allclose([targets.amin(0), targets.amax(0)], [[-1, -1], [1, 1]])
    for wrong in (["age", "mass"], "age"):
        other = table(frame, wrong)
        other.follow(data.history(), fitting=False)
        with pytest.raises(InputError, match="'mass', 'age', in this order"):
            other.samples("test")


def test_molecules_have_classes_and_several_targets(write):
    smiles = ["C" * size + end for size in range(1, 6) for end in "ON"]
    path = write("smiles,end,n,m\n" + "".join(f"{s},{s[-1]},{len(s)},{-len(s)}\n" for s in smiles))
    items = [Data(smiles=s, y=torch.tensor([s[-1] == "O", len(s)])) for s in smiles]
    assert counts(SmilesDataModule(path, "end"), "test") == {"O": 1, "N": 1}
    assert counts(GraphDataModule(items, 0, task="classification"), "test") == {"0": 1, "1": 1}
    for data in (SmilesDataModule(path, ["n", "m"]), GraphDataModule(items, [1, 0])):
        train = data.samples("train")
        assert train.as_batch().y.shape == (8, 2) and train[0].y.shape == (1, 2)
    with pytest.raises(InputError, match="too small to split"):
        SmilesDataModule(write("smiles,y\nC,a\nCC,a\nCO,b\nOC,b\n"), "y").samples("train")


def trained(data, n_features=4, outputs=3):
    torch.manual_seed(0)
    model = Classifier(n_features, outputs)
    quiet_trainer(max_epochs=1, limit_val_batches=0).fit(model, data)
    return model


def test_a_file_and_rows_in_memory_get_the_same_labels_and_probabilities(table, write, tmp_path):
    data = table(animals())
    model = trained(data)
    model.linear.bias.data[0] = 9
    rows = [[record.categories[0], record.inputs[0]] for record in data.records("test")]
    frame = pd.DataFrame(rows, columns=["colour", "mass"], index=range(5, 25))
    expected = model(data.samples("test").inputs.float()).softmax(1).detach()
    for given in (rows, np.array(rows, object), frame.to_dict("records"), frame[["mass", "colour"]]):
        found = predict_rows(model, given)
        np.testing.assert_allclose(found.iloc[:, 1:], expected, rtol=1e-5)
    assert list(found) == ["prediction", "probability_=eel", "probability_cat", "probability_Dog"]
    assert found.index.equals(frame.index) and set(found.prediction) == {"=eel"}
    assert torch.equal(model_inputs_of(model, rows), data.samples("test").inputs)
    assert predict_rows(model, []).shape == (0, 4)
    for one in (rows[0], frame.iloc[0], frame.iloc[0].to_dict()):
        np.testing.assert_allclose(predict_rows(model, one).iloc[:, 1:], expected[:1], rtol=1e-5)

    new = write(frame.to_csv(index=False) + "pink,3\nred,x\n", "new.csv")
    assert TableDataModule(new).write_predictions(model, tmp_path / "out.csv") == (21, 1)
    with (tmp_path / "out.csv").open() as file:
        *written, unseen, bad = csv.DictReader(file)
    assert [float(row["probability_cat"]) for row in written] == pytest.approx(found.probability_cat, 1e-5)
    assert written[0]["prediction"] == "'=eel" and unseen["outside_range"] == "colour"
    assert bad["probability_cat"] == "" and "holds 'x'" in bad["reason"]


def test_labels_that_are_numbers_come_back_as_numbers(table):
    frame = animals([-1, 1] * 10)
    assert set(predict_rows(trained(table(frame, task="classification"), 4, 2), frame).prediction) <= {-1, 1}


def test_several_targets_are_predicted_in_their_own_units(table):
    data = table(animals().assign(age=1000 * np.arange(100)), ["mass", "age"], test_fraction=0)
    model = torch.nn.Linear(6, 2)
    model.weight.data[:], model.bias.data[:], model.qgnn_history = 0, torch.tensor([-1, 1]), data.history()
    found = predict_rows(model, ["red", "cat"]).iloc[0].to_dict()
    assert found == pytest.approx({"prediction_mass": 1 / 7, "prediction_age": 99_000})


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([[1, 2, 3]], "a value for 'colour', 'mass'; got shape"),
        ([["red", 1], ["red"]], "different lengths"),
        ([["red", 1], ["red", float("nan")]], "row 1: column 'mass' is empty"),
        ({"colour": "red"}, "no column 'mass'"),
    ],
)
def test_bad_rows_in_memory_are_named(table, rows, cause):
    with pytest.raises(InputError, match=cause):
        predict_rows(trained(table(animals())), rows)
