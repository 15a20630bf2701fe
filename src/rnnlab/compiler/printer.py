"""The text form of the kernel IR, for documentation, tests and error messages."""

from collections.abc import Mapping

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
)


def assign_node_names(loop: LoopIR) -> dict[Node, str]:
    """Return the names `%0`, `%1`, … under which `format_loop` prints the nodes of `loop`."""
    return {node: f"%{number}" for number, node in enumerate(loop.nodes)}


def format_loop(loop: LoopIR) -> str:
    """Return `loop` as text: one line for each node, then the carries, outputs, sums and stored residuals."""
    names = assign_node_names(loop)
    lines = []
    for node, name in names.items():
        if node in loop.loaded_residuals:
            operation = f"residual[{loop.residuals.index(node)}]"
        else:
            operation = _format_operation(node, names)
        lines.append(f"{name}: {format_type(node)} = {operation}")
    lines += [f"carry {names[carry.input]} <- {names[carry.update]}" for carry in loop.carries]
    lines += [f"output {names[node]}" for node in loop.outputs]
    lines += [f"outer_product_sum {names[lhs]}, {names[rhs]}" for lhs, rhs in loop.outer_product_sums]
    if not loop.is_backward:
        for index, node in enumerate(loop.residuals):
            lines.append(f"store residual[{index}] <- {names.get(node, '<undefined>')}")
    header = "backward loop:" if loop.is_backward else "forward loop:"
    return "\n  ".join([header, *lines])


def format_type(node: Node) -> str:
    """Return the dtype and shape of `node`, such as "float32[4]"."""
    return f"{node.dtype}{list(node.shape)}"


def _format_operation(node: Node, names: Mapping[Node, str]) -> str:
    operands = ", ".join(names[operand] for operand in node.operands)
    match node:
        case Input():
            return _format_input(node)
        case Constant():
            return f"constant {node.value}"
        case Slice():
            return f"slice {operands}[{node.start}:{node.start + node.width}]"
        case Broadcast():
            return f"broadcast {operands}"
        case Concat():
            return f"concat {operands}"
        case Elementwise():
            return f"{node.primitive} {operands}"
        case Reduce():
            return f"reduce_{node.combiner} {operands}"
        case WeightMatmul():
            return _format_matmul(node, names)
    return f"{type(node).__name__} {operands}"


def _format_input(node: Input) -> str:
    return f"{node.kind.name.lower()}[{node.index}]"


def _format_matmul(node: WeightMatmul, names: Mapping[Node, str]) -> str:
    # Not strict, because the verifier prints malformed nodes.
    pairs = zip(node.operands, node.weight_indices, strict=False)
    terms = [f"{names[operand]} @ weight[{index}]" for operand, index in pairs]
    if node.bias is not None:
        terms.append(_format_input(node.bias))
    return f"matmul {' + '.join(terms)}"
