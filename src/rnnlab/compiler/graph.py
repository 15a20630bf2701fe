"""Construction of IR nodes, with shape inference and common-subexpression elimination."""

from collections.abc import Sequence
from typing import TypeVar, cast

from rnnlab.compiler.ir import (
    Broadcast,
    Combiner,
    Concat,
    Constant,
    DType,
    Elementwise,
    Input,
    InputKind,
    Node,
    Reduce,
    Slice,
    WeightMatmul,
)

NodeT = TypeVar("NodeT", bound=Node)


class Graph:
    """A set of nodes in which no two are structurally equal.

    A method that would add an identity operation returns its operand instead. All other rewrites are in `simplify`.
    """

    def __init__(self) -> None:
        """Start an empty graph."""
        self._nodes: dict[tuple[object, ...], Node] = {}

    @property
    def nodes(self) -> list[Node]:
        """All nodes, in order of creation."""
        return list(self._nodes.values())

    def add_node(self, node: NodeT) -> NodeT:
        """Return the graph's node that is structurally equal to `node`, adding `node` if there is none."""
        return cast(NodeT, self._nodes.setdefault(node.structural_key, node))

    def add_input(self, kind: InputKind, index: int, width: int, dtype: DType) -> Input:
        """Add the `Input` with `kind` and `index`, which has `width` columns."""
        return self.add_node(Input(shape=(width,), dtype=dtype, kind=kind, index=index))

    def add_constant(self, value: float, width: int, dtype: DType) -> Node:
        """Add a `Constant` with `value` in each of `width` columns."""
        return self.add_node(Constant(shape=(width,), dtype=dtype, value=value))

    def add_slice(self, operand: Node, start: int, width: int) -> Node:
        """Add a `Slice` of `width` columns of `operand`, from column `start`."""
        if width == operand.width:
            return operand
        return self.add_node(Slice(operands=(operand,), shape=(width,), dtype=operand.dtype, start=start))

    def add_broadcast(self, operand: Node, width: int) -> Node:
        """Add a `Broadcast` of the single column of `operand` to `width` columns."""
        if width == 1:
            return operand
        return self.add_node(Broadcast(operands=(operand,), shape=(width,), dtype=operand.dtype))

    def add_concat(self, operands: Sequence[Node]) -> Node:
        """Add a `Concat` of the operands that have at least one column."""
        nonempty_operands = tuple(operand for operand in operands if operand.width > 0)
        if len(nonempty_operands) == 1:
            return nonempty_operands[0]
        width = sum(operand.width for operand in nonempty_operands)
        return self.add_node(
            Concat(operands=nonempty_operands, shape=(width,), dtype=nonempty_operands[0].dtype)
        )

    def add_elementwise(self, primitive: str, operands: Sequence[Node], dtype: DType) -> Node:
        """Add an `Elementwise` node that applies `primitive` to `operands`."""
        shape = operands[0].shape
        return self.add_node(
            Elementwise(operands=tuple(operands), shape=shape, dtype=dtype, primitive=primitive)
        )

    def add_reduce(self, combiner: Combiner, operand: Node) -> Node:
        """Add a `Reduce` of the columns of `operand` by `combiner`."""
        return self.add_node(Reduce(operands=(operand,), shape=(1,), dtype=operand.dtype, combiner=combiner))

    def add_matmul(
        self, operands: Sequence[Node], weight_indices: Sequence[int], width: int, bias: Input | None = None
    ) -> Node:
        """Add a `WeightMatmul` with `width` result columns."""
        matmul = WeightMatmul(
            operands=tuple(operands),
            shape=(width,),
            dtype="float32",
            weight_indices=tuple(weight_indices),
            bias=bias,
        )
        return self.add_node(matmul)
