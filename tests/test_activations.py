"""The custom derivatives of the activation functions."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rnnlab import activations


@pytest.mark.parametrize(
    ("function", "reference_function"), [(activations.tanh, jnp.tanh), (activations.sigmoid, jax.nn.sigmoid)]
)
def test_first_three_derivatives_equal_jax(function, reference_function):
    xs = jnp.array([-2.0, -0.5, 0.0, 0.5, 2.0])
    for _ in range(3):
        function = jax.grad(function)
        reference_function = jax.grad(reference_function)
        expected = jax.jit(jax.vmap(reference_function))(xs)
        np.testing.assert_allclose(jax.jit(jax.vmap(function))(xs), expected, atol=2e-6)
