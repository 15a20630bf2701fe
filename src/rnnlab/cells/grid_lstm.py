"""The Grid LSTM."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from msgspec import Meta

from rnnlab.cells.common import init_dense, make_time_counter, make_zeros
from rnnlab.cells.lstm_core import LSTMCore, LSTMState
from rnnlab.config.builtin_factory import builtin_factory
from rnnlab.config.validation import HiddenSize, LayerCount
from rnnlab.initializers import ChronoHorizon, InitializerName, Scheme
from rnnlab.nn.cell import Cell, record
from rnnlab.nn.network import Network, stack
from rnnlab.utils.errors import InputError
from rnnlab.utils.pytrees import PyTree

AxisName = Literal["depth", "time", "column"]
PriorityName = Literal["depth", "time", "column", "none"]

AXIS_NAMES: tuple[AxisName, ...] = ("depth", "time", "column")


class ImageState(NamedTuple):
    """The state of a three-dimensional grid.

    Attributes:
        h: The `[B, H]` hidden state of the time axis, from the pixel to the left.
        c: The `[B, H]` cell state of the time axis.
        row: `[B, 2 * H * width]`. A queue of the column axis's (h, c) of the last `width` pixels, oldest first.
        x: `[B, 1]`. The index of the next pixel in its row.
    """

    h: Array
    c: Array
    row: Array
    x: Array


@builtin_factory
def grid(
    hidden: HiddenSize = 64,
    *,
    dimensions: Annotated[int, Meta(ge=1, le=3)] = 2,
    layers: LayerCount = 2,
    tied: bool = True,
    priority: PriorityName = "depth",
    width: Annotated[int, Meta(ge=1, le=4096)] = 28,
    alternate: bool = False,
    init: InitializerName = "uniform",
    gain: float = 1.0,
    forget_bias: float | None = None,
    chrono: ChronoHorizon | None = None,
) -> Network:
    """Build a Grid LSTM, which has LSTM cells along depth as well as along time or the axes of an image.

        H = [h_1, …, h_N]
        i, f, o = σ(A_k(H))             input, forget and output gates
        g = tanh(A_k(H))                candidate
        c_k' = f ⊙ c_k + i ⊙ g
        h_k' = o ⊙ tanh(c_k')

    A block receives a hidden state h_k and a cell state c_k (the paper's m_k) along each of its N axes, and
    outputs h_k' and c_k'. H is the concatenation of the hidden states, each A_k is an affine map with its own
    weights, σ is the logistic function and ⊙ the elementwise product. The input is projected to the (h, c) of
    the depth axis of the first layer.

        dimensions=1    depth: a feed-forward network, applied to each time step independently
        dimensions=2    depth and time
        dimensions=3    depth, time and column. The time steps are the pixels of an image in row-major order.
                        "time" comes from the pixel to the left and "column" from the pixel above, and both
                        are zero at the border.

    Paper: Kalchbrenner, Danihelka and Graves 2015.

    Departure from the paper: `alternate` scans an image from two of its four corners.

    Args:
        hidden: The size of each h_k and c_k.
        dimensions: N, from 1 to 3.
        layers: The number of blocks along the depth axis.
        tied: Whether all layers share their weights.
        priority: The axis that is updated last and reads h_k' of the other axes, or "none".
        width: The image width in pixels, for `dimensions=3`.
        alternate: Whether every second layer runs from the last step to the first. The network is then not
            causal, and cannot predict a next step.
        init: The initializer of the recurrent matrices: "uniform", "normal", "orthogonal" or "identity".
        gain: The factor that multiplies the initial recurrent matrices.
        forget_bias: The initial forget gate bias of the time and column axes. It is 1 if neither this nor
            `chrono` is set. The depth axis uses it only with `dimensions=1`, and otherwise has a bias of 1.
        chrono: The longest expected dependency in time steps, for chrono initialization of the time and column
            axes.

    Returns:
        A network whose `[batch, 2 * hidden]` output is the last layer's h' and c' of the depth axis. It records
        the values of `lstm` for the time axis, and with a prefix such as `depth_` for the other axes. With
        `dimensions=1`, the depth axis has no prefix.

    Raises:
        InputError: If an argument has an invalid type or value, if `priority` is not an axis of the grid, or if
            both `forget_bias` and `chrono` apply to an axis.

    Examples:
        >>> import jax
        >>> import rnnlab as rl
        >>> params = rl.cells.grid(4, layers=2, tied=True).init(jax.random.key(0), 3)
        >>> list(params), sorted(params["layer1"])
        (['layer1'], ['depth', 'input', 'time'])
    """
    axes = AXIS_NAMES[:dimensions]
    if priority not in (*axes, "none"):
        raise InputError(
            f"priority must be 'none' or an axis of the grid, got {priority!r}. "
            f"With dimensions={dimensions}, the axes are {', '.join(axes)}."
        )
    cores: dict[AxisName, LSTMCore]
    if dimensions == 1:  # no axis runs over time steps, so chrono does not apply
        cores = {"depth": LSTMCore(hidden, Scheme(init, gain, forget_bias))}
    else:
        cores = dict.fromkeys(axes, LSTMCore(hidden, Scheme(init, gain, forget_bias, chrono)))
        cores["depth"] = LSTMCore(hidden, Scheme(init, gain))

    cells = []
    for index in range(layers):
        block = GridBlock(cores, priority, width, is_first=index == 0)
        scheme = cores[block.state_axis].scheme
        cells.append(Cell(block.init_params, block.init_state, block.step, initialisation=scheme))
    network = stack(*cells)

    first_layer, *upper_layers = network.layers
    tied_to = first_layer.name if tied else None
    network_layers = [first_layer]
    for index, layer in enumerate(upper_layers, start=1):
        network_layers.append(replace(layer, tied_to=tied_to, reverse=alternate and index % 2 == 1))
    return replace(network, layers=tuple(network_layers))


@dataclass(frozen=True, eq=False)
class GridBlock:
    """The `Cell` functions of one `grid` layer. `cores` has one LSTM per axis, in the order of `AXIS_NAMES`."""

    cores: Mapping[AxisName, LSTMCore]
    priority: PriorityName
    image_width: int
    is_first: bool

    @property
    def hidden_size(self) -> int:
        """The size of h and c along every axis."""
        return self.cores["depth"].hidden_size

    @property
    def state_axis(self) -> AxisName:
        """The axis whose h and c are the cell's state, and whose gates are recorded without a prefix."""
        return "time" if "time" in self.cores else "depth"

    def init_params(self, key: Array, input_size: int) -> PyTree:
        """Sample the LSTM of each axis and, in the first layer, the input projection."""
        input_key, *axis_keys = jax.random.split(key, 1 + len(self.cores))
        other_axis_count = len(self.cores) - 1
        lstm_input_size = other_axis_count * self.hidden_size if other_axis_count > 0 else None
        params: PyTree = {}
        for axis, axis_key in zip(self.cores, axis_keys, strict=True):
            params[axis] = self.cores[axis].init_params(axis_key, lstm_input_size)
        if self.is_first:
            params["input"] = init_dense(input_key, [input_size], self.hidden_size, gates=("h", "c"))
        return params

    def init_state(self, params: PyTree, batch: int) -> PyTree:
        """Return the zero state for a batch size of `batch`."""
        state = self.cores[self.state_axis].init_state(params, batch)
        if "column" not in self.cores:
            return state
        row = make_zeros(params, batch, 2 * self.hidden_size * self.image_width)
        return ImageState(state.h, state.c, row, make_time_counter(batch))

    def step(self, params: PyTree, state: PyTree, x: Array) -> tuple[PyTree, Array]:
        """Run one time step. Above the first layer, `x` is h and c of the depth axis, concatenated."""
        if self.is_first:
            depth_h, depth_c = params["input"](x)
        else:
            depth_h, depth_c = jnp.split(x, 2, axis=-1)
        axis_states: dict[AxisName, LSTMState] = {"depth": LSTMState(depth_h, depth_c)}
        if "time" in self.cores:
            axis_states["time"] = LSTMState(state.h, state.c)
        if "column" in self.cores:
            segment_offsets = [self.hidden_size, 2 * self.hidden_size]
            above_h, above_c, remaining_row = jnp.split(state.row, segment_offsets, axis=-1)
            axis_states["column"] = LSTMState(above_h, above_c)
            new_states = self._update_axes(params, axis_states)
            state = self._advance_pixel(state.x, remaining_row, new_states)
        else:
            new_states = self._update_axes(params, axis_states)
            # With one dimension no step reads the state: it exists for `watch` and the diagnostics.
            state = new_states[self.state_axis]
        return state, jnp.concatenate(new_states["depth"], axis=-1)

    def _update_axes(
        self, params: PyTree, axis_states: dict[AxisName, LSTMState]
    ) -> dict[AxisName, LSTMState]:
        """Apply the LSTM of each axis, with the priority axis last."""
        new_states: dict[AxisName, LSTMState] = {}
        for axis in sorted(axis_states, key=lambda name: name == self.priority):
            source_states = new_states if axis == self.priority else axis_states
            other_hidden_states = [source_states[name].h for name in self.cores if name != axis]
            x = jnp.concatenate(other_hidden_states, axis=-1) if other_hidden_states else None
            new_states[axis], gate_values = self.cores[axis].update_state(params[axis], axis_states[axis], x)
            prefix = "" if axis == self.state_axis else f"{axis}_"
            record(**{prefix + name: value for name, value in gate_values.items()})
        return new_states

    def _advance_pixel(
        self, pixel_index: Array, remaining_row: Array, new_states: dict[AxisName, LSTMState]
    ) -> ImageState:
        """Return the state for the next pixel. The time axis is reset to zero at the start of a row."""
        next_index = (pixel_index + 1) % self.image_width
        h = jnp.where(next_index == 0, 0, new_states["time"].h)
        c = jnp.where(next_index == 0, 0, new_states["time"].c)
        row_segments = list(new_states["column"])
        if self.image_width > 1:
            row_segments.insert(0, remaining_row)
        return ImageState(h, c, jnp.concatenate(row_segments, axis=-1), next_index)
