"""The public functions that run a model over a batch of sequences: `unroll` and `watch`."""

from typing import NamedTuple

import jax
from jax import Array
from jax.typing import ArrayLike

from rnnlab.config.settings import EngineName
from rnnlab.config.validation import PositiveInt, convert_value
from rnnlab.execution.options import (
    Lengths,
    UnrollOptions,
    make_valid_mask,
    validate_sequences,
    validate_time_step_flags,
)
from rnnlab.execution.step_transforms import LayerOutput
from rnnlab.execution.traversal import merge_network_outputs, run_layers
from rnnlab.nn.network import Model, as_network, key_by_layer, unkey_by_layer
from rnnlab.utils.errors import InputError
from rnnlab.utils.pytrees import PyTree


class Recording(NamedTuple):
    """The outputs, states and recorded values of every time step, with zeros at padding.

    For a network, `states` and `values` are keyed by layer.

    Attributes:
        ys: `[T, B, H]` outputs.
        states: The state after each time step, as `[T, B, ...]` arrays.
        values: The `[T, B, ...]` values that the step passed to `record`, by name.
    """

    ys: Array
    states: PyTree
    values: PyTree


class _ModelOutput(NamedTuple):
    """The result of `_run_model`.

    `layer_outputs` is empty unless `options.record` is set, so that XLA can discard intermediate sequences.
    """

    final_state: PyTree
    ys: Array
    layer_outputs: dict[str, LayerOutput]


@jax.jit(static_argnums=0)
def _run_model(
    model: Model, params: PyTree, xs: Array, state: PyTree, options: UnrollOptions
) -> _ModelOutput:
    network = as_network(model)
    layer_states = None if state is None else key_by_layer(model, state)
    final_states, layer_outputs = run_layers(network, key_by_layer(model, params), xs, layer_states, options)
    return _ModelOutput(
        final_state=unkey_by_layer(model, final_states),
        ys=merge_network_outputs(network, layer_outputs),
        layer_outputs=layer_outputs if options.record else {},
    )


def unroll(
    model: Model,
    params: PyTree,
    xs: ArrayLike,
    lengths: Lengths | None = None,
    engine: EngineName = "auto",
    *,
    mask: ArrayLike | None = None,
    state: PyTree = None,
    resets: ArrayLike | None = None,
    key: Array | None = None,
    dropout: Array | float | None = None,
    time: Array | int = 0,
    window: int | None = None,
    recompute: int | bool = True,
) -> tuple[PyTree, Array]:
    """Run a model over a batch of sequences.

    Inputs and state are cast to the dtype of the parameters. Works under `jit`, `grad`, `jvp` and `vmap`.

    Args:
        model: A cell or a network.
        params: The model's parameters.
        xs: `[T, B, D]` inputs, or `[T, B]` integers for a cell that reads tokens.
        lengths: `[B]` sequence lengths. Later time steps are padding: they leave the state unchanged, and
            `ys` is zero there.
        engine: The implementation of the time loop. `"auto"` chooses one for each layer.
        mask: `[T, B]`, false at padding, which may be at any time step.
        state: The initial state. By default it is `model.start(params, B)`.
        resets: `[T, B]`, true where an example's state is reset to `model.start` before the time step.
        key: The PRNG key for dropout and for a stochastic cell.
        dropout: The rate of recurrent dropout.
        time: The number of time steps that precede `xs`, from which a cell derives its noise.
        window: Stop the gradient every `window` time steps, counted from each example's end.
        recompute: Store only the boundaries of chunks of this many time steps for the backward pass. True
            does so when a layer would store over 128 MiB, or 2 GiB on a GPU. False never does.

    Returns:
        Each example's state after its last valid time step, and the outputs `ys` `[T, B, H]`.

    Raises:
        InputError: If an argument has the wrong shape or value, or `engine` does not support the model.

    Examples:
        >>> import jax, numpy as np, rnnlab as rl
        >>> cell = rl.cells.srn(4)
        >>> params = cell.init(jax.random.key(0), 3)
        >>> state, ys = rl.unroll(cell, params, np.ones((5, 2, 3)), lengths=[5, 3], engine="scan")
        >>> state.h.shape, ys.shape
        ((2, 4), (5, 2, 4))
    """
    xs = validate_sequences(xs)
    dropout = _validate_dropout(dropout)
    options = UnrollOptions(
        mask=make_valid_mask(xs, lengths, mask),
        resets=validate_time_step_flags("resets", resets, xs),
        time=time,
        key=key,
        dropout=dropout,
        window=convert_value("window", window, PositiveInt | None),
        recompute=convert_value("recompute", recompute, PositiveInt | bool),
        engine=engine,
    )
    output = _run_model(model, params, xs, state, options)
    return output.final_state, output.ys


def _validate_dropout(dropout: Array | float | None) -> Array | float | None:
    """Return the dropout rate, or None for a Python zero, which needs neither a key nor masks."""
    if dropout is None or isinstance(dropout, jax.core.Tracer):
        return dropout
    if not 0 <= dropout < 1:
        raise InputError(f"dropout must be at least 0 and less than 1, got {dropout}.")
    return None if isinstance(dropout, int | float) and dropout == 0 else dropout


def watch(
    model: Model,
    params: PyTree,
    xs: ArrayLike,
    lengths: Lengths | None = None,
    *,
    mask: ArrayLike | None = None,
    state: PyTree = None,
    key: Array | None = None,
    time: Array | int = 0,
) -> Recording:
    """Run a model as `unroll` does, and return the state and the recorded values of every time step.

    Args:
        model: A cell or a network.
        params: The model's parameters.
        xs: `[T, B, D]` inputs.
        lengths: `[B]` sequence lengths.
        mask: `[T, B]`, false at padding.
        state: The initial state. By default it is `model.start(params, B)`.
        key: The PRNG key for a stochastic cell.
        time: The number of time steps that precede `xs`.

    Returns:
        A named tuple of `ys` `[T, B, H]`, `states` (the state after each time step) and `values` (the arrays
        passed to `record`, such as gates). For a network, `states` and `values` are keyed by layer.

    Raises:
        InputError: If an argument has the wrong shape or value.

    Examples:
        >>> import jax, numpy as np, rnnlab as rl
        >>> cell = rl.cells.lstm(4)
        >>> recording = rl.watch(cell, cell.init(jax.random.key(0), 3), np.ones((5, 2, 3)))
        >>> recording.states.c.shape, recording.values["forget"].shape
        ((5, 2, 4), (5, 2, 4))
    """
    xs = validate_sequences(xs)
    valid_mask = make_valid_mask(xs, lengths, mask)
    options = UnrollOptions(mask=valid_mask, time=time, key=key, record=True, engine="scan")
    output = _run_model(model, params, xs, state, options)
    states = {name: layer_output.state for name, layer_output in output.layer_outputs.items()}
    values = {name: layer_output.values for name, layer_output in output.layer_outputs.items()}
    return Recording(output.ys, unkey_by_layer(model, states), unkey_by_layer(model, values))
