"""Conversion of a cell into the arguments of `lax.scan`.

Dropout, recording, truncation, masks and resets are each a transform of the step function, so that engines
handle none of them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.core import ShapedArray
from jax.extend.core import JaxprEqn
from jax.typing import ArrayLike, DTypeLike

from rnnlab.execution.options import UnrollOptions
from rnnlab.nn.cell import Cell
from rnnlab.nn.layer import Pointwise
from rnnlab.tracing.dataflow import find_dependents
from rnnlab.tracing.equations import evaluate_equation, get_aval, get_recorded_name
from rnnlab.tracing.program import StepFunction, trace_step
from rnnlab.utils.errors import InputError
from rnnlab.utils.pytrees import PyTree, expand_trailing_axes, get_compute_dtype, is_inexact, select_rows

# Folded into a layer's PRNG key.
CELL_NOISE_STREAM = 0
DROPOUT_STREAM = 1


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, kw_only=True)
class LayerOutput:
    """The output of a layer: `[B, ...]` arrays for one time step, or `[T, B, ...]` for a sequence.

    The field order is the order of the pytree leaves, and so of a compiled loop's outputs.

    Attributes:
        state: The state after the time step. None unless `UnrollOptions.record` is True.
        values: The values that the cell passed to `record` and that `UnrollOptions.record` selects.
        y: The cell's output.
    """

    state: PyTree = None
    values: dict[str, Array] = field(default_factory=dict)
    y: Array


class ScanArguments(NamedTuple):
    """The arguments of an engine or of `lax.scan`.

    Attributes:
        step: `(state, step_input) -> (state, LayerOutput)`, closed over the weights.
        state: The initial state.
        step_inputs: A pytree of `[T, B, ...]` arrays.
    """

    step: StepFunction
    state: PyTree
    step_inputs: PyTree


def get_time_step(sequences: PyTree, index: ArrayLike) -> PyTree:
    """Return `leaf[index]` for every leaf of `sequences`, whose first axis is time."""
    return jax.tree.map(lambda sequence: sequence[index], sequences)


def build_scan_arguments(
    cell: Cell, params: PyTree, xs: Array, state: PyTree, options: UnrollOptions, reverse: bool = False
) -> ScanArguments:
    """Bind `cell` to its parameters and inputs, and apply the step transforms that `options` selects.

    Args:
        cell: The cell to run.
        params: The cell's parameters.
        xs: `[T, B, D]` inputs in execution order.
        state: The initial state, or None for the result of `cell.start`.
        options: The options of the pass, with the mask in execution order.
        reverse: Whether execution order is the reverse of time order.
    """
    sequence_length, batch_size = xs.shape[:2]
    dtype = _select_dtype(cell, params, xs)
    xs = _cast_inexact(xs, dtype)
    start_state = _cast_inexact(cell.start(params, batch_size), dtype)
    if state is not None:
        _validate_state_layout(_cast_inexact(state, dtype), start_state, "state")
    if options.mask is None:
        is_valid = jnp.ones((sequence_length, batch_size), jnp.int32)
    else:
        is_valid = options.mask.astype(jnp.int32)
    elapsed_time_steps = jnp.cumsum(is_valid, axis=0) - is_valid

    weights = params
    step_inputs = xs if options.mask is None else _fill_padding(xs, options.mask)
    if cell.prepare:
        noise_key = None if options.key is None else jax.random.fold_in(options.key, CELL_NOISE_STREAM)
        weights, step_inputs = cell.prepare(params, step_inputs, options.time + elapsed_time_steps, noise_key)
    initial_state = start_state if state is None else _cast_inexact(state, dtype)
    loop = ScanArguments(_bind_step(cell, weights, dtype), initial_state, step_inputs)

    if options.dropout is not None and not isinstance(cell, Pointwise):
        if options.key is None:
            raise InputError("dropout requires a PRNG key, got key=None.")
        loop = _add_dropout(loop, options.dropout, jax.random.fold_in(options.key, DROPOUT_STREAM))
    if options.record:
        loop = _add_recording(loop, options.record)
    if options.window is not None and options.window < sequence_length:
        # Windows are counted from each example's end, so that a loss on the last time step gets a full
        # window. Both directions use the same boundaries, or a second layer would carry the gradient across.
        remaining_time_steps = elapsed_time_steps if reverse else is_valid.sum(0) - elapsed_time_steps
        boundaries = (remaining_time_steps % options.window == 0) & (elapsed_time_steps > 0)
        if options.resets is not None:
            boundaries = boundaries & ~options.resets
        loop = _transform_input_state(loop, boundaries, jax.lax.stop_gradient)
    if options.mask is not None:
        loop = _add_mask(loop, options.mask)
    if options.resets is not None:
        # Applied outside the mask, so that a reset also takes effect at padding.
        loop = _transform_input_state(loop, options.resets, lambda state: start_state)
    return loop


def _select_dtype(cell: Cell, params: PyTree, xs: Array) -> DTypeLike:
    """Return the dtype of the parameters or, for a cell without parameters, a dtype derived from `xs`."""
    if isinstance(cell, Pointwise) and is_inexact(xs):
        return get_compute_dtype(params, default=xs.dtype)
    return get_compute_dtype(params, default=jnp.promote_types(xs.dtype, jnp.float32))


def _bind_step(cell: Cell, weights: PyTree, dtype: DTypeLike) -> StepFunction:
    """Close the cell's step over `weights`, and validate its results and cast them to `dtype`."""

    def run_cell_step(state: PyTree, step_input: PyTree) -> tuple[PyTree, LayerOutput]:
        result = cell.step(weights, state, step_input)
        if not isinstance(result, tuple | list):
            raise InputError(f"Cell.step must return the pair (state, y), got {type(result).__name__}.")
        if len(result) != 2:
            raise InputError(f"Cell.step must return the pair (state, y), got {len(result)} values.")
        next_state, y = result
        next_state = _cast_inexact(next_state, dtype)
        _validate_state_layout(next_state, state, "The state that Cell.step returns")
        return next_state, LayerOutput(y=_cast_inexact(y, dtype))

    return run_cell_step


def _cast_inexact(tree: PyTree, dtype: DTypeLike) -> PyTree:
    """Cast real leaves to `dtype` and complex leaves to its precision; leave integers unchanged."""

    def cast_leaf(leaf: ArrayLike) -> Array:
        leaf = jnp.asarray(leaf)
        if jnp.issubdtype(leaf.dtype, jnp.complexfloating):
            return leaf.astype(jnp.promote_types(dtype, jnp.complex64))
        return leaf.astype(dtype) if jnp.issubdtype(leaf.dtype, jnp.floating) else leaf

    return jax.tree.map(cast_leaf, tree)


def _validate_state_layout(state: PyTree, template: PyTree, description: str) -> None:
    def format_layout(leaf: Array) -> str:
        return f"{leaf.dtype}{list(leaf.shape)}"

    actual_layout = jax.tree.map(format_layout, state)
    expected_layout = jax.tree.map(format_layout, template)
    if jax.tree.flatten(actual_layout) != jax.tree.flatten(expected_layout):
        raise InputError(
            f"{description} must match the layout of Cell.start, {expected_layout}, got {actual_layout}."
        )


def _fill_padding(xs: Array, mask: Array) -> Array:
    """Replace padding with a valid input: NaN, or a zero that the cell divides by, would reach gradients."""
    first_valid_input = xs[jnp.unravel_index(mask.argmax(), mask.shape)]
    fill_value = jax.lax.stop_gradient(jnp.where(mask.any(), first_valid_input, 0))
    return jnp.where(expand_trailing_axes(mask, xs), xs, fill_value)


def _transform_input_state(
    loop: ScanArguments, flags: Array, transform_state: Callable[[PyTree], PyTree]
) -> ScanArguments:
    """Apply `transform_state` before each time step at which `flags` `[T, B]` is true."""

    def run_transformed_step(
        state: PyTree, flagged_input: tuple[Array, PyTree]
    ) -> tuple[PyTree, LayerOutput]:
        flag, step_input = flagged_input
        return loop.step(select_rows(flag, transform_state(state), state), step_input)

    return ScanArguments(run_transformed_step, loop.state, (flags[..., None], loop.step_inputs))


def _add_mask(loop: ScanArguments, mask: Array) -> ScanArguments:
    """Leave the state unchanged, and output zeros, where `mask` `[T, B]` is false."""

    def run_masked_step(state: PyTree, masked_input: tuple[Array, PyTree]) -> tuple[PyTree, LayerOutput]:
        is_valid, step_input = masked_input
        next_state, output = loop.step(state, step_input)
        return select_rows(is_valid, (next_state, output), (state, jax.tree.map(jnp.zeros_like, output)))

    return ScanArguments(run_masked_step, loop.state, (mask[..., None], loop.step_inputs))


def _add_dropout(loop: ScanArguments, rate: Array | float, key: Array) -> ScanArguments:
    """Drop the same units at every time step (Gal and Ghahramani 2016) where a weight matrix reads the state.

    Paths that carry the state without a matrix are unaffected. A cell with no such matrix drops its output.
    """
    program, invariants = trace_step(*loop)
    inexact_state = [var for var in program.state if is_inexact(var.aval)]
    state_dependents = find_dependents(program.eqns, inexact_state)
    matmul_operands = dict.fromkeys(eqn.invars[0] for eqn in program.eqns if program.is_weight_matmul(eqn))

    def sample_scale(site_index: int, aval: ShapedArray) -> Array:
        keep_mask = jax.random.uniform(jax.random.fold_in(key, site_index), aval.shape, jnp.float32) >= rate
        return (keep_mask / (1 - rate)).astype(aval.dtype)

    operand_scales = {}
    for site_index, operand in enumerate(matmul_operands):
        if operand in state_dependents:
            operand_scales[operand] = sample_scale(site_index, get_aval(operand))
    output_scale = None if operand_scales else sample_scale(0, get_aval(program.results[-1]))

    def evaluate_with_dropout(eqn: JaxprEqn, operands: list[Array]) -> Sequence[Array]:
        if program.is_weight_matmul(eqn) and eqn.invars[0] in operand_scales:
            activations, matrix = operands
            operands = [activations * operand_scales[eqn.invars[0]], matrix]
        return evaluate_equation(eqn, operands)

    def run_dropout_step(state: PyTree, step_input: PyTree) -> tuple[PyTree, LayerOutput]:
        next_state, output = program(invariants, state, step_input, evaluate_with_dropout)
        if output_scale is not None:
            output = LayerOutput(y=output.y * output_scale)
        return next_state, output

    return loop._replace(step=run_dropout_step)


def _add_recording(loop: ScanArguments, names: Sequence[str] | bool) -> ScanArguments:
    """Also output the recorded values in `names` or, if `names` is True, all of them and the state."""
    program, invariants = trace_step(*loop)

    def run_recording_step(state: PyTree, step_input: PyTree) -> tuple[PyTree, LayerOutput]:
        values = {}

        def evaluate_and_record_equation(eqn: JaxprEqn, operands: list[Array]) -> Sequence[Array]:
            if name := get_recorded_name(eqn):
                values[name] = operands[0]
            return evaluate_equation(eqn, operands)

        next_state, output = program(invariants, state, step_input, evaluate_and_record_equation)
        if isinstance(names, bool):
            return next_state, LayerOutput(state=next_state, values=values, y=output.y)
        selected_values = {name: values[name] for name in names if name in values}
        return next_state, LayerOutput(values=selected_values, y=output.y)

    return loop._replace(step=run_recording_step)
