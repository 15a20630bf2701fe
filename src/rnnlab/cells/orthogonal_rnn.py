"""The orthogonal RNN that is parametrized by a matrix exponential, expRNN."""

from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array

from rnnlab.cells.common import HiddenState, make_zeros
from rnnlab.config.builtin_factory import builtin_factory
from rnnlab.config.validation import HiddenSize
from rnnlab.initializers import sample_uniform
from rnnlab.nn.cell import Cell
from rnnlab.nn.linear import Linear
from rnnlab.utils.pytrees import PyTree

SKEW_SCALE = 0.1  # S = SKEW_SCALE * params["skew"]

# With these values, the truncation error of `expm` is below 1e-11 for matrices with a norm up to 100.
TAYLOR_TERM_COUNT = 8
SQUARING_COUNT = 10


@builtin_factory
def exprnn(hidden: HiddenSize = 64, *, init: Literal["henaff", "cayley"] = "henaff") -> Cell:
    """Build an expRNN, whose recurrent matrix stays orthogonal during training.

        W_h = expm(S - Sᵀ)
        a = W_x x + W_h h
        h' = sign(a) ReLU(|a| + b)      modReLU

    x is the input, h the hidden state, W_x a matrix and b a threshold vector. S is strictly upper triangular and
    expm is the matrix exponential. A prime marks the next time step. Initially S has one angle for each 2 × 2
    block on the diagonal, and is 0 elsewhere.

    Paper: Lezcano-Casado and Martínez-Rubio 2019.

    Departure from the paper: the stored parameter is 10 S. Under Adam or RMSprop, S then learns at a tenth of
    the rate of the other weights, as in the authors' copy task.

    Args:
        hidden: The number of hidden units.
        init: The distribution of the angles: "henaff" is U(-π, π), and "cayley" is -tan(u) with u ~ U(0, π/4).

    Returns:
        A cell with the state `h` and the output h', both `[batch, hidden]`.

    Raises:
        InputError: If an argument has an invalid type or value.

    Examples:
        >>> import jax
        >>> import rnnlab as rl
        >>> cell = rl.cells.exprnn(4)
        >>> rl.count_params(cell, cell.init(jax.random.key(0), 3))  # 12 in W_x, 6 in S and 4 in b
        22
    """

    def init_params(key: Array, input_size: int) -> PyTree:
        input_key, angle_key, threshold_key = jax.random.split(key, 3)
        u = jax.random.uniform(angle_key, (hidden // 2,))
        angles = jnp.pi * (2 * u - 1) if init == "henaff" else -jnp.tan(jnp.pi / 4 * u)
        row_indices = 2 * jnp.arange(hidden // 2)
        return {
            "input": sample_uniform(input_key, (input_size, hidden), hidden),
            "skew": jnp.zeros((hidden, hidden)).at[row_indices, row_indices + 1].set(angles / SKEW_SCALE),
            "threshold": jax.random.uniform(threshold_key, (hidden,), minval=-0.01, maxval=0.01),
        }

    def init_state(params: PyTree, batch: int) -> HiddenState:
        return HiddenState(make_zeros(params, batch, hidden))

    def prepare_weights(params: PyTree, xs: Array, ts: Array, key: Array | None) -> tuple[PyTree, Array]:
        s = SKEW_SCALE * jnp.triu(params["skew"], 1)
        w_h = expm(s - s.T)
        weights = {"affine": Linear((params["input"], w_h)), "threshold": params["threshold"]}
        return weights, xs

    def step(weights: PyTree, state: HiddenState, x: Array) -> tuple[HiddenState, Array]:
        a = weights["affine"](x, state.h)
        b = weights["threshold"]
        # Zero inputs keep a at 0, where this form of modReLU has the derivative 1 instead of sign(0)² = 0.
        h = jnp.where(jnp.abs(a) + b > 0, a + jnp.sign(a) * b, 0)
        return HiddenState(h), h

    return Cell(
        init_params,
        init_state,
        step,
        prepare=prepare_weights,
        initialisation=init,
        unused=lambda params: hidden * (hidden + 1) // 2,  # the diagonal and lower triangle of "skew"
    )


def expm(matrix: Array) -> Array:
    """Compute the matrix exponential by scaling and squaring a Taylor series.

    It uses only matrix products, because batched LAPACK solves can deadlock XLA's thread pool. The loops carry
    expm(·) - I, so that squaring does not double the rounding error.
    """
    scaled_matrix = matrix / 2**SQUARING_COUNT

    def apply_horner_step(expm1: Array, order: Array) -> tuple[Array, None]:
        return (scaled_matrix + jnp.matmul(scaled_matrix, expm1, precision="highest")) / order, None

    def apply_squaring(expm1: Array, _: None) -> tuple[Array, None]:
        return 2 * expm1 + jnp.matmul(expm1, expm1, precision="highest"), None

    expm1 = jnp.zeros_like(matrix)
    orders = jnp.arange(TAYLOR_TERM_COUNT, 0, -1, dtype=matrix.dtype)
    expm1, _ = jax.lax.scan(apply_horner_step, expm1, orders)
    expm1, _ = jax.lax.scan(apply_squaring, expm1, length=SQUARING_COUNT)
    return jnp.eye(len(matrix), dtype=matrix.dtype) + expm1
