"""The depth-gated LSTM."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from rnnlab.activations import sigmoid
from rnnlab.cells.common import init_affine
from rnnlab.cells.lstm_core import LSTMCore, LSTMState
from rnnlab.config.builtin_factory import builtin_factory
from rnnlab.config.validation import HiddenSize, LayerCount
from rnnlab.initializers import ChronoHorizon, InitializerName, LazyLabel, Scheme, sample_uniform
from rnnlab.nn.cell import Cell, record
from rnnlab.nn.linear import Linear
from rnnlab.nn.network import Network, stack
from rnnlab.utils.pytrees import PyTree


@builtin_factory
def depth_gated(
    hidden: HiddenSize = 64,
    *,
    layers: LayerCount = 2,
    depth_bias: float | None = None,
    init: InitializerName = "uniform",
    gain: float = 1.0,
    forget_bias: float | None = None,
    chrono: ChronoHorizon | None = None,
) -> Network:
    """Build a depth-gated LSTM: stacked LSTMs whose cell states are connected by a gate.

        d = σ(A(x) + p ⊙ c + q ⊙ c_below')          depth gate
        c' = d ⊙ c_below' + f ⊙ c + i ⊙ g

    c is the layer's cell state, and c_below that of the layer below, whose new hidden state is the input x. The
    gates f and i, the candidate g and the hidden state h are those of `lstm` with peepholes. A is an affine map,
    p and q are weight vectors, σ is the logistic function and ⊙ the elementwise product. A prime marks the next
    time step. The first layer has no q, and uses a linear projection W x as c_below'.

    Paper: Yao et al. 2015.

    Args:
        hidden: The number of hidden units in each layer.
        layers: The number of layers.
        depth_bias: The initial bias of the depth gate. The default is the bias of the input gate, because both
            gates write to the cell state.
        init: The initializer of the recurrent matrices: "uniform", "normal", "orthogonal" or "identity".
        gain: The factor that multiplies the initial recurrent matrices.
        forget_bias: The initial bias of the forget gate. It is 1 if neither this nor `chrono` is set.
        chrono: The longest expected dependency in time steps, for chrono initialization of the gate biases.

    Returns:
        A network whose output is the `[batch, hidden]` h' of the last layer. Every other layer outputs h' and c'
        concatenated. Each layer records d as `depth`, and the values that `lstm` records.

    Raises:
        InputError: If an argument has an invalid type or value, or if both `forget_bias` and `chrono` are set.

    Examples:
        >>> import jax
        >>> import rnnlab as rl
        >>> params = rl.cells.depth_gated(4, depth_bias=-2.0).init(jax.random.key(0), 3)
        >>> params["layer2"]["depth"].b.tolist()
        [-2.0, -2.0, -2.0, -2.0]
    """
    scheme = Scheme(init, gain, forget_bias, chrono)
    core = LSTMCore(hidden, scheme, peepholes=True)
    label = scheme if depth_bias is None else LazyLabel("{}, depth bias {:g}", scheme, depth_bias)
    cells = []
    for index in range(layers):
        layer = DepthGatedLayer(core, depth_bias, is_first=index == 0, is_last=index == layers - 1)
        cells.append(Cell(layer.init_params, core.init_state, layer.step, initialisation=label))
    return stack(*cells)


@dataclass(frozen=True, eq=False)
class DepthGatedLayer:
    """The `Cell` functions, `init_params` and `step`, of one layer of `depth_gated`."""

    core: LSTMCore
    depth_bias: float | None
    is_first: bool
    is_last: bool

    def init_params(self, key: Array, input_size: int) -> PyTree:
        """Sample the parameters. `below` is W in the first layer and q in the others."""
        hidden_size = self.core.hidden_size
        x_size = input_size if self.is_first else hidden_size
        lstm_key, gate_key, peephole_key, below_key = jax.random.split(key, 4)
        params = self.core.init_params(lstm_key, x_size)
        if self.depth_bias is None:
            input_gate_columns = slice(hidden_size)  # the input gate is the first of LSTM_GATES
            bias = params["gates"].b[input_gate_columns]
        else:
            bias = jnp.zeros(hidden_size) + self.depth_bias
        lower_weight_shape = (x_size, hidden_size) if self.is_first else (hidden_size,)
        below_weights = sample_uniform(below_key, lower_weight_shape, hidden_size)
        depth_affine = init_affine(gate_key, self.core.scheme, hidden_size, [x_size], recurrent_count=0)
        return params | {
            "depth": depth_affine.replace(b=bias),
            "depth_peephole": sample_uniform(peephole_key, (hidden_size,), hidden_size),
            "below": Linear(below_weights) if self.is_first else below_weights,
        }

    def step(self, params: PyTree, state: LSTMState, x: Array) -> tuple[LSTMState, Array]:
        """Run one time step. Above the first layer, `x` is h' and c' of the layer below, concatenated."""
        if self.is_first:
            c_below = params["below"](x)
        else:
            x, c_below = jnp.split(x, 2, axis=-1)
        preactivation = params["depth"](x) + params["depth_peephole"] * state.c
        if not self.is_first:
            preactivation = preactivation + params["below"] * c_below
        d = sigmoid(preactivation)
        state, gate_values = self.core.update_state(params, state, x, extra_cell_input=d * c_below)
        record(depth=d, **gate_values)
        y = state.h if self.is_last else jnp.concatenate(state, axis=-1)
        return state, y
