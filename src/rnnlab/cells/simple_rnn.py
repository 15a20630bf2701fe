"""Simple recurrent networks, which have no gates: Elman's, the IRNN and Jordan's."""

from dataclasses import replace
from typing import Annotated, NamedTuple

import jax
from jax import Array
from msgspec import Meta

from rnnlab.activations import ACTIVATIONS, ActivationName
from rnnlab.cells.common import HiddenState, init_affine, init_dense, make_zeros
from rnnlab.config.builtin_factory import builtin_factory
from rnnlab.config.validation import HiddenSize, NonNegativeFloat
from rnnlab.initializers import InitializerName, Scheme
from rnnlab.nn.cell import Cell, record
from rnnlab.utils.pytrees import PyTree


class JordanState(NamedTuple):
    """The state of Jordan's network: the context s, a decaying sum of its outputs."""

    context: Array


@builtin_factory
def srn(
    hidden: HiddenSize = 64,
    *,
    activation: ActivationName = "tanh",
    init: InitializerName = "uniform",
    gain: float = 1.0,
) -> Cell:
    """Build Elman's simple recurrent network.

        h' = φ(A(x, h))

    x is the input, h the hidden state, φ the activation and A an affine map. A prime marks the next time step.

    Paper: Elman 1990.

    Args:
        hidden: The number of hidden units.
        activation: φ: "tanh", "sigmoid", "relu" or "linear".
        init: The initializer of the recurrent matrices: "uniform", "normal", "orthogonal" or "identity".
        gain: The factor that multiplies the initial recurrent matrices.

    Returns:
        A cell with the state `h` and the output h', both `[batch, hidden]`.

    Raises:
        InputError: If an argument has an invalid type or value.

    Examples:
        >>> import jax
        >>> import rnnlab as rl
        >>> cell = rl.cells.srn(4, activation="relu")
        >>> cell.init(jax.random.key(0), 3)
        {'affine': Linear(w=(float32[3,4], float32[4,4]), b=float32[4])}
    """
    scheme = Scheme(init, gain, gated=False)
    phi = ACTIVATIONS[activation]

    def init_params(key: Array, input_size: int) -> PyTree:
        return {"affine": init_affine(key, scheme, hidden, [input_size])}

    def init_state(params: PyTree, batch: int) -> HiddenState:
        return HiddenState(make_zeros(params, batch, hidden))

    def step(params: PyTree, state: HiddenState, x: Array) -> tuple[HiddenState, Array]:
        h = phi(params["affine"](x, state.h))
        return HiddenState(h), h

    return Cell(init_params, init_state, step, initialisation=scheme)


@builtin_factory
def irnn(hidden: HiddenSize = 64, *, gain: float = 1.0, input_scale: NonNegativeFloat = 0.001) -> Cell:
    """Build the IRNN: a ReLU network whose recurrent matrix is initialized to the identity.

        h' = ReLU(W_x x + W_h h + b)

    x is the input and h the hidden state. A prime marks the next time step. Initially W_h = gain · I, the bias
    b is 0, and W_x is normal with mean 0.

    Paper: Le, Jaitly and Hinton 2015.

    Args:
        hidden: The number of hidden units.
        gain: The factor that multiplies the initial W_h.
        input_scale: The standard deviation of the initial W_x.

    Returns:
        A cell with the state `h` and the output h', both `[batch, hidden]`.

    Raises:
        InputError: If an argument has an invalid type or value.

    Examples:
        >>> import jax
        >>> import rnnlab as rl
        >>> w_x, w_h = rl.cells.irnn(4).init(jax.random.key(0), 3)["affine"].w
        >>> w_h[0].tolist()
        [1.0, 0.0, 0.0, 0.0]
    """
    base_cell = srn(hidden, activation="relu", init="identity", gain=gain)

    def init_params(key: Array, input_size: int) -> PyTree:
        base_key, input_key = jax.random.split(key)
        affine = base_cell.init(base_key, input_size)["affine"]
        _, w_h = affine.w
        w_x = input_scale * jax.random.normal(input_key, (input_size, hidden))
        return {"affine": affine.replace(w=(w_x, w_h))}

    return replace(base_cell, init=init_params)


@builtin_factory
def jordan(
    hidden: HiddenSize = 64,
    *,
    outputs: HiddenSize | None = None,
    decay: Annotated[float, Meta(ge=0, le=1)] = 0.5,
    activation: ActivationName = "tanh",
    output_activation: ActivationName = "tanh",
) -> Cell:
    """Build Jordan's network, which feeds back a decaying sum of its outputs.

        h = φ(A(x, s))
        y = ψ(A(h))
        s' = α s + y

    x is the input, h the hidden layer, y the output and s the context. Each A is an affine map with its own
    weights, and a prime marks the next time step.

    Paper: Jordan 1986.

    Departure from the paper: y is the layer's output, not the prediction. The task's readout is applied to it.

    Args:
        hidden: The number of hidden units.
        outputs: The size of y and s. The default is `hidden`.
        decay: α, from 0 to 1.
        activation: φ: "tanh", "sigmoid", "relu" or "linear".
        output_activation: ψ, with the same choices as `activation`.

    Returns:
        A cell with the state `context` and the output y, both `[batch, outputs]`. It records h as `hidden`.

    Raises:
        InputError: If an argument has an invalid type or value.

    Examples:
        >>> import jax
        >>> import rnnlab as rl
        >>> cell = rl.cells.jordan(4, outputs=3)
        >>> cell.start(cell.init(jax.random.key(0), 3), 2).context.shape
        (2, 3)
    """
    output_size = hidden if outputs is None else outputs
    phi = ACTIVATIONS[activation]
    psi = ACTIVATIONS[output_activation]
    scheme = Scheme(gated=False)

    def init_params(key: Array, input_size: int) -> PyTree:
        hidden_key, output_key = jax.random.split(key)
        return {
            "hidden": init_affine(hidden_key, scheme, hidden, [input_size, output_size], recurrent_count=0),
            "output": init_dense(output_key, [hidden], output_size),
        }

    def init_state(params: PyTree, batch: int) -> JordanState:
        return JordanState(make_zeros(params, batch, output_size))

    def step(params: PyTree, state: JordanState, x: Array) -> tuple[JordanState, Array]:
        h = phi(params["hidden"](x, state.context))
        y = psi(params["output"](h))
        record(hidden=h)
        return JordanState(decay * state.context + y), y

    return Cell(init_params, init_state, step, initialisation=scheme)
