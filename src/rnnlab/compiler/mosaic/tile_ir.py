"""The IR of a recurrence that has been partitioned into tiles.

A tile is a node of 64 columns, the size that a tensor core multiplies. Besides the operations defined here, a tile can
be a `Constant` or an `Elementwise` operation.
"""

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rnnlab.compiler.ir import Combiner, Input, LoopIR, Node, collect_nodes
from rnnlab.compiler.signature import BufferKind, KernelSignature

TILE_WIDTH = 64

Columns = tuple[int, ...]  # for each position in a tile, the column of a loop node that it holds
TileGroup = Mapping[Columns, Node]  # tiles that together hold every column of a loop node


class WeightPanel(NamedTuple):
    """Up to 64 rows, and 64 columns, of the invariant operand at `weight_index`."""

    weight_index: int
    rows: range
    columns: Columns


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LoadTile(Node):
    """The tile at `tile_index` in the array that XLA computes for the prologue node `source`."""

    source: Node
    tile_index: int


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CarryTile(Node):
    """The given columns of the loop-carried input `source`."""

    source: Input
    columns: Columns


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MatmulTile(Node):
    """`Σᵢ operands[i] @ panels[i]`."""

    panels: tuple[WeightPanel, ...]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ReduceTile(Node):
    """The reduction of the operand's 64 columns by `combiner`, repeated in every column."""

    combiner: Combiner


@dataclass(frozen=True, eq=False)
class TileProgram:
    """The tile operations of one time step, with their loads, carries and stores.

    Attributes:
        loop: The loop whose recurrence this is.
        loads: For each prologue node that the kernel reads, the columns of each of its `LoadTile`s.
        carry_updates: Each carried tile, and the tile that gives its value in the next iteration.
        stored_tiles: For each node that is read after the kernel, the tiles that are stored at every time step.
        final_tiles: For each carried input, the tiles that are stored after the last time step.
    """

    loop: LoopIR
    loads: Mapping[Node, Sequence[Columns]]
    carry_updates: Mapping[CarryTile, Node]
    stored_tiles: Mapping[Node, TileGroup]
    final_tiles: Mapping[Node, TileGroup]

    @functools.cached_property
    def nodes(self) -> list[Node]:
        """All tiles, in topological order."""
        output_tiles = [tile for group in self.stored_tiles.values() for tile in group.values()]
        return collect_nodes([*self.carry_updates, *self.carry_updates.values(), *output_tiles])

    @functools.cached_property
    def matmul_groups(self) -> Mapping[tuple[Node, ...], Sequence[MatmulTile]]:
        """The matmul tiles, grouped by their operands. The kernel issues the matmuls of a group together."""
        groups = defaultdict(list)
        for tile in self.nodes:
            if isinstance(tile, MatmulTile):
                groups[tile.operands].append(tile)
        return dict(groups)

    @functools.cached_property
    def panels(self) -> list[WeightPanel]:
        """The weight panels, in the order in which a time step uses them."""
        matmul_tiles = [tile for group in self.matmul_groups.values() for tile in group]
        return [panel for tile in matmul_tiles for panel in tile.panels]

    @property
    def signature(self) -> KernelSignature:
        """The kernel's arguments and results. All panels are stacked in one `WEIGHTS` argument."""
        return KernelSignature(
            argument_counts={
                BufferKind.INPUT: len(self.loads),
                BufferKind.INITIAL_CARRY: len(self.carry_updates),
                BufferKind.WEIGHTS: 1 if self.panels else 0,
            },
            result_counts={
                BufferKind.OUTPUT: len(self.stored_tiles),
                BufferKind.FINAL_CARRY: len(self.final_tiles),
            },
        )
