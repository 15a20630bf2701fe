"""Tests of the CPU kernels' elementwise functions against float64 references."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

from rnnlab import activations, engines

ULP = 2.0**-23
MAGNITUDES = np.concatenate([np.geomspace(1e-30, 3e38, 2000), np.linspace(0, 89, 4000)])
SPECIAL_VALUES = [np.nan, np.inf, -np.inf, 0, 1, -1, 200, -200]
INPUTS = np.concatenate([MAGNITUDES, -MAGNITUDES, SPECIAL_VALUES]).astype(np.float32)

# name -> (JAX function, NumPy reference)
FUNCTIONS = {
    "exp": (jnp.exp, np.exp),
    "expm1": (jnp.expm1, np.expm1),
    "log": (jnp.log, np.log),
    "log1p": (jnp.log1p, np.log1p),
    "tanh": (jnp.tanh, np.tanh),
    "logistic": (jax.nn.sigmoid, special.expit),
    "sigmoid": (activations.sigmoid, special.expit),
    "softplus": (jax.nn.softplus, lambda x: np.logaddexp(x, 0)),
    "rsqrt": (jax.lax.rsqrt, lambda x: 1 / np.sqrt(x)),
    "relu": (jax.nn.relu, lambda x: np.maximum(x, 0)),
    "min": (lambda x: jnp.minimum(2, x), lambda x: np.minimum(2, x)),
    "clamp": (lambda x: jax.lax.clamp(-1.0, x, 2.0), lambda x: np.clip(x, -1, 2)),
    "sign": (jnp.sign, np.sign),
    "floor": (jnp.floor, np.floor),
    "ceil": (jnp.ceil, np.ceil),
    "rem": (lambda x: jax.lax.rem(x, 3.0), lambda x: np.fmod(x, 3)),
    "is_finite": (lambda x: jnp.isfinite(x) & ~(x <= -1) & (x >= -2), lambda x: np.isfinite(x) & (x > -1)),
}


def apply_function_in_loop(engine, function, inputs):
    """Apply `function` to the vector `inputs` in a loop with one time step and one example."""
    _, outputs = engines.run_loop(engine, lambda state, x: (state, function(x)), (), inputs[None, None])
    return outputs


@pytest.fixture(scope="module")
def fused_results():
    """Evaluate all `FUNCTIONS` in one kernel."""
    return apply_function_in_loop(
        "fused", lambda x: {name: function(x) for name, (function, _) in FUNCTIONS.items()}, INPUTS
    )


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function_is_within_three_ulp_and_propagates_nan_and_inf(name, fused_results):
    _, reference = FUNCTIONS[name]
    with np.errstate(all="ignore"):
        expected = reference(INPUTS.astype(float))
        expected = np.where(np.isinf(expected.astype(np.float32)), np.inf * expected, expected)
    np.testing.assert_allclose(fused_results[name][0, 0], expected, rtol=3 * ULP, atol=2e-38)


@pytest.mark.parametrize("engine", ["scan", "fused"])
@pytest.mark.parametrize(
    ("activation", "scale"), [(activations.tanh, 1), (activations.sigmoid, 2)], ids=["tanh", "sigmoid"]
)
def test_activation_derivative_is_accurate_in_saturation(engine, activation, scale):
    x = np.linspace(-43, 43, 861, dtype=np.float32)
    expected = np.cosh(x.astype(float)) ** -2 / scale**2
    actual = jax.grad(lambda inputs: apply_function_in_loop(engine, activation, inputs).sum())(scale * x)
    np.testing.assert_allclose(actual, expected, rtol=6 * ULP)


def test_denormals_are_flushed_only_inside_kernel():
    assert not apply_function_in_loop("fused", lambda x: x * x, np.float32([1e-20])).any()
    assert np.float32(1e-20) * np.float32(1e-20) > 0
