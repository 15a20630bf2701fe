"""Stateless shuffling for the compiled training loop: each index is a pure function of its position."""

import jax
import jax.numpy as jnp
from jax import Array

ROUND_COUNT = 16  # two adjacent positions remain adjacent with probability 2**-ROUND_COUNT


def hash_with_salt(salt: Array, value: Array) -> Array:
    """Hash `salt` and `value` element-wise to uint32, with the finalizer of MurmurHash3."""
    x = salt + value.astype(jnp.uint32) * jnp.uint32(0x9E3779B9)
    x = (x ^ (x >> 16)) * jnp.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * jnp.uint32(0xC2B2AE35)
    return x ^ (x >> 16)


def derive_salt(key: Array) -> Array:
    """Derive a uint32 scalar from a PRNG key."""
    return jax.random.bits(key, dtype=jnp.uint32)


def compute_shuffled_indices(salt: Array, positions: Array, size: int) -> Array:
    """Index an infinite concatenation of random permutations of `range(size)`, without materializing any.

    Position `p` is element `p % size` of the permutation of epoch `p // size`. The algorithm is the
    swap-or-not shuffle (Hoang, Morris and Rogaway 2012), which supports any `size`.
    """
    epoch_salts = hash_with_salt(salt, positions // size)

    def apply_round(round_index: Array, indices: Array) -> Array:
        round_salts = hash_with_salt(epoch_salts, round_index)
        swapped_indices = (round_salts % size + size - indices) % size
        should_swap = hash_with_salt(round_salts, jnp.maximum(indices, swapped_indices)) & 1
        return jnp.where(should_swap, swapped_indices, indices)

    initial_indices = (positions % size).astype(jnp.uint32)
    return jax.lax.fori_loop(0, ROUND_COUNT, apply_round, initial_indices).astype(jnp.int32)
