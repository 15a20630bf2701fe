"""Tests of the associative engine."""

import jax
import jax.numpy as jnp
import pytest

from rnnlab import InputError, engines
from tests.engines.helpers import assert_matches_scan


def test_associative_matches_scan_for_masked_rotation(sample_normal):
    def run_step(weight, state, step_input):
        real, imaginary = state
        x, mask = step_input
        new_real = weight[0] * real - weight[1] * imaginary + x @ weight
        new_imaginary = (weight[1] * real + weight[0] * imaginary) / (1 + x[:, :1] ** 2)
        new_state = (jnp.where(mask, new_real, real), jnp.where(mask, new_imaginary, imaginary))
        return new_state, jnp.tanh(new_real) * real

    step_inputs = (sample_normal(5, 3, 2), sample_normal(5, 3, 1) > 0)
    weight = sample_normal(2, 4) / 2
    state = (sample_normal(3, 4), sample_normal(3, 4))
    assert_matches_scan("associative", run_step, weight, state, step_inputs)


@pytest.mark.parametrize(
    ("primitive", "transform_state"),
    [("tanh", jnp.tanh), ("mul", lambda h: h * h), ("stop_gradient", jax.lax.stop_gradient)],
)
def test_associative_rejects_non_affine_step(primitive, transform_state, sample_normal):
    def run_step(h, x):
        return transform_state(h) + x, h

    with pytest.raises(InputError, match=f"associative.*'{primitive}' on the state"):
        engines.run_loop("associative", run_step, sample_normal(2, 3), sample_normal(4, 2, 3))


def test_associative_rejects_state_leaves_of_different_shapes(sample_normal):
    state = (sample_normal(2, 3), sample_normal(2, 1))
    with pytest.raises(InputError, match=r"one shape, got \[float32\[2, 3\], float32\[2, 1\]\]"):
        engines.run_loop("associative", lambda state, x: (state, x), state, sample_normal(4, 2, 3))
