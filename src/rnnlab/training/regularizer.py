"""The penalty of Pascanu, Mikolov and Bengio (2013) on time steps that change the gradient norm, for any cell.

    Ω = mean over time steps, examples and layers of (‖δ J‖ / ‖δ‖ - 1)²

J is the Jacobian of a step, and δ is the gradient that later time steps send to the state that it returns. As
in the paper, δ, the states and the activations' derivatives are treated as constants, so only the recurrent
matrices receive a gradient.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import JaxprEqn
from jax.lax import stop_gradient

from rnnlab.execution.options import UnrollOptions, make_valid_mask
from rnnlab.execution.step_transforms import ScanArguments
from rnnlab.execution.traversal import (
    build_layer_scan_arguments,
    gather_layer_input,
    reverse_if_backward,
    run_layers,
)
from rnnlab.models.predictor import Predictor
from rnnlab.nn.layer import INPUT_NAME, Layer
from rnnlab.nn.network import key_by_layer
from rnnlab.tasks import Batch
from rnnlab.tracing.equations import evaluate_equation
from rnnlab.tracing.program import StepProgram, trace_step
from rnnlab.tracing.taps import attach_taps, make_taps
from rnnlab.utils.pytrees import PyTree, expand_trailing_axes, get_inexact_leaves

# The ratio is defined only where the largest element of δ is within this range.
MIN_GRADIENT_MAGNITUDE = 1e-30
MAX_GRADIENT_MAGNITUDE = 1e30
SQRT_EPSILON = 1e-30  # keeps the derivative of the square root finite at 0


class _NormRatios(NamedTuple):
    """`[T, B]` values of ‖δ J‖ / ‖δ‖, and a mask of those that are defined."""

    ratios: Array
    is_defined: Array


def compute_pascanu_penalty(
    predictor: Predictor, params: PyTree, batch: Batch, state: PyTree, options: UnrollOptions
) -> Array:
    """Compute Ω for `batch`, starting from `state`, which is keyed by layer."""
    network = predictor.network
    frozen_params, state = stop_gradient((params, state))
    options = options.replace(mask=make_valid_mask(batch.inputs, batch.lengths), engine="scan")
    state_gradients = _compute_state_gradients(predictor, frozen_params, batch, state, options)

    xs = predictor.build_model_inputs(frozen_params, batch)
    frozen_layer_params = key_by_layer(predictor.model, frozen_params["model"])
    outputs = run_layers(network, frozen_layer_params, xs, state, options.replace(record=True)).layer_outputs
    ys = {INPUT_NAME: xs} | {name: output.y for name, output in outputs.items()}

    layer_params = key_by_layer(predictor.model, params["model"])
    penalty_sum = jnp.zeros(())
    term_count = jnp.zeros(())
    for layer in network.layers:
        if not state_gradients[layer.name]:  # a layer without a state has no Jacobian
            continue
        layer_xs = gather_layer_input(layer, ys)
        loop = build_layer_scan_arguments(network, layer, layer_params, layer_xs, state, options)
        output_states, mask = reverse_if_backward(layer, (outputs[layer.name].state, options.mask))
        input_states = jax.tree.map(_shift_sequence_right, loop.state, output_states)
        deltas = [_shift_sequence_left(gradient) for gradient in state_gradients[layer.name]]
        ratios, is_defined = _compute_norm_ratios(loop, input_states, deltas)
        if mask is not None:
            is_defined = is_defined & mask
        penalty_sum = penalty_sum + jnp.where(is_defined, jnp.square(ratios - 1), 0).sum()
        term_count = term_count + is_defined.sum()
    return penalty_sum / jnp.maximum(term_count, 1)


def _shift_sequence_right(first_element: Array, sequence: Array) -> Array:
    return jnp.concatenate([first_element[None], sequence[:-1]])


def _shift_sequence_left(sequence: Array) -> Array:
    return jnp.concatenate([sequence[1:], jnp.zeros_like(sequence[:1])])


def _attach_state_taps(layer: Layer, taps: list[Array]) -> Layer:
    """Attach `[T, B, ...]` taps to the state that enters each time step, so that their gradient is the state's."""
    cell = layer.cell

    def prepare(params: PyTree, xs: Array, ts: Array, key: Array | None) -> tuple[PyTree, PyTree]:
        weights, step_inputs = cell.prepare(params, xs, ts, key) if cell.prepare else (params, xs)
        return weights, (step_inputs, taps)

    def step(
        weights: PyTree, state: PyTree, tapped_input: tuple[PyTree, list[Array]]
    ) -> tuple[PyTree, Array]:
        step_input, step_taps = tapped_input
        return cell.step(weights, attach_taps(state, step_taps), step_input)

    return replace(layer, cell=replace(cell, prepare=prepare, step=step))


def _compute_state_gradients(
    predictor: Predictor, params: PyTree, batch: Batch, state: PyTree, options: UnrollOptions
) -> dict[str, list[Array]]:
    """Return dloss/d(input state) for each layer and inexact leaf, as `[T, B, ...]` in execution order."""
    network = predictor.network
    network_params = {**params, "model": key_by_layer(predictor.model, params["model"])}

    def compute_loss(taps: dict[str, list[Array]]) -> Array:
        tapped_layers = tuple(_attach_state_taps(layer, taps[layer.name]) for layer in network.layers)
        tapped_predictor = replace(predictor, model=replace(network, layers=tapped_layers))
        _, outputs, kl = tapped_predictor.apply(network_params, batch, state, options)
        loss_mask = predictor.make_loss_mask(batch, options.mask)
        return predictor.compute_loss_totals(outputs, kl, batch, loss_mask).loss

    taps = {name: make_taps(layer_state, (len(batch.inputs),)) for name, layer_state in state.items()}
    return jax.grad(compute_loss)(taps)


def _concatenate_leaves(leaves: Sequence[Array]) -> Array:
    """Return `[T, B, ...]` leaves as one `[T, B, N]` array."""
    return jnp.concatenate([leaf.reshape(*leaf.shape[:2], -1) for leaf in leaves], axis=-1)


def _evaluate_with_frozen_derivatives(
    program: StepProgram, eqn: JaxprEqn, operands: list[Array]
) -> Sequence[Array]:
    """Evaluate `eqn` so that the step's Jacobian depends on the parameters only through its weight matrices."""
    if program.is_weight_matmul(eqn):
        activations, matrix = operands
        # The second term is 0, but it carries the derivative with respect to `activations`.
        return [stop_gradient(activations @ matrix) + (activations - stop_gradient(activations)) @ matrix]
    frozen_operands = [
        stop_gradient(operand) if atom in program.loop_invariants else operand
        for atom, operand in zip(eqn.invars, operands, strict=True)
    ]
    return evaluate_equation(eqn, frozen_operands)


def _compute_norm_ratios(loop: ScanArguments, input_states: PyTree, deltas: list[Array]) -> _NormRatios:
    program, invariants = trace_step(*loop)
    evaluator = functools.partial(_evaluate_with_frozen_derivatives, program)

    def pull_back_delta(state: PyTree, step_input: PyTree, delta: list[Array]) -> list[Array]:
        def compute_next_leaves(taps: list[Array]) -> list[Array]:
            next_state, _ = program(invariants, attach_taps(state, taps), step_input, evaluator)
            return get_inexact_leaves(next_state)

        _, pullback = jax.vjp(compute_next_leaves, make_taps(delta))
        return pullback(delta)[0]

    # The ratio does not depend on the scale of δ, so δ is rescaled to keep its squares within range.
    max_magnitudes = jnp.abs(_concatenate_leaves(deltas)).max(-1)
    is_defined = (max_magnitudes > MIN_GRADIENT_MAGNITUDE) & (max_magnitudes < MAX_GRADIENT_MAGNITUDE)

    def rescale_leaf(leaf: Array) -> Array:
        leaf_is_defined = expand_trailing_axes(is_defined, leaf)
        return jnp.where(leaf_is_defined, leaf / expand_trailing_axes(max_magnitudes, leaf), 1)

    deltas = [rescale_leaf(leaf) for leaf in deltas]
    mapped_deltas = jax.vmap(pull_back_delta)(input_states, stop_gradient(loop.step_inputs), deltas)
    mapped_squared_norms = jnp.square(_concatenate_leaves(mapped_deltas)).sum(-1)
    squared_norms = jnp.square(_concatenate_leaves(deltas)).sum(-1)
    return _NormRatios(jnp.sqrt(mapped_squared_norms / squared_norms + SQRT_EPSILON), is_defined)
