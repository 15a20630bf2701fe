"""Test helpers for the engines and the compiler: random arrays, small loops, and comparison with `lax.scan`."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rnnlab import activations, engines


@pytest.fixture
def sample_normal():
    """Return a function that samples a float32 array of a given shape. Every test gets the same random sequence."""
    rng = np.random.default_rng(0)
    return lambda *shape: rng.normal(size=shape).astype(np.float32)


def run_tanh_step(weight, h, x):
    h = activations.tanh(h @ weight + x)
    return h, h


def run_tanh_loop(engine, weight, xs):
    _, ys = engines.run_loop(engine, functools.partial(run_tanh_step, weight), jnp.zeros_like(xs[0]), xs)
    return ys


def assert_close_to_scale(actual, expected, tolerance=2e-5):
    """Assert that two pytrees have equal types, and errors within `tolerance` times each leaf's largest magnitude."""
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for actual_leaf, expected_leaf in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert actual_leaf.shape == expected_leaf.shape
        assert actual_leaf.dtype == expected_leaf.dtype
        if actual_leaf.dtype == jax.dtypes.float0:
            continue
        expected_values = np.asarray(expected_leaf, float)
        scale = max(np.abs(expected_values).max(), 1)
        np.testing.assert_allclose(
            np.asarray(actual_leaf, float), expected_values, rtol=0, atol=tolerance * scale, equal_nan=False
        )


def compute_weighted_sum(tree):
    """Sum all elements with a different coefficient for each position, so that permuted elements change gradients."""
    terms = [leaf.ravel() @ np.cos(np.arange(leaf.size, dtype="f")) for leaf in jax.tree.leaves(tree)]
    return jnp.stack(terms).sum()


def compute_gradients_and_results(engine, step, weights, state, step_inputs):
    def compute_loss(weights, state, step_inputs):
        results = engines.run_loop(engine, functools.partial(step, weights), state, step_inputs)
        return compute_weighted_sum(results), results

    return jax.jit(jax.grad(compute_loss, (0, 1, 2), has_aux=True, allow_int=True))(
        weights, state, step_inputs
    )


def assert_matches_scan(engine, step, weights, state, step_inputs):
    """Compare the results of a loop over `step(weights, state, step_input)`, and all gradients, with "scan"."""
    expected = compute_gradients_and_results("scan", step, weights, state, step_inputs)
    _, expected_results = expected
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(expected_results))
    assert_close_to_scale(compute_gradients_and_results(engine, step, weights, state, step_inputs), expected)


def lower_for_cuda(jitted_function, *args):
    return jitted_function.trace(*args).lower(lowering_platforms=("cuda",)).as_text()
