"""Probes of a model on given inputs, with a loss on its outputs."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from rnnlab.config.validation import PositiveInt, convert_value
from rnnlab.diagnostics.probes import Probe, build_precise_loop
from rnnlab.execution.options import (
    Lengths,
    UnrollOptions,
    make_valid_mask,
    validate_sequences,
    validate_time_step_flags,
)
from rnnlab.execution.traversal import (
    concatenate_outputs,
    map_over_time,
    reverse_if_backward,
    traverse_forward,
)
from rnnlab.nn.layer import INPUT_NAME, Layer
from rnnlab.nn.network import Model, as_network, key_by_layer
from rnnlab.utils.errors import InputError
from rnnlab.utils.pytrees import PyTree, get_inexact_leaves, is_inexact


class _ForwardPass(NamedTuple):
    """The fields of a `Probe` that the forward pass computes. `ys` omits the inputs, to avoid a copy."""

    input_states: dict[str, PyTree]
    ys: dict[str, Array]
    overflowed: Array


@jax.jit(static_argnums=0)
def _run_forward_pass(
    model: Model, params: PyTree, xs: Array, state: PyTree, options: UnrollOptions
) -> _ForwardPass:
    network = as_network(model)
    input_states = {}
    final_states = []

    def run_layer(layer: Layer, layer_xs: Array) -> Array:
        loop = build_precise_loop(network, layer, params, layer_xs, state, options)

        def run_recording_step(
            input_state: PyTree, step_input: PyTree
        ) -> tuple[PyTree, tuple[PyTree, Array]]:
            next_state, output = loop.step(input_state, step_input)
            return next_state, (input_state, output.y)

        if layer.is_pointwise:
            final_state, (input_states[layer.name], y) = map_over_time(
                run_recording_step, loop.state, loop.step_inputs
            )
        else:
            final_state, (input_states[layer.name], y) = jax.lax.scan(
                run_recording_step, loop.state, loop.step_inputs
            )
        final_states.append(final_state)
        return reverse_if_backward(layer, y)

    ys = traverse_forward(network, xs, run_layer)
    del ys[INPUT_NAME]
    return _ForwardPass(input_states, ys, _detect_overflow(final_states, batch_size=xs.shape[1]))


def _detect_overflow(final_states: PyTree, batch_size: int) -> Array:
    """Return a `[B]` mask of the examples whose final state is not finite."""
    overflowed = jnp.zeros(batch_size, bool)
    for leaf in get_inexact_leaves(final_states):
        if leaf.shape[:1] != (batch_size,):
            raise InputError(
                f"Each array of a state must have the batch ({batch_size}) as its first axis, "
                f"got shape {leaf.shape}."
            )
        overflowed |= ~jnp.isfinite(leaf).all(range(1, leaf.ndim))
    return overflowed


def _promote_to_float32(leaf: PyTree) -> PyTree:
    is_narrow = hasattr(leaf, "dtype") and is_inexact(leaf) and leaf.dtype.itemsize < 4
    return leaf.astype(jnp.float32) if is_narrow else leaf


def probe_forward_pass(
    model: Model, params: PyTree, xs: Array, state: PyTree, options: UnrollOptions
) -> Probe:
    """Run the model in at least float32, and return a probe that has no loss yet."""
    layer_params = key_by_layer(model, jax.tree.map(_promote_to_float32, params))
    layer_states = None if state is None else key_by_layer(model, state)
    xs = _promote_to_float32(xs)
    forward_pass = _run_forward_pass(model, layer_params, xs, layer_states, options)
    return Probe(
        model=model,
        params=layer_params,
        state=layer_states,
        options=options,
        input_states=forward_pass.input_states,
        ys={INPUT_NAME: xs, **forward_pass.ys},
        overflowed=forward_pass.overflowed,
        lag_mask=options.mask,
    )


def probe(
    model: Model,
    params: PyTree,
    xs: ArrayLike,
    loss: Callable[[Array], Array] | None = None,
    *,
    lengths: Lengths | None = None,
    mask: ArrayLike | None = None,
    state: PyTree = None,
    window: int | None = None,
    key: Array | None = None,
    cues: ArrayLike | None = None,
) -> Probe:
    """Run `model` on `xs`, and store every state and the gradient of `loss` for the diagnostics.

    Args:
        model: A cell or a network.
        params: The model's parameters.
        xs: `[T, B, D]` inputs.
        loss: Maps `ys` `[T, B, H]` to a scalar. By default it is the sum of each example's last valid
            output, in each direction.
        lengths: `[B]` sequence lengths.
        mask: `[T, B]`, false at padding.
        state: The initial state. By default it is `model.start(params, B)`.
        window: Stop the gradient every `window` time steps, as `unroll` does.
        key: The PRNG key for a stochastic cell.
        cues: `[T, B]`, true at the inputs to mark in figures.

    Returns:
        A `Probe` to pass to `flow`, `truncation`, `jacobians`, `gates` or `kernel`.

    Raises:
        InputError: If an argument has the wrong shape or value, or `loss` does not return a real scalar.

    Examples:
        >>> import jax, numpy as np, rnnlab as rl
        >>> cell = rl.cells.srn(2)
        >>> params = cell.init(jax.random.key(0), 1)
        >>> rl.diagnostics.probe(cell, params, np.ones((5, 2, 1)), loss=lambda ys: ys[-1].sum()).shape
        (5, 2)
    """
    network = as_network(model)
    xs = validate_sequences(xs)
    valid_mask = make_valid_mask(xs, lengths, mask)
    options = UnrollOptions(
        mask=valid_mask, key=key, window=convert_value("window", window, PositiveInt | None)
    )
    forward_probe = probe_forward_pass(model, params, xs, state, options)
    forward_probe = forward_probe.replace(cues=validate_time_step_flags("cues", cues, xs))
    if loss is None:
        return forward_probe.replace(output_cotangents=forward_probe.make_last_step_cotangents())
    ys = concatenate_outputs(forward_probe.ys, network.outputs)
    return forward_probe.replace(output_cotangents=_differentiate_loss(loss, ys))


def _differentiate_loss(loss: Callable[[Array], Array], ys: Array) -> Array:
    """Return the gradient of `loss` at `ys`, computed outside `jit` so that a new `loss` recompiles no pass."""
    if not callable(loss):
        raise InputError(f"loss must be a function of ys, such as lambda ys: ys[-1].sum(), got {loss!r}.")

    def compute_scalar_loss(ys: Array) -> Array:
        value = loss(ys)
        if jnp.shape(value) != () or not is_inexact(value):
            raise InputError(f"loss must return a real scalar, got {jax.typeof(value).str_short()}.")
        return value

    return jax.grad(compute_scalar_loss)(ys)
