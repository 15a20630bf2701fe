"""Inference of each layer's output size by abstract evaluation of its cell."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import Array

from rnnlab.nn.cell import Cell
from rnnlab.nn.graph import propagate_forward, validate_addend_shapes
from rnnlab.nn.layer import Layer
from rnnlab.utils.pytrees import PyTree, get_compute_dtype


def infer_feature_sizes(
    layers: Sequence[Layer], input_size: int, get_params: Callable[[Layer, int], PyTree]
) -> dict[str, int]:
    """Return the output size by layer name. `get_params` receives a layer and its input size."""

    def infer_layer_size(layer: Layer, source_sizes: list[int]) -> int:
        if layer.merge == "add":
            validate_addend_shapes(layer, source_sizes)
            merged_size = source_sizes[0]
        else:
            merged_size = sum(source_sizes)
        return _infer_cell_output_size(layer.cell, get_params(layer, merged_size), merged_size)

    return propagate_forward(layers, input_size, infer_layer_size)


def _infer_cell_output_size(cell: Cell, params: PyTree, input_size: int) -> int:
    def run_time_step(params: PyTree) -> Array:
        weights = params
        step_inputs = jnp.zeros((1, 1, input_size), get_compute_dtype(params))
        if cell.prepare:
            weights, step_inputs = cell.prepare(params, step_inputs, jnp.zeros((1, 1), jnp.int32), None)
        state = cell.start(params, 1)
        _, y = cell.step(weights, state, jax.tree.map(lambda leaf: leaf[0], step_inputs))
        return y

    return jax.eval_shape(run_time_step, params).shape[-1]
