"""Tests of the choice of bucket lengths and batch sizes."""

import numpy as np
from hypothesis import given, strategies as st

from rnnlab.tasks.sources.bucketing import MAX_BUCKET_COUNT, choose_batch_size, choose_bucket_lengths


@given(st.lists(st.integers(1, 10_000), min_size=1, max_size=60))
def test_bucket_lengths_are_ascending_bounded_in_count_and_cover_max_length(lengths):
    bucket_lengths = choose_bucket_lengths(np.array(lengths))
    assert bucket_lengths == sorted(set(bucket_lengths))
    assert bucket_lengths[-1] == max(lengths)
    assert len(bucket_lengths) <= MAX_BUCKET_COUNT


def test_outlier_length_gets_separate_bucket():
    assert choose_bucket_lengths(np.array([9] * 500 + [10] * 500 + [5000])) == [10, 5000]


def test_batch_size_minimizes_padding_rows():
    assert choose_batch_size(sequence_count=257, sequence_length=10, output_size=1) == 129
    assert choose_batch_size(sequence_count=3, sequence_length=10**6, output_size=1) == 1
