"""Tests of `SyntheticSource`."""

import gc

import jax.numpy as jnp
from jax.extend.backend import get_backend

import rnnlab as rl
from tests.tasks.helpers import sample_training_batches


def build_zero_task(length):
    def sample_batch(key, batch_size):
        return rl.Batch(jnp.zeros((length, batch_size, 1)), jnp.zeros((batch_size, 1)))

    return rl.Task(sample_batch, rl.heads.regression(), baseline=1.0)


def count_executables_after_sampling(lengths):
    for length in lengths:
        next(build_zero_task(length).source.split("valid"))
    gc.collect()
    return len(get_backend().live_executables())


def test_sampler_cache_evicts_unreferenced_tasks():
    """Check eviction, because each executable holds memory mappings, of which a process has a limited number."""
    initial_count = count_executables_after_sampling(range(1, 21))
    assert count_executables_after_sampling(range(21, 31)) <= initial_count


def test_training_batch_is_function_of_seed_and_update_index():
    task = rl.tasks.adding(length=11)
    first_batch, second_batch, repeated_batch = sample_training_batches(task, [0, 1, 0], 4)
    (other_seed_batch,) = sample_training_batches(task, [0], 4, seed=1)
    assert (first_batch.inputs == repeated_batch.inputs).all()
    assert (first_batch.targets != second_batch.targets).all()
    assert (first_batch.targets != other_seed_batch.targets).all()
