"""Recurrent networks with a deep transition and, optionally, a deep output."""

import jax
from jax import Array

from rnnlab.activations import ACTIVATIONS, ActivationName
from rnnlab.cells.common import HiddenState, init_affine, init_dense, make_zeros
from rnnlab.config.builtin_factory import builtin_factory
from rnnlab.config.validation import HiddenSize
from rnnlab.initializers import InitializerName, Scheme
from rnnlab.nn.cell import Cell, record
from rnnlab.utils.pytrees import PyTree


@builtin_factory
def dt(
    hidden: HiddenSize = 64,
    *,
    activation: ActivationName = "tanh",
    init: InitializerName = "uniform",
    gain: float = 1.0,
) -> Cell:
    """Build the deep transition RNN, which has two layers between consecutive states.

        a = φ(A(x, h))
        h' = φ(A(a))

    x is the input, h the hidden state, a the intermediate layer and φ the activation. Each A is an affine map
    with its own weights, and a prime marks the next time step.

    Paper: Pascanu, Gulcehre, Cho and Bengio 2014, where it is DT. Their stacked RNN is `srn:layers=2`.

    Args:
        hidden: The size of h and a.
        activation: φ: "tanh", "sigmoid", "relu" or "linear".
        init: The initializer of the recurrent matrices: "uniform", "normal", "orthogonal" or "identity".
        gain: The factor that multiplies the initial recurrent matrices.

    Returns:
        A cell with the state `h` and the output h', both `[batch, hidden]`. It records a as `inner`.

    Raises:
        InputError: If an argument has an invalid type or value.

    Examples:
        >>> import jax
        >>> import rnnlab as rl
        >>> rl.cells.dt(4).init(jax.random.key(0), 3)["outer"]
        Linear(w=(float32[4,4],), b=float32[4])
    """
    scheme = Scheme(init, gain, gated=False)
    return _build_cell(hidden, activation, scheme, has_shortcuts=False, has_deep_output=False)


@builtin_factory
def dts(
    hidden: HiddenSize = 64,
    *,
    activation: ActivationName = "tanh",
    init: InitializerName = "uniform",
    gain: float = 1.0,
) -> Cell:
    """Build the deep transition RNN with shortcut connections.

        a = φ(A(x, h))
        h' = φ(A(x, a, h))

    x is the input, h the hidden state, a the intermediate layer and φ the activation. Each A is an affine map
    with its own weights, and a prime marks the next time step. The shortcuts from x and h to h' are learned
    matrices inside the nonlinearity.

    Paper: Pascanu, Gulcehre, Cho and Bengio 2014, where it is DT(S).

    Args:
        hidden: The size of h and a.
        activation: φ: "tanh", "sigmoid", "relu" or "linear".
        init: The initializer of the recurrent matrices: "uniform", "normal", "orthogonal" or "identity".
        gain: The factor that multiplies the initial recurrent matrices.

    Returns:
        A cell with the state `h` and the output h', both `[batch, hidden]`. It records a as `inner`.

    Raises:
        InputError: If an argument has an invalid type or value.

    Examples:
        >>> import jax
        >>> import rnnlab as rl
        >>> rl.cells.dts(4).init(jax.random.key(0), 3)["outer"]
        Linear(w=(float32[3,4], float32[4,4], float32[4,4]), b=float32[4])
    """
    scheme = Scheme(init, gain, gated=False)
    return _build_cell(hidden, activation, scheme, has_shortcuts=True, has_deep_output=False)


@builtin_factory
def dots(
    hidden: HiddenSize = 64,
    *,
    activation: ActivationName = "tanh",
    init: InitializerName = "uniform",
    gain: float = 1.0,
) -> Cell:
    """Build the deep transition RNN with shortcut connections and a deep output.

        y = φ(A(h'))

    h' is the new hidden state of `dts`, y the output, φ the activation and A an affine map.

    Paper: Pascanu, Gulcehre, Cho and Bengio 2014, where it is DOT(S).

    Args:
        hidden: The size of every layer.
        activation: φ: "tanh", "sigmoid", "relu" or "linear".
        init: The initializer of the recurrent matrices: "uniform", "normal", "orthogonal" or "identity".
        gain: The factor that multiplies the initial recurrent matrices.

    Returns:
        A cell with the state `h` and the output y, both `[batch, hidden]`. It records `inner`, as `dts` does.

    Raises:
        InputError: If an argument has an invalid type or value.

    Examples:
        >>> import jax
        >>> import rnnlab as rl
        >>> sorted(rl.cells.dots(4).init(jax.random.key(0), 3))
        ['inner', 'outer', 'output']
    """
    scheme = Scheme(init, gain, gated=False)
    return _build_cell(hidden, activation, scheme, has_shortcuts=True, has_deep_output=True)


def _build_cell(
    hidden_size: int,
    activation: ActivationName,
    scheme: Scheme,
    *,
    has_shortcuts: bool,
    has_deep_output: bool,
) -> Cell:
    phi = ACTIVATIONS[activation]

    def init_params(key: Array, input_size: int) -> PyTree:
        inner_key, outer_key, output_key = jax.random.split(key, 3)
        params = {"inner": init_affine(inner_key, scheme, hidden_size, [input_size])}
        if has_shortcuts:
            params["outer"] = init_affine(outer_key, scheme, hidden_size, [input_size], recurrent_count=2)
        else:
            params["outer"] = init_affine(outer_key, scheme, hidden_size, [])
        if has_deep_output:
            params["output"] = init_dense(output_key, [hidden_size], hidden_size)
        return params

    def init_state(params: PyTree, batch: int) -> HiddenState:
        return HiddenState(make_zeros(params, batch, hidden_size))

    def step(params: PyTree, state: HiddenState, x: Array) -> tuple[HiddenState, Array]:
        a = phi(params["inner"](x, state.h))
        outer_operands = (x, a, state.h) if has_shortcuts else (a,)
        h = phi(params["outer"](*outer_operands))
        record(inner=a)
        y = phi(params["output"](h)) if has_deep_output else h
        return HiddenState(h), y

    return Cell(init_params, init_state, step, initialisation=scheme)
