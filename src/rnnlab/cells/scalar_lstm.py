"""The sLSTM, the cell with a scalar memory from xLSTM."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rnnlab.activations import sigmoid, tanh
from rnnlab.cells.common import init_affine, make_zeros, mask_recurrent_matrix
from rnnlab.cells.lstm_core import LSTM_GATES
from rnnlab.config.builtin_factory import builtin_factory
from rnnlab.config.validation import HiddenSize
from rnnlab.initializers import ChronoHorizon, InitializerName, Scheme
from rnnlab.nn.cell import Cell, record
from rnnlab.utils.pytrees import PyTree


class ScalarLSTMState(NamedTuple):
    """The hidden state h, the cell state c, the normalizer n and the stabilizer m, all `[B, H]`."""

    h: Array
    c: Array
    n: Array
    m: Array


@builtin_factory
def slstm(
    hidden: HiddenSize = 64,
    *,
    heads: HiddenSize = 1,
    init: InitializerName = "uniform",
    gain: float = 1.0,
    forget_bias: float | None = None,
    chrono: ChronoHorizon | None = None,
) -> Cell:
    """Build an sLSTM, whose exponential input gate can overwrite the cell state.

        ĩ, f̃, g̃, õ = A(x, h)
        m' = max(ĩ, m + log σ(f̃)), or ĩ at the first step
        i = exp(ĩ - m')                     input gate
        f = exp(m + log σ(f̃) - m')          forget gate
        c' = f ⊙ c + i ⊙ tanh(g̃)
        n' = f ⊙ n + i
        h' = σ(õ) ⊙ c' / n'

    x is the input, h the hidden state, c the cell state and n the normalizer. The stabilizer m only prevents
    overflow. A is an affine map whose recurrent matrices are block-diagonal, σ is the logistic function and ⊙ the
    elementwise product. A tilde marks a preactivation, and a prime the next time step.

    Paper: Beck et al. 2024.

    Departure from the paper: this is only the cell, without the residual block of xLSTM.

    Args:
        hidden: The number of hidden units.
        heads: The number of diagonal blocks in each recurrent matrix.
        init: The initializer of the recurrent matrices: "uniform", "normal", "orthogonal" or "identity".
        gain: The factor that multiplies the initial recurrent matrices.
        forget_bias: The initial bias of the forget gate. It is 1 if neither this nor `chrono` is set.
        chrono: The longest expected dependency in time steps, for chrono initialization of the gate biases.

    Returns:
        A cell with the state `(h, c, n, m)` and the output h', all `[batch, hidden]`. It records `candidate`,
        `output`, i / n' as `input` and f ⊙ n / n' as `forget`. The last two are the weights of the candidate
        and of c / n in c' / n', and sum to 1.

    Raises:
        InputError: If an argument has an invalid type or value, or if both `forget_bias` and `chrono` are set.

    Examples:
        >>> import jax
        >>> import rnnlab as rl
        >>> cell = rl.cells.slstm(4, heads=2)
        >>> rl.count_params(cell, cell.init(jax.random.key(0), 3))  # the mask removes 32 of 128
        96
    """
    scheme = Scheme(init, gain, forget_bias, chrono)
    head_indices = (np.arange(hidden) * heads // hidden).astype(np.int32)

    def mask_params(params: PyTree) -> PyTree:
        if heads == 1:
            return params
        is_same_head = jnp.equal(head_indices[:, None], head_indices)
        return {"gates": mask_recurrent_matrix(params["gates"], is_same_head)}

    def count_masked_weights(params: PyTree) -> int:
        head_sizes = np.bincount(head_indices)
        return len(LSTM_GATES) * (hidden**2 - int(np.square(head_sizes).sum()))

    def init_params(key: Array, input_size: int) -> PyTree:
        return mask_params({"gates": init_affine(key, scheme, hidden, [input_size], gates=LSTM_GATES)})

    def init_state(params: PyTree, batch: int) -> ScalarLSTMState:
        return ScalarLSTMState(*(make_zeros(params, batch, hidden) for _ in ScalarLSTMState._fields))

    def step(weights: PyTree, state: ScalarLSTMState, x: Array) -> tuple[ScalarLSTMState, Array]:
        i_tilde, f_tilde, g_tilde, o_tilde = weights["gates"](x, state.h)
        # n is 0 only before the first step.
        log_f = jnp.where(state.n > 0, state.m + jax.nn.log_sigmoid(f_tilde), -jnp.inf)
        m = jnp.maximum(i_tilde, log_f)
        i = jnp.exp(i_tilde - m)
        f = jnp.exp(log_f - m)
        g = tanh(g_tilde)
        o = sigmoid(o_tilde)
        c = f * state.c + i * g
        n = f * state.n + i
        h = o * c / n
        record(input=i / n, forget=f * state.n / n, candidate=g, output=o)
        return ScalarLSTMState(h, c, n, m), h

    return Cell(
        init_params,
        init_state,
        step,
        prepare=lambda params, xs, ts, key: (mask_params(params), xs),
        initialisation=scheme,
        unused=count_masked_weights,
    )
