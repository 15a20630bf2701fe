"""Lowering of reductions and of `dot_general`."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import JaxprEqn

from rnnlab.compiler.errors import UnsupportedError
from rnnlab.compiler.index_runs import find_index_runs
from rnnlab.compiler.ir import Combiner
from rnnlab.compiler.lowering.context import MAX_EXPANSION, LoweringContext, convert_dtype
from rnnlab.compiler.lowering.layout_ops import make_batch_mixing_error
from rnnlab.compiler.lowering.values import InvariantValue, Value, VaryingValue, get_example_shape
from rnnlab.tracing.equations import get_aval

ArrayT = TypeVar("ArrayT", np.ndarray, Array)

REDUCTION_COMBINERS: Mapping[str, Combiner] = {"reduce_sum": "add", "reduce_max": "max", "reduce_min": "min"}


class _DotAxes(NamedTuple):
    """The axes of one operand of `dot_general`. JAX calls `group_axes` the batch dimensions."""

    group_axes: list[int]
    free_axes: list[int]
    contracted_axes: list[int]


def lower_reduction(context: LoweringContext, eqn: JaxprEqn, operand: VaryingValue) -> Value:
    """Lower one of the primitives in `REDUCTION_COMBINERS`."""
    combiner = REDUCTION_COMBINERS[eqn.primitive.name]
    reduced_axes = tuple(eqn.params["axes"])
    result = get_aval(eqn.outvars[0])
    dtype = convert_dtype(result.dtype)
    if operand.batch_axis in reduced_axes:
        if combiner != "add" or dtype != "float32":
            raise make_batch_mixing_error(eqn)
        return _lower_batch_sum(context, eqn, operand)

    unreduced_axes = [axis for axis in range(len(operand.shape)) if axis not in reduced_axes]
    columns = _merge_axes(operand.make_column_indices(), [unreduced_axes, reduced_axes])  # [results, terms]
    expansion_count = min(columns.shape)
    if expansion_count > MAX_EXPANSION:
        raise UnsupportedError(
            f"the operation {eqn.primitive.name!r} expanded to {expansion_count} nodes "
            f"(the limit is {MAX_EXPANSION})"
        )

    # Choose the direction in which the columns are more contiguous.
    graph = context.graph
    if columns.shape[1] == 1 or _count_index_runs(columns[0]) > _count_index_runs(columns[:, 0]):
        node, *other_terms = [
            context.gather_columns(operand.node, term_columns) for term_columns in columns.T
        ]
        for term in other_terms:
            node = graph.add_elementwise(combiner, [node, term], dtype)
    else:
        reductions = [
            graph.add_reduce(combiner, context.gather_columns(operand.node, row)) for row in columns
        ]
        node = graph.add_concat(reductions)
    batch_axis = None if operand.batch_axis is None else unreduced_axes.index(operand.batch_axis)
    return VaryingValue(node, get_example_shape(result.shape, batch_axis), batch_axis)


def _count_index_runs(indices: np.ndarray) -> int:
    return len(find_index_runs(indices))


def _lower_batch_sum(context: LoweringContext, eqn: JaxprEqn, operand: VaryingValue) -> InvariantValue:
    """Lower a sum over the batch, such as the gradient of a bias, as an outer product with the constant 1."""
    sum_index = context.add_outer_product_sum(context.graph.add_constant(1, 1, "float32"), operand.node)

    def compute_batch_sum(invariants: Sequence[Array], sums: Sequence[Array]) -> Array:
        return sums[sum_index].reshape(operand.shape).sum(tuple(eqn.params["axes"]))

    return InvariantValue(compute_batch_sum, get_aval(eqn.outvars[0]).shape, "float32", depends_on_sums=True)


def lower_dot_general(context: LoweringContext, eqn: JaxprEqn, lhs: Value, rhs: Value) -> Value:
    """Lower a `dot_general` that has at least one varying operand."""
    for aval in map(get_aval, (*eqn.invars, *eqn.outvars)):
        if aval.dtype != "float32" or aval.size == 0:
            raise UnsupportedError(f"a matmul of {aval.dtype}{list(aval.shape)}")
    match lhs, rhs:
        case VaryingValue(), InvariantValue():
            return _lower_weight_matmul(context, eqn, lhs, rhs, operand_index=0)
        case InvariantValue(), VaryingValue():
            return _lower_weight_matmul(context, eqn, rhs, lhs, operand_index=1)
    assert isinstance(lhs, VaryingValue) and isinstance(rhs, VaryingValue)
    return _lower_weight_gradient(context, eqn, lhs, rhs)


def _lower_weight_matmul(
    context: LoweringContext,
    eqn: JaxprEqn,
    operand: VaryingValue,
    weights: InvariantValue,
    operand_index: int,
) -> VaryingValue:
    """Lower the product of `weights` and `operand`, which is `eqn.invars[operand_index]`."""
    axes = _get_dot_axes(eqn, operand_index)
    weight_axes = _get_dot_axes(eqn, 1 - operand_index)
    if weights.depends_on_sums or operand.batch_axis not in (None, *axes.free_axes):
        raise UnsupportedError(
            "a matmul across the batch axis, or with a separate matrix for each example "
            f"({_format_operand_shapes(eqn)})"
        )
    columns = _merge_axes(
        operand.make_column_indices(), [axes.group_axes, axes.free_axes, axes.contracted_axes]
    )
    _validate_matmul_count(columns)

    def select_matrix(group_index: int, array: Array) -> Array:
        return _merge_axes(
            array, [weight_axes.group_axes, weight_axes.contracted_axes, weight_axes.free_axes]
        )[group_index]

    width = math.prod(weights.shape[axis] for axis in weight_axes.free_axes)
    products = []
    for group_index, group_columns in enumerate(columns):
        weight_index = context.add_invariant_operand(weights, functools.partial(select_matrix, group_index))
        for vector_columns in group_columns:
            vector = context.gather_columns(operand.node, vector_columns)
            products.append(context.graph.add_matmul([vector], [weight_index], width))
    concatenated_products = context.graph.add_concat(products)

    # The result's axes are the groups, the left operand's free axes and the right operand's free axes.
    result_columns = np.arange(concatenated_products.width).reshape(len(columns), -1, width)
    first_free_axis = len(axes.group_axes)
    if operand_index == 1:
        result_columns = result_columns.swapaxes(1, 2)
        first_free_axis += len(weight_axes.free_axes)
    batch_axis = (
        None if operand.batch_axis is None else first_free_axis + axes.free_axes.index(operand.batch_axis)
    )
    shape = get_example_shape(get_aval(eqn.outvars[0]).shape, batch_axis)
    return VaryingValue(context.gather_columns(concatenated_products, result_columns), shape, batch_axis)


def _lower_weight_gradient(
    context: LoweringContext, eqn: JaxprEqn, lhs: VaryingValue, rhs: VaryingValue
) -> InvariantValue:
    """Lower the product of two varying values that is contracted over the batch, as in the gradient of a weight."""
    lhs_axes = _get_dot_axes(eqn, 0)
    rhs_axes = _get_dot_axes(eqn, 1)
    contracted_pairs = list(zip(lhs_axes.contracted_axes, rhs_axes.contracted_axes, strict=True))
    if context.batch_axis is not None and (lhs.batch_axis, rhs.batch_axis) not in contracted_pairs:
        raise UnsupportedError(
            f"a matmul of two values that both vary between time steps ({_format_operand_shapes(eqn)})"
        )
    lhs_columns = _merge_axes(
        lhs.make_column_indices(), [lhs_axes.group_axes, lhs_axes.contracted_axes, lhs_axes.free_axes]
    )
    rhs_columns = _merge_axes(
        rhs.make_column_indices(), [rhs_axes.group_axes, rhs_axes.contracted_axes, rhs_axes.free_axes]
    )
    _validate_matmul_count(lhs_columns)

    # JAX puts the cotangent on the left. Several weights share it, and sums merge on their right operand, so the
    # kernel computes the transposed product.
    sum_indices_by_group = []
    for lhs_group, rhs_group in zip(lhs_columns, rhs_columns, strict=True):
        sum_indices = []
        for cotangent_columns, activation_columns in zip(lhs_group, rhs_group, strict=True):
            activation = context.gather_columns(rhs.node, activation_columns)
            cotangent = context.gather_columns(lhs.node, cotangent_columns)
            sum_indices.append(context.add_outer_product_sum(activation, cotangent))
        sum_indices_by_group.append(sum_indices)

    result = get_aval(eqn.outvars[0])

    def compute_weight_gradient(invariants: Sequence[Array], sums: Sequence[Array]) -> Array:
        matrices = []
        for indices in sum_indices_by_group:
            matrices.append(functools.reduce(jnp.add, [sums[index] for index in indices]).T)
        return jnp.stack(matrices).reshape(result.shape)

    return InvariantValue(compute_weight_gradient, result.shape, result.dtype, depends_on_sums=True)


def _format_operand_shapes(eqn: JaxprEqn) -> str:
    lhs, rhs = map(get_aval, eqn.invars)
    return f"operand shapes {lhs.shape} and {rhs.shape}"


def _validate_matmul_count(columns: np.ndarray) -> None:
    matmul_count = math.prod(columns.shape[:-1])
    if matmul_count > MAX_EXPANSION:
        raise UnsupportedError(f"an einsum of {matmul_count} matmuls (the limit is {MAX_EXPANSION})")


def _merge_axes(array: ArrayT, axis_groups: Sequence[Sequence[int]]) -> ArrayT:
    """Return `array` transposed and reshaped to have one axis for each of `axis_groups`."""
    permutation = [axis for group in axis_groups for axis in group]
    sizes = [math.prod(array.shape[axis] for axis in group) for group in axis_groups]
    return array.transpose(permutation).reshape(sizes)


def _get_dot_axes(eqn: JaxprEqn, operand_index: int) -> _DotAxes:
    contracted_axes_by_operand, group_axes_by_operand = eqn.params["dimension_numbers"]
    contracted_axes = list(contracted_axes_by_operand[operand_index])
    group_axes = list(group_axes_by_operand[operand_index])
    rank = get_aval(eqn.invars[operand_index]).ndim
    free_axes = [axis for axis in range(rank) if axis not in contracted_axes + group_axes]
    return _DotAxes(group_axes, free_axes, contracted_axes)
