"""Activation functions whose derivatives stay accurate in saturation.

JAX computes these derivatives from the output, so in float32 tanh′(a) is exactly 0 for a ≥ 8 and σ′(a) for
a ≥ 17. A gradient plot would show that as a disconnected path. The functions here compute the derivative from
the input instead.
"""

from collections.abc import Callable
from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array

__all__ = ["sigmoid", "tanh"]

ActivationName = Literal["tanh", "sigmoid", "relu", "linear"]
Activation = Callable[[Array], Array]


def _compute_sigmoid_and_derivative(a: Array) -> tuple[Array, Array]:
    # Not -abs(a): the derivative of abs at 0 would make second derivatives wrong there.
    exponential = jnp.exp(jnp.where(a < 0, a, -a))
    sigmoid_of_abs = 1 / (1 + exponential)
    value = jnp.where(a < 0, exponential * sigmoid_of_abs, sigmoid_of_abs)
    derivative = exponential * sigmoid_of_abs * sigmoid_of_abs
    return value, derivative


# Do not rename `sigmoid`, `tanh` or their JVP rules. A printed jaxpr contains these names, and its hash is part
# of the run id of a custom cell. The diagnostics also identify gates by the name `sigmoid`.
@jax.custom_jvp
def sigmoid(a: Array) -> Array:
    """Compute the logistic function σ(a) = 1 / (1 + exp(-a)), with an accurate derivative in saturation.

    In float32 the derivative is accurate for |a| up to about 87. That of `jax.nn.sigmoid` is 0 for a ≥ 17.

    Args:
        a: An array of any shape.

    Returns:
        An array of the same shape, with values in [0, 1].

    Examples:
        >>> import jax
        >>> import rnnlab as rl
        >>> print(f"{jax.grad(rl.activations.sigmoid)(20.0):.1e}")
        2.1e-09
    """
    value, _ = _compute_sigmoid_and_derivative(a)
    return value


@sigmoid.defjvp
def _sigmoid_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    value, derivative = _compute_sigmoid_and_derivative(primals[0])
    return value, derivative * tangents[0]


@jax.custom_jvp
def tanh(a: Array) -> Array:
    """Compute the hyperbolic tangent, with an accurate derivative in saturation.

    In float32 the derivative, tanh′(a) = 4 σ′(2a) with σ the logistic function, is accurate for |a| up to
    about 43. That of `jnp.tanh` is 0 for |a| ≥ 8.

    Args:
        a: An array of any shape.

    Returns:
        An array of the same shape, with values in [-1, 1].

    Examples:
        >>> import jax
        >>> import rnnlab as rl
        >>> print(f"{jax.grad(rl.activations.tanh)(10.0):.1e}")
        8.2e-09
    """
    return jnp.tanh(a)


@tanh.defjvp
def _tanh_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    value = tanh(primals[0])
    _, sigmoid_derivative = _compute_sigmoid_and_derivative(2 * primals[0])
    return value, 4 * sigmoid_derivative * tangents[0]


def identity(a: Array) -> Array:
    """Return `a` unchanged."""
    return a


ACTIVATIONS: dict[ActivationName, Activation] = {
    "tanh": tanh,
    "sigmoid": sigmoid,
    "relu": jax.nn.relu,
    "linear": identity,
}
