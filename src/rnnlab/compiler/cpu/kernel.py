"""Code generation for a loop. Each tile of rows runs through all time steps before the next tile starts."""

from collections.abc import Mapping, Sequence

from rnnlab.compiler.cpu.addressing import TileView
from rnnlab.compiler.cpu.buffers import RESIDUALS, BufferId, LocalBuffer
from rnnlab.compiler.cpu.elementwise_stage import emit_elementwise_stage
from rnnlab.compiler.cpu.kernel_plan import KernelPlan
from rnnlab.compiler.cpu.llvm_builder import FunctionBuilder, ModuleBuilder
from rnnlab.compiler.cpu.llvm_value import Value
from rnnlab.compiler.cpu.matmul import (
    Block,
    LeftOperand,
    StridedPointer,
    choose_blocking,
    emit_microkernel_call,
)
from rnnlab.compiler.cpu.reduce_stage import emit_reduce_stage
from rnnlab.compiler.cpu.schedule import ElementwiseStage, MatmulStage, ReduceStage, Stage
from rnnlab.compiler.cpu.targets import FLOAT_BYTES, POINTER_BYTES
from rnnlab.compiler.signature import Buffer, BufferKind

LAUNCH_PARAMETERS = Buffer(BufferKind.LAUNCH_PARAMETERS)  # int32: the sequence length, then the thread limit
WORKSPACE = Buffer(BufferKind.WORKSPACE)


def define_task_function(module: ModuleBuilder, plan: KernelPlan) -> str:
    """Define `task(buffer_table, task_index)` in `module`, and return its name.

    `buffer_table` points to the addresses of `plan.signature.buffers`.
    """
    function = FunctionBuilder(module)
    buffer_table = function.add_parameter("ptr")
    task_index = function.add_parameter("i64")
    addresses: dict[BufferId, Value] = {}
    for position, buffer in enumerate(plan.signature.buffers):
        addresses[buffer] = buffer_table.add_offset(POINTER_BYTES * position).load("ptr")

    # Each task has a private slice of the workspace and of every outer product sum.
    addresses[WORKSPACE] = addresses[WORKSPACE].add_offset(task_index * plan.workspace_bytes)
    for position, (row_count, column_count) in enumerate(plan.sum_shapes):
        buffer = Buffer(BufferKind.OUTER_PRODUCT_SUM, position)
        byte_count = row_count * column_count * FLOAT_BYTES
        addresses[buffer] = addresses[buffer].add_offset(task_index * byte_count)
        _emit_zero_fill(function, addresses[buffer], byte_count)

    task_count = plan.tiling.task_count

    def emit_tile(iteration: Value) -> None:
        tile_index = iteration * task_count + task_index
        _TileEmitter(function, plan, addresses, tile_index).emit_time_loop()

    padded_tile_count = function.make_index(plan.tiling.tile_count + task_count - 1)
    assigned_tile_count = (padded_tile_count - task_index) / task_count
    function.emit_loop(assigned_tile_count, emit_tile)
    return module.define_function(function, "task")


def _emit_zero_fill(function: FunctionBuilder, address: Value, byte_count: int) -> None:
    zero = function.make_constant(0, "i8")
    is_volatile = function.make_constant(0, "i1")
    function.emit_call("llvm.memset.p0.i64", [address, zero, function.make_index(byte_count), is_volatile])


class _TileEmitter:
    """Emits the time loop of one tile."""

    def __init__(
        self,
        function: FunctionBuilder,
        plan: KernelPlan,
        addresses: Mapping[BufferId, Value],
        tile_index: Value,
    ) -> None:
        self._function = function
        self._plan = plan
        self._addresses = addresses
        self._tile_index = tile_index
        self._row_strides = plan.schedule.row_strides

        tiling = plan.tiling
        self._sequence_length = addresses[LAUNCH_PARAMETERS].load("i32").cast("sext", "i64")
        self._first_row = tile_index * tiling.tile_rows
        if tiling.batch_size % tiling.tile_rows == 0:
            self._row_count = function.make_index(tiling.tile_rows)
        else:
            remaining_rows = function.make_index(tiling.batch_size) - self._first_row
            self._row_count = remaining_rows.call_intrinsic("smin", tiling.tile_rows)

        # The arguments and results that have the shape [T, B, width].
        self._sequence_buffers = [
            buffer for buffer in plan.signature.results if buffer.kind is BufferKind.OUTPUT
        ]
        for position, node in enumerate(plan.schedule.inputs):
            if node.kind.is_sequence:
                self._sequence_buffers.append(Buffer(BufferKind.INPUT, position))

    def emit_time_loop(self) -> None:
        """Emit the copies of the carries, and all time steps between them."""
        schedule = self._plan.schedule
        self._emit_stages(schedule.entry_stages, self._function.make_index(0))
        self._function.emit_loop(self._sequence_length, self._emit_time_step)
        self._emit_stages(schedule.exit_stages, self._sequence_length)

    def _emit_time_step(self, iteration: Value) -> None:
        plan = self._plan
        self._emit_stages(plan.schedule.step_stages, iteration)
        if not plan.sum_shapes:
            return
        buffered_time_step_count = iteration % plan.chunk_length + 1
        is_chunk_full = buffered_time_step_count.is_equal(plan.chunk_length)
        is_last_step = self._sequence_length.is_equal(iteration + 1)
        with self._function.emit_if(is_chunk_full | is_last_step):
            for position in range(len(plan.sum_shapes)):
                self._emit_sum_update(position, depth=buffered_time_step_count * self._row_count)

    def _emit_stages(self, stages: Sequence[Stage], iteration: Value) -> None:
        plan = self._plan
        pointers = self._emit_array_pointers(iteration) | self._emit_workspace_pointers(iteration)
        view = TileView(self._row_count, pointers, self._row_strides, self._compute_prefetch_offsets())
        for stage in stages:
            match stage:
                case ElementwiseStage():
                    emit_elementwise_stage(self._function, stage, view, plan.tiling.tile_rows, plan.target)
                case MatmulStage():
                    self._emit_matmul_stage(stage, view)
                case ReduceStage():
                    emit_reduce_stage(self._function, stage, view, plan.target)

    def _emit_array_pointers(self, iteration: Value) -> dict[BufferId, Value]:
        """Emit the address of the tile's first row in each argument and result, after `iteration` time steps."""
        tiling = self._plan.tiling
        time = self._sequence_length - 1 - iteration if self._plan.loop.is_backward else iteration
        first_rows = {buffer: self._first_row for buffer in self._addresses if buffer in self._row_strides}
        for buffer in self._sequence_buffers:
            first_rows[buffer] = self._first_row + time * tiling.batch_size
        first_rows[RESIDUALS] = (self._tile_index * (self._sequence_length + 1) + time) * tiling.tile_rows

        pointers = dict(self._addresses)
        for buffer_id, row in first_rows.items():
            pointers[buffer_id] = self._addresses[buffer_id].add_offset(row * self._row_strides[buffer_id])
        residual_step_bytes = tiling.tile_rows * self._row_strides[RESIDUALS]
        pointers[LocalBuffer.NEXT_RESIDUALS] = pointers[RESIDUALS].add_offset(residual_step_bytes)
        return pointers

    def _emit_workspace_pointers(self, iteration: Value) -> dict[BufferId, Value]:
        """Emit the address of the tile's first row in each buffer of the workspace, after `iteration` time steps."""
        plan = self._plan
        carry_row = (iteration & 1) * plan.tiling.tile_rows
        next_carry_row = ((iteration + 1) & 1) * plan.tiling.tile_rows
        sum_operand_row = iteration % plan.chunk_length * self._row_count

        def emit_address(buffer: LocalBuffer, row: Value) -> Value:
            offset = row * self._row_strides[buffer] + plan.workspace_offsets[buffer]
            return self._addresses[WORKSPACE].add_offset(offset)

        return {
            LocalBuffer.CARRIES: emit_address(LocalBuffer.CARRIES, carry_row),
            LocalBuffer.NEXT_CARRIES: emit_address(LocalBuffer.CARRIES, next_carry_row),
            LocalBuffer.SCRATCH: emit_address(LocalBuffer.SCRATCH, self._function.make_index(0)),
            LocalBuffer.SUM_OPERANDS: emit_address(LocalBuffer.SUM_OPERANDS, sum_operand_row),
        }

    def _compute_prefetch_offsets(self) -> dict[BufferId, int]:
        tiling = self._plan.tiling
        rows_per_step: dict[BufferId, int] = dict.fromkeys(self._sequence_buffers, tiling.batch_size)
        rows_per_step[RESIDUALS] = tiling.tile_rows
        rows_per_step[LocalBuffer.NEXT_RESIDUALS] = tiling.tile_rows
        direction = -1 if self._plan.loop.is_backward else 1
        return {
            buffer: direction * rows * self._row_strides[buffer] for buffer, rows in rows_per_step.items()
        }

    def _emit_matmul_stage(self, stage: MatmulStage, view: TileView) -> None:
        plan = self._plan
        node = stage.node
        blocking = plan.matmul_blockings[node]
        weights = self._addresses[Buffer(BufferKind.WEIGHTS, list(plan.matmul_blockings).index(node))]
        has_bias = node.bias is not None
        weight_row_count = sum(operand.width for operand in node.operands) + int(has_bias)

        def emit_block(block: Block) -> None:
            left_operands = []
            for operand, location in zip(node.operands, stage.operands, strict=True):
                address = view.emit_row_address(location, block.first_row)
                row_stride = self._row_strides[location.buffer]
                left_operands.append(
                    LeftOperand(address, row_stride, depth=operand.width, depth_stride=FLOAT_BYTES)
                )
            panel = weights.add_offset(block.panel_index * (weight_row_count * blocking.panel_bytes))
            result_row = view.emit_row_address(stage.result, block.first_row)
            result = result_row.add_offset(block.panel_index * blocking.panel_bytes)
            emit_microkernel_call(
                self._function,
                block,
                left_operands,
                right=StridedPointer(panel, blocking.panel_bytes),
                result=StridedPointer(result, self._row_strides[stage.result.buffer]),
                has_bias=has_bias,
                is_streamed=plan.tiling.streams_weights,
            )

        blocking.emit_block_loops(self._function, self._row_count, plan.tiling.batch_size, emit_block)

    def _emit_sum_update(self, position: int, depth: Value) -> None:
        """Add `lhsᵀ rhs`, over the `depth` buffered rows of the current chunk, to an outer product sum."""
        plan = self._plan
        lhs, rhs = plan.schedule.sum_operands[position]
        row_count, column_count = plan.sum_shapes[position]
        blocking = choose_blocking(plan.target, row_count, column_count)
        chunk = self._addresses[WORKSPACE].add_offset(plan.workspace_offsets[LocalBuffer.SUM_OPERANDS])
        chunk_stride = self._row_strides[LocalBuffer.SUM_OPERANDS]
        sum_address = self._addresses[Buffer(BufferKind.OUTER_PRODUCT_SUM, position)]
        sum_stride = column_count * FLOAT_BYTES

        def emit_block(block: Block) -> None:
            left_address = chunk.add_offset(block.first_row * FLOAT_BYTES + lhs.offset)
            panel_offset = block.panel_index * blocking.panel_bytes
            right_address = chunk.add_offset(panel_offset + rhs.offset)
            result = sum_address.add_offset(block.first_row * sum_stride + panel_offset)
            emit_microkernel_call(
                self._function,
                block,
                [LeftOperand(left_address, row_stride=FLOAT_BYTES, depth=depth, depth_stride=chunk_stride)],
                right=StridedPointer(right_address, chunk_stride),
                result=StridedPointer(result, sum_stride),
                adds_to_result=True,
                is_streamed=plan.tiling.streams_weights,
            )

        blocking.emit_block_loops(self._function, self._function.make_index(row_count), row_count, emit_block)
