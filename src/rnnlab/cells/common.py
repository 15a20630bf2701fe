"""Building blocks of the built-in cells.

Persisted names: the keys of a cell's `params`, the fields of `Linear` and the fields of a cell's state tuple
are keys of checkpoint.npz. They also determine the order of the pytree leaves, on which weight noise and
dropout depend. Do not rename or reorder them in any module of this package.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from rnnlab.initializers import Scheme, sample_uniform
from rnnlab.nn.linear import Linear
from rnnlab.utils.pytrees import PyTree, get_compute_dtype


class HiddenState(NamedTuple):
    """The state of a cell that carries only its `[B, H]` hidden vector."""

    h: Array


def init_affine(
    key: Array,
    scheme: Scheme,
    hidden_size: int,
    input_sizes: Sequence[int],
    recurrent_count: int = 1,
    gates: tuple[str, ...] | None = None,
) -> Linear:
    """Initialize an affine map of a recurrence, with `hidden_size` outputs for each gate.

    Args:
        key: A PRNG key.
        scheme: Initializes the recurrent matrices and the biases.
        hidden_size: The size n of each gate, and of each recurrent operand.
        input_sizes: The sizes of the leading, non-recurrent operands. Their matrices are U(-1/√n, 1/√n).
        recurrent_count: The number of recurrent operands, which follow the others.
        gates: The names of the gates, or None for a single output array with a zero bias.
    """
    gate_names = ("",) if gates is None else gates
    bias_key, *matrix_keys = jax.random.split(key, 1 + len(input_sizes) + recurrent_count)
    input_keys = matrix_keys[: len(input_sizes)]
    recurrent_keys = matrix_keys[len(input_sizes) :]
    matrices = []
    for input_key, input_size in zip(input_keys, input_sizes, strict=True):
        matrices.append(sample_uniform(input_key, (input_size, len(gate_names) * hidden_size), hidden_size))
    for recurrent_key in recurrent_keys:
        matrices.append(scheme.recurrent(recurrent_key, hidden_size, len(gate_names)))
    bias = scheme.biases(bias_key, hidden_size, gate_names)
    return Linear(tuple(matrices), bias, gates)


def init_dense(
    key: Array, input_sizes: Sequence[int], output_size: int, gates: tuple[str, ...] | None = None
) -> Linear:
    """Initialize a feed-forward affine map, with `output_size` outputs for each gate.

    Weights are uniform in ±√(3/fan_in), which preserves the variance of the input. Biases are 0.
    """
    column_count = output_size if gates is None else output_size * len(gates)
    fan_in = sum(input_sizes)
    stacked_matrices = 3**0.5 * sample_uniform(key, (fan_in, column_count), fan_in)
    row_offsets = list(itertools.accumulate(input_sizes[:-1]))
    return Linear(tuple(jnp.split(stacked_matrices, row_offsets)), jnp.zeros(column_count), gates)


def mask_recurrent_matrix(linear: Linear, mask: Array) -> Linear:
    """Zero the last matrix of `linear`, the recurrent one, in every gate where the `[H, H]` mask is false."""
    *input_matrices, recurrent_matrix = linear.matrices
    gate_count = recurrent_matrix.shape[1] // len(mask)
    masked_matrix = jnp.where(jnp.tile(mask, (1, gate_count)), recurrent_matrix, 0)
    return linear.replace(w=(*input_matrices, masked_matrix))


def make_zeros(params: PyTree, batch_size: int, feature_size: int) -> Array:
    """Return `[batch_size, feature_size]` zeros for an initial state, in the dtype of `params`."""
    return jnp.zeros((batch_size, feature_size), get_compute_dtype(params))


def make_time_counter(batch_size: int) -> Array:
    """Return a `[batch_size, 1]` integer counter that starts at 0.

    A cell keeps the counter in its state, so that it stays correct under chunking, padding and resets.
    """
    return jnp.zeros((batch_size, 1), jnp.int32)
