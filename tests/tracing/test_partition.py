"""Tests of the partition of a loop body."""

from rnnlab.tracing.partition import partition_loop
from tests.tracing.helpers import LetterEquation, join_results


def test_partition_separates_prologue_recurrence_and_epilogue():
    eqns = [
        LetterEquation("p", "x"),
        LetterEquation("a", "hp"),
        LetterEquation("n", "a"),
        LetterEquation("y", "ap"),
        LetterEquation("z", "y"),
    ]
    partition = partition_loop(eqns, carries="h", next_carries="n", outputs="zh")
    assert join_results(partition.prologue) == "p"
    assert join_results(partition.recurrence) == "an"
    assert join_results(partition.epilogue) == "yz"
    assert partition.carry_dependents == set("hanyz")
    assert partition.live_outs == set("ah")


def test_partition_keeps_side_effects_in_recurrence():
    eqns = [LetterEquation("e", "x", effects=("print",)), LetterEquation("y", "e")]
    partition = partition_loop(eqns, carries="h", next_carries="h", outputs="y")
    assert partition.prologue == []
    assert join_results(partition.recurrence) == "e"
    assert join_results(partition.epilogue) == "y"
