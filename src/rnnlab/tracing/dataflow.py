"""Reachability analyses of the data dependences in a straight-line program.

Every function takes equations in topological order. They are jaxpr equations, or any other objects that implement
`Equation`, such as the nodes of the kernel IR.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Protocol, TypeVar

from jax.extend.core import Literal

VariableT = TypeVar("VariableT")
VariableT_co = TypeVar("VariableT_co", covariant=True)


class Equation(Protocol[VariableT_co]):
    """The attributes of `JaxprEqn` that a dataflow analysis reads."""

    @property
    def invars(self) -> Sequence[VariableT_co | Literal]:
        """The operands."""

    @property
    def outvars(self) -> Sequence[VariableT_co]:
        """The variables that the equation defines."""

    @property
    def effects(self) -> Collection[object]:
        """The side effects, empty for a pure equation."""


EquationT = TypeVar("EquationT", bound=Equation)


def collect_variables(atoms: Iterable[VariableT | Literal]) -> set[VariableT]:
    """Return `atoms` without literals, which are not hashable and so cannot be looked up in a set."""
    return {atom for atom in atoms if not isinstance(atom, Literal)}


def find_dependents(
    eqns: Iterable[EquationT],
    sources: Iterable[VariableT],
    select_operands: Callable[[EquationT], Iterable[VariableT | Literal]] | None = None,
) -> set[VariableT]:
    """Return `sources` and every variable that is computed from them.

    Args:
        eqns: The equations, in topological order.
        sources: The variables to start from.
        select_operands: Returns the operands of an equation through which dependence propagates to its results.
            By default it propagates through all operands.
    """
    dependents = set(sources)
    for eqn in eqns:
        operands = eqn.invars if select_operands is None else select_operands(eqn)
        if not dependents.isdisjoint(collect_variables(operands)):
            dependents.update(eqn.outvars)
    return dependents


def collect_ancestors(
    eqns: Sequence[Equation[VariableT]], results: Iterable[VariableT | Literal]
) -> set[VariableT]:
    """Return the variables in `results` and every variable that they are computed from."""
    ancestors = collect_variables(results)
    for eqn in reversed(eqns):
        if not ancestors.isdisjoint(eqn.outvars):
            ancestors.update(collect_variables(eqn.invars))
    return ancestors


def eliminate_dead_code(eqns: Sequence[EquationT], results: Iterable[object]) -> list[EquationT]:
    """Return the equations that have a side effect, or that `results` or a side effect depends on."""
    effect_operands = [atom for eqn in eqns if eqn.effects for atom in eqn.invars]
    live_variables = collect_ancestors(eqns, [*results, *effect_operands])
    return [eqn for eqn in eqns if eqn.effects or not live_variables.isdisjoint(eqn.outvars)]


def partition_by_dependence(
    eqns: Sequence[EquationT], sources: Iterable[object]
) -> tuple[list[EquationT], list[EquationT]]:
    """Return the equations that are independent of `sources`, and the remaining ones.

    An equation with a side effect must not be moved, so it and its dependents are in the second list.
    """
    effect_results = [var for eqn in eqns if eqn.effects for var in eqn.outvars]
    dependents = find_dependents(eqns, [*sources, *effect_results])
    independent_eqns = []
    dependent_eqns = []
    for eqn in eqns:
        if eqn.effects or not dependents.isdisjoint(collect_variables(eqn.invars)):
            dependent_eqns.append(eqn)
        else:
            independent_eqns.append(eqn)
    return independent_eqns, dependent_eqns
