"""The prologue and the epilogue of a loop, as XLA operations on all time steps at once.

Arrays have the shape `[columns, T, B]`, so input projections and weight gradients are plain matmuls. An array that is
the same at every time step, or for every example, has length 1 on that axis.
"""

from collections.abc import Mapping, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rnnlab.compiler.backend import LoopArguments, LoopResults
from rnnlab.compiler.index_runs import find_index_runs
from rnnlab.compiler.ir import (
    Broadcast,
    Concat,
    Constant,
    Elementwise,
    Input,
    InputKind,
    Node,
    OuterProductSum,
    Reduce,
    Slice,
    WeightMatmul,
    list_segments,
)
from rnnlab.compiler.mosaic import kernel
from rnnlab.compiler.mosaic.elementwise_ops import REDUCTIONS, apply_elementwise, round_to_tf32
from rnnlab.compiler.mosaic.tile_ir import TILE_WIDTH, Columns, TileGroup, TileProgram, WeightPanel
from rnnlab.compiler.signature import BufferKind


class SequenceEvaluator:
    """Runs a loop once. Nodes are computed on demand, before the kernel if it reads them and otherwise after it."""

    def __init__(
        self,
        tiles: TileProgram,
        arguments: LoopArguments,
        sequence_length: int,
        batch_size: int,
        precision: lax.Precision,
    ) -> None:
        """Prepare to run `tiles.loop` on `arguments`, with `precision` for the matmuls outside the kernel."""
        self._tiles = tiles
        self._arguments = arguments
        self._sequence_length = sequence_length
        self._batch_size = batch_size
        self._precision = precision
        self._values = dict(zip(tiles.loop.loaded_residuals, arguments.residuals, strict=True))

    def run_loop(self) -> LoopResults:
        """Run the kernel, if the loop has a recurrence, and compute the loop's results."""
        loop = self._tiles.loop
        final_values = self._run_kernel() if self._tiles.carry_updates else {}
        final_carries = []
        for carry in loop.carries:
            if carry.input.kind is InputKind.ACCUMULATOR:
                # The accumulator reads as its initial value, zero, so its update gives each time step's term.
                final_carries.append(self._evaluate_and_broadcast_node(carry.update).sum(1))
            else:
                final_carries.append(final_values[carry.input][:, 0])
        return LoopResults(
            final_carries=[array.T for array in final_carries],
            outputs=[self._evaluate_and_broadcast_node(node).transpose(1, 2, 0) for node in loop.outputs],
            outer_product_sums=[
                self._compute_outer_product_sum(operands) for operands in loop.outer_product_sums
            ],
            residuals=[]
            if loop.is_backward
            else [self._evaluate_and_broadcast_node(node) for node in loop.residuals],
        )

    def _run_kernel(self) -> dict[Node, Array]:
        """Run the recurrence, record the values that it stores, and return the final value of each carried input."""
        tiles = self._tiles
        arguments = {
            BufferKind.INPUT: [
                self._pack_tiles(node, tile_columns) for node, tile_columns in tiles.loads.items()
            ],
            BufferKind.INITIAL_CARRY: [
                self._pack_tiles(tile.source, [tile.columns]) for tile in tiles.carry_updates
            ],
            BufferKind.WEIGHTS: [],
        }
        if tiles.panels:
            panels = jnp.stack([self._extract_panel(panel) for panel in tiles.panels])
            arguments[BufferKind.WEIGHTS].append(round_to_tf32(panels))
        results = kernel.launch_kernel(tiles, self._sequence_length, arguments)
        self._values.update(self._unpack_tiles(tiles.stored_tiles, results[BufferKind.OUTPUT]))
        return self._unpack_tiles(tiles.final_tiles, results[BufferKind.FINAL_CARRY])

    def _pack_tiles(self, node: Node, tile_columns: Sequence[Columns]) -> Array:
        """Return the given tiles of `node` along the first axis, with the batch padded to whole blocks."""
        array = _gather_first_axis(self._evaluate_node(node), np.concatenate(tile_columns))
        array = jnp.broadcast_to(array, (*array.shape[:2], self._batch_size)).astype(
            kernel.get_storage_dtype(node)
        )
        return jnp.pad(array, [(0, 0), (0, 0), (0, -self._batch_size % kernel.BLOCK_ROWS)])

    def _unpack_tiles(self, groups: Mapping[Node, TileGroup], arrays: Sequence[Array]) -> dict[Node, Array]:
        """Return the value of each node in `groups`, given an array with its tiles along the first axis."""
        values = {}
        for (node, group), array in zip(groups.items(), arrays, strict=True):
            _, first_positions = np.unique(np.concatenate(list(group)), return_index=True)
            values[node] = _gather_first_axis(array[..., : self._batch_size], first_positions).astype(
                node.dtype
            )
        return values

    def _extract_panel(self, panel: WeightPanel) -> Array:
        """Return the transposed panel, padded with zeros to `[64, 64]`."""
        matrix = self._arguments.compute_invariant_operand(panel.weight_index)
        transposed_panel = _gather_first_axis(
            matrix[panel.rows.start : panel.rows.stop].T, np.array(panel.columns)
        )
        return jnp.pad(transposed_panel, [(0, 0), (0, TILE_WIDTH - len(panel.rows))])

    def _compute_outer_product_sum(self, operands: OuterProductSum) -> Array:
        rhs = operands.rhs
        row_blocks = []
        for _, lhs in list_segments(operands.lhs):
            if isinstance(lhs, Constant):
                # This is the gradient of a bias. As a plain sum, it keeps full float32 precision.
                row = lhs.value * self._evaluate_and_broadcast_node(rhs).sum((1, 2))
                row_blocks.append(jnp.broadcast_to(row, (lhs.width, rhs.width)))
            else:
                factors = (self._evaluate_and_broadcast_node(lhs), self._evaluate_and_broadcast_node(rhs))
                row_blocks.append(jnp.einsum("ktb,ntb->kn", *factors, precision=self._precision))
        return jnp.concatenate(row_blocks)

    def _evaluate_and_broadcast_node(self, node: Node) -> Array:
        """Return the value of `node`, broadcast to `[width, T, B]`."""
        return jnp.broadcast_to(
            self._evaluate_node(node), (node.width, self._sequence_length, self._batch_size)
        )

    def _evaluate_node(self, node: Node) -> Array:
        if node not in self._values:
            operands = [self._evaluate_node(operand) for operand in node.operands]
            self._values[node] = self._apply_operation(node, operands)
        return self._values[node]

    def _apply_operation(self, node: Node, operands: list[Array]) -> Array:
        match node:
            case Input():
                # Until the kernel has run, a carried input has its initial value.
                row_count = 1 if node.kind is InputKind.SHARED_INVARIANT else self._batch_size
                return self._arguments.read_input(node).reshape(-1, row_count, node.width).transpose(2, 0, 1)
            case Constant():
                return jnp.full((node.width, 1, 1), node.value, node.dtype)
            case Slice():
                return operands[0][node.start : node.start + node.width]
            case Broadcast():
                return _gather_first_axis(operands[0], np.zeros(node.width, int))
            case Concat():
                shape = np.broadcast_shapes(*(operand.shape[1:] for operand in operands))
                return jnp.concatenate(
                    [jnp.broadcast_to(operand, (len(operand), *shape)) for operand in operands]
                )
            case Reduce():
                return REDUCTIONS[node.combiner](operands[0], 0, keepdims=True).astype(node.dtype)
            case WeightMatmul():
                return self._apply_matmul(node, operands)
        assert isinstance(node, Elementwise)
        return apply_elementwise(node, jnp.broadcast_arrays(*operands))

    def _apply_matmul(self, node: WeightMatmul, operands: Sequence[Array]) -> Array:
        terms = []
        for weight_index, operand in zip(node.weight_indices, operands, strict=True):
            matrix = self._arguments.compute_invariant_operand(weight_index)
            terms.append(jnp.einsum("kn,ktb->ntb", matrix, operand, precision=self._precision))
        if node.bias is not None:
            terms.append(self._evaluate_node(node.bias))
        return sum(terms[1:], start=terms[0])


def _gather_first_axis(array: Array, indices: np.ndarray) -> Array:
    """Return `array[indices]`, built from slices and broadcasts, which XLA can fuse or eliminate."""
    segments = []
    for run in find_index_runs(indices):
        if run.is_repeated:
            segments.append(jnp.broadcast_to(array[run.start], (run.length, *array.shape[1:])))
        else:
            segments.append(array[run.start : run.start + run.length])
    return jnp.concatenate(segments)
