"""Tests of the assignment of sequences to splits."""

import numpy as np

from rnnlab.tasks.sources.splits import SPLIT_NAMES, make_random_splits, make_time_step_mask


def test_random_splits_partition_indices_80_10_10():
    splits = make_random_splits(50)
    assert [len(splits[name]) for name in SPLIT_NAMES] == [40, 5, 5]
    assert sorted(np.concatenate(list(splits.values()))) == list(range(50))


def test_time_step_mask_selects_packed_time_steps_of_sequences():
    time_step_mask = make_time_step_mask(np.array([0, 2]), lengths=np.array([1, 2, 2]))
    assert time_step_mask.tolist() == [True, False, False, True, True]
