"""The gated recurrent unit, with the reset gate before or after the recurrent matrix."""

from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array

from rnnlab.activations import sigmoid, tanh
from rnnlab.cells.common import HiddenState, init_affine, make_zeros
from rnnlab.config.builtin_factory import builtin_factory
from rnnlab.config.validation import HiddenSize
from rnnlab.initializers import ChronoHorizon, InitializerName, Scheme, sample_uniform
from rnnlab.nn.cell import Cell, record
from rnnlab.nn.linear import Linear
from rnnlab.utils.pytrees import PyTree

GRU_GATES = ("reset", "forget")  # the column order of the weights


@builtin_factory
def gru(
    hidden: HiddenSize = 64,
    *,
    reset: Literal["before", "after"] = "before",
    init: InitializerName = "uniform",
    gain: float = 1.0,
    forget_bias: float | None = None,
    chrono: ChronoHorizon | None = None,
) -> Cell:
    """Build a gated recurrent unit (GRU), in Cho's form or in that of flax and torch.

        r = σ(A(x, h))                          reset gate
        z = σ(A(x, h))                          update gate
        g = tanh(W x + b + U (r ⊙ h))           candidate, with reset="before"
        g = tanh(W x + b + r ⊙ (U h + b_h))     candidate, with reset="after"
        h' = z ⊙ h + (1 - z) ⊙ g

    x is the input, h the hidden state, W and U are matrices, and b and b_h biases. Each A is an affine map with
    its own weights, σ is the logistic function and ⊙ the elementwise product. A prime marks the next time step.
    z retains the state, so it is initialized and recorded as the forget gate.

    Paper: Cho et al. 2014.

    Departure from the paper: `reset="after"` is the form of flax, torch and cuDNN. The two forms are different
    functions, and weights cannot be converted between them.

    Args:
        hidden: The number of hidden units.
        reset: Whether the reset gate is applied "before" or "after" U.
        init: The initializer of the recurrent matrices: "uniform", "normal", "orthogonal" or "identity".
        gain: The factor that multiplies the initial recurrent matrices.
        forget_bias: The initial bias of the forget gate. It is 1 if neither this nor `chrono` is set.
        chrono: The longest expected dependency in time steps, for chrono initialization of the gate biases.

    Returns:
        A cell with the state `h` and the output h', both `[batch, hidden]`. It records `reset`, `forget` and
        `candidate`.

    Raises:
        InputError: If an argument has an invalid type or value, or if both `forget_bias` and `chrono` are set.

    Examples:
        >>> import jax
        >>> import rnnlab as rl
        >>> cell = rl.cells.gru(4)
        >>> rl.count_params(cell, cell.init(jax.random.key(0), 3))
        96
    """
    scheme = Scheme(init, gain, forget_bias, chrono)

    def init_params(key: Array, input_size: int) -> PyTree:
        gates_key, w_key, u_key = jax.random.split(key, 3)
        b_h = jnp.zeros(hidden) if reset == "after" else None
        return {
            "gates": init_affine(gates_key, scheme, hidden, [input_size], gates=GRU_GATES),
            "candidate_x": Linear(sample_uniform(w_key, (input_size, hidden), hidden), jnp.zeros(hidden)),
            "candidate_h": Linear(scheme.recurrent(u_key, hidden), b_h),
        }

    def init_state(params: PyTree, batch: int) -> HiddenState:
        return HiddenState(make_zeros(params, batch, hidden))

    def step(params: PyTree, state: HiddenState, x: Array) -> tuple[HiddenState, Array]:
        r, z = map(sigmoid, params["gates"](x, state.h))
        input_term = params["candidate_x"](x)
        recurrent_map = params["candidate_h"]
        recurrent_term = r * recurrent_map(state.h) if reset == "after" else recurrent_map(r * state.h)
        g = tanh(input_term + recurrent_term)
        h = z * state.h + (1 - z) * g
        record(reset=r, forget=z, candidate=g)
        return HiddenState(h), h

    return Cell(init_params, init_state, step, initialisation=scheme)
