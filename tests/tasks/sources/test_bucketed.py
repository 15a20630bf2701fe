"""Tests of `BucketedDataset`, on sequences whose inputs and target are their own sequence index."""

from collections import Counter

import jax
import numpy as np
import pytest

import rnnlab as rl
from rnnlab.tasks.sources import BucketedDataset, PackedSequences
from rnnlab.tasks.sources.splits import make_contiguous_splits
from tests.tasks.helpers import load_split, sample_training_batches, unpack_sequences

LENGTHS = np.array([3, 4] * 30 + [20] * 9 + [150] + [2, 5, 90] * 4)


@pytest.fixture(scope="module")
def ragged_task():
    indices = np.arange(len(LENGTHS))
    sequences = PackedSequences(np.repeat(indices, LENGTHS), indices, LENGTHS)
    source = BucketedDataset.from_sequences(
        sequences, make_contiguous_splits(70, 5, 7), has_time_step_targets=False
    )
    return rl.Task(source, rl.heads.regression(), baseline=1.0)


def test_training_samples_ragged_sequences_equally_often(ragged_task):
    batches = sample_training_batches(ragged_task, range(350), 4)
    assert {len(batch.inputs) for batch in batches} == {4, 20, 150}
    sample_counts = Counter(np.concatenate([batch.targets for batch in batches]).tolist())
    assert len(sample_counts) == 70
    assert all(abs(sample_counts[index] - 20) <= 4 for index in range(70))  # the tolerance is one batch
    for batch in batches:
        assert (batch.inputs == batch.targets).all()
        assert (batch.lengths == LENGTHS[batch.targets]).all()
    (other_seed_batch,) = sample_training_batches(ragged_task, [0], 4, seed=1)
    assert (other_seed_batch.targets != batches[0].targets).any()


@pytest.mark.parametrize(
    ("split_name", "expected_indices"), [("valid", range(70, 75)), ("test", range(75, 82))]
)
def test_held_out_split_yields_each_sequence_once(ragged_task, split_name, expected_indices):
    sequences = unpack_sequences(load_split(ragged_task, split_name))
    actual = sorted((sequence[0], len(sequence)) for sequence in sequences)
    assert actual == [(index, LENGTHS[index]) for index in expected_indices]


def test_dataset_is_traced_argument_not_constant():
    indices = np.arange(5000)
    sequences = PackedSequences(indices, indices, lengths=np.ones(5000))
    source = BucketedDataset.from_sequences(
        sequences, make_contiguous_splits(4998, 1, 1), has_time_step_targets=True
    )
    trace_sampler = jax.make_jaxpr(BucketedDataset.sample_batch, static_argnums=(3, 4))
    jaxpr = trace_sampler(source, jax.random.key(0), 3, 4, 0)
    assert all(np.size(constant) < 100 for constant in jaxpr.consts)
