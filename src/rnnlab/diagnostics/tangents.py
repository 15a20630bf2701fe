"""A layer's state as one real vector, and vector-Jacobian products of a step in those coordinates."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from rnnlab.tracing.program import StepFunction
from rnnlab.utils.pytrees import PyTree, get_inexact_leaves, replace_inexact_leaves


def count_state_elements(state: PyTree, leading_axis_count: int = 1) -> int:
    """Count the real elements in the state of one example and time step. A complex element counts twice."""
    count = 0
    for leaf in get_inexact_leaves(state):
        count += math.prod(leaf.shape[leading_axis_count:]) * (2 if jnp.iscomplexobj(leaf) else 1)
    return count


def _flatten_state(state: PyTree) -> Array:
    """Return the inexact leaves of `state` as one real `[B, N]` array."""
    real_leaves = []
    for leaf in get_inexact_leaves(state):
        real_leaves.extend([leaf.real, leaf.imag] if jnp.iscomplexobj(leaf) else [leaf])
    return jnp.concatenate([leaf.reshape(len(leaf), -1) for leaf in real_leaves], axis=1)


def _unflatten_state(template: PyTree, vectors: Array) -> PyTree:
    leaves = []
    offset = 0
    for template_leaf in get_inexact_leaves(template):
        element_count = count_state_elements(template_leaf)
        leaf = vectors[:, offset : offset + element_count]
        offset += element_count
        if jnp.iscomplexobj(template_leaf):
            leaf = jax.lax.complex(*jnp.split(leaf, 2, axis=1))
        leaves.append(leaf.reshape(template_leaf.shape))
    return replace_inexact_leaves(template, leaves)


def pull_back_directions(step: StepFunction, state: PyTree, step_input: PyTree, directions: Array) -> Array:
    """Multiply `directions` `[K, B, N]` by each example's Jacobian d(next state)/d(state)."""

    def run_step_on_vectors(vectors: Array) -> Array:
        next_state, _ = step(_unflatten_state(state, vectors), step_input)
        return _flatten_state(next_state)

    state_vectors = _flatten_state(state)
    _, pullback = jax.vjp(run_step_on_vectors, state_vectors)
    (mapped_directions,) = jax.vmap(pullback)(directions.astype(state_vectors.dtype))
    return mapped_directions
