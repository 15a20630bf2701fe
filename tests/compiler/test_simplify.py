"""Tests of each rewrite rule of the simplification pass."""

import pytest

from rnnlab.compiler.graph import Graph
from rnnlab.compiler.ir import Concat, InputKind, LoopIR
from rnnlab.compiler.printer import format_loop
from rnnlab.compiler.simplify import MAX_DISTRIBUTED_SEGMENTS, simplify_loops


@pytest.fixture
def graph():
    return Graph()


def add_step_input(graph, index=0, width=4):
    return graph.add_input(InputKind.STEP_INPUT, index, width, "float32")


def simplify_output(graph, output):
    (loop,) = simplify_loops(graph, [LoopIR(carries=[], outputs=[output])])
    return loop


def list_simplified_operations(graph, output):
    """Return the right-hand side of each printed node."""
    lines = format_loop(simplify_output(graph, output)).splitlines()
    return [line.partition(" = ")[2] for line in lines if " = " in line]


def test_slice_moves_through_elementwise_operation_and_merges_with_slice(graph):
    activation = graph.add_elementwise(
        "tanh", [graph.add_slice(add_step_input(graph, width=8), 2, 6)], "float32"
    )
    output = graph.add_slice(activation, 1, 3)
    assert list_simplified_operations(graph, output) == ["step_input[0]", "slice %0[3:6]", "tanh %1"]


def test_slice_of_concat_selects_segment(graph):
    concat_node = graph.add_concat([add_step_input(graph, 0), add_step_input(graph, 1)])
    assert list_simplified_operations(graph, graph.add_slice(concat_node, 4, 4)) == ["step_input[1]"]


def test_elementwise_operation_distributes_over_concat(graph):
    concat_node = graph.add_concat([add_step_input(graph, 0), add_step_input(graph, 1)])
    operations = list_simplified_operations(graph, graph.add_elementwise("exp", [concat_node], "float32"))
    assert operations == ["step_input[0]", "step_input[1]", "exp %0", "exp %1", "concat %2, %3"]


def test_elementwise_operation_does_not_distribute_over_too_many_segments(graph):
    segments = [add_step_input(graph, index) for index in range(MAX_DISTRIBUTED_SEGMENTS + 1)]
    (output,) = simplify_output(
        graph, graph.add_elementwise("exp", [graph.add_concat(segments)], "float32")
    ).outputs
    assert isinstance(output.operands[0], Concat)


def test_sum_of_matmuls_and_bias_becomes_one_matmul(graph):
    first_product = graph.add_matmul([add_step_input(graph, 0)], [0], 4)
    second_product = graph.add_matmul([add_step_input(graph, 1)], [1], 4)
    bias = graph.add_input(InputKind.SHARED_INVARIANT, 2, 4, "float32")
    biased_product = graph.add_elementwise("add", [bias, first_product], "float32")
    operations = list_simplified_operations(
        graph, graph.add_elementwise("add", [biased_product, second_product], "float32")
    )
    assert operations[-1] == "matmul %0 @ weight[0] + %1 @ weight[1] + shared_invariant[2]"


def test_addition_of_broadcast_zero_is_removed(graph):
    zero = graph.add_broadcast(graph.add_constant(0, 1, "float32"), 4)
    output = graph.add_elementwise("add", [zero, add_step_input(graph)], "float32")
    assert list_simplified_operations(graph, output) == ["step_input[0]"]


def test_select_of_negative_branch_becomes_negated_abs(graph):
    x = add_step_input(graph)
    is_negative = graph.add_elementwise("lt", [x, graph.add_constant(0, 4, "float32")], "bool")
    negation = graph.add_elementwise("neg", [x], "float32")
    output = graph.add_elementwise("select_n", [is_negative, negation, x], "float32")
    assert list_simplified_operations(graph, output) == ["step_input[0]", "abs %0", "neg %1"]
