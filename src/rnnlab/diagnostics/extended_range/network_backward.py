"""Backpropagation through a network in which no gradient underflows or overflows.

Cotangents pass between layers as `Scaled` values, with an exponent for each time step and example. The
examples of a batch must therefore be independent.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rnnlab.diagnostics.extended_range.arithmetic import (
    ZERO_EXPONENT,
    Scaled,
    align_exponents,
    compute_max_magnitude,
    compute_norm,
    get_array_module,
    make_scaled_zeros,
    map_mantissa,
    normalize_mantissa,
    sum_normalized_terms,
)
from rnnlab.diagnostics.extended_range.layer_backward import (
    backpropagate_per_leaf_exponent,
    backpropagate_pointwise,
    backpropagate_shared_exponent,
)
from rnnlab.diagnostics.probes import Probe
from rnnlab.diagnostics.step_analysis import StepAnalysis, replace_steps
from rnnlab.execution.step_transforms import LayerOutput, ScanArguments, get_time_step
from rnnlab.execution.traversal import gather_layer_input, reverse_if_backward, traverse_backward
from rnnlab.nn.layer import Layer
from rnnlab.utils.pytrees import PyTree, get_inexact_leaves, is_inexact

MIN_ACCURATE_MANTISSA = 2.0**-48  # a smaller mantissa has elements whose squares underflow


class MantissaRange(NamedTuple):
    """The exponents and mantissa magnitudes that detect an underflow or overflow in a layer's shared-exponent pass.

    Attributes:
        exponent: `[T, B]`, the exponent of each pullback.
        magnitudes: The `[T, B]` magnitudes of the mantissas that the pullbacks returned.
    """

    exponent: Array
    magnitudes: list[Array]


class NetworkBackwardResult(NamedTuple):
    """The result of a backward pass. Dicts are keyed by layer, and hold `[T, B, ...]` in execution order.

    Attributes:
        state_norms: The gradient norm of each inexact leaf of the state that enters a time step.
        input_cotangents: The gradient of the network's inputs in time order, or None for integer inputs.
        input_norms: The norms of `input_cotangents`.
        result_cotangents: The cotangents of the results of each time step, `[*state_leaves, layer_output]`.
        mantissa_ranges: The range information of each recurrent layer.
    """

    state_norms: dict[str, list[Scaled]]
    input_cotangents: Scaled | None
    input_norms: Scaled | None
    result_cotangents: dict[str, Scaled]
    mantissa_ranges: dict[str, MantissaRange]


def _sum_terms(terms: list[Scaled]) -> Scaled:
    return terms[0] if len(terms) == 1 else sum_normalized_terms([normalize_mantissa(term) for term in terms])


def _build_output_cotangents(
    probe: Probe, layer: Layer, loop: ScanArguments, y_terms: list[Scaled]
) -> Scaled:
    """Return the cotangent of a layer's `LayerOutput`, from those of its `y` and of any KL term."""
    y_cotangents = _sum_terms(y_terms) if y_terms else make_scaled_zeros(probe.ys[layer.name], probe.shape)
    if probe.kl_cotangents is None:
        return Scaled(LayerOutput(y=y_cotangents.mantissa), y_cotangents.exponent)
    kl_cotangents = normalize_mantissa(Scaled(probe.kl_cotangents, jnp.zeros(probe.shape, jnp.int32)))
    (y_mantissa, kl_mantissa), exponent = align_exponents([normalize_mantissa(y_cotangents), kl_cotangents])
    _, output_shapes = jax.eval_shape(loop.step, loop.state, get_time_step(loop.step_inputs, 0))

    def broadcast_kl(template: jax.ShapeDtypeStruct) -> Array:
        expanded_mantissa = kl_mantissa.reshape(kl_mantissa.shape + (1,) * (template.ndim - 1))
        return jnp.broadcast_to(expanded_mantissa, (len(kl_mantissa), *template.shape)).astype(template.dtype)

    return Scaled(
        LayerOutput(y=y_mantissa, values=jax.tree.map(broadcast_kl, output_shapes.values)), exponent
    )


def _pull_back_step_inputs(probe: Probe, layer: Layer, xs: Array, input_terms: list[Scaled]) -> list[Scaled]:
    """Convert cotangents of the step inputs, in execution order, to cotangents of `xs`, in time order."""

    def compute_step_inputs(xs: Array) -> list[Array]:
        return get_inexact_leaves(probe.build_loop(layer, xs).step_inputs)

    # A step input depends only on its own time step and example, so exponents pass through `prepare` unchanged.
    _, pullback = jax.vjp(compute_step_inputs, xs)
    return [
        Scaled(pullback(term.mantissa)[0], reverse_if_backward(layer, term.exponent)) for term in input_terms
    ]


def run_backward_pass(probe: Probe, per_leaf_exponent: bool = False) -> NetworkBackwardResult:
    """Backpropagate through all layers with the pass that `per_leaf_exponent` selects, without a range check."""
    state_norms = {}
    result_cotangents = {}
    mantissa_ranges = {}

    def backpropagate_layer(layer: Layer, y_terms: list[Scaled]) -> Scaled | None:
        xs = gather_layer_input(layer, probe.ys)
        loop = probe.build_loop(layer)
        output_cotangents = reverse_if_backward(layer, _build_output_cotangents(probe, layer, loop, y_terms))
        if layer.is_pointwise:
            result = backpropagate_pointwise(loop, output_cotangents)
        elif per_leaf_exponent:
            result = backpropagate_per_leaf_exponent(loop, probe.input_states[layer.name], output_cotangents)
        else:
            result = backpropagate_shared_exponent(loop, probe.input_states[layer.name], output_cotangents)
        state_norms[layer.name] = result.state_norms
        result_cotangents[layer.name] = result.result_cotangents

        magnitudes = [norm.mantissa for norm in result.state_norms]
        xs_cotangents = None
        if is_inexact(xs):
            xs_terms = _pull_back_step_inputs(probe, layer, xs, result.input_terms)
            xs_cotangents = _sum_terms(xs_terms)
            xs_magnitudes = compute_max_magnitude(xs_terms[0].mantissa, probe.shape)
            magnitudes.append(reverse_if_backward(layer, xs_magnitudes))
        if not layer.is_pointwise:  # a pointwise layer has only one kind of pass
            mantissa_ranges[layer.name] = MantissaRange(result.input_terms[0].exponent, magnitudes)
        return xs_cotangents

    output_cotangents = Scaled(probe.output_cotangents, jnp.zeros(probe.shape, jnp.int32))
    input_terms = traverse_backward(
        probe.network, probe.ys, output_cotangents, backpropagate_layer, map_mantissa
    )
    input_cotangents = normalize_mantissa(_sum_terms(input_terms)) if input_terms else None
    input_norms = None if input_cotangents is None else compute_norm(input_cotangents)
    return NetworkBackwardResult(
        state_norms, input_cotangents, input_norms, result_cotangents, mantissa_ranges
    )


@jax.jit(static_argnums=(2, 3))
def _run_compiled_pass(
    probe: Probe, direct_paths_only: Array, per_leaf_exponent: bool, norms_only: bool
) -> NetworkBackwardResult:
    if norms_only:
        return run_backward_pass(probe, per_leaf_exponent)._replace(
            input_cotangents=None, result_cotangents={}
        )

    # `direct_paths_only` is traced and all results are returned, so that all diagnostics share one compilation.
    def run_direct_path_step(
        analysis: StepAnalysis, state: PyTree, step_input: PyTree
    ) -> tuple[PyTree, Array]:
        return analysis.run_direct_path_step(state, step_input, direct_paths_only)

    return run_backward_pass(
        probe.replace(model=replace_steps(probe.network, run_direct_path_step)), per_leaf_exponent
    )


def _is_out_of_range(probe: Probe, result: NetworkBackwardResult, direct_paths_only: bool) -> bool:
    """Return whether a mantissa of the shared-exponent pass left the range in which it has full precision."""
    for name, (exponent, magnitudes) in result.mantissa_ranges.items():
        if direct_paths_only and result.state_norms[name]:
            # Leaves without a direct path have a zero gradient, and only the combined norm is used.
            magnitudes = [np.max([norm.mantissa for norm in result.state_norms[name]], axis=0)]
        has_lag = reverse_if_backward(probe.network.get_layer(name), probe.dense_lag_mask)
        is_nonzero = (np.asarray(exponent) > ZERO_EXPONENT) & has_lag
        for magnitude in map(np.asarray, magnitudes):
            is_accurate = (magnitude > MIN_ACCURATE_MANTISSA) & (magnitude < np.inf)
            if (is_nonzero & ~is_accurate).any():
                return True
    return False


def backpropagate_network(
    probe: Probe, *, direct_paths_only: bool = False, norms_only: bool = False
) -> NetworkBackwardResult:
    """Run the shared-exponent pass, and fall back to the per-leaf pass if its result is out of range.

    Under a JAX transformation the range cannot be checked, so only the per-leaf pass runs.

    Args:
        probe: The forward pass and the gradient of its loss.
        direct_paths_only: Propagate back in time only along direct paths, such as an LSTM's memory cell.
        norms_only: Omit `input_cotangents` and `result_cotangents`, which is faster.
    """
    if get_array_module(probe) is np:
        result = _run_compiled_pass(probe, np.bool(direct_paths_only), False, norms_only)
        if get_array_module(result) is np and not _is_out_of_range(probe, result, direct_paths_only):
            return result
    return _run_compiled_pass(probe, np.bool(direct_paths_only), True, norms_only)
