"""Long expressive memory."""

from typing import Annotated, NamedTuple

import jax
from jax import Array
from msgspec import Meta

from rnnlab.activations import sigmoid, tanh
from rnnlab.cells.common import init_affine, make_zeros
from rnnlab.config.builtin_factory import builtin_factory
from rnnlab.config.validation import HiddenSize
from rnnlab.initializers import InitializerName, LazyLabel, Scheme
from rnnlab.nn.cell import Cell, record
from rnnlab.utils.pytrees import PyTree

LEM_GATES = ("z_step", "y_step", "candidate")  # the column order of the weights that read y


class LEMState(NamedTuple):
    """The two state vectors y and z, both `[B, H]`."""

    y: Array
    z: Array


@builtin_factory
def lem(
    hidden: HiddenSize = 64,
    *,
    dt: Annotated[float, Meta(ge=1e-9, le=2)] = 0.25,
    init: InitializerName = "uniform",
    gain: float = 1.0,
) -> Cell:
    """Build a long expressive memory (LEM) cell, which has two states with learned step sizes.

        a = Δt σ(A(x, y))
        b = Δt σ(A(x, y))
        z' = (1 - a) ⊙ z + a ⊙ tanh(A(x, y))
        y' = (1 - b) ⊙ y + b ⊙ tanh(A(x, z'))

    x is the input, z and y are the states, and a and b their step sizes. Each A is an affine map with its own
    weights, σ is the logistic function and ⊙ the elementwise product. A prime marks the next time step.

    Paper: Rusch, Mishra, Erichson and Mahoney 2022.

    Departure from the paper: the initial biases are 0, whereas the authors sample them like the weights.

    Args:
        hidden: The size of y and z.
        dt: Δt, from 1e-9 to 2. A smaller value gives a longer memory.
        init: The initializer of the recurrent matrices: "uniform", "normal", "orthogonal" or "identity".
        gain: The factor that multiplies the initial recurrent matrices.

    Returns:
        A cell with the state `(y, z)` and the output y', all `[batch, hidden]`. It records 1 - a as `forget`
        and 1 - b as `y_forget`.

    Raises:
        InputError: If an argument has an invalid type or value.

    Examples:
        >>> import jax
        >>> import rnnlab as rl
        >>> cell = rl.cells.lem(4, dt=0.1)
        >>> rl.count_params(cell, cell.init(jax.random.key(0), 3))  # as many as an LSTM
        128
    """
    scheme = Scheme(init, gain, gated=False)

    def init_params(key: Array, input_size: int) -> PyTree:
        y_key, z_key = jax.random.split(key)
        return {
            "from_y": init_affine(y_key, scheme, hidden, [input_size], gates=LEM_GATES),
            "from_z": init_affine(z_key, scheme, hidden, [input_size]),
        }

    def init_state(params: PyTree, batch: int) -> LEMState:
        return LEMState(make_zeros(params, batch, hidden), make_zeros(params, batch, hidden))

    def step(params: PyTree, state: LEMState, x: Array) -> tuple[LEMState, Array]:
        a_preactivation, b_preactivation, z_preactivation = params["from_y"](x, state.y)
        a = dt * sigmoid(a_preactivation)
        b = dt * sigmoid(b_preactivation)
        z = (1 - a) * state.z + a * tanh(z_preactivation)
        y = (1 - b) * state.y + b * tanh(params["from_z"](x, z))
        record(forget=1 - a, y_forget=1 - b)
        return LEMState(y, z), y

    return Cell(init_params, init_state, step, initialisation=LazyLabel("Δt {:g}, {}", dt, scheme))
