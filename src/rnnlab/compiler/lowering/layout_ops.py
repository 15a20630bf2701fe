"""Lowering of primitives that only rearrange elements, such as reshape, slice and concatenate.

Each primitive is applied, with NumPy, to arrays of column indices. The result gives the source column of every
element, so every rearrangement becomes a gather.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jax.extend.core import JaxprEqn

from rnnlab.compiler.errors import UnsupportedError
from rnnlab.compiler.lowering.context import LoweringContext
from rnnlab.compiler.lowering.values import Value, VaryingValue, get_example_shape, make_empty_value
from rnnlab.tracing.equations import get_aval

LAYOUT_PRIMITIVES = (
    "broadcast_in_dim",
    "concatenate",
    "pad",
    "reshape",
    "rev",
    "slice",
    "split",
    "squeeze",
    "stack",
    "tile",
    "transpose",
    "unstack",
)


class _Rearrangement(NamedTuple):
    """The effect of a layout primitive.

    Attributes:
        results: The rearranged index arrays.
        axis_mapping: For each axis of the operand, its axis in the results.
        modified_axes: The axes of the operand along which elements change position.
    """

    results: Sequence[np.ndarray]
    axis_mapping: Sequence[int]
    modified_axes: Sequence[int] = ()


def lower_layout_equation(
    context: LoweringContext, eqn: JaxprEqn, operands: Sequence[Value], batch_axis: int | None
) -> list[Value]:
    """Lower one of `LAYOUT_PRIMITIVES`, whose operands have the batch at `batch_axis`."""
    varying_operands = [context.convert_to_varying(operand, batch_axis) for operand in operands]
    index_arrays = []
    column_offset = 0
    for operand in varying_operands:
        index_arrays.append(operand.make_column_indices() + column_offset)
        column_offset += operand.node.width
    result_indices, result_batch_axis = _rearrange_indices(eqn, index_arrays, batch_axis)

    source = context.graph.add_concat([operand.node for operand in varying_operands])
    results: list[Value] = []
    for columns, var in zip(result_indices, eqn.outvars, strict=True):
        if columns.size == 0:
            results.append(make_empty_value(get_aval(var)))
        else:
            results.append(
                VaryingValue(context.gather_columns(source, columns), columns.shape, result_batch_axis)
            )
    return results


def make_batch_mixing_error(eqn: JaxprEqn) -> UnsupportedError:
    """Return the error for an equation that combines or reorders different examples."""
    return UnsupportedError(f"the operation {eqn.primitive.name!r} across the batch axis")


def _rearrange_indices(
    eqn: JaxprEqn, arrays: Sequence[np.ndarray], batch_axis: int | None
) -> tuple[Sequence[np.ndarray], int | None]:
    """Apply `eqn` to `arrays`, whose batch axis has length 1, and return the results and their batch axis."""
    result_shape = get_aval(eqn.outvars[0]).shape
    name = eqn.primitive.name
    if name == "squeeze" or (name == "reshape" and eqn.params.get("dimensions") is None):
        result_axis = None if batch_axis is None else _find_reshaped_axis(eqn, batch_axis)
        return [arrays[0].reshape(get_example_shape(result_shape, result_axis))], result_axis

    rearrangement = _apply_layout_primitive(eqn, arrays, batch_axis)
    if batch_axis is None:
        return rearrangement.results, None
    if batch_axis in rearrangement.modified_axes:
        raise make_batch_mixing_error(eqn)
    result_axis = rearrangement.axis_mapping[batch_axis]
    if result_shape[result_axis] != get_aval(eqn.invars[0]).shape[batch_axis]:
        raise make_batch_mixing_error(eqn)
    return rearrangement.results, result_axis


def _find_reshaped_axis(eqn: JaxprEqn, batch_axis: int) -> int:
    """Return the axis of a reshape's result that has the same length and stride as the operand's batch axis."""
    operand_shape = get_aval(eqn.invars[0]).shape
    result_shape = get_aval(eqn.outvars[0]).shape
    outer_size = math.prod(operand_shape[:batch_axis])
    for axis, size in enumerate(result_shape):
        if size == operand_shape[batch_axis] and math.prod(result_shape[:axis]) == outer_size:
            return axis
    raise make_batch_mixing_error(eqn)


def _apply_layout_primitive(
    eqn: JaxprEqn, arrays: Sequence[np.ndarray], batch_axis: int | None
) -> _Rearrangement:
    params = eqn.params
    array = arrays[0]
    result_shape = get_aval(eqn.outvars[0]).shape
    result_axes = list(range(len(result_shape)))
    match eqn.primitive.name:
        case "broadcast_in_dim":
            axis_mapping = params["broadcast_dimensions"]
            expanded_array = np.expand_dims(array, [axis for axis in result_axes if axis not in axis_mapping])
            result_axis = None if batch_axis is None else axis_mapping[batch_axis]
            result = np.broadcast_to(expanded_array, get_example_shape(result_shape, result_axis))
            return _Rearrangement([result], axis_mapping)
        case "transpose":
            permutation = params["permutation"]
            return _Rearrangement([array.transpose(permutation)], np.argsort(permutation).tolist())
        case "tile":
            return _Rearrangement([np.tile(array, params["reps"])], result_axes)
        case "slice":
            strides = [1] * array.ndim if params["strides"] is None else params["strides"]
            slices = tuple(map(slice, params["start_indices"], params["limit_indices"], strides))
            return _Rearrangement([array[slices]], result_axes)
        case "split":
            results = np.split(array, np.cumsum(params["sizes"])[:-1], params["axis"])
            return _Rearrangement(results, result_axes, [params["axis"]])
        case "concatenate":
            return _Rearrangement(
                [np.concatenate(arrays, params["dimension"])], result_axes, [params["dimension"]]
            )
        case "stack":
            result_axes.remove(params["axis"])
            return _Rearrangement([np.stack(arrays, params["axis"])], result_axes)
        case "unstack":
            result_axes.insert(params["axis"], 0)  # a placeholder for the axis that is removed
            results = [np.asarray(subarray) for subarray in np.moveaxis(array, params["axis"], 0)]
            return _Rearrangement(results, result_axes, [params["axis"]])
        case "rev":
            return _Rearrangement([np.flip(array, params["dimensions"])], result_axes, params["dimensions"])
        case "pad" if all(min(padding) >= 0 for padding in params["padding_config"]):
            return _pad_indices(eqn, *arrays)
    raise UnsupportedError(f"the operation {eqn.primitive.name!r} with the parameters {params}")


def _pad_indices(eqn: JaxprEqn, array: np.ndarray, fill_index: np.ndarray) -> _Rearrangement:
    padding_config = eqn.params["padding_config"]
    padded_axes = [axis for axis, padding in enumerate(padding_config) if any(padding)]
    shape = list(array.shape)
    for axis in padded_axes:
        shape[axis] = get_aval(eqn.outvars[0]).shape[axis]

    operand_region = []
    for (low, _, interior), size in zip(padding_config, get_aval(eqn.invars[0]).shape, strict=True):
        stride = interior + 1
        operand_region.append(slice(low, low + size * stride, stride))
    result = np.full(shape, fill_index)
    result[tuple(operand_region)] = array
    return _Rearrangement([result], range(array.ndim), padded_axes)
