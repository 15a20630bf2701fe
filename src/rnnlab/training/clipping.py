"""Global gradient norms, and clipping by them, without overflow."""

import jax
import jax.numpy as jnp
import optax
from jax import Array

from rnnlab.utils.pytrees import PyTree

# Bounds of the scale factor, within which its reciprocal is also a normal float32.
MIN_SCALE = 1e-30
MAX_SCALE = 1e30


def compute_global_norm(tree: PyTree) -> Array:
    """Return the Euclidean norm over all leaves of `tree`."""
    scale, scaled_norm = _compute_scaled_norm(tree)
    return scale * scaled_norm


def clip_by_global_norm(max_norm: Array | float) -> optax.GradientTransformation:
    """Clip updates to a global norm of `max_norm`, or not at all if it is 0.

    `optax.clip_by_global_norm` overflows on a gradient of 1e20 and returns zeros.
    """

    def clip_updates(updates: PyTree, params: PyTree) -> PyTree:
        scale, scaled_norm = _compute_scaled_norm(updates)
        should_clip = (max_norm > 0) & (scale * scaled_norm > max_norm)

        def clip_leaf(leaf: Array) -> Array:
            return jnp.where(should_clip, leaf / scale * (max_norm / scaled_norm), leaf)

        return jax.tree.map(clip_leaf, updates)

    return optax.stateless(clip_updates)


def _compute_scaled_norm(tree: PyTree) -> tuple[Array, Array]:
    """Return `(scale, norm / scale)`. Squares overflow from 1e19, so the scale is the largest magnitude."""
    magnitudes = [jnp.abs(leaf) for leaf in jax.tree.leaves(tree) if leaf.size]
    if not magnitudes:
        magnitudes = [jnp.zeros(())]
    max_magnitude = jnp.stack([leaf.max() for leaf in magnitudes]).max()
    scale = jnp.clip(max_magnitude, MIN_SCALE, MAX_SCALE)
    return scale, jnp.sqrt(sum(jnp.square(leaf / scale).sum() for leaf in magnitudes))
