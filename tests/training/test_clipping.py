"""Clipping by global norm over the full range of float32."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from hypothesis import given, strategies as st

from rnnlab.training.clipping import clip_by_global_norm


@jax.jit
def clip_gradient(gradient, max_norm):
    clipped_gradient, _ = clip_by_global_norm(max_norm).update(gradient, optax.EmptyState())
    return clipped_gradient


def test_clipping_scales_a_gradient_of_1e20_to_unit_norm():
    np.testing.assert_allclose(clip_gradient(jnp.array([1e20, 1, 1]), 1.0), [1, 1e-20, 1e-20], rtol=1e-6)


@given(st.integers(0, 2**31), st.integers(-25, 38), st.sampled_from([0.0, 0.01, 1.0, 100.0]))
def test_clipping_matches_float64_reference(seed, exponent, max_norm):
    gradient = (np.random.default_rng(seed).uniform(-3, 3, 5) * 10.0**exponent).astype(np.float32)
    expected = gradient.astype(np.float64)
    if max_norm > 0:
        expected *= min(1, max_norm / np.linalg.norm(expected))
    clipped_gradient = clip_gradient({"a": gradient[:2], "b": gradient[2:]}, max_norm)
    np.testing.assert_allclose(
        np.concatenate([clipped_gradient["a"], clipped_gradient["b"]]), expected, rtol=1e-5
    )


def test_clipping_preserves_a_zero_gradient():
    assert not clip_gradient(jnp.zeros(3), 1.0).any()
