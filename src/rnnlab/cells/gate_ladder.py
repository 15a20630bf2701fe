"""The gate ladder: an ablation series from the simple recurrent network to the LSTM."""

from collections.abc import Set
from dataclasses import dataclass
from typing import Literal, NamedTuple

import jax
from jax import Array

from rnnlab.activations import sigmoid, tanh
from rnnlab.cells.common import HiddenState, init_affine, make_zeros
from rnnlab.cells.simple_rnn import srn
from rnnlab.config.builtin_factory import builtin_factory
from rnnlab.config.validation import HiddenSize
from rnnlab.initializers import ChronoHorizon, InitializerName, Scheme
from rnnlab.nn.cell import Cell, record
from rnnlab.nn.linear import Linear
from rnnlab.utils.errors import make_unknown_name_error
from rnnlab.utils.pytrees import PyTree

DRIVER_NAMES = ("input", "output", "state")  # x, y and h, in the order of a gate's operands


class LadderState(NamedTuple):
    """The state h and the output y of rungs 1 to 3, both `[B, H]`."""

    h: Array
    y: Array


@builtin_factory
def gated(
    hidden: HiddenSize = 64,
    *,
    rung: Literal[0, 1, 2, 3, "edge"] = 3,
    drivers: str = "input+output+state",
    output_reads: Literal["old", "new"] = "old",
    init: InitializerName = "uniform",
    gain: float = 1.0,
    forget_bias: float | None = None,
    chrono: ChronoHorizon | None = None,
) -> Cell:
    """Build a rung of the gate ladder, which adds the forget, input and output gates one at a time.

        g = tanh(A(x, y))               candidate
        f, i, o = σ(A(x, y, h))         forget, input and output gates

        rung 0      h' = tanh(A(x, h))              y' = h'
        rung 1      h' = f ⊙ h + g                  y' = tanh(h')
        rung 2      h' = f ⊙ h + i ⊙ g              y' = tanh(h')
        rung 3      h' = f ⊙ h + i ⊙ g              y' = o ⊙ tanh(h')
        edge        h' = tanh(A(x, f ⊙ h))          y' = h'

    x is the input, h the state and y the output: h is the LSTM's c, and y is the LSTM's h. Each A is an affine
    map with its own weights, σ is the logistic function and ⊙ the elementwise product. A prime marks the next
    time step. "edge" is the control: it has a gate but no additive path, so its gradients still vanish.

    The ladder follows no single paper. Rung 0 is `srn`, and rung 3 generalizes the peephole LSTM.

    Args:
        hidden: The number of hidden units.
        rung: 0, 1, 2, 3 or "edge". Rung 0 has no gates, and ignores their options.
        drivers: The operands of the gates, joined by "+": any of "input" (x), "output" (y) and "state" (h).
        output_reads: The state that the output gate reads: "old" for h, or "new" for h', as in the LSTM's
            output peephole.
        init: The initializer of the recurrent matrices: "uniform", "normal", "orthogonal" or "identity".
        gain: The factor that multiplies the initial recurrent matrices.
        forget_bias: The initial bias of the forget gate. It is 1 if neither this nor `chrono` is set.
        chrono: The longest expected dependency in time steps, for chrono initialization of the gate biases.

    Returns:
        A cell with the `[batch, hidden]` output y'. Its state is `(h, y)` for rungs 1 to 3, and `h` otherwise.
        It records its gates as `forget`, `input` and `output`, and g as `candidate`.

    Raises:
        InputError: If an argument has an invalid type or value, or if both `forget_bias` and `chrono` are set.

    Examples:
        >>> import jax
        >>> import rnnlab as rl
        >>> cell = rl.cells.gated(4, rung=2, drivers="input+state")
        >>> cell.init(jax.random.key(0), 3)["gates"]
        Linear(w=(float32[3,8], float32[4,8]), b=float32[8], gates=('forget', 'input'))
    """
    driver_names = _parse_drivers(drivers)
    if rung == 0:
        return srn(hidden, init=init, gain=gain)
    scheme = Scheme(init, gain, forget_bias, chrono)
    if rung == "edge":
        # The output of this rung is its state, so the two drivers are one operand.
        driver_names = {"state" if name == "output" else name for name in driver_names}
        return _build_edge_cell(_GateConfig(hidden, scheme, driver_names))
    return _build_additive_cell(_GateConfig(hidden, scheme, driver_names), rung, output_reads == "new")


@dataclass(frozen=True)
class _GateConfig:
    """The size, initialization and operands that all gates of a cell share."""

    hidden_size: int
    scheme: Scheme
    driver_names: Set[str]

    def init_gates(self, key: Array, input_size: int, gate_names: tuple[str, ...]) -> Linear:
        input_sizes = [input_size] if "input" in self.driver_names else []
        recurrent_count = len(self.driver_names - {"input"})
        return init_affine(key, self.scheme, self.hidden_size, input_sizes, recurrent_count, gate_names)

    def compute_gates(self, affine: Linear, x: Array, y: Array, h: Array) -> list[Array]:
        driver_values = {"input": x, "output": y, "state": h}
        operands = [driver_values[name] for name in DRIVER_NAMES if name in self.driver_names]
        return [sigmoid(preactivation) for preactivation in affine(*operands)]

    def init_params(self, key: Array, input_size: int, rung: int) -> PyTree:
        """Sample the weights of the candidate and of the first `rung` gates."""
        candidate_key, gates_key, output_key = jax.random.split(key, 3)
        gate_names = ("forget", "input") if rung >= 2 else ("forget",)
        params = {
            "candidate": init_affine(candidate_key, self.scheme, self.hidden_size, [input_size]),
            "gates": self.init_gates(gates_key, input_size, gate_names),
        }
        if rung == 3:
            params["output"] = self.init_gates(output_key, input_size, ("output",))
        return params


def _build_additive_cell(config: _GateConfig, rung: int, output_reads_new_state: bool) -> Cell:
    def init_params(key: Array, input_size: int) -> PyTree:
        return config.init_params(key, input_size, rung)

    def init_state(params: PyTree, batch: int) -> LadderState:
        h = make_zeros(params, batch, config.hidden_size)
        y = make_zeros(params, batch, config.hidden_size)
        return LadderState(h, y)

    def step(params: PyTree, state: LadderState, x: Array) -> tuple[LadderState, Array]:
        gate_values = config.compute_gates(params["gates"], x, state.y, state.h)
        g = tanh(params["candidate"](x, state.y))
        if rung == 1:
            (f,) = gate_values
            h = f * state.h + g
            gates = {"forget": f}
        else:
            f, i = gate_values
            h = f * state.h + i * g
            gates = {"forget": f, "input": i}
        y = tanh(h)
        if rung == 3:
            output_gate_h = h if output_reads_new_state else state.h
            (o,) = config.compute_gates(params["output"], x, state.y, output_gate_h)
            y = o * y
            gates["output"] = o
        record(candidate=g, **gates)
        return LadderState(h, y), y

    return Cell(init_params, init_state, step, initialisation=config.scheme)


def _build_edge_cell(config: _GateConfig) -> Cell:
    def init_params(key: Array, input_size: int) -> PyTree:
        return config.init_params(key, input_size, rung=1)  # the same weights as rung 1

    def init_state(params: PyTree, batch: int) -> HiddenState:
        return HiddenState(make_zeros(params, batch, config.hidden_size))

    def step(params: PyTree, state: HiddenState, x: Array) -> tuple[HiddenState, Array]:
        (f,) = config.compute_gates(params["gates"], x, state.h, state.h)
        h = tanh(params["candidate"](x, f * state.h))
        record(forget=f)
        return HiddenState(h), h

    return Cell(init_params, init_state, step, initialisation=config.scheme)


def _parse_drivers(drivers: str) -> set[str]:
    names = [name.strip().lower() for name in drivers.split("+")]
    for name in names:
        if name not in DRIVER_NAMES:
            raise make_unknown_name_error("driver", name, DRIVER_NAMES)
    return set(names)
