"""Tests of common-subexpression elimination in `Graph`."""

import math

from rnnlab.compiler.graph import Graph
from rnnlab.compiler.ir import InputKind


def test_graph_shares_only_structurally_equal_nodes():
    graph = Graph()
    x = graph.add_input(InputKind.STATE, 0, 4, "float32")
    assert graph.add_slice(x, 1, 2) is graph.add_slice(x, 1, 2)
    assert graph.add_slice(x, 1, 2) is not graph.add_slice(x, 2, 2)


def test_graph_distinguishes_signed_zeros_and_shares_nan():
    graph = Graph()
    assert graph.add_constant(0.0, 1, "float32") is not graph.add_constant(-0.0, 1, "float32")
    assert graph.add_constant(math.nan, 1, "float32") is graph.add_constant(float("nan"), 1, "float32")
