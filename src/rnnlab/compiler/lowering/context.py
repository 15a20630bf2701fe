"""The state that all lowering rules share, and the conversions between jaxpr values and IR nodes."""

import functools
import math
from collections.abc import Callable, Collection, Sequence
from typing import get_args

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import ShapedArray
from jax.typing import DTypeLike

from rnnlab.compiler.errors import UnsupportedError
from rnnlab.compiler.graph import Graph
from rnnlab.compiler.index_runs import find_index_runs
from rnnlab.compiler.ir import Carry, DType, Input, InputKind, Node, OuterProductSum
from rnnlab.compiler.lowering.values import (
    InvariantOperand,
    InvariantValue,
    Value,
    VaryingValue,
    get_example_shape,
)

# The maximum node count of one gather, reduction or einsum. Each node is separate code; above it `lax.scan` is faster.
MAX_EXPANSION = 16


class LoweringContext:
    """A graph under construction.

    Attributes:
        batch_size: The number of examples.
        batch_axis: The batch axis of the step's inputs and results: 0, or None if `batch_size` is 1.
        primitives: The elementwise primitives that the back end implements.
        graph: The nodes that have been lowered.
        invariant_operands: The weight matrices and invariant inputs that the nodes read.
        outer_product_sums: The sums that invariant values read after the loop.
    """

    def __init__(self, batch_size: int, primitives: Collection[str]) -> None:
        """Start an empty graph for a back end that implements `primitives`."""
        self.batch_size = batch_size
        self.batch_axis = 0 if batch_size > 1 else None
        self.primitives = primitives
        self.graph = Graph()
        self.invariant_operands: list[InvariantOperand] = []
        self.outer_product_sums: list[OuterProductSum] = []
        self._inputs: dict[InputKind, list[Input]] = {}
        self._invariant_inputs: dict[tuple[InvariantValue, int | None], Input] = {}

    def make_inputs(self, kind: InputKind, avals: Sequence[ShapedArray]) -> list[VaryingValue]:
        """Add all inputs of one kind. Each of `avals` must have the batch as its first axis."""
        self._inputs[kind] = []
        values = []
        for index, aval in enumerate(avals):
            if aval.shape[:1] != (self.batch_size,) or aval.size == 0:
                raise UnsupportedError(
                    f"a state or input of shape {aval.shape} at batch size {self.batch_size}"
                )
            node = self.graph.add_input(kind, index, aval.size // self.batch_size, convert_dtype(aval.dtype))
            self._inputs[kind].append(node)
            values.append(VaryingValue(node, (1, *aval.shape[1:]), self.batch_axis))
        return values

    def make_carries(self, kind: InputKind, updates: Sequence[Value]) -> list[Carry]:
        """Pair each input of `kind` with its value in the next iteration."""
        pairs = zip(self._inputs[kind], updates, strict=True)
        return [Carry(node, self.get_result_node(update)) for node, update in pairs]

    def get_result_node(self, value: Value) -> Node:
        """Return the node for a result of the step, which must have the batch as its first axis."""
        if value.shape:
            varying_value = self.convert_to_varying(value, self.batch_axis)
            expected_length = 1 if isinstance(value, VaryingValue) else self.batch_size
            is_batch_first = varying_value.batch_axis == self.batch_axis and value.shape[0] == expected_length
            if is_batch_first and varying_value.node.width > 0:
                return varying_value.node
        raise UnsupportedError(
            f"a result that is empty or whose first axis is not the batch axis, got {_format_shape(value)}"
        )

    def convert_to_varying(self, value: Value, batch_axis: int | None) -> VaryingValue:
        """Make `value` available in the kernel. An invariant value is indexed by example along `batch_axis`."""
        if isinstance(value, VaryingValue):
            return value
        if value.depends_on_sums:
            raise UnsupportedError(f"a sum over the batch axis (result shape {value.shape})")
        shape = get_example_shape(value.shape, batch_axis)
        width = math.prod(shape)
        dtype = convert_dtype(value.dtype)
        if value.constant is not None:
            return VaryingValue(self.graph.add_constant(value.constant, width, dtype), shape, batch_axis)

        if (value, batch_axis) not in self._invariant_inputs:
            is_shared = shape == value.shape
            kind = InputKind.SHARED_INVARIANT if is_shared else InputKind.BATCHED_INVARIANT
            row_axis = None if is_shared else batch_axis
            index = self.add_invariant_operand(value, functools.partial(_flatten_examples, row_axis, width))
            self._invariant_inputs[value, batch_axis] = self.graph.add_input(kind, index, width, dtype)
        return VaryingValue(self._invariant_inputs[value, batch_axis], shape, batch_axis)

    def add_invariant_operand(self, value: InvariantValue, arrange_matrix: Callable[[Array], Array]) -> int:
        """Pass the matrix `arrange_matrix(value)` to the kernel, and return its index."""
        self.invariant_operands.append(InvariantOperand(value, arrange_matrix))
        return len(self.invariant_operands) - 1

    def add_outer_product_sum(self, lhs: Node, rhs: Node) -> int:
        """Add `Σ lhsᵀ rhs` to the sums that the kernel computes, and return its index."""
        self.outer_product_sums.append(OuterProductSum(lhs, rhs))
        return len(self.outer_product_sums) - 1

    def gather_columns(self, node: Node, columns: np.ndarray) -> Node:
        """Return `node[columns.ravel()]` as a concatenation of slices and broadcasts."""
        runs = find_index_runs(columns.ravel())
        if not 0 < len(runs) <= MAX_EXPANSION:
            raise UnsupportedError(
                f"a rearrangement of features in {len(runs)} slices (the limit is {MAX_EXPANSION})"
            )
        segments = []
        for run in runs:
            if run.is_repeated:
                segments.append(
                    self.graph.add_broadcast(self.graph.add_slice(node, run.start, 1), run.length)
                )
            else:
                segments.append(self.graph.add_slice(node, run.start, run.length))
        return self.graph.add_concat(segments)


def convert_dtype(dtype: DTypeLike) -> DType:
    """Return the IR's name for `dtype`, or raise `UnsupportedError` if it has none."""
    for name in get_args(DType):
        if name == str(dtype):
            return name
    raise UnsupportedError(f"values of dtype {dtype}")


def _format_shape(value: Value) -> str:
    if isinstance(value, VaryingValue):
        return f"per-example shape {value.shape} with batch axis {value.batch_axis}"
    return f"shape {value.shape}"


def _flatten_examples(batch_axis: int | None, width: int, array: Array) -> Array:
    if batch_axis not in (None, 0):
        array = jnp.moveaxis(array, batch_axis, 0)
    return array.reshape(-1, width)
