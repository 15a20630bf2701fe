"""Tests of `StreamSource`, on a stream whose inputs are their own time indices."""

from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import given, settings, strategies as st

import rnnlab as rl
from rnnlab.tasks.sources import PackedSequences, StreamSource, stream
from tests.tasks.helpers import load_split, sample_training_batches


def build_stream_task(time_indices, split_offsets, window_length):
    source = StreamSource(PackedSequences(time_indices, time_indices + 1), split_offsets, window_length)
    return rl.Task(source, rl.heads.regression(), baseline=1.0)


def test_training_rows_are_contiguous_until_reset_and_cover_training_split():
    task = build_stream_task(jnp.arange(200), (103, 150), 10)
    batches = sample_training_batches(task, range(40), 3)
    assert batches[0].fresh.all()
    assert sum(batch.fresh.sum() for batch in batches[1:31]) == 9
    for previous_batch, batch in pairwise(batches):
        is_continuation = batch.inputs[0] == previous_batch.targets[-1]
        assert (is_continuation == ~batch.fresh).all()
        assert (np.diff(batch.inputs, axis=0) == 1).all()
    assert set(np.ravel([batch.inputs for batch in batches])) == set(range(103))


def test_training_start_offsets_depend_on_seed():
    task = build_stream_task(jnp.arange(200), (103, 150), 10)
    first_batches = [sample_training_batches(task, [0], 3, seed)[0] for seed in range(3)]
    assert len({tuple(batch.inputs[0]) for batch in first_batches}) == 3


@settings(max_examples=12)
@given(st.integers(1, 90), st.integers(1, 3000), st.integers(1, 3000), st.integers(1, 70))
def test_held_out_splits_score_each_target_once_with_one_shape(
    train_size, valid_size, test_size, window_length
):
    test_start = train_size + valid_size
    time_indices = np.arange(test_start + test_size)
    task = build_stream_task(time_indices, (train_size, test_start), window_length)
    expected_indices = {"valid": time_indices[train_size:test_start], "test": time_indices[test_start:]}
    batch_shapes = set()
    for name, expected in expected_indices.items():
        batches = load_split(task, name)
        batch_shapes.update(batch.inputs.shape for batch in batches)
        inputs = np.concatenate([batch.inputs for batch in batches])
        loss_mask = np.concatenate([batch.scored for batch in batches])
        assert np.array_equal(np.sort(inputs[loss_mask]), expected)
        assert not loss_mask[0].any()
        assert (np.diff(inputs, axis=0) == 1)[loss_mask[1:]].all()
        assert [batch.fresh.all() for batch in batches] == [True] + [False] * (len(batches) - 1)
    assert len(batch_shapes) == 1


def test_time_step_limit_applies_to_validation_split_only(monkeypatch):
    monkeypatch.setattr(stream, "MAX_VALIDATION_TIME_STEPS", 100)
    task = build_stream_task(jnp.arange(1000), (200, 600), 10)
    assert sum(batch.scored.sum() for batch in load_split(task, "valid")) == 100
    assert sum(batch.scored.sum() for batch in load_split(task, "test")) == 400


def test_stream_data_is_traced_argument_not_constant():
    source = build_stream_task(jnp.arange(5000), (4000, 4500), 10).source
    jaxpr = jax.make_jaxpr(StreamSource.sample_batch, static_argnums=(3, 4))(
        source, jax.random.key(0), 3, 4, 0
    )
    assert all(np.size(constant) < 100 for constant in jaxpr.consts)
