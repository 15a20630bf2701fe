"""Code generation for a reduction over the columns of each row."""

import functools

from rnnlab.compiler.cpu.addressing import TileView
from rnnlab.compiler.cpu.elementwise_ops import ELEMENT_TYPES, EMITTERS
from rnnlab.compiler.cpu.llvm_builder import FunctionBuilder
from rnnlab.compiler.cpu.llvm_value import Value
from rnnlab.compiler.cpu.schedule import ReduceStage
from rnnlab.compiler.cpu.targets import FLOAT_BYTES, Target
from rnnlab.compiler.cpu.tiling import round_down_to_power_of_two


def emit_reduce_stage(function: FunctionBuilder, stage: ReduceStage, view: TileView, target: Target) -> None:
    """Emit a loop that reduces each row of `view`."""
    function.emit_loop(view.row_count, functools.partial(_emit_row_reduction, function, stage, view, target))


def _emit_row_reduction(
    function: FunctionBuilder, stage: ReduceStage, view: TileView, target: Target, row: Value
) -> None:
    width = stage.node.operands[0].width
    combine_vectors = EMITTERS[stage.node.combiner]
    lane_count = min(target.lane_count, round_down_to_power_of_two(width))
    row_address = view.emit_row_address(stage.operand, row)

    def load_columns(first_column: Value | int, column_count: int) -> Value:
        address = row_address.add_offset(function.make_index(first_column) * FLOAT_BYTES)
        return address.load(ELEMENT_TYPES[stage.node.dtype], column_count)

    def combine_next_vector(index: Value, accumulators: list[Value]) -> list[Value]:
        return [combine_vectors(accumulators[0], load_columns((index + 1) * lane_count, lane_count))]

    accumulator = load_columns(0, lane_count)
    vector_count = width // lane_count
    if vector_count > 1:
        (accumulator,) = function.emit_loop_with_carries(vector_count - 1, combine_next_vector, [accumulator])

    # Halve the vector repeatedly, and include the remaining columns as soon as they fill it.
    next_column = vector_count * lane_count
    while accumulator.lane_count > 1:
        half_lane_count = accumulator.lane_count // 2
        accumulator = combine_vectors(
            accumulator.shuffle(range(half_lane_count)),
            accumulator.shuffle(range(half_lane_count, 2 * half_lane_count)),
        )
        if width - next_column >= half_lane_count:
            accumulator = combine_vectors(accumulator, load_columns(next_column, half_lane_count))
            next_column += half_lane_count
    view.emit_row_address(stage.result, row).store(accumulator)
