from dataclasses import replace

import numpy as np

from qgnn.studies.data.folds import Fold
from qgnn.studies.scheduling.stack_sizes import MAX_MEMBERS, Workload, stack_sizes

DIABETES = Workload(epochs=800, n_train=40, batch_size=40, n_params=72, n_outputs=16)


def test_a_group_is_cut_only_to_keep_workers_busy():
    assert stack_sizes([(DIABETES, 100)], 1) == [[100]]
    assert stack_sizes([(DIABETES, 101)], 2) == [[51, 50]]
    assert stack_sizes([(DIABETES, 100)] * 2, 2) == [[100], [100]]
    assert stack_sizes([(DIABETES, 3 * MAX_MEMBERS)], 2) == [[96] * 4]


def test_stacks_stay_small_in_memory_however_large_the_grid():
    mlp = Workload(epochs=300, n_train=160, batch_size=16, n_params=33_078, n_outputs=256)
    [sizes] = stack_sizes([(mlp, 50_000)], 2)
    assert sum(sizes) == 50_000
    assert max(sizes) * 160 * 33_078 * 8 < 0.5e9
    assert stack_sizes([(replace(DIABETES, stackable=False), 3)], 1) == [[1, 1, 1]]


def test_folds_are_equal_and_disjoint_and_change_with_the_repeat():
    dealt = [Fold(5, 0, part).deal(np.arange(23)) for part in range(5)]
    assert all((places == dealt[0]).all() for places in dealt)
    assert np.bincount(dealt[0] + 1).tolist() == [3, 4, 4, 4, 4, 4]
    assert ((Fold(5, 1, 0).deal(np.arange(23)) == 0) != (dealt[0] == 0)).any()
