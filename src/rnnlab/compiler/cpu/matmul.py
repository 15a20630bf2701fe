"""Register-blocked matmuls: a block of the result stays in vector registers while the operands are read."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from rnnlab.compiler.cpu.llvm_builder import FunctionBuilder
from rnnlab.compiler.cpu.llvm_value import Value
from rnnlab.compiler.cpu.targets import CACHE_LINE_BYTES, FLOAT_BYTES, Target
from rnnlab.compiler.cpu.tiling import divide_rounding_up

PREFETCH_DISTANCE_BYTES = 8192  # for weights that are streamed from beyond the core's private cache
MAX_PANEL_VECTORS = 8


class StridedPointer(NamedTuple):
    """The address of a matrix, and the distance in bytes between its rows."""

    address: Value
    row_stride: int


class LeftOperand(NamedTuple):
    """A matrix with `depth` elements for each row of the result. Both strides are in bytes."""

    address: Value
    row_stride: int
    depth: Value | int
    depth_stride: int


class Block(NamedTuple):
    """The submatrix of a result that one call of the microkernel computes. A panel is a column of blocks."""

    panel_index: Value
    first_row: Value
    row_count: int
    vector_count: int
    lane_count: int


class Blocking(NamedTuple):
    """The division of a result into blocks.

    Attributes:
        lane_count: The number of columns in a vector.
        vector_count: The number of vectors in a row of the result.
        block_rows: The number of rows in a full block.
        panel_vectors: The number of vectors in a row of a full block.
    """

    lane_count: int
    vector_count: int
    block_rows: int
    panel_vectors: int

    @property
    def panel_bytes(self) -> int:
        """The size of one row of a full panel."""
        return self.panel_vectors * self.lane_count * FLOAT_BYTES

    def pack_matrix(self, matrix: Array) -> Array:
        """Rearrange `[K, N]` as `[panels, K, panel columns]`, so that a block reads its weights contiguously."""
        panel_columns = self.panel_vectors * self.lane_count
        padded_matrix = jnp.pad(matrix, [(0, 0), (0, -matrix.shape[1] % panel_columns)])
        return padded_matrix.reshape(len(padded_matrix), -1, panel_columns).swapaxes(0, 1)

    def emit_block_loops(
        self,
        function: FunctionBuilder,
        row_count: Value,
        total_row_count: int,
        emit_block: Callable[[Block], None],
    ) -> None:
        """Emit loops over all blocks of `row_count` rows.

        Those rows are one tile of `total_row_count` rows. Only the last tile may end in a partial block.
        """
        remainder_rows = total_row_count % self.block_rows

        def emit_panel(vector_count: int, panel_index: Value) -> None:
            def emit_rows(block_row_count: int, block_index: Value) -> None:
                first_row = block_index * self.block_rows
                emit_block(Block(panel_index, first_row, block_row_count, vector_count, self.lane_count))

            full_block_count = row_count / self.block_rows
            with function.emit_if(full_block_count > 0):
                function.emit_loop(full_block_count, functools.partial(emit_rows, self.block_rows))
            if remainder_rows > 0:
                with function.emit_if(row_count % self.block_rows > 0):
                    emit_rows(remainder_rows, full_block_count)

        full_panel_count, remainder_vectors = divmod(self.vector_count, self.panel_vectors)
        function.emit_loop(full_panel_count, functools.partial(emit_panel, self.panel_vectors))
        if remainder_vectors > 0:
            emit_panel(remainder_vectors, function.make_index(full_panel_count))


def choose_blocking(target: Target, row_count: int, column_count: int) -> Blocking:
    """Return the blocking with the fewest estimated cycles for a result of the given shape."""
    vector_count = divide_rounding_up(column_count, target.lane_count)
    block_rows = min(row_count, target.register_count // 4)

    def estimate_cycles(panel_vectors: int) -> float:
        # A cycle allows 2 multiply-adds or 1.5 loads, a multiply-add has a latency of 4, and the loop costs 0.25.
        panel_widths = [
            min(panel_vectors, vector_count - start) for start in range(0, vector_count, panel_vectors)
        ]
        return sum(
            max(block_rows * width / 2, (block_rows + width) / 1.5, 4) + 0.25 for width in panel_widths
        )

    accumulator_registers = target.register_count * 3 // 4
    max_panel_vectors = min(accumulator_registers // block_rows, MAX_PANEL_VECTORS, vector_count)
    panel_vectors = min(range(max_panel_vectors, 0, -1), key=estimate_cycles)
    return Blocking(target.lane_count, vector_count, block_rows, panel_vectors)


def emit_microkernel_call(
    caller: FunctionBuilder,
    block: Block,
    left_operands: Sequence[LeftOperand],
    right: StridedPointer,
    result: StridedPointer,
    *,
    has_bias: bool = False,
    adds_to_result: bool = False,
    is_streamed: bool = False,
) -> None:
    """Define a function that computes `result = concatenate(left_operands) @ right` for one block, and call it.

    Args:
        caller: The function that receives the call.
        block: The shape of the block.
        left_operands: The matrices that are multiplied by consecutive rows of `right`.
        right: The block's panel of the right operand.
        result: The block's first element.
        has_bias: Whether `right` starts with an extra row, which is added to every row of the result.
        adds_to_result: Whether the product is added to `result`.
        is_streamed: Whether `right` or, if `adds_to_result`, `result` is outside the core's private cache.
    """
    function = FunctionBuilder(caller.module)
    arguments = [right.address, result.address]
    right_address = function.add_parameter("ptr")
    result_address = function.add_parameter("ptr")
    vector_bytes = block.lane_count * FLOAT_BYTES
    vector_offsets = range(0, block.vector_count * vector_bytes, vector_bytes)
    cache_line_offsets = range(0, vector_offsets.stop, CACHE_LINE_BYTES)

    def emit_rank_one_update(
        left: LeftOperand, panel: Value, k: Value, accumulators: list[Value]
    ) -> list[Value]:
        right_row = panel.add_offset(k * right.row_stride)
        if is_streamed and not adds_to_result:
            for offset in cache_line_offsets:
                right_row.add_offset(PREFETCH_DISTANCE_BYTES + offset).prefetch()
        right_vectors = [
            right_row.add_offset(offset).load("float", block.lane_count) for offset in vector_offsets
        ]
        remaining_accumulators = iter(accumulators)
        next_accumulators = []
        for row in range(block.row_count):
            left_address = left.address.add_offset(k * left.depth_stride).add_offset(row * left.row_stride)
            factor = left_address.load("float").splat(block.lane_count)
            for right_vector in right_vectors:
                next_accumulators.append(
                    factor.call_intrinsic("fmuladd", right_vector, next(remaining_accumulators))
                )
        return next_accumulators

    if is_streamed and adds_to_result:
        for row, offset in itertools.product(range(block.row_count), cache_line_offsets):
            result_address.add_offset(row * result.row_stride + offset).prefetch()

    if has_bias:
        initial_row = [
            right_address.add_offset(offset).load("float", block.lane_count) for offset in vector_offsets
        ]
    else:
        initial_row = [function.make_constant(0, "float", block.lane_count)] * block.vector_count
    accumulators = initial_row * block.row_count
    right_address = right_address.add_offset(right.row_stride if has_bias else 0)

    for operand in left_operands:
        arguments.append(operand.address)
        parameter = operand._replace(address=function.add_parameter("ptr"))
        if isinstance(operand.depth, Value):
            arguments.append(operand.depth)
            parameter = parameter._replace(depth=function.add_parameter("i64"))
        emit_update = functools.partial(emit_rank_one_update, parameter, right_address)
        accumulators = function.emit_loop_with_carries(parameter.depth, emit_update, accumulators)
        right_address = right_address.add_offset(function.make_index(parameter.depth) * right.row_stride)

    positions = itertools.product(range(block.row_count), vector_offsets)
    for (row, offset), total in zip(positions, accumulators, strict=True):
        address = result_address.add_offset(row * result.row_stride + offset)
        address.store(total + address.load("float", block.lane_count) if adds_to_result else total)
    caller.emit_call(caller.module.define_function(function, "microkernel"), arguments)
