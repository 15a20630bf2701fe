"""Extended-range backward passes through one layer.

The pullback of a step is linear, so it is applied to the mantissas while an exponent for each example is
carried separately. A recurrent layer has a fast pass with one shared exponent, and a slower pass that stays
accurate however much the leaves of the state differ in magnitude.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from rnnlab.diagnostics.extended_range.arithmetic import (
    ZERO_EXPONENT,
    Scaled,
    align_exponents,
    compute_max_magnitude,
    compute_norm,
    compute_squared_norm,
    extract_exponent,
    make_scaled_zeros,
    normalize_mantissa,
    scale_by_power_of_two,
    sum_normalized_terms,
)
from rnnlab.execution.step_transforms import LayerOutput, ScanArguments
from rnnlab.utils.pytrees import PyTree, get_inexact_leaves, replace_inexact_leaves

# The shared-exponent pass scales mantissas to about 2 ** 32, since gradients shrink faster than they grow.
HEADROOM_BITS = 32

# Maps the cotangents of `[*state_leaves, layer_output]` to those of the state's and the step input's leaves.
StepPullback = Callable[[list[PyTree]], tuple[list[Array], list[Array]]]


class LayerBackwardResult(NamedTuple):
    """The result of a backward pass through a layer. Arrays are `[T, B, ...]`, in execution order.

    Attributes:
        state_norms: The gradient norm of each inexact leaf of the state that enters a time step.
        input_terms: Terms that sum to the cotangent of the inexact leaves of the step inputs.
        result_cotangents: The cotangents of the results of each time step, `[*state_leaves, layer_output]`.
    """

    state_norms: list[Scaled]
    input_terms: list[Scaled]
    result_cotangents: Scaled


def _make_pullback(loop: ScanArguments, state: PyTree, step_input: PyTree) -> StepPullback:
    def run_step_on_leaves(state_leaves: list[Array], input_leaves: list[Array]) -> list[PyTree]:
        next_state, output = loop.step(
            replace_inexact_leaves(state, state_leaves), replace_inexact_leaves(step_input, input_leaves)
        )
        return [*get_inexact_leaves(next_state), output]

    _, pullback = jax.vjp(run_step_on_leaves, get_inexact_leaves(state), get_inexact_leaves(step_input))
    return pullback


class _SharedExponentCarry(NamedTuple):
    """The cotangent of the state, and the binary exponent of its norm."""

    cotangent: Scaled
    norm_exponent: Array


class _SharedExponentInput(NamedTuple):
    state: PyTree
    step_input: PyTree
    output_mantissa: LayerOutput
    output_shift: Array  # the exponent of the largest element of `output_mantissa`
    output_exponent: Array  # the exponent of the largest element of the output's cotangent


def backpropagate_shared_exponent(
    loop: ScanArguments, input_states: PyTree, output_cotangents: Scaled
) -> LayerBackwardResult:
    """Backpropagate through `loop` with one pullback and one exponent for each time step.

    Components below about 1e-25 of the time step's gradient underflow.
    """
    output_maxima = compute_max_magnitude(output_cotangents.mantissa, output_cotangents.exponent.shape)
    output_shifts = extract_exponent(output_maxima)
    output_exponents = jnp.where(
        output_maxima == 0, ZERO_EXPONENT, output_cotangents.exponent + output_shifts
    )

    def run_backward_step(
        carry: _SharedExponentCarry, inputs: _SharedExponentInput
    ) -> tuple[_SharedExponentCarry, PyTree]:
        exponent = jnp.maximum(carry.norm_exponent, inputs.output_exponent) - HEADROOM_BITS
        is_nonzero = carry.norm_exponent > ZERO_EXPONENT
        state_shift = jnp.where(is_nonzero, carry.cotangent.exponent - exponent, ZERO_EXPONENT)
        cotangents = scale_by_power_of_two(carry.cotangent.mantissa, state_shift)
        output_mantissa = scale_by_power_of_two(inputs.output_mantissa, -inputs.output_shift)
        cotangents.append(scale_by_power_of_two(output_mantissa, inputs.output_exponent - exponent))
        state_cotangents, input_cotangents = _make_pullback(loop, inputs.state, inputs.step_input)(cotangents)

        # Deriving the next exponent from the returned norms avoids a search for the largest element.
        squared_norms = [compute_squared_norm(leaf, 1) for leaf in state_cotangents]
        total_squared_norm = sum(squared_norms, jnp.zeros(exponent.shape, jnp.float32))
        norm_exponent = jnp.where(
            total_squared_norm == 0, ZERO_EXPONENT, exponent + (extract_exponent(total_squared_norm) >> 1)
        )
        next_carry = _SharedExponentCarry(Scaled(state_cotangents, exponent), norm_exponent)
        result_mantissas = scale_by_power_of_two(cotangents, jnp.int32(-HEADROOM_BITS))
        return next_carry, (squared_norms, input_cotangents, result_mantissas, exponent)

    zeros = make_scaled_zeros(get_inexact_leaves(loop.state), output_exponents.shape[1:])
    inputs = _SharedExponentInput(
        input_states, loop.step_inputs, output_cotangents.mantissa, output_shifts, output_exponents
    )
    _, outputs = jax.lax.scan(
        run_backward_step, _SharedExponentCarry(zeros, zeros.exponent), inputs, reverse=True
    )
    squared_norms, input_cotangents, result_mantissas, exponents = outputs
    return LayerBackwardResult(
        state_norms=[Scaled(jnp.sqrt(squared_norm), exponents) for squared_norm in squared_norms],
        input_terms=[Scaled(input_cotangents, exponents)],
        result_cotangents=Scaled(result_mantissas, exponents + HEADROOM_BITS),
    )


def backpropagate_per_leaf_exponent(
    loop: ScanArguments, input_states: PyTree, output_cotangents: Scaled
) -> LayerBackwardResult:
    """Backpropagate through `loop` with a separate pullback and exponent for each state leaf and the output."""

    def run_backward_step(
        state_cotangents: list[Scaled], inputs: tuple[PyTree, PyTree, Scaled]
    ) -> tuple[list[Scaled], LayerBackwardResult]:
        state, step_input, output_cotangent = inputs
        cotangents = [*state_cotangents, normalize_mantissa(output_cotangent)]
        pullback = _make_pullback(loop, state, step_input)
        zeros = jax.tree.map(jnp.zeros_like, [cotangent.mantissa for cotangent in cotangents])
        state_terms = []
        input_terms = []
        for index, cotangent in enumerate(cotangents):
            mantissas = list(zeros)
            mantissas[index] = cotangent.mantissa
            state_mantissas, input_mantissas = pullback(mantissas)
            state_terms.append([Scaled(mantissa, cotangent.exponent) for mantissa in state_mantissas])
            input_terms.append(Scaled(input_mantissas, cotangent.exponent))
        previous_cotangents = [
            sum_normalized_terms([normalize_mantissa(term) for term in leaf_terms])
            for leaf_terms in zip(*state_terms, strict=True)
        ]
        state_norms = [compute_norm(cotangent) for cotangent in previous_cotangents]
        return previous_cotangents, LayerBackwardResult(state_norms, input_terms, align_exponents(cotangents))

    batch_shape = output_cotangents.exponent.shape[1:]
    zero_cotangents = [make_scaled_zeros(leaf, batch_shape) for leaf in get_inexact_leaves(loop.state)]
    inputs = (input_states, loop.step_inputs, output_cotangents)
    _, result = jax.lax.scan(run_backward_step, zero_cotangents, inputs, reverse=True)
    return result


def backpropagate_pointwise(loop: ScanArguments, output_cotangents: Scaled) -> LayerBackwardResult:
    """Apply the pullback of a stateless layer to all time steps at once."""

    def pull_back_output(step_input: PyTree, output_mantissa: LayerOutput) -> list[Array]:
        _, input_mantissas = _make_pullback(loop, loop.state, step_input)([output_mantissa])
        return input_mantissas

    mantissa, exponent = normalize_mantissa(output_cotangents)
    input_mantissas = jax.vmap(pull_back_output)(loop.step_inputs, mantissa)
    return LayerBackwardResult([], [Scaled(input_mantissas, exponent)], Scaled([mantissa], exponent))
