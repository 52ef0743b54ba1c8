import numpy as np
import pytest
import torch
from torch_geometric.data import Data, InMemoryDataset

from datamodules import GraphDataModule, SmilesDataModule, TableDataModule, file_source
from qgnn.data import SPLITS, History, Scaling
from qgnn.errors import InputError

NUMBERS = ",a,flat,b,y\n" + "".join(f"{i},{i},3,{i * i},{10 * i}\n" for i in range(50))
CHAINS = [("C" * n + "O", "O" + "C" * n) for n in range(1, 11)]
MOLECULES = "smiles,y\n" + "".join(f"{s},{100 * len(s)}\n" for pair in CHAINS for s in pair)


def targets_by_split(data):
    return [[record.target for record in data.records(split)] for split in SPLITS]


def test_splits_are_seeded_disjoint_and_complete(write):
    path = write(NUMBERS)
    splits = targets_by_split(TableDataModule(path, "y", val_fraction=0.1))
    assert list(map(len, splits)) == [35, 5, 10]
    assert sorted(np.concatenate(splits)) == list(range(0, 500, 10))
    assert targets_by_split(TableDataModule(path, "y", val_fraction=0.1, n_train=7)) == [
        splits[0][:7],
        *splits[1:],
    ]
    assert targets_by_split(TableDataModule(path, "y", split_seed=1))[2] != splits[2]


def test_scaling_comes_from_training_rows_and_test_columns_match_by_name(write):
    data = TableDataModule(
        write(NUMBERS), "y", test_path=write("Y;note;B;flat;a\n980;x;0;9;98\n", "test.csv")
    )
    test, train = data.samples("test"), data.samples("train")
    assert data.scaling == Scaling(["a", "flat", "b"], [0, 3, 0], [49, 3, 2401], 0, 490, clip=True)
    assert len(train) == 50 and not train.inputs[:, 1].any()
    np.testing.assert_allclose(test.inputs, [[np.pi, 0, 0]])
    assert test.targets.tolist() == [3]
    assert [path.name for path in data.source_files()] == ["data.csv", "test.csv"]


def test_a_constant_target_stays_finite(write):
    assert TableDataModule(write("a,y\n1,5\n2,5\n3,5\n"), "y").samples("train").targets.tolist() == [0, 0]


@pytest.mark.parametrize("loaded_first", [False, True])
def test_a_models_scaling_replaces_the_datas(write, loaded_first):
    data = TableDataModule(write(NUMBERS), "y")
    if loaded_first:
        data.samples("test")
    data.follow(History(Scaling(["b", "a"], [0, 0], [np.pi, np.pi], -10, 10)))
    test = data.samples("test")
    np.testing.assert_allclose(test.inputs, np.column_stack([test.targets**2, test.targets]))


def test_no_molecule_is_in_two_splits(write):
    data = SmilesDataModule(write(MOLECULES), "y", val_fraction=0.2)
    assert [len(data.samples(split)) for split in SPLITS] == [12, 4, 4]
    assert sum(len(set(data.samples(split).inputs.smiles)) for split in SPLITS) == 10


def test_a_test_file_may_not_repeat_a_training_molecule(write, caplog):
    paths = {"path": write(MOLECULES), "test_path": write("smiles,y\nCN,1\nC(O)C,2\n", "test.csv")}
    with pytest.raises(InputError, match=r"test.csv, row 3: .*training data \(.*data.csv, row 4\)"):
        SmilesDataModule(**paths, target="y").samples("train")
    data = SmilesDataModule(**paths, target="y", drop_invalid=True)
    assert (len(data.samples("train")), len(data.samples("test"))) == (20, 1)
    assert "Dropped 1 of 2 rows" in caplog.text


def test_molecular_targets_are_scaled_unless_the_user_or_a_model_says_not(write):
    scaled, asked, imposed = (
        SmilesDataModule(write(MOLECULES), "y", test_fraction=0, scale_target=scale)
        for scale in (True, False, True)
    )
    imposed.follow(History(None))
    sizes = scaled.samples("train").inputs.sizes
    np.testing.assert_allclose(scaled.samples("train").targets, (sizes - 6.5) / 4.5)
    for data in (asked, imposed):
        np.testing.assert_allclose(data.samples("train").targets, 100 * sizes)


@pytest.mark.parametrize(
    ("smiles", "cause"), [("C1C", "not valid"), ("CC.Cl", "salt"), ("", "empty"), ("C" * 21, "too large")]
)
def test_a_bad_molecule_names_its_row_and_is_dropped_only_on_request(write, caplog, smiles, cause):
    path = write(f"{MOLECULES}{smiles},1\n")
    with pytest.raises(InputError, match=f"row 22: .*{cause}"):
        SmilesDataModule(path, "y", max_atoms=20).samples("train")
    data = SmilesDataModule(path, "y", max_atoms=20, drop_invalid=True)
    assert len(data.samples("train")) == 16
    assert "Dropped 1 of 21 rows" in caplog.text


def test_a_text_column_is_refused_with_the_setting_that_avoids_it(write):
    with pytest.raises(InputError, match=r"'note' holds 2 different texts.*data.features.*data.group"):
        TableDataModule(write("a,note,y\n1,ok,2\n2,fine,3\n"), "y").samples("train")


def test_a_sample_knows_its_row(write):
    data = TableDataModule(write(NUMBERS), "y")
    assert data.origin("test", 3).endswith(f"row {data.records('test')[3].target / 10 + 2:.0f}")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"path": None}, "data.path is not set"),
        ({"target": None}, "data.target is not set"),
        ({"features": ["a", "Y"]}, "must be different columns"),
        ({"features": []}, "data.features"),
        ({"test_fraction": 0.6, "val_fraction": 0.4}, "leave none"),
        ({"test_fraction": float("nan")}, "data.test_fraction"),
        ({"n_train": 41}, r"data.n_train \(41\) is above the 40"),
        ({"decimal": ";"}, "data.decimal"),
        ({"delimiter": "tab"}, "data.delimiter"),
        ({"encoding": "klingon"}, "data.encoding"),
    ],
)
def test_bad_settings_are_named(write, settings, message):
    with pytest.raises(InputError, match=message):
        TableDataModule(**{"path": write(NUMBERS), "target": "y", **settings}).samples("train")


def test_a_file_past_the_limit_is_refused(write, monkeypatch):
    monkeypatch.setattr(file_source, "LARGEST_LABELLED_FILE", 100)
    with pytest.raises(InputError, match="too large"):
        TableDataModule(write(NUMBERS), "y").samples("train")


class Alcohols(InMemoryDataset):
    def __init__(self):
        super().__init__()
        items = [
            Data(x=torch.zeros(1, 9), smiles=smiles, y=torch.tensor([[0.0, 100 * len(smiles)]]))
            for pair in CHAINS
            for smiles in pair
        ]
        self.data, self.slices = self.collate(items)


def test_a_pyg_data_set_gives_what_the_same_file_gives(write):
    graphs = GraphDataModule(Alcohols(), target=1)
    ours, expected = graphs.samples("test"), SmilesDataModule(write(MOLECULES), "y").samples("test")
    np.testing.assert_array_equal(ours.inputs.atoms, expected.inputs.atoms)
    np.testing.assert_array_equal(ours.targets, expected.targets)
    assert graphs.source_files() == []


@pytest.mark.parametrize(
    ("item", "message"),
    [
        (Data(y=1.0), "item 1: it has no `smiles`"),
        (Data(smiles="C"), "item 1: it has no `y`"),
        (Data(smiles="C", y=torch.zeros(3)), "item 1: .*set data.target"),
        (Data(smiles="C", y=float("nan")), "item 1: its target is nan"),
    ],
)
def test_a_bad_pyg_item_is_named(item, message):
    with pytest.raises(InputError, match=message):
        GraphDataModule([Data(smiles="CC", y=1.0), item]).samples("train")
