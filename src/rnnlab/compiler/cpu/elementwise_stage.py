"""Code generation for an elementwise stage: a function that loops over rows and vectors of columns.

Several rows can be joined into one long vector. Stores are idempotent, so if the rows or columns do not divide evenly,
the last iteration overlaps the preceding one and no lane needs a mask.
"""

import functools
from collections.abc import Sequence

from rnnlab.compiler.cpu.addressing import TileView
from rnnlab.compiler.cpu.buffers import BufferId, BufferSlice, get_element_bytes
from rnnlab.compiler.cpu.elementwise_ops import ELEMENT_TYPES, EMITTERS, emit_bounded_exp, emit_conversion
from rnnlab.compiler.cpu.llvm_builder import FunctionBuilder, ModuleBuilder
from rnnlab.compiler.cpu.llvm_value import ElementType, Value
from rnnlab.compiler.cpu.schedule import ElementwiseStage
from rnnlab.compiler.cpu.targets import Target
from rnnlab.compiler.cpu.tiling import (
    divide_rounding_up,
    round_down_to_power_of_two,
    round_up_to_power_of_two,
)
from rnnlab.compiler.ir import Broadcast, Constant, Elementwise, Node, collect_nodes, is_primitive

# Each of these is a long chain of dependent instructions, whose latency is hidden by interleaving several vectors.
HIGH_LATENCY_PRIMITIVES = ("exp", "expm1", "log", "log1p", "logistic", "tanh")
INTERLEAVED_VECTOR_COUNT = 2
MAX_JOINED_ROWS = 8


def emit_elementwise_stage(
    caller: FunctionBuilder, stage: ElementwiseStage, view: TileView, max_row_count: int, target: Target
) -> None:
    """Define a function for `stage`, and emit a call of it for the rows of `view`, at most `max_row_count`."""
    emitter = _StageEmitter(caller.module, stage, view, max_row_count, target)
    function_name = emitter.define_function()
    pointers = [view.pointers[buffer] for buffer in emitter.pointer_parameters]
    caller.emit_call(function_name, [view.row_count, *pointers])


class _StageEmitter:
    """Builds a function of the row count and of a pointer to each buffer that the stage accesses."""

    def __init__(
        self,
        module: ModuleBuilder,
        stage: ElementwiseStage,
        view: TileView,
        max_row_count: int,
        target: Target,
    ) -> None:
        self._stage = stage
        self._view = view
        self._nodes = collect_nodes([store.node for store in stage.stores], leaves=stage.sources)
        self._width = stage.stores[0].node.width
        self._lane_count = min(self._width, target.lane_count)  # the columns that one iteration covers
        self._lanes_per_row = round_up_to_power_of_two(self._lane_count)  # including padding
        self._joined_row_count = 1
        if any(map(self._has_high_latency, self._nodes)):
            self._joined_row_count = min(
                INTERLEAVED_VECTOR_COUNT * target.lane_count // self._lanes_per_row,
                MAX_JOINED_ROWS,
                round_down_to_power_of_two(max_row_count),
            )
        self._function = FunctionBuilder(module)
        self._row_count = self._function.add_parameter("i64")
        self.pointer_parameters: dict[BufferId, Value] = {}

    def define_function(self) -> str:
        """Emit the loops, and return the function's name."""
        function = self._function
        vector_count = divide_rounding_up(self._width, self._lane_count)

        def emit_row_group(group_index: Value) -> None:
            first_row = group_index * self._joined_row_count
            function.emit_loop(vector_count, functools.partial(self._emit_vector, first_row))

        group_count = (self._row_count + (self._joined_row_count - 1)) / self._joined_row_count
        function.emit_loop(group_count, emit_row_group)
        return function.module.define_function(function, "elementwise")

    def _has_high_latency(self, node: Node) -> bool:
        is_computed = node not in self._stage.sources
        return is_computed and isinstance(node, Elementwise) and node.primitive in HIGH_LATENCY_PRIMITIVES

    def _emit_vector(self, first_row: Value, vector_index: Value) -> None:
        rows = [first_row]
        for offset in range(1, self._joined_row_count):
            rows.append((first_row + offset).call_intrinsic("smin", self._row_count - 1))
        column = vector_index * self._lane_count
        if self._width % self._lane_count != 0:
            column = column.call_intrinsic("smin", self._width - self._lane_count)

        values: dict[Node, Value] = {}
        for node in self._nodes:
            if node in self._stage.sources:
                values[node] = self._emit_load(node, rows, column)
            elif isinstance(node, Constant):
                lane_count = self._lanes_per_row * len(rows)
                values[node] = self._function.make_constant(node.value, ELEMENT_TYPES[node.dtype], lane_count)
            else:
                assert isinstance(node, Elementwise)
                values[node] = _emit_operation(node, [values[operand] for operand in node.operands])

        for node, destination in self._stage.stores:
            value = values[node].cast("zext", "i8") if node.dtype == "bool" else values[node]
            for row_index, address in enumerate(self._emit_addresses(node, destination, rows, column)):
                first_lane = row_index * self._lanes_per_row
                address.store(value.shuffle(range(first_lane, first_lane + self._lane_count)))

    def _emit_load(self, node: Node, rows: Sequence[Value], column: Value) -> Value:
        """Load the columns of `node` in each of `rows`, and join them into one vector."""
        source = self._stage.sources[node]
        element_type = ELEMENT_TYPES[node.dtype]
        storage_type: ElementType = "i8" if element_type == "i1" else element_type
        if isinstance(node, Broadcast):
            addresses = self._emit_addresses(node, source, rows, column=0)
            vectors = [address.load(storage_type).splat(self._lanes_per_row) for address in addresses]
        else:
            addresses = self._emit_addresses(node, source, rows, column)
            padded_lanes = range(self._lanes_per_row)
            vectors = [
                address.load(storage_type, self._lane_count).shuffle(padded_lanes) for address in addresses
            ]
        while len(vectors) > 1:
            pairs = zip(vectors[::2], vectors[1::2], strict=True)
            vectors = [
                low_vector.shuffle(range(2 * low_vector.lane_count), high_vector)
                for low_vector, high_vector in pairs
            ]
        return emit_conversion(vectors[0], element_type)

    def _emit_addresses(
        self, node: Node, location: BufferSlice, rows: Sequence[Value], column: Value | int
    ) -> list[Value]:
        """Emit the address of `column` in each of `rows`, and a prefetch of the next time step where it helps."""
        buffer = location.buffer
        if buffer not in self.pointer_parameters:
            self.pointer_parameters[buffer] = self._function.add_parameter("ptr")
        addresses = []
        for row in rows:
            row_address = self.pointer_parameters[buffer].add_offset(row * self._view.row_strides[buffer])
            addresses.append(
                row_address.add_offset(column * get_element_bytes(node)).add_offset(location.offset)
            )
        if buffer in self._view.prefetch_offsets:
            for address in addresses:
                address.add_offset(self._view.prefetch_offsets[buffer]).prefetch()
        return addresses


def _emit_operation(node: Elementwise, operands: list[Value]) -> Value:
    if node.primitive == "convert_element_type":
        return emit_conversion(operands[0], ELEMENT_TYPES[node.dtype])
    if node.primitive == "exp" and _is_negated_abs(node.operands[0]):
        return emit_bounded_exp(operands[0])
    return EMITTERS[node.primitive](*operands)


def _is_negated_abs(node: Node) -> bool:
    return is_primitive(node, "neg") and is_primitive(node.operands[0], "abs")
