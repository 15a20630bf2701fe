"""Decomposition of the parameter gradient into the contribution of each lag, in extended range."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rnnlab.diagnostics.extended_range.arithmetic import (
    ZERO_EXPONENT,
    Scaled,
    compute_norm,
    make_scaled_zeros,
    normalize_mantissa,
    scale_by_power_of_two,
    sum_normalized_terms,
)
from rnnlab.diagnostics.extended_range.network_backward import backpropagate_network
from rnnlab.diagnostics.probes import Probe, build_differentiable_loop
from rnnlab.execution.step_transforms import get_time_step
from rnnlab.execution.traversal import gather_layer_input, reverse_if_backward
from rnnlab.nn.layer import Layer
from rnnlab.utils.pytrees import PyTree, get_inexact_leaves, replace_inexact_leaves, select_rows


class LagTerms(NamedTuple):
    """Values for each lag, longest lag first. Lists and dicts have an entry for each untied layer.

    Attributes:
        contribution_norms: The norm of the lag's contribution.
        tail_norms: The norm of the sum of the contributions of all longer lags.
        contributions: The contributions as flat vectors, if they were requested.
    """

    contribution_norms: list[Scaled]
    tail_norms: list[Scaled]
    contributions: dict[str, Scaled] | None


class GradientDecomposition(NamedTuple):
    """The gradient of each untied layer's parameters as a flat vector, its norm, and its terms by lag."""

    gradients: dict[str, Scaled]
    gradient_norms: list[Scaled]
    terms_by_lag: LagTerms


class _LayerStep(NamedTuple):
    """The state, input and result cotangents from which one time step's parameter gradient is computed."""

    state: PyTree
    x: Array
    result_cotangents: Scaled


def decompose_gradient(probe: Probe, keep_contributions: bool) -> GradientDecomposition:
    """Compute the contribution of each lag to the gradient of the parameters, summed over the batch."""
    time_indices = None
    if probe.lag_mask is not None:
        time_indices = {reverse: probe.build_lag_index(reverse).time_indices for reverse in (False, True)}
    result_cotangents = backpropagate_network(probe).result_cotangents
    return _accumulate_contributions(probe, result_cotangents, time_indices, keep_contributions)


def _flatten_params(params: PyTree) -> Array:
    """Concatenate the inexact leaves of `params`, because a reduction for each leaf is slow to compile."""
    return jnp.concatenate([jnp.zeros(0, jnp.float32), *map(jnp.ravel, get_inexact_leaves(params))])


def unflatten_params(template: PyTree, vectors: np.ndarray) -> PyTree:
    """Unflatten the last axis of `vectors` into the inexact leaves of `template`."""
    leaves = []
    offset = 0
    for template_leaf in get_inexact_leaves(template):
        segment = vectors[..., offset : offset + np.size(template_leaf)]
        offset += np.size(template_leaf)
        leaf = segment.reshape(vectors.shape[:-1] + np.shape(template_leaf))
        leaves.append(leaf if np.iscomplexobj(template_leaf) else leaf.real)
    return replace_inexact_leaves(template, leaves)


def _compute_step_contribution(probe: Probe, layer: Layer, layer_step: _LayerStep, time: Array) -> Scaled:
    """Return the contribution of `layer_step` to the gradient of the parameters of `layer`.

    `time` `[B]` is the time step's index in each example, and is negative in examples that lack this lag.
    """
    has_lag = time >= 0
    layer_params = probe.params[layer.params_name]
    mask = None if probe.lag_mask is None else has_lag[None]
    options = probe.options.replace(time=time, window=None, mask=mask)

    def run_step_on_params(param_leaves: list[Array]) -> list[PyTree]:
        params = replace_inexact_leaves(layer_params, param_leaves)
        state = layer_step.state
        if probe.state is None:  # a learned initial state contributes to the time step that it enters
            start_state = jax.tree.map(jnp.asarray, layer.cell.start(params, len(time)))
            state = select_rows(time == 0, start_state, state)
        loop = build_differentiable_loop(
            probe.network,
            layer,
            {layer.params_name: params},
            layer_step.x[None],
            {layer.name: state},
            options,
        )
        next_state, output = loop.step(loop.state, get_time_step(loop.step_inputs, 0))
        return [*get_inexact_leaves(next_state), output]

    # The pullback sums over the examples, so they need a common exponent.
    exponents = jnp.where(has_lag, layer_step.result_cotangents.exponent, ZERO_EXPONENT)
    max_exponent = exponents.max()
    _, pullback = jax.vjp(run_step_on_params, get_inexact_leaves(layer_params))
    (gradients,) = pullback(
        scale_by_power_of_two(layer_step.result_cotangents.mantissa, exponents - max_exponent)
    )
    return normalize_mantissa(Scaled(jnp.where(has_lag.any(), _flatten_params(gradients), 0), max_exponent))


@jax.jit(static_argnums=3)
def _accumulate_contributions(
    probe: Probe,
    result_cotangents: dict[str, Scaled],
    time_indices: dict[bool, Array] | None,
    keep_contributions: bool,
) -> GradientDecomposition:
    """Sum from the longest lag to the shortest, so that each partial sum is the truncation error of a window.

    `time_indices` holds the `[T, B]` index of each lag for both values of `Layer.reverse`, if there is padding.
    """
    layers = probe.network.layers

    def order_by_descending_lag(layer: Layer) -> _LayerStep:
        xs = reverse_if_backward(layer, gather_layer_input(layer, probe.ys))
        layer_steps = _LayerStep(probe.input_states[layer.name], xs, result_cotangents[layer.name])
        if time_indices is None:
            return layer_steps
        index = (time_indices[layer.reverse][::-1], jnp.arange(probe.batch_size))
        return jax.tree.map(lambda sequence: sequence[index], layer_steps)

    def add_lag_contribution(
        tail_sums: dict[str, Scaled], inputs: tuple[Array, list[_LayerStep]]
    ) -> tuple[dict[str, Scaled], LagTerms]:
        time, layer_steps = inputs
        terms: dict[str, list[Scaled]] = {name: [] for name in tail_sums}
        for layer, layer_step in zip(layers, layer_steps, strict=True):
            terms[layer.params_name].append(_compute_step_contribution(probe, layer, layer_step, time))
        contributions = {name: sum_normalized_terms(terms[name]) for name in tail_sums}
        lag_terms = LagTerms(
            contribution_norms=[compute_norm(contribution) for contribution in contributions.values()],
            tail_norms=[compute_norm(tail_sum) for tail_sum in tail_sums.values()],
            contributions=contributions if keep_contributions else None,
        )
        return {
            name: sum_normalized_terms([tail_sums[name], contributions[name]]) for name in tail_sums
        }, lag_terms

    times = probe.dense_lag_mask.sum(0) - jnp.arange(probe.sequence_length, 0, -1)[:, None]
    zeros = {
        layer.params_name: make_scaled_zeros(_flatten_params(probe.params[layer.params_name]))
        for layer in layers
    }
    inputs = (times.astype(jnp.int32), [order_by_descending_lag(layer) for layer in layers])
    gradients, terms_by_lag = jax.lax.scan(add_lag_contribution, zeros, inputs)
    return GradientDecomposition(
        gradients, [compute_norm(gradient) for gradient in gradients.values()], terms_by_lag
    )
