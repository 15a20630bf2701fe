"""Tests of the elementwise functions that the Mosaic back end builds from simpler ones."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rnnlab.compiler.mosaic.elementwise_ops import IMPLEMENTATIONS, round_to_tf32


@pytest.mark.parametrize(
    "primitive", ["log1p", "expm1", "sqrt", "floor", "ceil", "sign", "logistic", "is_finite"]
)
def test_composite_implementation_matches_xla(primitive):
    magnitudes = np.float32([0, 1e-30, 1e-7, 1e-3, 0.5, 0.99, 1, 1.5, 2.5, 20, 80, 1e30, np.inf, np.nan])
    x = jnp.concatenate([magnitudes, -magnitudes])
    np.testing.assert_allclose(IMPLEMENTATIONS[primitive](x), getattr(jax.lax, primitive)(x), rtol=1e-6)


def test_round_to_tf32_matches_reduce_precision(sample_normal):
    finite_values = sample_normal(999) * 10.0 ** np.linspace(-30, 30, 999, dtype="f")
    gpu_nan = np.int32([2**31 - 1]).view("f")
    x = np.concatenate([finite_values, gpu_nan, [np.inf, 0]], dtype="f")
    np.testing.assert_array_equal(round_to_tf32(x), jax.lax.reduce_precision(x, 8, 10))
