"""The kernel plan, which precedes code generation: schedule, blockings, signature and buffer sizes."""

from rnnlab.compiler.cpu.buffers import RESIDUALS, LocalBuffer
from rnnlab.compiler.cpu.matmul import choose_blocking
from rnnlab.compiler.cpu.schedule import MatmulStage, build_schedule
from rnnlab.compiler.cpu.targets import FLOAT_BYTES, Target
from rnnlab.compiler.cpu.tiling import Tiling, round_up_to_multiple
from rnnlab.compiler.ir import LoopIR
from rnnlab.compiler.signature import BufferKind, KernelSignature

SUM_CHUNK_ROW_STEPS = 128  # rows times time steps whose outer products are summed in registers


class KernelPlan:
    """The plan for one loop.

    Attributes:
        loop: The loop.
        tiling: The division of the batch.
        target: The processor.
        schedule: The stages and their buffers.
        matmul_blockings: The blocking of each matmul, in the order of the `WEIGHTS` arguments.
        chunk_length: The number of time steps after which the outer product sums are updated.
        sum_shapes: The shape of each task's partial outer product sums, padded to whole vectors.
        workspace_offsets: The start of each buffer in a task's workspace, in bytes.
        workspace_bytes: The size of a task's workspace.
        signature: The kernel's arguments and results.
    """

    def __init__(self, loop: LoopIR, tiling: Tiling, target: Target) -> None:
        """Plan the kernel for `loop`."""
        self.loop = loop
        self.tiling = tiling
        self.target = target
        self.schedule = build_schedule(loop)
        self.matmul_blockings = {
            stage.node: choose_blocking(target, tiling.tile_rows, stage.node.width)
            for stage in self.schedule.step_stages
            if isinstance(stage, MatmulStage)
        }
        self.chunk_length = max(SUM_CHUNK_ROW_STEPS // tiling.tile_rows, 1)
        self.sum_shapes = [
            (lhs.width, round_up_to_multiple(rhs.width, target.lane_count))
            for lhs, rhs in loop.outer_product_sums
        ]

        self.workspace_offsets: dict[LocalBuffer, int] = {}
        self.workspace_bytes = 0
        time_step_counts = {
            LocalBuffer.CARRIES: 2,
            LocalBuffer.SCRATCH: 1,
            LocalBuffer.SUM_OPERANDS: self.chunk_length,
        }
        for buffer, time_step_count in time_step_counts.items():
            self.workspace_offsets[buffer] = self.workspace_bytes
            self.workspace_bytes += time_step_count * tiling.tile_rows * self.schedule.row_strides[buffer]

        self.signature = KernelSignature(
            argument_counts={
                BufferKind.LAUNCH_PARAMETERS: 1,
                BufferKind.INPUT: len(self.schedule.inputs),
                BufferKind.INITIAL_CARRY: len(loop.carries),
                BufferKind.WEIGHTS: len(self.matmul_blockings),
                BufferKind.RESIDUALS: 1 if loop.is_backward else 0,
            },
            result_counts={
                BufferKind.FINAL_CARRY: len(loop.carries),
                BufferKind.OUTPUT: len(loop.outputs),
                BufferKind.OUTER_PRODUCT_SUM: len(loop.outer_product_sums),
                BufferKind.RESIDUALS: 0 if loop.is_backward else 1,
                BufferKind.WORKSPACE: 1,
            },
        )

    def get_residual_shape(self, sequence_length: int) -> tuple[int, ...]:
        """Return the shape of the float32 array that holds all residuals, including the final state."""
        row_length = self.schedule.row_strides[RESIDUALS] // FLOAT_BYTES
        if not self.loop.residuals:
            return (1, row_length)
        return (self.tiling.tile_count, sequence_length + 1, self.tiling.tile_rows, row_length)
