"""The LSTM, with each published modification as an option."""

from rnnlab.cells.lstm_core import BlockSize, GateRecurrence, LSTMActivationName, LSTMCore
from rnnlab.config.builtin_factory import builtin_factory
from rnnlab.config.validation import HiddenSize
from rnnlab.initializers import ChronoHorizon, InitializerName, Scheme
from rnnlab.nn.cell import Cell
from rnnlab.utils.errors import InputError


@builtin_factory
def lstm(
    hidden: HiddenSize = 64,
    *,
    peepholes: bool = False,
    input_gate: bool = True,
    forget_gate: bool = True,
    output_gate: bool = True,
    coupled: bool = False,
    input_activation: LSTMActivationName = "tanh",
    output_activation: LSTMActivationName = "tanh",
    gate_recurrence: GateRecurrence = "none",
    truncated: bool = False,
    block: BlockSize = 1,
    init: InitializerName = "uniform",
    gain: float = 1.0,
    forget_bias: float | None = None,
    chrono: ChronoHorizon | None = None,
) -> Cell:
    """Build a long short-term memory (LSTM) cell.

        i = σ(A(x, h) + p_i ⊙ c)        input gate
        f = σ(A(x, h) + p_f ⊙ c)        forget gate
        g = G(A(x, h))                  candidate
        c' = f ⊙ c + i ⊙ g
        o = σ(A(x, h) + p_o ⊙ c')       output gate
        h' = o ⊙ H(c')

    x is the input, h the hidden state, c the cell state, and p_i, p_f and p_o the peephole weights. Each A is an
    affine map with its own weights, σ is the logistic function and ⊙ the elementwise product. A prime marks the
    next time step.

    Paper: Gers, Schmidhuber and Cummins 2000, which adds the forget gate to `lstm1997`. Unlike that cell,
    the default has G = H = tanh, no gate recurrence and an untruncated gradient.

    Args:
        hidden: The number of hidden units.
        peepholes: Whether the gates have the peephole terms.
        input_gate: Whether the cell has an input gate. Without it, i = 1.
        forget_gate: Whether the cell has a forget gate. Without it, f = 1.
        output_gate: Whether the cell has an output gate. Without it, o = 1.
        coupled: Whether i = 1 - f.
        input_activation: G: "tanh", "linear", or "1997" for 4σ(a) - 2.
        output_activation: H: "tanh", "linear", or "1997" for 2σ(a) - 1.
        gate_recurrence: The affine maps that also read the previous gates: "none", "gates" for those
            of the gates, or "all" to include that of the candidate.
        truncated: Whether the gradient flows back in time only along the path from c to c'.
        block: The number of units that share each gate.
        init: The initializer of the recurrent matrices: "uniform", "normal", "orthogonal" or "identity".
        gain: The factor that multiplies the initial recurrent matrices.
        forget_bias: The initial bias of the forget gate. It is 1 if neither this nor `chrono` is set.
        chrono: The longest expected dependency in time steps, for chrono initialization of the gate biases.

    Returns:
        A cell with the state `(h, c)` and the output h', all `[batch, hidden]`. With gate recurrence, the state
        also has `gates`. It records `candidate`, and those of `input`, `forget` and `output` that have weights.

    Raises:
        InputError: If an argument has an invalid type or value, or if options conflict. `coupled` requires the
            input and forget gates. `peepholes`, `block` and `gate_recurrence` require at least one gate.
            `peepholes` requires `block=1`. `forget_bias` requires the forget gate and excludes `chrono`.

    Examples:
        >>> import jax
        >>> import rnnlab as rl
        >>> cell = rl.cells.lstm(4, peepholes=True)
        >>> cell
        lstm(hidden=4, peepholes=True)
        >>> params = cell.init(jax.random.key(0), 3)
        >>> state, ys = rl.unroll(cell, params, jax.numpy.ones((5, 2, 3)))
        >>> state.c.shape, ys.shape
        ((2, 4), (5, 2, 4))
    """
    has_weights = {"input": input_gate and not coupled, "forget": forget_gate, "output": output_gate}
    gates = tuple(name for name in has_weights if has_weights[name])
    if coupled and not (input_gate and forget_gate):
        raise InputError(
            "coupled=True requires both the input gate and the forget gate, "
            f"got input_gate={input_gate} and forget_gate={forget_gate}."
        )
    if not gates and (peepholes or block > 1 or gate_recurrence != "none"):
        raise InputError(
            "peepholes, block and gate_recurrence require at least one gate, but all gates are disabled. "
            f"Got peepholes={peepholes}, block={block} and gate_recurrence={gate_recurrence!r}."
        )
    if peepholes and block > 1:
        raise InputError(
            f"peepholes=True requires block=1, got block={block}: a peephole connects a unit to its own gates."
        )
    uses_chrono = input_gate or forget_gate
    scheme = Scheme(init, gain, forget_bias, chrono if uses_chrono else None, gated=forget_gate)
    core = LSTMCore(
        hidden,
        scheme,
        peepholes=peepholes,
        gates=gates,
        coupled=coupled,
        input_activation=input_activation,
        output_activation=output_activation,
        gate_recurrence=gate_recurrence,
        truncated=truncated,
        block_size=block,
    )
    return Cell(core.init_params, core.init_state, core.step, initialisation=scheme)
