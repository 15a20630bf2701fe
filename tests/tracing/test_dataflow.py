"""Tests of the reachability analyses."""

import jax

from rnnlab.tracing.dataflow import (
    collect_ancestors,
    collect_variables,
    eliminate_dead_code,
    find_dependents,
    partition_by_dependence,
)
from tests.tracing.helpers import LetterEquation, join_results

EQUATIONS = [
    LetterEquation("a", "x"),
    LetterEquation("b", "y"),
    LetterEquation("c", "ab"),
    LetterEquation("d", "b", effects=("print",)),
    LetterEquation("e", "d"),
]


def test_find_dependents_is_transitive_and_includes_sources():
    assert find_dependents(EQUATIONS, "x") == set("xac")


def test_find_dependents_propagates_only_through_selected_operands():
    assert find_dependents(EQUATIONS, "y", select_operands=lambda eqn: eqn.invars[:1]) == set("ybde")


def test_collect_ancestors_is_transitive_and_includes_results():
    assert collect_ancestors(EQUATIONS, "c") == set("cabxy")


def test_eliminate_dead_code_keeps_side_effects_and_their_operands():
    assert join_results(eliminate_dead_code(EQUATIONS, "a")) == "abd"


def test_partition_by_dependence_treats_side_effects_as_dependent():
    independent_eqns, dependent_eqns = partition_by_dependence(EQUATIONS, "x")
    assert join_results(independent_eqns) == "b"
    assert join_results(dependent_eqns) == "acde"


def test_analyses_ignore_jaxpr_literals():
    jaxpr = jax.make_jaxpr(lambda x: (x + 1.0, 2.0))(0.0).jaxpr
    (addition,) = jaxpr.eqns
    assert collect_variables(addition.invars) == set(jaxpr.invars)
    assert collect_ancestors(jaxpr.eqns, jaxpr.outvars) == {*jaxpr.invars, *addition.outvars}
