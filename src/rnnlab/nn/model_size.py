"""The output size and the parameter count of a cell or a network."""

import math

import jax.numpy as jnp

from rnnlab.nn.cell import Cell
from rnnlab.nn.network import Model, as_network, key_by_layer
from rnnlab.nn.size_inference import infer_feature_sizes
from rnnlab.utils.pytrees import PyTree, get_inexact_leaves


def infer_output_size(model: Model, params: PyTree, input_size: int) -> int:
    """Return the feature size of the model's `ys`, without running the model."""
    network = as_network(model)
    layer_params = key_by_layer(model, params)
    sizes = infer_feature_sizes(network.layers, input_size, lambda layer, _: layer_params[layer.params_name])
    return sum(sizes[name] for name in network.outputs)


def count_params(model: Model, params: PyTree) -> int:
    """Count the real-valued parameters that affect the model's output.

    Tied parameters count once and complex parameters twice. Integer and masked entries do not count.

    Args:
        model: A cell or a network.
        params: The model's parameters.

    Returns:
        The parameter count.

    Raises:
        InputError: If `params` lacks the parameters of a layer.

    Examples:
        >>> import jax, rnnlab as rl
        >>> cell = rl.cells.srn(4)
        >>> rl.count_params(cell, cell.init(jax.random.key(0), 3))
        32
    """
    layer_params = key_by_layer(model, params)
    untied_layers = [layer for layer in as_network(model).layers if layer.tied_to is None]
    return sum(_count_cell_params(layer.cell, layer_params[layer.name]) for layer in untied_layers)


def _count_cell_params(cell: Cell, params: PyTree) -> int:
    count = 0
    for leaf in get_inexact_leaves(params):
        is_complex = jnp.issubdtype(jnp.result_type(leaf), jnp.complexfloating)
        count += math.prod(getattr(leaf, "shape", ())) * (2 if is_complex else 1)
    return count - cell.unused(params) if cell.unused else count
