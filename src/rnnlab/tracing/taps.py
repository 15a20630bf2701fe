"""Gradients with respect to intermediate values of a computation.

A tap is an extra input of zeros that is added to an intermediate value. It leaves the value unchanged, and its
gradient equals the gradient with respect to that value. Passed to `lax.scan` as a sequence, a tap yields that
gradient for every time step.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array

from rnnlab.utils.pytrees import PyTree, get_inexact_leaves, replace_inexact_leaves


@jax.custom_jvp
def attach_tap(value: Array, tap: Array) -> Array:
    """Return `value + tap` for a `tap` of zeros, without reading the tap, so that XLA never allocates it."""
    return value


@attach_tap.defjvp
def _compute_tap_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    value, _ = primals
    value_tangent, tap_tangent = tangents
    return value, value_tangent + tap_tangent


def attach_taps(tree: PyTree, taps: Sequence[Array]) -> PyTree:
    """Attach one of `taps` to each inexact leaf of `tree`, in order."""
    leaves = [attach_tap(leaf, tap) for leaf, tap in zip(get_inexact_leaves(tree), taps, strict=True)]
    return replace_inexact_leaves(tree, leaves)


def make_taps(template: PyTree, leading_shape: tuple[int, ...] = ()) -> list[Array]:
    """Return a tap for each inexact leaf of `template`, a pytree of arrays or abstract values.

    Each tap has the dtype of its leaf and the shape `(*leading_shape, *leaf.shape)`.
    """
    return [jnp.zeros((*leading_shape, *leaf.shape), leaf.dtype) for leaf in get_inexact_leaves(template)]
