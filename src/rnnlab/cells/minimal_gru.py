"""The minimal GRU."""

from jax import Array

from rnnlab.activations import sigmoid
from rnnlab.cells.common import HiddenState, init_affine, make_zeros
from rnnlab.config.builtin_factory import builtin_factory
from rnnlab.config.validation import HiddenSize
from rnnlab.initializers import ChronoHorizon, Scheme
from rnnlab.nn.cell import Cell, record
from rnnlab.utils.pytrees import PyTree

MINGRU_GATES = ("forget", "candidate")  # the column order of the weights


@builtin_factory
def mingru(
    hidden: HiddenSize = 64, *, forget_bias: float | None = None, chrono: ChronoHorizon | None = None
) -> Cell:
    """Build a minimal GRU, whose gate and candidate read only the input, so that the recurrence is linear.

        f = σ(A(x))                     forget gate
        g = A(x)                        candidate
        h' = f ⊙ h + (1 - f) ⊙ g

    x is the input and h the hidden state. Each A is an affine map with its own weights, σ is the logistic
    function and ⊙ the elementwise product. A prime marks the next time step.

    Paper: Feng et al. 2024.

    Departures from the paper: its gate z is 1 - f. This is its plain form, not its log-space form, which
    applies a nonlinearity to the candidate.

    Args:
        hidden: The number of hidden units.
        forget_bias: The initial bias of the forget gate. It is 1 if neither this nor `chrono` is set.
        chrono: The longest expected dependency in time steps, for chrono initialization of the gate biases.

    Returns:
        A cell with the state `h` and the output h', both `[batch, hidden]`. It records `forget` and `candidate`.

    Raises:
        InputError: If an argument has an invalid type or value, or if both `forget_bias` and `chrono` are set.

    Examples:
        >>> import jax
        >>> import rnnlab as rl
        >>> rl.cells.mingru(4).init(jax.random.key(0), 3)["gates"]
        Linear(w=(float32[3,8],), b=float32[8], gates=('forget', 'candidate'))
    """
    scheme = Scheme(forget_bias=forget_bias, chrono=chrono)

    def init_params(key: Array, input_size: int) -> PyTree:
        return {
            "gates": init_affine(key, scheme, hidden, [input_size], recurrent_count=0, gates=MINGRU_GATES)
        }

    def init_state(params: PyTree, batch: int) -> HiddenState:
        return HiddenState(make_zeros(params, batch, hidden))

    def step(params: PyTree, state: HiddenState, x: Array) -> tuple[HiddenState, Array]:
        forget_preactivation, g = params["gates"](x)
        f = sigmoid(forget_preactivation)
        h = f * state.h + (1 - f) * g
        record(forget=f, candidate=g)
        return HiddenState(h), h

    return Cell(init_params, init_state, step, initialisation=scheme)
