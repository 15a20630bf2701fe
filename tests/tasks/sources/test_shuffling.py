"""Tests of the stateless shuffle."""

import jax.numpy as jnp
import numpy as np
import pytest

from rnnlab.tasks.sources.shuffling import compute_shuffled_indices


def compute_three_epochs(size):
    positions = jnp.arange(3 * size, dtype=jnp.uint32)
    return np.asarray(compute_shuffled_indices(jnp.uint32(5), positions, size)).reshape(3, size)


@pytest.mark.parametrize("size", [1, 2, 7, 1000])
def test_shuffle_yields_permutation_in_each_epoch(size):
    assert (np.sort(compute_three_epochs(size)) == np.arange(size)).all()


def test_shuffle_is_uncorrelated_across_positions_and_epochs():
    epochs = compute_three_epochs(1000)
    correlations = np.corrcoef([np.arange(999), epochs[0, :-1], epochs[0, 1:], epochs[1, 1:]])
    assert np.abs(correlations - np.eye(4)).max() < 0.12
