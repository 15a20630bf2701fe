"""Partitioning of a loop's recurrence into tiles.

A tile holds any 64 columns of a node. Slices, concatenations and broadcasts only change which columns are requested
from their operands, until the request reaches a load, a matmul or a carry, so the kernel never moves data between
columns. A node with fewer columns is padded by repeating its last one, which cannot introduce a NaN.
"""

from collections import defaultdict, deque
from collections.abc import Sequence

from rnnlab.compiler.errors import UnsupportedError
from rnnlab.compiler.graph import Graph
from rnnlab.compiler.ir import (
    Broadcast,
    Concat,
    Constant,
    Elementwise,
    Input,
    LoopIR,
    Node,
    Reduce,
    Slice,
    WeightMatmul,
    list_segments,
)
from rnnlab.compiler.mosaic.tile_ir import (
    TILE_WIDTH,
    CarryTile,
    Columns,
    LoadTile,
    MatmulTile,
    ReduceTile,
    TileGroup,
    TileProgram,
    WeightPanel,
)

MAX_CARRY_TILES = 32  # each occupies 4 of a thread's 255 registers
MAX_WEIGHT_PANELS = 96

TILE_SHAPE = (TILE_WIDTH,)


def build_tile_program(loop: LoopIR) -> TileProgram:
    """Partition the recurrence of `loop` into tiles.

    Raises:
        UnsupportedError: If the recurrence is too large, or has an operation that Mosaic GPU cannot lower.
    """
    return _TileBuilder(loop).build_program()


def _pad_columns(columns: Sequence[int]) -> Columns:
    padding = [columns[-1]] * (TILE_WIDTH - len(columns))
    return (*columns, *padding)


class _TileBuilder:
    """Creates tiles on demand, starting from the carries and from the values that are read after the kernel."""

    def __init__(self, loop: LoopIR) -> None:
        self._loop = loop
        self._partition = loop.partition_nodes()
        self._updates: dict[Node, Node] = {carry.input: carry.update for carry in loop.sequential_carries}
        self._graph = Graph()
        self._tiles: dict[Node, dict[Columns, Node]] = defaultdict(dict)
        self._loads: dict[Node, list[Columns]] = defaultdict(list)
        self._carry_updates: dict[CarryTile, Node] = {}
        self._pending_carries: deque[CarryTile] = deque()
        self._panel_count = 0
        # Loading columns 0 and 1 of this node in any pattern gives a mask.
        self._false_and_true = self._graph.add_concat(
            [self._graph.add_constant(False, 1, "bool"), self._graph.add_constant(True, 1, "bool")]
        )

    def build_program(self) -> TileProgram:
        """Create the tiles of the carries and the live-out nodes, and return the `TileProgram`."""
        final_tiles = {node: self._cover_columns(node) for node in self._updates}
        self._build_carry_updates()
        live_outs = sorted(self._partition.live_outs, key=lambda node: node.id)
        stored_tiles = {node: self._cover_columns(node) for node in live_outs}
        self._build_carry_updates()
        return TileProgram(self._loop, dict(self._loads), self._carry_updates, stored_tiles, final_tiles)

    def _build_carry_updates(self) -> None:
        """Create the next value of each carried tile, which can request further carried tiles."""
        while self._pending_carries:
            tile = self._pending_carries.popleft()
            self._carry_updates[tile] = self._get_tile(self._updates[tile.source], tile.columns)

    def _partition_columns(self, node: Node) -> list[range]:
        """Partition the columns of `node` into ranges of at most 64 within each segment, so gates stay separate."""
        column_ranges = []
        for segment in list_segments(self._updates.get(node, node)):
            stop = segment.start + segment.node.width
            for start in range(segment.start, stop, TILE_WIDTH):
                column_ranges.append(range(start, min(start + TILE_WIDTH, stop)))
        return column_ranges

    def _cover_columns(self, node: Node) -> TileGroup:
        """Return tiles that hold every column of `node`: the existing ones, and new ones for the missing columns."""
        covered_columns = set().union(*self._tiles[node])
        for column_range in self._partition_columns(node):
            missing_columns = [column for column in column_range if column not in covered_columns]
            if missing_columns:
                self._get_tile(node, _pad_columns(missing_columns))
        return dict(sorted(self._tiles[node].items()))

    def _get_tile(self, node: Node, columns: Columns) -> Node:
        if columns not in self._tiles[node]:
            self._tiles[node][columns] = self._build_tile(node, columns)
        return self._tiles[node][columns]

    def _build_tile(self, node: Node, columns: Columns) -> Node:
        # The other operations of the prologue are cheaper to recompute in the kernel than to load.
        if isinstance(node, Input | WeightMatmul | Reduce) and node not in self._partition.carry_dependents:
            return self._build_load(node, columns)
        match node:
            case Input():
                return self._build_carry(node, columns)
            case Constant():
                return self._graph.add_constant(node.value, TILE_WIDTH, node.dtype)
            case Slice():
                return self._get_tile(node.operands[0], tuple(node.start + column for column in columns))
            case Broadcast():
                return self._get_tile(node.operands[0], _pad_columns([0]))
            case Concat():
                return self._build_concat(node, columns)
            case WeightMatmul():
                return self._build_matmul(node, columns)
            case Reduce():
                return self._build_reduce(node)
        assert isinstance(node, Elementwise)
        if node.primitive == "rem" and node.dtype == "float32":
            raise UnsupportedError("the operation 'rem' of float32 values on a GPU")
        operands = [self._get_tile(operand, columns) for operand in node.operands]
        return self._graph.add_elementwise(node.primitive, operands, node.dtype)

    def _build_carry(self, node: Input, columns: Columns) -> Node:
        tile = self._graph.add_node(
            CarryTile(shape=TILE_SHAPE, dtype=node.dtype, source=node, columns=columns)
        )
        self._pending_carries.append(tile)
        if len(self._carry_updates) + len(self._pending_carries) > MAX_CARRY_TILES:
            raise UnsupportedError(
                f"a state that occupies more than {MAX_CARRY_TILES} tiles of {TILE_WIDTH} units on a GPU, "
                "counting each shifted or permuted copy"
            )
        return tile

    def _build_load(self, node: Node, columns: Columns) -> Node:
        if columns not in self._loads[node]:
            self._loads[node].append(columns)
        tile_index = self._loads[node].index(columns)
        return self._graph.add_node(
            LoadTile(shape=TILE_SHAPE, dtype=node.dtype, source=node, tile_index=tile_index)
        )

    def _build_select(self, mask: Sequence[bool], on_true: Node, on_false: Node) -> Node:
        if all(mask):
            return on_true
        predicate = self._build_load(self._false_and_true, tuple(map(int, mask)))
        return self._graph.add_elementwise("select_n", [predicate, on_false, on_true], on_false.dtype)

    def _build_concat(self, node: Concat, columns: Columns) -> Node:
        result = None
        for segment in list_segments(node):
            local_columns = [column - segment.start for column in columns]
            segment_mask = [0 <= column < segment.node.width for column in local_columns]
            if not any(segment_mask):
                continue
            clamped_columns = tuple(min(max(column, 0), segment.node.width - 1) for column in local_columns)
            tile = self._get_tile(segment.node, clamped_columns)
            result = tile if result is None else self._build_select(segment_mask, tile, result)
        assert result is not None
        return result

    def _build_matmul(self, node: WeightMatmul, columns: Columns) -> Node:
        """Multiply the operands that depend on a carry in the kernel, and load the sum of the other terms."""
        operand_tiles = []
        panels = []
        prologue_operands = []
        prologue_weight_indices = []
        for operand, weight_index in zip(node.operands, node.weight_indices, strict=True):
            if operand not in self._partition.carry_dependents:
                prologue_operands.append(operand)
                prologue_weight_indices.append(weight_index)
                continue
            for rows in self._partition_columns(operand):
                self._reserve_panel()
                operand_tiles.append(self._get_tile(operand, _pad_columns(rows)))
                panels.append(WeightPanel(weight_index, rows, columns))

        product = self._graph.add_node(
            MatmulTile(
                operands=tuple(operand_tiles), shape=TILE_SHAPE, dtype=node.dtype, panels=tuple(panels)
            )
        )
        if not prologue_operands and node.bias is None:
            return product
        prologue_terms = self._graph.add_matmul(
            prologue_operands, prologue_weight_indices, node.width, node.bias
        )
        return self._graph.add_elementwise(
            "add", [self._build_load(prologue_terms, columns), product], node.dtype
        )

    def _reserve_panel(self) -> None:
        self._panel_count += 1
        if self._panel_count > MAX_WEIGHT_PANELS:
            raise UnsupportedError(
                f"recurrent weights that occupy more than {MAX_WEIGHT_PANELS} panels of "
                f"{TILE_WIDTH}×{TILE_WIDTH} on a GPU"
            )

    def _build_reduce(self, node: Reduce) -> Node:
        """Return a tile with the result in every column. Padding repeats a column, so only a sum must mask it."""
        if node.dtype != "float32":
            raise UnsupportedError(f"a reduction of {node.dtype} values on a GPU")
        (operand,) = node.operands
        terms = []
        for column_range in self._partition_columns(operand):
            mask = [node.combiner != "add" or position < len(column_range) for position in range(TILE_WIDTH)]
            zero = self._graph.add_constant(0, TILE_WIDTH, node.dtype)
            terms.append(self._build_select(mask, self._get_tile(operand, _pad_columns(column_range)), zero))
        combined_tile, *other_terms = terms
        for term in other_terms:
            combined_tile = self._graph.add_elementwise(node.combiner, [combined_tile, term], node.dtype)
        tile = ReduceTile(
            operands=(combined_tile,), shape=TILE_SHAPE, dtype=node.dtype, combiner=node.combiner
        )
        return self._graph.add_node(tile)
