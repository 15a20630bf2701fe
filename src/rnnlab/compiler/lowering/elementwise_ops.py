"""Lowering of elementwise primitives."""

from collections.abc import Sequence

import numpy as np
from jax.extend.core import JaxprEqn

from rnnlab.compiler.errors import UnsupportedError
from rnnlab.compiler.graph import Graph
from rnnlab.compiler.ir import Node
from rnnlab.compiler.lowering.context import LoweringContext, convert_dtype
from rnnlab.compiler.lowering.values import Value, VaryingValue, get_example_shape
from rnnlab.tracing.equations import get_aval

# These are expanded into multiplications, so a back end does not implement them.
POWER_PRIMITIVES = ("integer_pow", "square", "one_minus_square")


def lower_elementwise_equation(
    context: LoweringContext, eqn: JaxprEqn, operands: Sequence[Value], batch_axis: int | None
) -> VaryingValue:
    """Lower an elementwise equation, or raise `UnsupportedError` for any primitive that the back end lacks."""
    primitive = "add" if eqn.primitive.name == "add_any" else eqn.primitive.name
    if primitive not in context.primitives and primitive not in POWER_PRIMITIVES:
        raise UnsupportedError(f"the operation {primitive!r}")
    if primitive == "select_n" and len(operands) != 3:
        raise UnsupportedError(f"the operation 'select_n' with {len(operands) - 1} cases")

    result = get_aval(eqn.outvars[0])
    shape = get_example_shape(result.shape, batch_axis)
    dtype = convert_dtype(result.dtype)
    varying_operands = [context.convert_to_varying(operand, batch_axis) for operand in operands]
    nodes = [
        context.gather_columns(operand.node, np.broadcast_to(operand.make_column_indices(), shape))
        for operand in varying_operands
    ]
    if primitive == "one_minus_square":
        node = _expand_one_minus_square(context.graph, nodes[0])
    elif primitive in POWER_PRIMITIVES:
        exponent = 2 if primitive == "square" else eqn.params["y"]
        node = _expand_integer_power(context.graph, nodes[0], exponent)
    else:
        node = context.graph.add_elementwise(primitive, nodes, dtype)
    return VaryingValue(node, shape, batch_axis)


def _expand_one_minus_square(graph: Graph, x: Node) -> Node:
    one = graph.add_constant(1, x.width, x.dtype)
    one_plus_x = graph.add_elementwise("add", [one, x], x.dtype)
    one_minus_x = graph.add_elementwise("sub", [one, x], x.dtype)
    return graph.add_elementwise("mul", [one_plus_x, one_minus_x], x.dtype)


def _expand_integer_power(graph: Graph, base: Node, exponent: int) -> Node:
    """Return `base ** exponent`, by left-to-right binary exponentiation."""
    one = graph.add_constant(1, base.width, base.dtype)
    if exponent == 0:
        return one
    power = base
    for bit in f"{abs(exponent):b}"[1:]:
        power = graph.add_elementwise("mul", [power, power], base.dtype)
        if bit == "1":
            power = graph.add_elementwise("mul", [power, base], base.dtype)
    if exponent < 0:
        return graph.add_elementwise("div", [one, power], base.dtype)
    return power
