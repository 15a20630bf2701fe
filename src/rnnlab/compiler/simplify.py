"""The simplification pass, which rewrites a graph into the canonical form that the back ends require.

- Slices move toward the inputs, until they apply to an `Input` or a `WeightMatmul`.
- Concatenations are flattened, and move past elementwise operations toward the nodes that need a whole vector.
  Together, these two rules put all gates of a cell into one elementwise loop.
- A sum of matmuls and a bias becomes one `WeightMatmul`.
- `x + 0` becomes `x`, and `where(x < 0, x, -x)` becomes `-abs(x)`.
"""

import itertools
import sys
from collections.abc import Sequence
from dataclasses import replace

from rnnlab.compiler.errors import UnsupportedError
from rnnlab.compiler.graph import Graph
from rnnlab.compiler.ir import (
    Broadcast,
    Carry,
    Concat,
    Constant,
    DType,
    Elementwise,
    Input,
    InputKind,
    LoopIR,
    Node,
    OuterProductSum,
    Slice,
    WeightMatmul,
    is_primitive,
    list_segments,
)

MAX_DISTRIBUTED_SEGMENTS = 8  # with more segments, an elementwise operation reads the concatenated vector


def simplify_loops(graph: Graph, loops: Sequence[LoopIR]) -> list[LoopIR]:
    """Return `loops`, whose nodes are in `graph`, in canonical form. Nodes that they share remain shared.

    Raises:
        UnsupportedError: If moving a slice exceeds Python's recursion limit.
    """
    simplifier = _Simplifier()
    try:
        for node in graph.nodes:
            simplifier.rewrite_node(node)
    except RecursionError:
        raise UnsupportedError(
            "a slice of a chain of elementwise operations that exceeds "
            f"the recursion limit ({sys.getrecursionlimit()})"
        ) from None
    return [simplifier.rewrite_loop(loop) for loop in loops]


class _Simplifier:
    """Rebuilds nodes in a new graph. The `_build_*` methods take canonical nodes and return one."""

    def __init__(self) -> None:
        self._graph = Graph()
        self._replacements: dict[Node, Node] = {}
        self._slice_cache: dict[tuple[Node, int, int], Node] = {}

    def rewrite_node(self, node: Node) -> None:
        """Compute the canonical form of `node`, whose operands must have been rewritten."""
        operands = tuple(self._replacements[operand] for operand in node.operands)
        match node:
            case Slice():
                replacement = self._build_slice(operands[0], node.start, node.width)
            case Broadcast():
                replacement = self._build_broadcast(operands[0], node.width)
            case Concat():
                replacement = self._build_concat(operands)
            case Elementwise():
                replacement = self._build_elementwise(node.primitive, operands, node.dtype)
            case _:
                replacement = self._graph.add_node(replace(node, operands=operands))
        self._replacements[node] = replacement

    def rewrite_loop(self, loop: LoopIR) -> LoopIR:
        """Return `loop` with every node replaced by its canonical form."""
        replacements = self._replacements
        carries = []
        for carry in loop.carries:
            carry_input = replacements[carry.input]
            assert isinstance(carry_input, Input)
            carries.append(Carry(carry_input, replacements[carry.update]))
        return replace(
            loop,
            carries=carries,
            outputs=[replacements[node] for node in loop.outputs],
            outer_product_sums=[
                OuterProductSum(replacements[lhs], replacements[rhs]) for lhs, rhs in loop.outer_product_sums
            ],
            residuals=[replacements[node] for node in loop.residuals],
        )

    def _build_broadcast(self, column: Node, width: int) -> Node:
        if isinstance(column, Constant):
            return self._graph.add_constant(column.value, width, column.dtype)
        return self._graph.add_broadcast(column, width)

    def _build_concat(self, operands: Sequence[Node]) -> Node:
        return self._graph.add_concat(
            [segment.node for operand in operands for segment in list_segments(operand)]
        )

    def _build_slice(self, operand: Node, start: int, width: int) -> Node:
        if width == operand.width:
            return operand
        key = (operand, start, width)
        if key not in self._slice_cache:
            self._slice_cache[key] = self._push_slice(operand, start, width)
        return self._slice_cache[key]

    def _push_slice(self, node: Node, start: int, width: int) -> Node:
        """Return a slice of `node` that is computed from slices of its operands, where that is possible."""
        match node:
            case Slice():
                return self._build_slice(node.operands[0], node.start + start, width)
            case Constant():
                return self._graph.add_constant(node.value, width, node.dtype)
            case Broadcast():
                return self._build_broadcast(node.operands[0], width)
            case Concat():
                return self._slice_segments(node, start, width)
            case Elementwise():
                operands = [self._build_slice(operand, start, width) for operand in node.operands]
                return self._build_elementwise(node.primitive, operands, node.dtype)
        return self._graph.add_slice(node, start, width)

    def _slice_segments(self, concat: Concat, start: int, width: int) -> Node:
        segments = []
        for segment in list_segments(concat):
            local_start = max(start - segment.start, 0)
            local_stop = min(start + width - segment.start, segment.node.width)
            if local_start < local_stop:
                segments.append(self._build_slice(segment.node, local_start, local_stop - local_start))
        return self._build_concat(segments)

    def _build_elementwise(self, primitive: str, operands: Sequence[Node], dtype: DType) -> Node:
        segment_starts = sorted({segment.start for operand in operands for segment in list_segments(operand)})
        if 1 < len(segment_starts) <= MAX_DISTRIBUTED_SEGMENTS:
            operands_by_segment = [
                [self._build_slice(operand, start, stop - start) for operand in operands]
                for start, stop in itertools.pairwise([*segment_starts, operands[0].width])
            ]
            segments = [
                self._build_elementwise(primitive, segment_operands, dtype)
                for segment_operands in operands_by_segment
            ]
            return self._build_concat(segments)
        if primitive == "add":
            for lhs, rhs in itertools.permutations(operands):
                if (folded_node := self._fold_addition(lhs, rhs)) is not None:
                    return folded_node
        if primitive == "select_n" and _is_negated_abs(*operands):
            magnitude = self._build_elementwise("abs", [operands[2]], dtype)
            return self._build_elementwise("neg", [magnitude], dtype)
        return self._graph.add_elementwise(primitive, operands, dtype)

    def _fold_addition(self, lhs: Node, rhs: Node) -> Node | None:
        """Return a node for `lhs + rhs` that needs no separate addition, or None if there is none."""
        if _is_zero(rhs):
            return lhs
        if not isinstance(lhs, WeightMatmul):
            return None
        if isinstance(rhs, WeightMatmul) and (lhs.bias is None or rhs.bias is None):
            bias = rhs.bias if lhs.bias is None else lhs.bias
            weight_indices = lhs.weight_indices + rhs.weight_indices
            return self._graph.add_matmul(lhs.operands + rhs.operands, weight_indices, lhs.width, bias)
        if isinstance(rhs, Input) and rhs.kind is InputKind.SHARED_INVARIANT and lhs.bias is None:
            return self._graph.add_matmul(lhs.operands, lhs.weight_indices, lhs.width, bias=rhs)
        return None


def _is_zero(node: Node) -> bool:
    return isinstance(node, Constant) and node.value == 0


def _is_negated_abs(predicate: Node, on_false: Node, on_true: Node) -> bool:
    """Return whether `select_n(predicate, on_false, on_true)` is `where(x < 0, x, -x)`."""
    if not is_primitive(predicate, "lt") or not is_primitive(on_false, "neg"):
        return False
    comparison_operand, threshold = predicate.operands
    return comparison_operand is on_true and _is_zero(threshold) and on_false.operands == (on_true,)
