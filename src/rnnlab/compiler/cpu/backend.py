"""The CPU implementation of the `Backend` protocol."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct
from jax.typing import ArrayLike

from rnnlab.compiler.backend import LoopArguments, LoopResults, LoweredStep
from rnnlab.compiler.cpu import ffi_handler, targets
from rnnlab.compiler.cpu.elementwise_ops import EMITTERS
from rnnlab.compiler.cpu.kernel import define_task_function
from rnnlab.compiler.cpu.kernel_plan import KernelPlan
from rnnlab.compiler.cpu.llvm_builder import ModuleBuilder
from rnnlab.compiler.cpu.tiling import choose_tiling
from rnnlab.compiler.ir import LoopIR, WeightMatmul
from rnnlab.compiler.signature import BufferKind

MIN_MULTIPLY_ADDS_PER_THREAD = 4_000_000  # a smaller workload is shorter than the wake-up latency of a thread


class CpuBackend:
    """The back end for x86-64 and AArch64 processors."""

    lowering_platform = "cpu"
    primitives = EMITTERS.keys()

    def validate_device(self) -> None:
        """Raise `UnsupportedError` on any other architecture, and on Windows."""
        targets.detect_host_target()

    def compile_loop(self, step: LoweredStep, loop: LoopIR, sequence_length: int) -> "CpuLoop":
        """Plan the kernel for `loop`. Code is generated only when the result is called."""
        # The layout of the residuals depends on the tiling, so both passes use that of the forward pass.
        tiling = choose_tiling(sequence_length, step.program.batch_size, _count_weights(step.forward))
        return CpuLoop(KernelPlan(loop, tiling, targets.detect_host_target()), sequence_length)


@dataclass(frozen=True, eq=False)
class CpuLoop:
    """A loop that runs as one FFI call."""

    plan: KernelPlan
    sequence_length: int

    @property
    def residual_shapes(self) -> list[ShapeDtypeStruct]:
        """The single array that holds all residuals."""
        return [ShapeDtypeStruct(self.plan.get_residual_shape(self.sequence_length), jnp.float32)]

    def __call__(self, arguments: LoopArguments) -> LoopResults:
        """Run the kernel, and add the tasks' partial sums of each outer product sum."""
        signature = self.plan.signature
        kernel_arguments = signature.flatten_arguments(self._prepare_arguments(arguments))
        result_shapes = signature.flatten_results(self._infer_result_shapes())
        call_kernel = jax.ffi.ffi_call(self._register_kernel(), result_shapes, vmap_method="sequential")
        results = signature.group_results(call_kernel(*kernel_arguments))

        partial_sums = zip(
            results[BufferKind.OUTER_PRODUCT_SUM], self.plan.loop.outer_product_sums, strict=True
        )
        sums = [
            functools.reduce(jnp.add, task_sums[..., : operands.rhs.width])
            for task_sums, operands in partial_sums
        ]
        return LoopResults(
            final_carries=results[BufferKind.FINAL_CARRY],
            outputs=results[BufferKind.OUTPUT],
            outer_product_sums=sums,
            residuals=results[BufferKind.RESIDUALS],
        )

    def _register_kernel(self) -> str:
        plan = self.plan
        module = ModuleBuilder()
        task_name = define_task_function(module, plan)
        handler_name = ffi_handler.define_handler(
            module, plan.target, task_name, plan.tiling.task_count, plan.signature
        )
        return ffi_handler.register_handler(module, handler_name, plan.target)

    def _prepare_arguments(self, arguments: LoopArguments) -> Mapping[BufferKind, Sequence[ArrayLike]]:
        plan = self.plan
        return {
            BufferKind.LAUNCH_PARAMETERS: [
                np.array([self.sequence_length, self._choose_thread_limit()], np.int32)
            ],
            BufferKind.INPUT: [arguments.read_input(node) for node in plan.schedule.inputs],
            BufferKind.INITIAL_CARRY: [arguments.read_input(carry.input) for carry in plan.loop.carries],
            BufferKind.WEIGHTS: [self._pack_weights(node, arguments) for node in plan.matmul_blockings],
            BufferKind.RESIDUALS: arguments.residuals,
        }

    def _pack_weights(self, node: WeightMatmul, arguments: LoopArguments) -> Array:
        matrices = [arguments.compute_invariant_operand(index) for index in node.weight_indices]
        if node.bias is not None:
            matrices.insert(0, arguments.read_input(node.bias))
        return self.plan.matmul_blockings[node].pack_matrix(jnp.concatenate(matrices))

    def _choose_thread_limit(self) -> int:
        plan = self.plan
        work_per_row_step = _count_weights(plan.loop)
        work_per_row_step += sum(map(math.prod, plan.sum_shapes))
        work_per_row_step += sum(node.width for node in plan.loop.nodes)
        total_work = self.sequence_length * plan.tiling.batch_size * work_per_row_step
        return min(plan.tiling.task_count, total_work // MIN_MULTIPLY_ADDS_PER_THREAD)

    def _infer_result_shapes(self) -> Mapping[BufferKind, Sequence[ShapeDtypeStruct]]:
        plan = self.plan
        batch_size = plan.tiling.batch_size
        task_count = plan.tiling.task_count
        carries = [carry.input for carry in plan.loop.carries]
        return {
            BufferKind.FINAL_CARRY: [
                ShapeDtypeStruct((batch_size, *node.shape), node.dtype) for node in carries
            ],
            BufferKind.OUTPUT: [
                ShapeDtypeStruct((self.sequence_length, batch_size, *node.shape), node.dtype)
                for node in plan.loop.outputs
            ],
            BufferKind.OUTER_PRODUCT_SUM: [
                ShapeDtypeStruct((task_count, *shape), jnp.float32) for shape in plan.sum_shapes
            ],
            BufferKind.RESIDUALS: [] if plan.loop.is_backward else self.residual_shapes,
            BufferKind.WORKSPACE: [ShapeDtypeStruct((task_count, plan.workspace_bytes), jnp.uint8)],
        }


def _count_weights(loop: LoopIR) -> int:
    """Return the number of matrix elements that the matmuls of one time step read."""
    matmuls = [node for node in loop.nodes if isinstance(node, WeightMatmul)]
    return sum(operand.width * node.width for node in matmuls for operand in node.operands)
