"""Partitioning of a loop body into the recurrence and the equations that can run in parallel over time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Generic

from jax.extend.core import Literal

from rnnlab.tracing.dataflow import (
    EquationT,
    VariableT,
    collect_variables,
    eliminate_dead_code,
    partition_by_dependence,
)


@dataclass(frozen=True)
class LoopPartition(Generic[EquationT, VariableT]):
    """The equations of a loop body in three disjoint lists, each in topological order.

    Attributes:
        prologue: Equations that do not depend on a carry. They can run for all time steps before the loop.
        recurrence: Equations on a path from a carry to a carry's next value, and those that a side effect keeps in
            the loop. They must run sequentially.
        epilogue: The remaining equations, which depend on a carry. They can run for all time steps after the loop.
        carry_dependents: The carries, and the variables that `recurrence` and `epilogue` define.
        live_outs: The carries and results of `recurrence` that `epilogue` or the loop's outputs read. A loop that
            runs only `recurrence` must store them at every time step.
    """

    prologue: list[EquationT]
    recurrence: list[EquationT]
    epilogue: list[EquationT]
    carry_dependents: set[VariableT]
    live_outs: set[VariableT]


def partition_loop(
    eqns: Sequence[EquationT],
    carries: Sequence[VariableT],
    next_carries: Iterable[VariableT | Literal],
    outputs: Iterable[VariableT | Literal],
) -> LoopPartition[EquationT, VariableT]:
    """Partition a loop body into prologue, recurrence and epilogue.

    Args:
        eqns: The loop body, in topological order.
        carries: The variables that hold the loop-carried values at the start of a time step.
        next_carries: Their values at the end of the time step.
        outputs: The values that are read outside the loop for every time step.
    """
    prologue, dependent_eqns = partition_by_dependence(eqns, carries)
    recurrence = eliminate_dead_code(dependent_eqns, next_carries)
    recurrence_ids = {id(eqn) for eqn in recurrence}
    epilogue = [eqn for eqn in dependent_eqns if id(eqn) not in recurrence_ids]

    loop_variables = set(carries).union(*(eqn.outvars for eqn in recurrence))
    carry_dependents = loop_variables.union(*(eqn.outvars for eqn in epilogue))
    variables_read_after_loop = collect_variables(outputs).union(
        *(collect_variables(eqn.invars) for eqn in epilogue)
    )
    return LoopPartition(
        prologue, recurrence, epilogue, carry_dependents, loop_variables & variables_read_after_loop
    )
