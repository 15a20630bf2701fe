"""Tests of the text form of the IR."""

from dataclasses import replace

from rnnlab.compiler.graph import Graph
from rnnlab.compiler.ir import Carry, InputKind, LoopIR, OuterProductSum
from rnnlab.compiler.printer import format_loop

EXPECTED_FORWARD_TEXT = """\
forward loop:
  %0: float32[4] = state[0]
  %1: float32[6] = matmul %0 @ weight[0]
  %2: float32[2] = slice %1[1:3]
  %3: float32[1] = reduce_max %2
  %4: float32[2] = broadcast %3
  %5: float32[2] = constant 0.5
  %6: float32[2] = mul %4, %5
  %7: float32[4] = concat %6, %2
  carry %0 <- %7
  output %6
  store residual[0] <- %1"""


def build_example_loop():
    graph = Graph()
    state = graph.add_input(InputKind.STATE, 0, 4, "float32")
    product = graph.add_matmul([state], [0], 6)
    columns = graph.add_slice(product, 1, 2)
    maximum = graph.add_broadcast(graph.add_reduce("max", columns), 2)
    scaled_product = graph.add_elementwise("mul", [maximum, graph.add_constant(0.5, 2, "float32")], "float32")
    return LoopIR(
        [Carry(state, graph.add_concat([scaled_product, columns]))], [scaled_product], residuals=[product]
    )


def test_format_loop_prints_every_operation():
    assert format_loop(build_example_loop()) == EXPECTED_FORWARD_TEXT


def test_format_loop_prints_residual_loads_and_sums_of_backward_loop():
    forward = build_example_loop()
    (product,) = forward.residuals
    backward = replace(
        forward,
        carries=[],
        outputs=[],
        outer_product_sums=[OuterProductSum(product, product)],
        is_backward=True,
    )
    assert (
        format_loop(backward) == "backward loop:\n  %0: float32[6] = residual[0]\n  outer_product_sum %0, %0"
    )
