"""Tensor-core matmuls, whose weights and operands are in shared memory.

Three mechanisms order the accesses to shared memory:

- Pallas inserts a warpgroup barrier before every store and every copy. A warp reaches it only after it has waited for
  its matmuls, so neither an operand nor a panel is overwritten while it is being read.
- `commit_smem` is the fence between the stores of the operands and the tensor cores' reads of them.
- Each weight slot has a barrier, and each copy into the slot is waited for exactly once before the next copy starts.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

from rnnlab.compiler.mosaic.tile_ir import TILE_WIDTH, TileProgram

Ref = Any  # a Pallas reference, for which JAX has no public type that covers its transformed views

SHARED_MEMORY_BYTES = 224 * 1024  # of a block's 227 KiB; barriers and reductions need the remainder
FLOAT_BYTES = 4
_SWIZZLE_TRANSFORMS = (plgpu.TilingTransform((8, 32)), plgpu.SwizzleTransform(128))


def declare_shared_memory(
    tiles: TileProgram, block_rows: int
) -> "tuple[pl.MemoryRef, pl.MemoryRef, plgpu.Barrier]":
    """Return the scratch types for the weight slots, the operands and the barriers of `SharedMemoryMatmul`."""
    max_operand_count = max(map(len, tiles.matmul_groups))
    free_elements = SHARED_MEMORY_BYTES // FLOAT_BYTES - max_operand_count * block_rows * TILE_WIDTH
    slot_count = min(len(tiles.panels), free_elements // TILE_WIDTH**2)
    return (
        plgpu.SMEM((slot_count, TILE_WIDTH, TILE_WIDTH), jnp.float32, transforms=_SWIZZLE_TRANSFORMS),
        plgpu.SMEM((max_operand_count, block_rows, TILE_WIDTH), jnp.float32, transforms=_SWIZZLE_TRANSFORMS),
        plgpu.Barrier(num_barriers=slot_count),
    )


class SharedMemoryMatmul:
    """Multiplies by the weight panels in order, with panel i in slot `i % slot_count` of shared memory.

    If all panels fit, they are copied from global memory once. Otherwise some slots are multiplexed: as soon as the
    panel in such a slot has been used, the copy of the slot's next panel starts.
    """

    def __init__(self, panels: Ref, slots: Ref, operands: Ref, barriers: Ref) -> None:
        """Start a copy into every slot, and wait for the slots that are not multiplexed."""
        self._panels = panels
        self._slots = slots
        self._operands = operands
        self._barriers = barriers
        self._panel_count = panels.shape[0]
        self._slot_count = slots.shape[0]
        self._panel_indices = itertools.cycle(range(self._panel_count))
        self._multiplexed_slots = range(min(self._panel_count - self._slot_count, self._slot_count))
        for panel_index in range(self._slot_count):
            self._start_copy(panel_index)
        for slot in range(len(self._multiplexed_slots), self._slot_count):
            plgpu.barrier_wait(barriers.at[slot])

    def multiply_panels(self, operands: Sequence[Array], matmul_count: int) -> Sequence[Array]:
        """Compute `matmul_count` matmuls of `operands`. Each one consumes the next panel for each operand."""
        for index, operand in enumerate(operands):
            transposed_operand = plgpu.layout_cast(operand, plgpu.Layout.WGMMA_TRANSPOSED)
            self._operands.at[index].transpose((1, 0))[...] = transposed_operand
        plgpu.commit_smem()
        # With constant slot addresses, the compiler would keep them all in registers and spill the tiles.
        opaque_zero = lax.optimization_barrier(jnp.int32(0))

        def accumulate_products(*accumulators: Ref) -> list[Array]:
            for accumulator in accumulators:
                for index in range(len(operands)):
                    self.accumulate_next_panel(
                        accumulator, self._operands.at[index].transpose((1, 0)), opaque_zero
                    )
            return [accumulator[...] for accumulator in accumulators]  # reading waits for the tensor cores

        _, block_rows = operands[0].shape
        accumulator_type = plgpu.ACC((TILE_WIDTH, block_rows), jnp.float32)
        return pl.run_scoped(accumulate_products, *[accumulator_type] * matmul_count)

    def accumulate_next_panel(self, accumulator: Ref, operand: Ref, opaque_zero: Array) -> None:
        """Add the product of the next panel and `operand` to `accumulator`."""
        panel_index = next(self._panel_indices)
        slot = panel_index % self._slot_count
        if slot in self._multiplexed_slots:
            plgpu.barrier_wait(self._barriers.at[slot])
        plgpu.wgmma(accumulator, self._slots.at[slot + opaque_zero], operand)
        if slot in self._multiplexed_slots:
            plgpu.wgmma_wait(0)
            next_panel_index = panel_index + self._slot_count
            self._start_copy(next_panel_index if next_panel_index < self._panel_count else slot)

    def wait_for_copies(self) -> None:
        """Wait for all pending copies. A block must not exit while a copy into its shared memory is in progress."""
        for slot in self._multiplexed_slots:
            plgpu.barrier_wait(self._barriers.at[slot])

    def _start_copy(self, panel_index: int) -> None:
        slot = panel_index % self._slot_count
        plgpu.copy_gmem_to_smem(self._panels.at[panel_index], self._slots.at[slot], self._barriers.at[slot])
