"""The kernel IR: the dataflow graph of one time step for one example, independent of any back end.

A node is one operation and the value that it produces. Its shape excludes the batch and time axes. Every value is a
vector, whose elements are called columns; lowering flattens arrays of higher rank.
"""

import enum
import functools
import itertools
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import Literal, NamedTuple

from rnnlab.tracing.partition import LoopPartition, partition_loop

DType = Literal["float32", "int32", "bool"]
Combiner = Literal["add", "max", "min"]

_node_ids = itertools.count()


class InputKind(enum.Enum):
    """The source of the value of an `Input`."""

    STATE = enum.auto()  # a leaf of the state that enters the time step
    STEP_INPUT = enum.auto()  # a leaf of the time step's input
    STATE_COTANGENT = enum.auto()  # the cotangent of an inexact leaf of the new state
    OUTPUT_COTANGENT = enum.auto()  # the cotangent of an inexact leaf of the time step's output
    ACCUMULATOR = enum.auto()  # a sum over the time steps so far, which starts at zero
    BATCHED_INVARIANT = enum.auto()  # a loop invariant with one row for each example
    SHARED_INVARIANT = enum.auto()  # a loop invariant that all examples share, such as a bias

    @property
    def is_sequence(self) -> bool:
        """Whether the input is read from an array with a time axis."""
        return self in (InputKind.STEP_INPUT, InputKind.OUTPUT_COTANGENT)

    @property
    def is_invariant(self) -> bool:
        """Whether the input is an invariant operand, which XLA computes before the loop."""
        return self in (InputKind.BATCHED_INVARIANT, InputKind.SHARED_INVARIANT)

    @property
    def is_carried(self) -> bool:
        """Whether the input is computed by the preceding iteration of a loop."""
        return not self.is_sequence and not self.is_invariant


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Node:
    """The base class of operations. Nodes compare by identity.

    Attributes:
        operands: The nodes that the operation reads.
        shape: The shape of the result for one example.
        dtype: The element type of the result.
        id: Increases in order of creation, so sorting by it is a topological sort.
    """

    operands: tuple["Node", ...] = ()
    shape: tuple[int, ...]
    dtype: DType
    id: int = field(default_factory=lambda: next(_node_ids), init=False)

    @property
    def width(self) -> int:
        """The number of columns."""
        return self.shape[-1]

    @property
    def structural_key(self) -> tuple[object, ...]:
        """A key that is equal for nodes that apply the same operation to the same operands."""
        attribute_names = [attribute.name for attribute in fields(self) if attribute.name != "id"]
        return (type(self), *(getattr(self, name) for name in attribute_names))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Input(Node):
    """A value that the loop receives. `index` counts the inputs of one kind, or all invariant operands."""

    kind: InputKind
    index: int


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Constant(Node):
    """`value` in every column."""

    value: float

    @property
    def structural_key(self) -> tuple[object, ...]:
        """A key that uses the value's `repr`, which distinguishes 0.0 from -0.0 and makes NaN equal to itself."""
        return (Constant, self.shape, self.dtype, repr(self.value))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Slice(Node):
    """The columns `start` to `start + width` of the operand."""

    start: int


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Broadcast(Node):
    """The operand's single column, repeated."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Concat(Node):
    """The concatenation of the operands."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Elementwise(Node):
    """The JAX primitive named `primitive`, applied to operands of one shape."""

    primitive: str


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Reduce(Node):
    """The operand's columns, reduced to one by the elementwise primitive `combiner`."""

    combiner: Combiner


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class WeightMatmul(Node):
    """`Σᵢ operands[i] @ Wᵢ + bias`, where Wᵢ is the invariant operand at `weight_indices[i]`.

    The bias is not one of `operands`, because a back end stores it with the weights.
    """

    weight_indices: tuple[int, ...]
    bias: Input | None = None


class Segment(NamedTuple):
    """A node that occupies consecutive columns of a concatenation, starting at `start`."""

    start: int
    node: Node


def list_segments(node: Node) -> list[Segment]:
    """Return the operands of a `Concat` with their offsets. Any other node is a single segment."""
    segment_nodes = node.operands if isinstance(node, Concat) else (node,)
    starts = itertools.accumulate((segment_node.width for segment_node in segment_nodes[:-1]), initial=0)
    return [Segment(start, segment_node) for start, segment_node in zip(starts, segment_nodes, strict=True)]


def is_primitive(node: Node, primitive: str) -> bool:
    """Return whether `node` applies the elementwise primitive named `primitive`."""
    return isinstance(node, Elementwise) and node.primitive == primitive


def collect_nodes(roots: Iterable[Node], leaves: Collection[Node] = ()) -> list[Node]:
    """Return `roots` and their transitive operands in topological order, without visiting the operands of `leaves`."""
    visited_nodes = set()
    pending_nodes = list(roots)
    while pending_nodes:
        node = pending_nodes.pop()
        if node in visited_nodes:
            continue
        visited_nodes.add(node)
        if node not in leaves:
            pending_nodes.extend(node.operands)
    return sorted(visited_nodes, key=lambda node: node.id)


class Carry(NamedTuple):
    """A loop-carried input, and the node that gives its value in the next iteration."""

    input: Input
    update: Node


class OuterProductSum(NamedTuple):
    """The matrix `Σ lhsᵀ rhs`, summed over all examples and time steps. Weight gradients have this form."""

    lhs: Node
    rhs: Node


class NodeEquation(NamedTuple):
    """A node, presented as an equation for the analyses in `rnnlab.tracing`."""

    invars: tuple[Node, ...]
    outvars: tuple[Node]
    effects: tuple[()] = ()


@dataclass(frozen=True, eq=False)
class LoopIR:
    """One pass over time, which a back end compiles into one kernel.

    Attributes:
        carries: The loop-carried values.
        outputs: The values that are written at every time step.
        outer_product_sums: The matrices that are accumulated over the whole loop.
        residuals: Nodes of the forward pass. It stores them at every time step, and the backward pass loads them.
        is_backward: Whether this is the backward pass, which runs from the last time step to the first.
    """

    carries: Sequence[Carry]
    outputs: Sequence[Node]
    outer_product_sums: Sequence[OuterProductSum] = ()
    residuals: Sequence[Node] = ()
    is_backward: bool = False

    @property
    def loaded_residuals(self) -> Sequence[Node]:
        """The residuals that this pass loads instead of computing them."""
        return self.residuals if self.is_backward else ()

    @property
    def sequential_carries(self) -> list[Carry]:
        """The carries except the accumulators, which no other node reads and which can be summed in any order."""
        return [carry for carry in self.carries if carry.input.kind is not InputKind.ACCUMULATOR]

    @functools.cached_property
    def nodes(self) -> list[Node]:
        """Every node that the pass loads or computes, in topological order."""
        roots = itertools.chain(*self.carries, *self.outer_product_sums, self.outputs)
        return collect_nodes(roots, leaves=set(self.loaded_residuals))

    def partition_nodes(self) -> LoopPartition[NodeEquation, Node]:
        """Partition the computed nodes into prologue, recurrence and epilogue."""
        equations = [
            NodeEquation(invars=node.operands, outvars=(node,))
            for node in self.nodes
            if not isinstance(node, Input) and node not in self.loaded_residuals
        ]
        outputs = [*self.outputs, *itertools.chain(*self.outer_product_sums)]
        outputs += [carry.update for carry in self.carries if carry.input.kind is InputKind.ACCUMULATOR]
        if not self.is_backward:
            outputs += self.residuals
        carry_inputs: list[Node] = [carry.input for carry in self.sequential_carries]
        return partition_loop(
            equations, carry_inputs, [carry.update for carry in self.sequential_carries], outputs
        )
