"""Traversal of a network: forward over sequences, and backward over their cotangents.

This module defines the semantics of merges and of layer directions. *Time order* is the order of the input
sequence; *execution order* is the order in which a layer processes the time steps, which differs if it is reversed.
"""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from rnnlab import engines
from rnnlab.execution.options import UnrollOptions
from rnnlab.execution.rematerialization import plan_rematerialization, scan_in_chunks
from rnnlab.execution.step_transforms import LayerOutput, ScanArguments, build_scan_arguments
from rnnlab.nn.graph import propagate_backward, propagate_forward, validate_addend_shapes
from rnnlab.nn.layer import INPUT_NAME, Layer, Merge
from rnnlab.nn.network import Network
from rnnlab.tracing.program import StepFunction
from rnnlab.utils.errors import InputError
from rnnlab.utils.pytrees import PyTree, is_inexact

Cotangent = TypeVar("Cotangent")
Sequences = TypeVar("Sequences")


class NetworkOutput(NamedTuple):
    """The result of `run_layers`, by layer name. Outputs are in time order."""

    final_states: dict[str, PyTree]
    layer_outputs: dict[str, LayerOutput]


def concatenate_outputs(ys: Mapping[str, Array], names: Sequence[str]) -> Array:
    """Concatenate the arrays called `names` along the feature axis."""
    return _concatenate_features([ys[name] for name in names])


def merge_network_outputs(network: Network, layer_outputs: Mapping[str, LayerOutput]) -> Array:
    """Return the network's `ys` from the outputs of its layers."""
    return _concatenate_features([layer_outputs[name].y for name in network.outputs])


def gather_layer_input(layer: Layer, ys: Mapping[str, Array]) -> Array:
    """Return the input of `layer`, given the `ys` of a completed forward traversal."""
    return _merge_sources(layer, [ys[source] for source in layer.sources])


def _concatenate_features(arrays: Sequence[Array]) -> Array:
    return arrays[0] if len(arrays) == 1 else jnp.concatenate(arrays, axis=-1)


def _merge_sources(layer: Layer, source_ys: Sequence[Array]) -> Array:
    if layer.merge == "concatenate":
        return _concatenate_features(source_ys)
    validate_addend_shapes(layer, [y.shape for y in source_ys])
    return functools.reduce(jnp.add, source_ys)


def traverse_forward(
    network: Network, xs: Array, run_layer: Callable[[Layer, Array], Array]
) -> dict[str, Array]:
    """Call `run_layer(layer, merged_input)` for each layer, first layer first.

    Returns:
        The output of each layer by name, and `xs` under `INPUT_NAME`. All are in time order.
    """

    def visit_layer(layer: Layer, source_ys: list[Array]) -> Array:
        return run_layer(layer, _merge_sources(layer, source_ys))

    return propagate_forward(network.layers, xs, visit_layer)


def traverse_backward(
    network: Network,
    ys: Mapping[str, Array],
    output_cotangent: Cotangent,
    backpropagate_layer: Callable[[Layer, list[Cotangent]], Cotangent | None],
    map_cotangent: Callable[[Callable[[Array], Array], Cotangent], Cotangent] = jax.tree.map,
) -> list[Cotangent]:
    """Propagate a cotangent from the network's output to its input, last layer first.

    Args:
        network: The network to traverse.
        ys: The result of `traverse_forward`.
        output_cotangent: The cotangent of the network's `ys`.
        backpropagate_layer: Maps a layer and the terms that sum to the cotangent of its output to the
            cotangent of its merged input, or to None if that input is not differentiable.
        map_cotangent: Applies a linear function to the `[T, B, F]` array within a cotangent.

    Returns:
        The terms that sum to the cotangent of the network's input; none if the input has an integer dtype.
    """

    def distribute_cotangent(
        cotangent: Cotangent, names: Sequence[str], merge: Merge
    ) -> Iterator[tuple[str, Cotangent]]:
        is_concatenated = merge == "concatenate" and len(names) > 1
        offset = 0
        for name in names:
            y = ys[name]
            features = slice(offset, offset + y.shape[-1]) if is_concatenated else None
            offset += y.shape[-1]
            if is_inexact(y):
                yield name, map_cotangent(functools.partial(_extract_source, y, features), cotangent)

    def visit_layer(layer: Layer, terms: list[Cotangent]) -> list[tuple[str, Cotangent]]:
        input_cotangent = backpropagate_layer(layer, terms)
        if input_cotangent is None:
            return []
        return list(distribute_cotangent(input_cotangent, layer.sources, layer.merge))

    output_terms = distribute_cotangent(output_cotangent, network.outputs, "concatenate")
    return propagate_backward(network.layers, output_terms, visit_layer)[INPUT_NAME]


def _extract_source(source_y: Array, features: slice | None, merged_cotangent: Array) -> Array:
    """Return the cotangent of `source_y`, which occupies `features` of a merged array, or all if None."""
    cotangent = merged_cotangent if features is None else merged_cotangent[..., features]
    return cotangent.astype(source_y.dtype)


def reverse_if_backward(layer: Layer, sequences: Sequences) -> Sequences:
    """Convert a pytree of sequences from time order to the execution order of `layer`, or back."""
    return jax.tree.map(lambda sequence: sequence[::-1], sequences) if layer.reverse else sequences


def map_over_time(step: StepFunction, state: PyTree, step_inputs: PyTree) -> tuple[PyTree, PyTree]:
    """Apply a stateless `step` to all time steps at once. The signature is that of `lax.scan`."""
    _, outputs = jax.vmap(step, in_axes=(None, 0), out_axes=(None, 0))(state, step_inputs)
    return state, outputs


def build_layer_scan_arguments(
    network: Network,
    layer: Layer,
    params: Mapping[str, PyTree],
    xs: Array,
    state: Mapping[str, PyTree] | None,
    options: UnrollOptions,
) -> ScanArguments:
    """Build the time loop of `layer` over its merged input `xs`, which is in time order.

    `params`, `state` and `options` are those of the whole network.
    """
    if layer.reverse and options.resets is not None:
        raise InputError(
            f"resets requires a causal network, but layer {layer.name!r} has reverse=True. "
            "A bidirectional network cannot run on a stream."
        )
    xs, mask = reverse_if_backward(layer, (xs, options.mask))
    layer_index = network.get_layer_index(layer.name)
    layer_key = None if options.key is None else jax.random.fold_in(options.key, layer_index)
    layer_state = None if state is None else state[layer.name]
    layer_options = options.replace(mask=mask, key=layer_key)
    layer_params = params[layer.params_name]
    return build_scan_arguments(layer.cell, layer_params, xs, layer_state, layer_options, layer.reverse)


def run_layers(
    network: Network,
    params: Mapping[str, PyTree],
    xs: Array,
    state: Mapping[str, PyTree] | None,
    options: UnrollOptions,
) -> NetworkOutput:
    """Run `network` over `xs`, each recurrent layer on the engine that `options` selects."""
    result = NetworkOutput(final_states={}, layer_outputs={})

    def run_layer(layer: Layer, layer_xs: Array) -> Array:
        loop = build_layer_scan_arguments(network, layer, params, layer_xs, state, options)
        if layer.is_pointwise:
            final_state, output = map_over_time(*loop)
        else:
            final_state, output = _run_recurrence(loop, len(xs), options)
        result.final_states[layer.name] = final_state
        result.layer_outputs[layer.name] = reverse_if_backward(layer, output)
        return result.layer_outputs[layer.name].y

    traverse_forward(network, xs, run_layer)
    return result


def _run_recurrence(
    loop: ScanArguments, sequence_length: int, options: UnrollOptions
) -> tuple[PyTree, LayerOutput]:
    if options.recompute is True:
        chunk_length = plan_rematerialization(sequence_length, loop.state).chunk_length
    elif options.recompute is False:
        chunk_length = None
    else:
        chunk_length = options.recompute
    run_chunk = functools.partial(engines.run_loop, options.engine, loop.step)
    return scan_in_chunks(run_chunk, loop.state, loop.step_inputs, chunk_length)
