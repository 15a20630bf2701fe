"""The Clockwork RNN, and an LSTM with the same update schedule."""

from typing import Annotated, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from msgspec import Meta

from rnnlab.activations import ActivationName
from rnnlab.cells.common import make_time_counter, mask_recurrent_matrix
from rnnlab.cells.lstm_core import LSTM_GATES, LSTMCore
from rnnlab.cells.simple_rnn import srn
from rnnlab.config.builtin_factory import builtin_factory
from rnnlab.config.validation import HiddenSize
from rnnlab.initializers import ChronoHorizon, InitializerName, Scheme
from rnnlab.nn.cell import Cell, record
from rnnlab.utils.errors import InputError
from rnnlab.utils.pytrees import PyTree

MAX_PERIOD = 2**30  # the time step counter is an int32

ModuleCount = Annotated[int, Meta(ge=1, le=31)]
PeriodBase = Annotated[int, Meta(ge=1, le=MAX_PERIOD)]


class ClockworkState(NamedTuple):
    """The `[B, H]` hidden state h and the `[B, 1]` time step counter t."""

    h: Array
    t: Array


class ClockworkLSTMState(NamedTuple):
    """The `[B, H]` hidden state h and cell state c, and the `[B, 1]` time step counter t."""

    h: Array
    c: Array
    t: Array


@builtin_factory
def clockwork(
    hidden: HiddenSize = 64,
    *,
    modules: ModuleCount = 5,
    base: PeriodBase = 2,
    activation: ActivationName = "tanh",
    init: InitializerName = "uniform",
    gain: float = 1.0,
) -> Cell:
    """Build a Clockwork RNN, whose modules update every 1, 2, 4, … time steps.

        h' = φ(W_x x + (M ⊙ W_h) h + b)     in module k, if t mod T_k = 0
        h' = h                              otherwise

    x is the input, h the hidden state, φ the activation, W_x and W_h are matrices and b is a bias. A prime marks
    the next time step. The units are partitioned into modules k = 0, 1, … with the periods T_k = base^k. The mask
    M, applied elementwise, connects module j to module k if T_j ≥ T_k, so a module reads itself and slower
    modules. The time t starts at 0, so every module updates at the first step.

    Paper: Koutník, Greff, Gomez and Schmidhuber 2014.

    Args:
        hidden: The number of hidden units.
        modules: The number of modules, which is reduced to `hidden` if larger. Their sizes differ by at most 1.
        base: The ratio of consecutive periods.
        activation: φ: "tanh", "sigmoid", "relu" or "linear".
        init: The initializer of the recurrent matrices: "uniform", "normal", "orthogonal" or "identity".
        gain: The factor that multiplies the initial recurrent matrices.

    Returns:
        A cell with the state `(h, t)` and the `[batch, hidden]` output h'. It records `forget`, which is 0 for
        the units that update and 1 for the others.

    Raises:
        InputError: If an argument has an invalid type or value, or if the longest period exceeds 2^30.

    Examples:
        >>> import jax
        >>> import rnnlab as rl
        >>> cell = rl.cells.clockwork(4, modules=2)
        >>> rl.count_params(cell, cell.init(jax.random.key(0), 3))  # the mask removes 4 of 32
        28
    """
    schedule = ClockSchedule(hidden, modules, base)
    base_cell = srn(hidden, activation=activation, init=init, gain=gain)

    def init_state(params: PyTree, batch: int) -> ClockworkState:
        return ClockworkState(base_cell.start(params, batch).h, make_time_counter(batch))

    def step(weights: PyTree, state: ClockworkState, x: Array) -> tuple[ClockworkState, Array]:
        is_active, t = schedule.advance_counter(state.t)
        _, updated_h = base_cell.step(weights, state, x)
        h = jnp.where(is_active, updated_h, state.h)
        record(forget=1 - is_active.astype(h.dtype))
        return ClockworkState(h, t), h

    return Cell(
        init=lambda key, input_size: schedule.mask_params(base_cell.init(key, input_size), "affine"),
        start=init_state,
        step=step,
        prepare=lambda params, xs, ts, key: (schedule.mask_params(params, "affine"), xs),
        initialisation=base_cell.initialisation,
        unused=lambda params: schedule.count_masked_weights(),
    )


@builtin_factory
def clockwork_lstm(
    hidden: HiddenSize = 64,
    *,
    modules: ModuleCount = 5,
    base: PeriodBase = 2,
    peepholes: bool = False,
    init: InitializerName = "uniform",
    gain: float = 1.0,
    forget_bias: float | None = None,
    chrono: ChronoHorizon | None = None,
) -> Cell:
    """Build an LSTM whose modules update every 1, 2, 4, … time steps.

        h', c' = LSTM(x; h, c)      in module k, if t mod T_k = 0
        h', c' = h, c               otherwise

    x is the input, t the time, and h and c are the state of an `lstm`. A prime marks the next time step. The
    modules and their periods T_k are those of `clockwork`, whose mask applies to all four recurrent matrices.

    The schedule is from Koutník, Greff, Gomez and Schmidhuber 2014, who apply it to a network without gates.

    Args:
        hidden: The number of hidden units.
        modules: The number of modules, which is reduced to `hidden` if larger. Their sizes differ by at most 1.
        base: The ratio of consecutive periods.
        peepholes: Whether the gates also read the cell state.
        init: The initializer of the recurrent matrices: "uniform", "normal", "orthogonal" or "identity".
        gain: The factor that multiplies the initial recurrent matrices.
        forget_bias: The initial bias of the forget gate. It is 1 if neither this nor `chrono` is set.
        chrono: The longest expected dependency in time steps, for chrono initialization of the gate biases.

    Returns:
        A cell with the state `(h, c, t)` and the `[batch, hidden]` output h'. It records the values that `lstm`
        records, with `forget` 1 and `input` 0 for the units that do not update.

    Raises:
        InputError: If an argument has an invalid type or value, if the longest period exceeds 2^30, or if both
            `forget_bias` and `chrono` are set.

    Examples:
        >>> import jax
        >>> import rnnlab as rl
        >>> cell = rl.cells.clockwork_lstm(4, modules=2)
        >>> rl.count_params(cell, cell.init(jax.random.key(0), 3))  # the mask removes 16 of 128
        112
    """
    schedule = ClockSchedule(hidden, modules, base)
    core = LSTMCore(hidden, Scheme(init, gain, forget_bias, chrono), peepholes)

    def init_state(params: PyTree, batch: int) -> ClockworkLSTMState:
        lstm_state = core.init_state(params, batch)
        return ClockworkLSTMState(lstm_state.h, lstm_state.c, make_time_counter(batch))

    def step(weights: PyTree, state: ClockworkLSTMState, x: Array) -> tuple[ClockworkLSTMState, Array]:
        is_active, t = schedule.advance_counter(state.t)
        updated_state, gate_values = core.update_state(weights, state, x)
        h = jnp.where(is_active, updated_state.h, state.h)
        c = jnp.where(is_active, updated_state.c, state.c)
        gate_values["forget"] = jnp.where(is_active, gate_values["forget"], 1)
        gate_values["input"] = jnp.where(is_active, gate_values["input"], 0)
        record(**gate_values)
        return ClockworkLSTMState(h, c, t), h

    return Cell(
        init=lambda key, input_size: schedule.mask_params(core.init_params(key, input_size), "gates"),
        start=init_state,
        step=step,
        prepare=lambda params, xs, ts, key: (schedule.mask_params(params, "gates"), xs),
        initialisation=core.scheme,
        unused=lambda params: len(LSTM_GATES) * schedule.count_masked_weights(),
    )


class ClockSchedule:
    """The update period of each hidden unit, and the recurrent mask M that the periods imply."""

    def __init__(self, hidden_size: int, module_count: int, base: int) -> None:
        """Partition `hidden_size` units into at most `module_count` modules of nearly equal size."""
        module_count = min(module_count, hidden_size)
        self.max_period = base ** (module_count - 1)
        if self.max_period > MAX_PERIOD:
            raise InputError(
                f"The longest period, base^(modules - 1), must be at most 2^30, got {base}^{module_count - 1}. "
                "Reduce base or modules."
            )
        module_indices = np.arange(hidden_size) * module_count // hidden_size
        self.periods = (base**module_indices).astype(np.int32)

    def mask_params(self, params: PyTree, affine_name: str) -> PyTree:
        """Return `params` with M applied to the recurrent matrix of `params[affine_name]`."""
        periods = jnp.asarray(self.periods)
        mask = periods[:, None] >= periods
        return params | {affine_name: mask_recurrent_matrix(params[affine_name], mask)}

    def count_masked_weights(self) -> int:
        """Count the zeros of M without building it."""
        slower_unit_counts = len(self.periods) - np.searchsorted(self.periods, self.periods, side="right")
        return int(slower_unit_counts.sum())

    def advance_counter(self, t: Array) -> tuple[Array, Array]:
        """Return the `[B, H]` mask of the units that update at the `[B, 1]` time `t`, and the next time."""
        is_active = t % self.periods == 0
        return is_active, (t + 1) % self.max_period
