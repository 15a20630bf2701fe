"""Tests of the counter languages."""

import jax

import rnnlab as rl


def test_anbn_jaxpr_contains_persisted_function_name():
    source = rl.tasks.anbn().source
    jaxpr = jax.make_jaxpr(lambda key: source.sample_batch(key, 0, 2, 0))(jax.random.key(0))
    assert "name=strings" in str(jaxpr)
