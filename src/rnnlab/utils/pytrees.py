"""Utility functions for array shapes, dtypes and pytree leaves."""

from collections.abc import Sequence
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from rnnlab.utils.errors import InputError

PyTree: TypeAlias = Any  # Python's type system cannot describe an arbitrary registered container.
ArrayT = TypeVar("ArrayT", Array, np.ndarray)


def is_inexact(leaf: object) -> bool:
    """Return whether `leaf` has a floating-point or complex dtype, and therefore a gradient."""
    return jnp.issubdtype(jnp.result_type(leaf), jnp.inexact)


def get_inexact_leaves(tree: PyTree) -> list[Array]:
    """Return the floating-point and complex leaves of `tree`, in flattening order."""
    return [leaf for leaf in jax.tree.leaves(tree) if is_inexact(leaf)]


def replace_inexact_leaves(tree: PyTree, new_leaves: Sequence[object]) -> PyTree:
    """Return `tree` with the leaves of `get_inexact_leaves(tree)` replaced by `new_leaves`."""
    replacements = iter(new_leaves)
    return jax.tree.map(lambda leaf: next(replacements) if is_inexact(leaf) else leaf, tree)


def count_tree_bytes(tree: PyTree) -> int:
    """Return the total size in bytes of a pytree of arrays or of `jax.ShapeDtypeStruct`s."""
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def get_compute_dtype(params: PyTree, default: DTypeLike = float) -> np.dtype:
    """Return the real dtype that the inexact arrays of `params` promote to, or `default` if there are none.

    A cell's inputs, state and outputs are cast to this dtype.
    """
    arrays = [leaf for leaf in jax.tree.leaves(params) if hasattr(leaf, "dtype") and is_inexact(leaf)]
    promoted_dtype = jnp.result_type(*arrays) if arrays else jnp.result_type(default)
    return jnp.finfo(promoted_dtype).dtype


def expand_trailing_axes(array: ArrayT, reference: Array | np.ndarray) -> ArrayT:
    """Append axes of size 1 to `array` so that it broadcasts against the leading axes of `reference`."""
    new_axis_count = reference.ndim - array.ndim
    return array.reshape(array.shape + (1,) * new_axis_count)


def select_rows(row_mask: Array, on_true: PyTree, on_false: PyTree) -> PyTree:
    """Select each batch row from `on_true` or `on_false` by a boolean `row_mask` of shape `[B]` or `[B, 1]`."""
    batch_size = row_mask.shape[0]

    def select_leaf(true_leaf: Array, false_leaf: Array) -> Array:
        if true_leaf.shape[:1] != (batch_size,):
            raise InputError(
                f"Each array of a state must have the batch ({batch_size}) as its first axis, "
                f"got shape {true_leaf.shape}."
            )
        mask_shape = (batch_size,) + (1,) * (true_leaf.ndim - 1)
        return jnp.where(row_mask.reshape(mask_shape), true_leaf, false_leaf)

    return jax.tree.map(select_leaf, on_true, on_false)


def make_abstract_key() -> jax.ShapeDtypeStruct:
    """Return the shape and dtype of a PRNG key, for `jax.eval_shape` and `jax.make_jaxpr`."""
    return jax.eval_shape(jax.random.key, 0)
