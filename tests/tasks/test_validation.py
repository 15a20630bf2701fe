"""Tests of `rnnlab.tasks.check`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rnnlab as rl


def build_custom_task(transform_batch=lambda batch: batch, **overrides):
    def sample_batch(key, batch_size):
        inputs = jax.random.normal(key, (5, batch_size, 2))
        return transform_batch(rl.Batch(inputs, inputs[0, :, :1]))

    fields = {"sample": sample_batch, "head": rl.heads.regression(), "baseline": 1.0}
    return rl.Task(**(fields | overrides))


def test_check_accepts_valid_task_with_disjoint_splits():
    task = build_custom_task()
    rl.tasks.check(task)
    valid_batch = next(task.source.split("valid"))
    test_batch = next(task.source.split("test"))
    assert not np.isin(valid_batch.targets, test_batch.targets).any()


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (None, "must be an rnnlab.Task"),
        (build_custom_task(sample=3), "sample must be a function"),
        (build_custom_task(head="mse"), "head must be a Head"),
        (build_custom_task(baseline=None), "baseline must be a finite number"),
        (build_custom_task(target_at="step"), "Did you mean 'steps'"),
        (build_custom_task(solved=0.01), "solved must be a function of a Score"),
        (build_custom_task(defaults={"hiden": 3}), "Did you mean 'hidden'"),
        (build_custom_task(sample=lambda key: None), "raised TypeError"),
    ],
)
def test_check_rejects_invalid_field(task, message):
    with pytest.raises(rl.InputError, match=message):
        rl.tasks.check(task)


@pytest.mark.parametrize(
    ("transform_batch", "message"),
    [
        (lambda batch: np.asarray(batch.inputs), "must use jax.numpy"),
        (lambda batch: (batch.inputs, batch.targets), "must return rnnlab.Batch.*got tuple"),
        (lambda batch: batch.replace(targets=[batch.targets]), "of arrays, got .*targets=list"),
        (lambda batch: batch.replace(inputs=batch.inputs.swapaxes(0, 1)), r"time-major.*\[7, 5, 2\]"),
        (lambda batch: batch.replace(inputs=batch.inputs[..., 0]), "symbols=None"),
        (lambda batch: batch.replace(targets=batch.targets[:, 0]), r"shape \[7, 1\], got \[7\]"),
        (lambda batch: batch.replace(targets=batch.inputs[..., :1]), 'target_at="end"'),
        (lambda batch: batch.replace(scored=batch.targets > 0), r"scored must be .* got bool\[7, 1\]"),
        (
            lambda batch: batch.replace(lengths=jnp.full(len(batch.targets), 6)),
            r"lengths must be from 0 to the sequence length \(5\)",
        ),
        (lambda batch: batch.replace(targets=batch.targets * jnp.nan), "targets contains NaN or infinity"),
    ],
)
def test_check_rejects_invalid_batch(transform_batch, message):
    with pytest.raises(rl.InputError, match=message):
        rl.tasks.check(build_custom_task(transform_batch))


def test_check_rejects_out_of_range_class():
    def set_invalid_class(batch):
        return batch.replace(targets=jnp.full(len(batch.targets), 2))

    with pytest.raises(rl.InputError, match="from 0 to 1, got 2"):
        rl.tasks.check(build_custom_task(set_invalid_class, head=rl.heads.categorical(2)))
