"""The time loop of a `TileProgram`, as one Pallas Mosaic GPU kernel.

A thread block is one warpgroup. It runs 8 rows of the batch through all time steps with its `[64, 8]` tiles in
registers, and shares nothing with other blocks. Under `vmap`, Pallas adds the mapped axis to the grid.
"""

import functools
from collections.abc import Callable, Mapping, Sequence

import jax
import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct, lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

from rnnlab.compiler.ir import Constant, DType, Elementwise, Node
from rnnlab.compiler.mosaic.elementwise_ops import REDUCTIONS, apply_elementwise, convert_array, round_to_tf32
from rnnlab.compiler.mosaic.shared_memory import Ref, SharedMemoryMatmul, declare_shared_memory
from rnnlab.compiler.mosaic.tile_ir import (
    TILE_WIDTH,
    LoadTile,
    MatmulTile,
    ReduceTile,
    TileGroup,
    TileProgram,
)
from rnnlab.compiler.signature import BufferKind

BLOCK_ROWS = 8
# Before JAX 0.11, `plgpu.load` requires an index argument.
_LOAD_INDEX_ARGUMENTS = (None,) if jax.__version_info__ < (0, 11) else ()

# (operand tiles, number of matmuls) -> products. Each matmul consumes the next weight panel for each operand.
PanelMultiplier = Callable[[Sequence[Array], int], Sequence[Array]]
# The values of the carried tiles, and those of the time step's loads.
_LoopCarry = tuple[list[Array], list[Array]]


def get_storage_dtype(node: Node) -> DType:
    """Return the dtype in which `node` is stored in memory and carried between iterations."""
    return "int32" if node.dtype == "bool" else node.dtype


def launch_kernel(
    tiles: TileProgram, sequence_length: int, arguments: Mapping[BufferKind, Sequence[Array]]
) -> dict[BufferKind, list[Array]]:
    """Run the kernel, and return its results by kind.

    The `WEIGHTS` argument has the shape `[panels, 64, 64]`. All other arguments and results have the shape
    `[64 × tiles, T or 1, 8 × blocks]`.
    """
    signature = tiles.signature
    block_count = arguments[BufferKind.INITIAL_CARRY][0].shape[-1] // BLOCK_ROWS

    # The kernel's layout is [blocks, T or 1, columns, 8], in which each tile is contiguous.
    def convert_to_kernel_layout(array: Array) -> Array:
        return array.reshape(*array.shape[:2], block_count, BLOCK_ROWS).transpose(2, 1, 0, 3)

    def convert_from_kernel_layout(array: Array) -> Array:
        return array.transpose(2, 1, 0, 3).reshape(-1, array.shape[1], block_count * BLOCK_ROWS)

    def infer_shapes(groups: Mapping[Node, TileGroup], time_step_count: int) -> list[ShapeDtypeStruct]:
        return [
            ShapeDtypeStruct(
                (block_count, time_step_count, TILE_WIDTH * len(group), BLOCK_ROWS), get_storage_dtype(node)
            )
            for node, group in groups.items()
        ]

    kernel_arguments = dict(arguments)
    for kind in (BufferKind.INPUT, BufferKind.INITIAL_CARRY):
        kernel_arguments[kind] = [convert_to_kernel_layout(array) for array in arguments[kind]]
    result_shapes = {
        BufferKind.OUTPUT: infer_shapes(tiles.stored_tiles, sequence_length),
        BufferKind.FINAL_CARRY: infer_shapes(tiles.final_tiles, 1),
    }
    call_kernel = plgpu.kernel(
        functools.partial(_run_block, tiles, sequence_length),
        out_type=tuple(signature.flatten_results(result_shapes)),
        scratch_types=[declare_shared_memory(tiles, BLOCK_ROWS) if tiles.panels else ()],
        grid=(block_count,),
        grid_names=("block",),
        kernel_name="rnnlab_backward" if tiles.loop.is_backward else "rnnlab_forward",
        compiler_params=plgpu.CompilerParams(lowering_semantics=plgpu.LoweringSemantics.Lane),
    )
    results = call_kernel(*signature.flatten_arguments(kernel_arguments))
    return signature.group_results([convert_from_kernel_layout(array) for array in results])


def _run_block(tiles: TileProgram, sequence_length: int, *refs: Ref) -> None:
    """Run the time loop of one thread block. `refs` are the signature's buffers, then the shared memory."""
    *buffer_refs, shared_memory_refs = refs
    refs_by_kind = tiles.signature.group_buffers(buffer_refs)
    source_refs = dict(zip(tiles.loads, refs_by_kind[BufferKind.INPUT], strict=True))
    matmul = (
        SharedMemoryMatmul(*refs_by_kind[BufferKind.WEIGHTS], *shared_memory_refs) if tiles.panels else None
    )
    block_index = lax.axis_index("block")

    def get_time(iteration: Array | int) -> Array | int:
        return sequence_length - 1 - iteration if tiles.loop.is_backward else iteration

    def load_tile(ref: Ref, tile_index: int, time: Array | int) -> Array:
        tile_ref = ref.at[block_index, time, pl.ds(tile_index * TILE_WIDTH, TILE_WIDTH)]
        return plgpu.load(tile_ref, *_LOAD_INDEX_ARGUMENTS, layout=plgpu.Layout.WGMMA, optimized=False)

    def load_tiles(loads: Sequence[LoadTile], time: Array | int) -> list[Array]:
        return [load_tile(source_refs[tile.source], tile.tile_index, time) for tile in loads]

    def store_tiles(
        kind: BufferKind, groups: Mapping[Node, TileGroup], time: Array | int, values: Mapping[Node, Array]
    ) -> None:
        for ref, group in zip(refs_by_kind[kind], groups.values(), strict=True):
            for tile_index, tile in enumerate(group.values()):
                value = values[tile].astype(get_storage_dtype(tile))
                ref[block_index, time, pl.ds(tile_index * TILE_WIDTH, TILE_WIDTH)] = value

    all_loads = [tile for tile in tiles.nodes if isinstance(tile, LoadTile)]
    sequence_loads = [tile for tile in all_loads if source_refs[tile.source].shape[1] > 1]
    invariant_loads = [tile for tile in all_loads if tile not in sequence_loads]
    invariant_values = load_tiles(invariant_loads, 0)

    def run_time_step(iteration: Array, loop_carry: _LoopCarry) -> _LoopCarry:
        carried_values, sequence_values = loop_carry
        # Loading one time step ahead hides the memory latency behind this step's computation.
        prefetched_values = load_tiles(
            sequence_loads, get_time(jnp.minimum(iteration + 1, sequence_length - 1))
        )
        input_tiles = [*tiles.carry_updates, *sequence_loads, *invariant_loads]
        inputs = dict(zip(input_tiles, [*carried_values, *sequence_values, *invariant_values], strict=True))
        values = evaluate_tiles(
            tiles, inputs, None if matmul is None else matmul.multiply_panels, _set_wgmma_layout
        )
        store_tiles(BufferKind.OUTPUT, tiles.stored_tiles, get_time(iteration), values)
        next_values = [values[tile].astype(get_storage_dtype(tile)) for tile in tiles.carry_updates.values()]
        return next_values, prefetched_values

    initial_values = [load_tile(ref, 0, 0) for ref in refs_by_kind[BufferKind.INITIAL_CARRY]]
    initial_carry = (initial_values, load_tiles(sequence_loads, get_time(0)))
    final_values, _ = lax.fori_loop(0, sequence_length, run_time_step, initial_carry)
    values_by_tile: dict[Node, Array] = dict(zip(tiles.carry_updates, final_values, strict=True))
    store_tiles(BufferKind.FINAL_CARRY, tiles.final_tiles, 0, values_by_tile)
    if matmul is not None:
        matmul.wait_for_copies()


def _set_wgmma_layout(tile: Array) -> Array:
    return plgpu.layout_cast(tile, plgpu.Layout.WGMMA)


def evaluate_tiles(
    tiles: TileProgram,
    inputs: Mapping[Node, Array],
    multiply_panels: PanelMultiplier | None,
    set_layout: Callable[[Array], Array],
) -> dict[Node, Array]:
    """Compute one time step, and return the `[64, 8]` value of every tile.

    Args:
        tiles: The program.
        inputs: The values of the loads and the carries, in their storage dtypes.
        multiply_panels: Computes a group of matmuls. It may be None if the program has none.
        set_layout: Assigns a register layout to a tile that does not inherit one from an operand.
    """
    tile_shape = (TILE_WIDTH, BLOCK_ROWS)
    values = {tile: convert_array(value, tile.dtype) for tile, value in inputs.items()}
    for tile in tiles.nodes:
        if tile in values:
            continue
        operands = [values[operand] for operand in tile.operands]
        match tile:
            case Constant():
                stored_constant = set_layout(jnp.full(tile_shape, tile.value, get_storage_dtype(tile)))
                values[tile] = convert_array(stored_constant, tile.dtype)
            case ReduceTile():
                reduced_row = REDUCTIONS[tile.combiner](operands[0], 0)
                values[tile] = set_layout(lax.broadcast_in_dim(reduced_row, tile_shape, [1]))
            case MatmulTile():
                assert multiply_panels is not None
                group = tiles.matmul_groups[tile.operands]
                products = multiply_panels([round_to_tf32(operand) for operand in operands], len(group))
                values.update(zip(group, products, strict=True))
            case Elementwise():
                values[tile] = apply_elementwise(tile, operands)
    return values
