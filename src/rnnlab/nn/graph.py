"""Validation and traversal of the directed acyclic graph that layers form through their sources.

The two traversals carry values of any type: feature sizes, arrays or cotangents. `execution.traversal`
specializes them for arrays.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar, get_args

from rnnlab.nn.layer import INPUT_NAME, Layer, Merge
from rnnlab.utils.errors import InputError, make_unknown_name_error

Value = TypeVar("Value")


def propagate_forward(
    layers: Sequence[Layer], input_value: Value, visit_layer: Callable[[Layer, list[Value]], Value]
) -> dict[str, Value]:
    """Compute a value for each layer from the values of its sources, in topological order.

    Args:
        layers: The layers in topological order.
        input_value: The value of the network's input.
        visit_layer: Maps a layer and the values of its sources to the layer's value.

    Returns:
        The values by layer name, with `input_value` under `INPUT_NAME`.
    """
    values = {INPUT_NAME: input_value}
    for layer in layers:
        values[layer.name] = visit_layer(layer, [values[source] for source in layer.sources])
    return values


def propagate_backward(
    layers: Sequence[Layer],
    output_values: Iterable[tuple[str, Value]],
    visit_layer: Callable[[Layer, list[Value]], Iterable[tuple[str, Value]]],
) -> dict[str, list[Value]]:
    """Propagate values from each layer to its sources, in reverse topological order.

    Args:
        layers: The layers in topological order.
        output_values: The `(layer name, value)` pairs that enter from outside the network.
        visit_layer: Maps a layer and all values that it received to `(source name, value)` pairs.

    Returns:
        The values that each layer, and `INPUT_NAME`, received, in order of arrival.
    """
    values_by_layer: dict[str, list[Value]] = {INPUT_NAME: []}
    values_by_layer.update({layer.name: [] for layer in layers})
    for name, value in output_values:
        values_by_layer[name].append(value)
    for layer in reversed(layers):
        for source, value in visit_layer(layer, values_by_layer[layer.name]):
            values_by_layer[source].append(value)
    return values_by_layer


def validate_graph(layers: Sequence[Layer], outputs: tuple[str, ...]) -> None:
    """Raise `InputError` unless layer names are unique and every reference names an earlier layer."""
    layer_names: list[str] = []
    untied_names: list[str] = []
    for layer in layers:
        source_names = [INPUT_NAME, *layer_names]
        if layer.name in source_names:
            raise InputError(
                f"Layer names must be unique and differ from {INPUT_NAME!r}, got a duplicate {layer.name!r}."
            )
        _validate_references(layer.sources, source_names, f"source of layer {layer.name}")
        if layer.merge not in get_args(Merge):
            raise make_unknown_name_error(f"merge of layer {layer.name}", layer.merge, get_args(Merge))
        if layer.tied_to is None:
            untied_names.append(layer.name)
        else:
            _validate_references((layer.tied_to,), untied_names, f"tied_to of layer {layer.name}")
        layer_names.append(layer.name)
    _validate_references(outputs, layer_names, "output layer")


def validate_addend_shapes(layer: Layer, shapes: Sequence[int | tuple[int, ...]]) -> None:
    """Raise `InputError` unless the sources that `layer` adds have equal sizes or shapes."""
    if len(set(shapes)) > 1:
        shapes_by_source = dict(zip(layer.sources, shapes, strict=True))
        raise InputError(
            f"Layer {layer.name!r} has merge='add', which requires sources of equal size, "
            f"got {shapes_by_source}."
        )


def _validate_references(names: tuple[str, ...], valid_names: list[str], description: str) -> None:
    if isinstance(names, str) or not names:
        raise InputError(f"Each {description} must be named in a non-empty tuple, got {names!r}.")
    for name in names:
        if name not in valid_names:
            raise make_unknown_name_error(description, name, valid_names)
