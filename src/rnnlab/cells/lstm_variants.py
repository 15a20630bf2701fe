"""Published LSTM variants, expressed as options of `lstm`."""

from dataclasses import replace
from typing import Literal, TypedDict

import jax
import jax.numpy as jnp
from jax import Array

from rnnlab.cells.long_short_term_memory import lstm
from rnnlab.cells.lstm_core import BlockSize, GateRecurrence, LSTMActivationName
from rnnlab.config.builtin_factory import builtin_factory
from rnnlab.config.validation import HiddenSize, LayerCount, NonNegativeFloat
from rnnlab.initializers import ChronoHorizon, InitializerName, LazyLabel
from rnnlab.nn.cell import Cell
from rnnlab.nn.network import Network, stack
from rnnlab.utils.pytrees import PyTree

GreffVariant = Literal["vanilla", "nig", "nfg", "nog", "niaf", "noaf", "np", "cifg", "fgr"]


class _VariantOptions(TypedDict, total=False):
    """The arguments of `lstm` that a variant of `greff` sets."""

    peepholes: bool
    input_gate: bool
    forget_gate: bool
    output_gate: bool
    coupled: bool
    input_activation: LSTMActivationName
    output_activation: LSTMActivationName
    gate_recurrence: GateRecurrence


GREFF_VARIANTS: dict[GreffVariant, _VariantOptions] = {
    "vanilla": {"peepholes": True},
    "nig": {"peepholes": True, "input_gate": False},
    "nfg": {"peepholes": True, "forget_gate": False},
    "nog": {"peepholes": True, "output_gate": False},
    "niaf": {"peepholes": True, "input_activation": "linear"},
    "noaf": {"peepholes": True, "output_activation": "linear"},
    "np": {"peepholes": False},
    "cifg": {"peepholes": True, "coupled": True},
    "fgr": {"peepholes": True, "gate_recurrence": "gates"},
}


@builtin_factory
def lstm1997(
    hidden: HiddenSize = 64,
    *,
    block: BlockSize = 1,
    truncated: bool = True,
    scale: NonNegativeFloat = 0.1,
    input_bias: float = -6.0,
    output_bias: float = 0.0,
) -> Cell:
    """Build the original LSTM, which has no forget gate and a truncated gradient.

        i' = σ(A(x, i, o, h))           input gate
        o' = σ(A(x, i, o, h))           output gate
        g = 4 σ(A(x, i, o, h)) - 2      candidate
        c' = c + i' ⊙ g
        h' = o' ⊙ (2 σ(c') - 1)

    x is the input, h the hidden state and c the cell state. Each A is an affine map with its own weights, σ is
    the logistic function and ⊙ the elementwise product. A prime marks the next time step, so every map also
    reads the gates of the previous step. The units of a block share their gates.

    Paper: Hochreiter and Schmidhuber 1997.

    Departure from the paper: the gate biases are evenly spaced. Block k of K has k/K times `input_bias` and
    `output_bias`. With two blocks, the default gives the paper's input biases of -3 and -6.

    Args:
        hidden: The number of hidden units.
        block: The number of units in a block.
        truncated: Whether the gradient flows back in time only along the path from c to c'.
        scale: The initial weights are uniform in ±`scale`.
        input_bias: The initial input gate bias of the last block.
        output_bias: The initial output gate bias of the last block.

    Returns:
        A cell with the state `(h, c, gates)` and the `[batch, hidden]` output h'. It records `input`,
        `candidate` and `output`.

    Raises:
        InputError: If an argument has an invalid type or value.

    Examples:
        >>> import jax
        >>> import rnnlab as rl
        >>> params = rl.cells.lstm1997(4, block=2).init(jax.random.key(0), 3)
        >>> params["gates"].b.tolist()
        [-3.0, -6.0, 0.0, 0.0]
    """
    base_cell = lstm(
        hidden,
        forget_gate=False,
        input_activation="1997",
        output_activation="1997",
        gate_recurrence="all",
        truncated=truncated,
        block=block,
    )
    last_block_biases = {"input": input_bias, "candidate": 0.0, "output": output_bias}

    def init_params(key: Array, input_size: int) -> PyTree:
        base_params = base_cell.init(key, input_size)  # uniform in ±1/√hidden
        params = jax.tree.map(lambda weight: weight * scale * hidden**0.5, base_params)
        affine = params["gates"]
        block_count = len(affine.b) // len(affine.gates)
        block_fractions = jnp.arange(1, block_count + 1) / block_count
        bias = jnp.concatenate([last_block_biases[name] * block_fractions for name in affine.gates])
        return params | {"gates": affine.replace(b=bias)}

    label = LazyLabel("input bias down to {:g}, U(±{:g})", input_bias, scale)
    return replace(base_cell, init=init_params, initialisation=label)


@builtin_factory
def greff(
    hidden: HiddenSize = 64,
    *,
    variant: GreffVariant = "vanilla",
    init: InitializerName = "uniform",
    gain: float = 1.0,
    forget_bias: float | None = None,
    chrono: ChronoHorizon | None = None,
) -> Cell:
    """Build the peephole LSTM, or one of the eight variants of it by Greff et al.

    Each variant makes one change to the equations of `lstm` with peepholes:

        vanilla     no change
        nig         i = 1           no input gate
        nfg         f = 1           no forget gate
        nog         o = 1           no output gate
        niaf        G(a) = a        no input activation function
        noaf        H(a) = a        no output activation function
        np          p = 0           no peepholes
        cifg        i = 1 - f       coupled input and forget gates
        fgr         the gates also read the gates of the previous step (full gate recurrence)

    Paper: Greff et al. 2017.

    Departure from the paper: "cifg" has i = 1 - f instead of f = 1 - i, which only changes the sign of the
    gate's weights.

    Args:
        hidden: The number of hidden units.
        variant: A name from the table above.
        init: The initializer of the recurrent matrices: "uniform", "normal", "orthogonal" or "identity".
        gain: The factor that multiplies the initial recurrent matrices.
        forget_bias: The initial bias of the forget gate. It is 1 if neither this nor `chrono` is set.
        chrono: The longest expected dependency in time steps, for chrono initialization of the gate biases.

    Returns:
        The `lstm` cell with the options of the variant.

    Raises:
        InputError: If an argument has an invalid type or value, or if `forget_bias` is set together with
            `chrono` or with `variant="nfg"`.

    Examples:
        >>> import jax
        >>> import rnnlab as rl
        >>> params = rl.cells.greff(4, variant="nog").init(jax.random.key(0), 3)
        >>> params["gates"].gates
        ('input', 'forget', 'candidate')
    """
    variant_options = GREFF_VARIANTS[variant]
    return lstm(hidden, init=init, gain=gain, forget_bias=forget_bias, chrono=chrono, **variant_options)


@builtin_factory
def graves(
    hidden: HiddenSize = 64,
    *,
    layers: LayerCount = 3,
    init: InitializerName = "uniform",
    gain: float = 1.0,
    forget_bias: float | None = None,
    chrono: ChronoHorizon | None = None,
) -> Network:
    """Build Graves's deep generative network: stacked peephole LSTMs with skip connections.

        h_1' = LSTM(x; h_1, c_1)
        h_k' = LSTM([x, h_(k-1)']; h_k, c_k)        for k = 2, …, L
        y = [h_1', …, h_L']

    x is the input, y the output and L the number of layers. Layer k is an `lstm` with peepholes, the hidden
    state h_k and the cell state c_k. Brackets denote concatenation, and a prime marks the next time step.

    Paper: Graves 2013.

    Departure from the paper: derivatives are not clipped elementwise inside the cell. Training clips the norm
    of the gradient instead.

    Args:
        hidden: The number of hidden units in each layer.
        layers: L.
        init: The initializer of the recurrent matrices: "uniform", "normal", "orthogonal" or "identity".
        gain: The factor that multiplies the initial recurrent matrices.
        forget_bias: The initial bias of the forget gate. It is 1 if neither this nor `chrono` is set.
        chrono: The longest expected dependency in time steps, for chrono initialization of the gate biases.

    Returns:
        A network with the layers `layer1`, `layer2` and so on, and an output of shape `[batch, layers * hidden]`.

    Raises:
        InputError: If an argument has an invalid type or value, or if both `forget_bias` and `chrono` are set.

    Examples:
        >>> import jax
        >>> import rnnlab as rl
        >>> list(rl.cells.graves(4, layers=2).init(jax.random.key(0), 3))
        ['layer1', 'layer2']
    """
    cell = lstm(hidden, peepholes=True, init=init, gain=gain, forget_bias=forget_bias, chrono=chrono)
    return stack(*[cell] * layers, skip=True)
