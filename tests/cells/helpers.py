"""Test helpers: models from specifications, random arrays that need no compilation, pytree comparison."""

import jax
import numpy as np

import rnnlab as rl
from rnnlab.models.specification import ModelSpec


def build_model(spec, hidden=4):
    return ModelSpec.parse(spec).replace_options({"hidden": hidden}).build_model()


def sample_like(template, seed=0, dtype=np.float64, scale=0.5):
    """Sample a pytree with the shapes of `template`. Biases are random too, because zeros can mask errors."""
    rng = np.random.default_rng(seed)
    return jax.tree.map(lambda leaf: (scale * rng.normal(size=leaf.shape)).astype(dtype), template)


def sample_params(model, input_size=3, seed=0, dtype=np.float64, scale=0.5):
    template = jax.eval_shape(lambda: model.init(jax.random.key(0), input_size))
    return sample_like(template, seed, dtype, scale)


def sample_inputs(*shape, seed=1, dtype=np.float64):
    return np.random.default_rng(seed).normal(size=shape).astype(dtype)


def make_rbg_key(seed=0):
    """Return a key of the RBG generator, which compiles several times faster than the default one."""
    return jax.random.key(seed, impl="unsafe_rbg")


def build_and_init(spec, hidden=4, input_size=3):
    """Return a model and the parameters from its own `init`, as NumPy arrays."""
    model = build_model(spec, hidden)
    params = jax.jit(model.init, static_argnums=1)(make_rbg_key(), input_size)
    return model, jax.device_get(params)


def compute_outputs(model, params, xs):
    _, ys = rl.unroll(model, params, xs, engine="scan")
    return np.asarray(ys)


def assert_close(actual, expected, tolerance=1e-10):
    """Assert that two pytrees have equal structures and shapes, and values within `tolerance`."""
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    leaf_pairs = zip(jax.tree.leaves_with_path(actual), jax.tree.leaves(expected), strict=True)
    for (path, actual_leaf), expected_leaf in leaf_pairs:
        assert np.shape(actual_leaf) == np.shape(expected_leaf)
        np.testing.assert_allclose(
            actual_leaf,
            expected_leaf,
            rtol=tolerance,
            atol=tolerance,
            equal_nan=False,
            err_msg=jax.tree_util.keystr(path),
        )
