import numpy as np
import pytest
import pytorch_lightning as pl
import torch
from torch.utils.data import DataLoader, SubsetRandomSampler, TensorDataset

from datamodules import featurize
from qgnn.data import Batches, Molecules, Samples, Scaling, samples_of, unpack
from tests.molecules import MIXED, batch_of

NUMBERED = Samples(torch.arange(10.0)[:, None], torch.arange(10.0))


def seen(batches, member=0):
    parts = [targets if rows is None else targets[rows[member]] for _, targets, rows in map(unpack, batches)]
    return torch.cat(parts).long().tolist()


def test_packed_molecules_collate_as_pyg_does():
    order = np.array([4, 1, 1, 0])
    ours, theirs = (
        Molecules.from_pyg(batch_of(*MIXED)).take(order).collate(),
        batch_of(*[MIXED[k] for k in order]),
    )
    assert ours.smiles == theirs.smiles
    for name in ("x", "edge_index", "edge_type", "charge", "batch", "ptr"):
        assert torch.equal(ours[name], theirs[name])
    assert torch.equal(ours.to_data_list()[3].edge_index, featurize(MIXED[0]).edge_index)


def test_a_members_order_depends_on_its_seed_and_the_epoch_alone():
    solo = Batches(NUMBERED, 4, seeds=[7])
    first, second = seen(solo), seen(solo)
    assert sorted(first) == list(range(10)) and first != second
    stacked = Batches(NUMBERED, 4, seeds=[1, 7])
    stacked.set_epoch(1)
    assert seen(stacked, member=1) == second


def test_members_keep_to_their_subsets_and_processes_share_each_batch():
    subsets = np.array([[0, 2, 4], [5, 6, 9]])
    assert sorted(seen(Batches(NUMBERED, 2, [0, 0], subsets), member=1)) == [5, 6, 9]
    halves = [seen(Batches(NUMBERED, 4, [3], shard=(rank, 2))) for rank in range(2)]
    assert np.stack(halves, 1).ravel().tolist() == seen(Batches(NUMBERED, 4, [3]))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"shuffle": True, "drop_last": True}, range(10)),
        ({"sampler": SubsetRandomSampler([8, 1, 5])}, [1, 5, 8]),
    ],
)
def test_a_foreign_split_is_read_whole_without_touching_the_global_generator(options, expected):
    class Foreign(pl.LightningDataModule):
        def train_dataloader(self):
            return DataLoader(TensorDataset(NUMBERED.inputs, NUMBERED.targets), 4, **options)

    before = torch.get_rng_state()
    assert samples_of(Foreign(), "train").targets.tolist() == list(expected)
    assert samples_of(Foreign(), "test") is None
    assert torch.equal(torch.get_rng_state(), before)


def test_scaling_maps_the_training_range_and_survives_constant_columns():
    scaling = Scaling.fit(["a", "b"], np.array([[1.0, 5], [3, 5]]), np.array([10.0, 30]))
    np.testing.assert_allclose(
        scaling.scale_features(np.array([[2.0, 5], [5, 9]])), [[np.pi / 2, 0], [2 * np.pi, 0]]
    )
    np.testing.assert_allclose(scaling.scale_targets(np.array([10.0, 40])), [-1, 2])
    np.testing.assert_allclose(scaling.unscale_targets(np.array([-1.0, 2])), [10, 40])
