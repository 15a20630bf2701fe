"""The verifier, which checks that a simplified loop is well typed and in canonical form.

A back end computes memory addresses from shapes, so malformed IR would corrupt memory instead of raising an exception.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import get_args

from rnnlab.compiler.errors import VerificationError
from rnnlab.compiler.ir import (
    Broadcast,
    Combiner,
    Concat,
    Constant,
    DType,
    Elementwise,
    Input,
    InputKind,
    LoopIR,
    Node,
    Reduce,
    Slice,
    WeightMatmul,
)
from rnnlab.compiler.printer import assign_node_names, format_loop, format_type

PREDICATE_PRIMITIVES = ("eq", "ne", "lt", "gt", "le", "ge", "is_finite")
BACKWARD_INPUT_KINDS = (InputKind.STATE_COTANGENT, InputKind.OUTPUT_COTANGENT, InputKind.ACCUMULATOR)


def verify_loop(loop: LoopIR, primitives: Collection[str], invariant_operand_count: int) -> None:
    """Check `loop` for a back end that implements the elementwise `primitives`.

    Raises:
        VerificationError: For the first violation. The message includes the printed loop.
    """
    violation = next(_Verifier(loop, primitives, invariant_operand_count).find_violations(), None)
    if violation is not None:
        raise VerificationError(f"Invalid kernel IR: {violation}.\n{format_loop(loop)}")


class _Verifier:
    """Each `_check_*` method yields violations. A check may assume that the preceding ones found none."""

    def __init__(self, loop: LoopIR, primitives: Collection[str], invariant_operand_count: int) -> None:
        self._loop = loop
        self._primitives = primitives
        self._invariant_indices = range(invariant_operand_count)
        self._names: Mapping[Node, str] = assign_node_names(loop)

    def find_violations(self) -> Iterator[str]:
        """Yield a description of each violation."""
        for node, name in self._names.items():
            for violation in self._check_node(node):
                yield f"{name} {violation}"
        yield from self._check_carries()
        yield from self._check_outer_product_sums()
        yield from self._check_residuals()

    def _check_node(self, node: Node) -> Iterator[str]:
        if len(node.shape) != 1 or node.width < 1:
            yield f"must be a nonempty vector, got shape {node.shape}"
        if node.dtype not in get_args(DType):
            yield f"must have a dtype in {get_args(DType)}, got {node.dtype}"
        if isinstance(node, Input | Constant) and node.operands:
            yield f"must have no operands, got {len(node.operands)}"
        if isinstance(node, Slice | Broadcast | Reduce) and len(node.operands) != 1:
            yield f"must have one operand, got {len(node.operands)}"
        if isinstance(node, Slice | Broadcast | Reduce | Concat | WeightMatmul):
            yield from _check_operand_dtypes(node.operands, node.dtype)

        match node:
            case Input():
                yield from self._check_input(node)
            case Constant():
                pass
            case Slice():
                yield from _check_slice(node)
            case Broadcast():
                if node.operands[0].width != 1:
                    yield f"must broadcast one column, got {node.operands[0].width}"
            case Reduce():
                if node.width != 1 or node.combiner not in get_args(Combiner):
                    yield f"must reduce to one column by {get_args(Combiner)}, got {node.width} by {node.combiner!r}"
            case Concat():
                yield from _check_concat(node)
            case Elementwise():
                yield from self._check_elementwise(node)
            case WeightMatmul():
                yield from self._check_matmul(node)
            case _:
                yield f"has the unknown operation {type(node).__name__}"

    def _check_input(self, node: Input) -> Iterator[str]:
        if node.kind in BACKWARD_INPUT_KINDS and not self._loop.is_backward:
            yield f"has the kind {node.kind.name}, which only a backward loop may read"
        if node.kind.is_invariant:
            yield from self._check_invariant_index(node.index)
        is_carry = any(carry.input is node for carry in self._loop.carries)
        if node.kind.is_carried and not is_carry and node not in self._loop.loaded_residuals:
            yield f"has the kind {node.kind.name}, but is neither a carry nor a loaded residual"

    def _check_invariant_index(self, index: int) -> Iterator[str]:
        if index not in self._invariant_indices:
            yield f"reads invariant operand {index}, but the operand count is {len(self._invariant_indices)}"

    def _check_elementwise(self, node: Elementwise) -> Iterator[str]:
        if node.primitive not in self._primitives:
            yield f"applies {node.primitive!r}, which the back end does not implement"
        operand_shapes = [operand.shape for operand in node.operands]
        if set(operand_shapes) != {node.shape}:
            yield f"must have operands of shape {node.shape}, got {operand_shapes}"

        if node.primitive in PREDICATE_PRIMITIVES:
            if node.dtype != "bool":
                yield f"must have the dtype bool, got {node.dtype}"
            yield from _check_operand_dtypes(node.operands, node.operands[0].dtype)
        elif node.primitive == "select_n":
            _, *cases = node.operands
            yield from _check_operand_dtypes(cases, node.dtype)
        elif node.primitive != "convert_element_type":
            yield from _check_operand_dtypes(node.operands, node.dtype)

    def _check_matmul(self, node: WeightMatmul) -> Iterator[str]:
        if node.dtype != "float32":
            yield f"must have the dtype float32, got {node.dtype}"
        if not node.operands or len(node.weight_indices) != len(node.operands):
            yield f"must have one weight for each operand, got {len(node.weight_indices)} for {len(node.operands)}"
        for index in node.weight_indices:
            yield from self._check_invariant_index(index)
        if node.bias is not None:
            bias_type = format_type(node.bias)
            if node.bias.kind is not InputKind.SHARED_INVARIANT or bias_type != format_type(node):
                yield (
                    f"must have a shared invariant of type {format_type(node)} as its bias, "
                    f"got {node.bias.kind.name} of type {bias_type}"
                )
            yield from self._check_invariant_index(node.bias.index)

    def _check_carries(self) -> Iterator[str]:
        for carry in self._loop.carries:
            name = self._names[carry.input]
            if not carry.input.kind.is_carried:
                yield f"carry {name} has the kind {carry.input.kind.name}, which cannot be carried"
            if format_type(carry.update) != format_type(carry.input):
                yield f"carry {name} changes type from {format_type(carry.input)} to {format_type(carry.update)}"

    def _check_outer_product_sums(self) -> Iterator[str]:
        for index, operands in enumerate(self._loop.outer_product_sums):
            for violation in _check_operand_dtypes(operands, "float32"):
                yield f"outer product sum {index} {violation}"

    def _check_residuals(self) -> Iterator[str]:
        for index, node in enumerate(self._loop.residuals):
            if node not in self._names:
                yield f"residual {index} is not a node of the loop"
            if not isinstance(node, WeightMatmul | Input):
                yield f"residual {index} must be a WeightMatmul or an Input, got {type(node).__name__}"


def _check_operand_dtypes(operands: Collection[Node], expected_dtype: DType) -> Iterator[str]:
    dtypes = [operand.dtype for operand in operands]
    if any(dtype != expected_dtype for dtype in dtypes):
        yield f"must have operands of dtype {expected_dtype}, got {dtypes}"


def _check_slice(node: Slice) -> Iterator[str]:
    (operand,) = node.operands
    if not isinstance(operand, Input | WeightMatmul):
        yield f"must slice an Input or a WeightMatmul, got {type(operand).__name__}"
    if node.start < 0 or node.start + node.width > operand.width:
        yield f"reads columns {node.start}:{node.start + node.width} of an operand of width {operand.width}"


def _check_concat(node: Concat) -> Iterator[str]:
    if any(isinstance(operand, Concat) for operand in node.operands):
        yield "must not contain a nested Concat"
    total_width = sum(operand.width for operand in node.operands)
    if total_width != node.width:
        yield f"has width {node.width}, but its operands have {total_width} columns"
