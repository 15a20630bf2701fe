"""The options that all layers share in one pass over a sequence, and the validation of its inputs."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jax.typing import ArrayLike

from rnnlab.config.settings import EngineName
from rnnlab.utils.errors import InputError

Lengths = ArrayLike | Sequence[int]


class UnrollOptions(struct.PyTreeNode):
    """The keyword arguments of `unroll`, with `lengths` folded into `mask`.

    `record` lists the recorded values to return for every time step. True returns all of them, and the states.
    """

    mask: Array | None = None
    resets: Array | None = None
    time: Array | int = 0
    key: Array | None = None
    dropout: Array | float | None = None
    window: int | None = struct.field(pytree_node=False, default=None)
    recompute: int | bool = struct.field(pytree_node=False, default=False)
    record: Sequence[str] | bool = struct.field(pytree_node=False, default=False)
    engine: EngineName = struct.field(pytree_node=False, default="auto")


def validate_sequences(xs: ArrayLike) -> Array:
    """Return `xs` as a non-empty `[T, B, D]` array or `[T, B]` integer array, or raise `InputError`."""
    xs = jnp.asarray(xs)
    is_token_sequence = xs.ndim == 2 and jnp.issubdtype(xs.dtype, jnp.integer)
    if xs.ndim != 3 and not is_token_sequence:
        raise InputError(f"xs must have shape [time, batch, features], got {xs.shape}.")
    if 0 in xs.shape[:2]:
        raise InputError(f"xs must have at least one time step and one example, got shape {xs.shape}.")
    return xs


def validate_time_step_flags(name: str, flags: ArrayLike | None, xs: Array) -> Array | None:
    """Return the argument called `name` as a boolean `[T, B]` array, or raise `InputError`."""
    if flags is None:
        return None
    flags = jnp.asarray(flags, bool)
    if flags.shape != xs.shape[:2]:
        raise InputError(f"{name} must have shape [time, batch] = {xs.shape[:2]}, got {flags.shape}.")
    return flags


def make_valid_mask(xs: Array, lengths: Lengths | None = None, mask: ArrayLike | None = None) -> Array | None:
    """Combine `lengths` and `mask` into one `[T, B]` mask that is false at padding; None if neither is given."""
    mask = validate_time_step_flags("mask", mask, xs)
    if lengths is None:
        return mask
    sequence_length, batch_size = xs.shape[:2]
    is_traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(lengths))
    length_array = jnp.asarray(lengths) if is_traced else np.asarray(lengths)
    if length_array.shape != (batch_size,):
        raise InputError(f"lengths must have shape [batch] = ({batch_size},), got {length_array.shape}.")
    if isinstance(length_array, np.ndarray):
        _validate_length_values(length_array, sequence_length)
    length_mask = jnp.arange(sequence_length)[:, None] < length_array.astype(np.int32)
    return length_mask if mask is None else length_mask & mask


def _validate_length_values(lengths: np.ndarray, sequence_length: int) -> None:
    if not 0 <= lengths.min() <= lengths.max() <= sequence_length:
        raise InputError(
            f"lengths must be from 0 to {sequence_length}, got values from {lengths.min()} to {lengths.max()}."
        )
    remainders = lengths % 1
    if remainders.any():
        raise InputError(f"lengths must be integers, got {lengths[remainders.argmax()]}.")
