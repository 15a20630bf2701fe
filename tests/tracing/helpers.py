"""Test helpers: equations whose variables are single letters."""

from typing import NamedTuple


class LetterEquation(NamedTuple):
    """An equation with one letter for each result and each operand."""

    outvars: str
    invars: str
    effects: tuple = ()


def join_results(eqns):
    return "".join(eqn.outvars for eqn in eqns)
