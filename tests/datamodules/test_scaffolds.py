"""The split by scaffold, on molecules that are built from known scaffolds."""

from collections import Counter

import numpy as np
import pytest
import torch
from torch_geometric.data import Data

from datamodules import GraphDataModule, SmilesDataModule
from qgnn.data import SPLITS, History
from qgnn.errors import InputError
from qgnn.studies.data.folds import Fold, partitions

RINGS = [f"C1{'C' * size}{atom}1" for size in range(1, 8) for atom in "CNOS"]
CHAINS = [f"{end}{'C' * length}" for length in range(1, 9) for end in ("", "O", "N", "F")]
# 32 molecules without a ring, 24 benzenes, and 28 other scaffolds with one to three molecules each.
CORES = [("", 32), ("c1ccccc1", 24), *((ring, 1 + k % 3) for k, ring in enumerate(RINGS))]
ROWS = [(chain + core, k) for k, (core, count) in enumerate(CORES) for chain in CHAINS[:count]]


@pytest.fixture
def split(write):
    """The target is the number of the scaffold, unless ``label`` makes another of it."""

    def split(rows=ROWS, label=lambda row, core: core, **settings):
        text = "".join(
            f"{smiles},{label(row, core)},{core // 2}\n" for row, (smiles, core) in enumerate(rows)
        )
        return SmilesDataModule(write("smiles,y,lab\n" + text), "y", **{"split": "scaffold"} | settings)

    return split


def cores(data, split):
    return [int(record.target) for record in data.records(split)]


@pytest.mark.parametrize("seed", range(3))
def test_splits_share_no_scaffold_and_have_their_shares_of_the_rows(split, seed):
    data = split(val_fraction=0.1, split_seed=seed)
    train, val, test = (cores(data, name) for name in SPLITS)
    assert sum(len(set(own)) for own in (train, val, test)) == len(CORES)
    assert (len(train), len(val), len(test)) == pytest.approx((0.7 * 111, 0.1 * 111, 0.2 * 111), abs=1.5)
    assert {0, 1} <= set(train)


def test_the_seed_draws_the_scaffolds(split):
    first, again, other = (cores(split(split_seed=seed), "test") for seed in (0, 0, 1))
    assert first == again and set(first) != set(other)


def test_smaller_training_sets_are_nested_samples_of_many_scaffolds(split):
    for seed in range(5):
        small, large = (split(n_train=n, split_seed=seed) for n in (20, 60))
        assert cores(small, "train") == cores(large, "train")[:20]
        assert cores(small, "test") == cores(large, "test")
        assert {0, 1} < set(cores(small, "train"))


def test_a_group_joins_its_scaffolds(split):
    data = split(group="lab")
    assert not {core // 2 for core in cores(data, "train")} & {core // 2 for core in cores(data, "test")}


@pytest.mark.parametrize("seed", range(3))
def test_classes_keep_their_proportions(split, seed):
    data = split(label=lambda row, core: "no" if row % 5 else "yes", split_seed=seed)
    counts = Counter(record.target for record in data.records("test"))
    assert (counts["no"], counts["yes"]) == pytest.approx((0.2 * 88, 0.2 * 23), abs=1.5)


def test_other_classes_fill_the_share_of_one_that_is_only_in_large_scaffolds(split):
    data = split(label=lambda row, core: "yes" if core < 2 else "no")
    assert len(data.samples("test")) == pytest.approx(0.2 * 111, abs=1)


def test_a_class_of_one_scaffold_is_refused(split):
    with pytest.raises(InputError, match="'yes' is in 24 rows of one group, scaffold or molecule"):
        split(label=lambda row, core: "yes" if core == 1 else "no").samples("train")


def test_too_few_scaffolds_are_explained(split, caplog):
    with pytest.raises(
        InputError, match=r"no untrained scaffold can be spared for the test .* without a ring"
    ):
        split(ROWS[:32]).samples("train")
    assert cores(split(ROWS[:56]), "test") == [1] * 24
    assert "The test split has 24 rows in place of 11" in caplog.text
    with pytest.raises(InputError, match=r"data\.split must be one of random, scaffold"):
        split(split="murcko")


def test_a_model_is_not_tested_on_its_training_scaffolds_in_another_file(split):
    first = split()
    history, trained = History.from_dict(first.history().as_dict()), set(cores(first, "train"))
    later = split([("Br" + CHAINS[0] + core, k) for k, (core, _) in enumerate(CORES)], split_seed=1)
    later.follow(history, fitting=False)
    assert cores(later, "test") and not trained & set(cores(later, "test"))


def test_a_test_file_keeps_rows_of_a_training_scaffold(split, write, caplog):
    data = split(test_path=write("smiles,y\nBrc1ccccc1,1\nc1ccncc1,2\n", "test.csv"), val_fraction=0.2)
    assert len(data.samples("test")) == 2 and not set(cores(data, "val")) & set(cores(data, "train"))
    assert "1 of the 2 test rows have the scaffold of a training row" in caplog.text


def test_a_pyg_data_set_is_split_as_its_file_is(split):
    items = [Data(smiles=smiles, y=torch.tensor([core])) for smiles, core in ROWS]
    assert cores(GraphDataModule(items, split="scaffold"), "test") == cores(split(), "test")


def test_folds_hold_out_each_small_scaffold_once_and_whole(split):
    data = split()
    own = np.array(cores(data, "train"))
    parts = partitions(data.samples("train"), [Fold(5, 0, part) for part in range(5)])
    assert all(not set(own[part.kept]) & set(own[part.held_out]) for part in parts)
    assert sorted(np.concatenate([part.held_out for part in parts])) == np.flatnonzero(own > 1).tolist()
