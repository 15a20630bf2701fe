"""Tests of the run-length encoding of index arrays."""

import numpy as np
from hypothesis import given, strategies as st

from rnnlab.compiler.index_runs import IndexRun, find_index_runs


def test_find_index_runs_returns_maximal_runs():
    runs = find_index_runs(np.array([3, 4, 5, 0, 0, 9]))
    assert runs == [IndexRun(3, 3, False), IndexRun(0, 2, True), IndexRun(9, 1, False)]


@given(st.lists(st.integers(0, 3), min_size=1, max_size=30))
def test_index_runs_decode_to_original_indices(indices):
    decoded_indices = []
    for run in find_index_runs(np.array(indices)):
        decoded_indices += (
            [run.start] * run.length if run.is_repeated else range(run.start, run.start + run.length)
        )
    assert decoded_indices == indices
