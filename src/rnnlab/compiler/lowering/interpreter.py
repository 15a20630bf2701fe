"""A jaxpr interpreter that dispatches each equation to its lowering rule."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from jax.extend.core import JaxprEqn, Literal, Var

from rnnlab.compiler.errors import UnsupportedError
from rnnlab.compiler.lowering.context import LoweringContext
from rnnlab.compiler.lowering.contractions import REDUCTION_COMBINERS, lower_dot_general, lower_reduction
from rnnlab.compiler.lowering.elementwise_ops import lower_elementwise_equation
from rnnlab.compiler.lowering.invariants import lower_invariant_equation, make_literal
from rnnlab.compiler.lowering.layout_ops import (
    LAYOUT_PRIMITIVES,
    lower_layout_equation,
    make_batch_mixing_error,
)
from rnnlab.compiler.lowering.values import InvariantValue, Value, VaryingValue, make_empty_value
from rnnlab.tracing.dataflow import eliminate_dead_code
from rnnlab.tracing.equations import IDENTITY_PRIMITIVES, Atom, get_aval

if TYPE_CHECKING:
    from jax.extend.core import ClosedJaxpr, Jaxpr

CALL_PRIMITIVES = ("jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "checkpoint", "remat2")


def lower_equations(
    context: LoweringContext, eqns: Sequence[JaxprEqn], inputs: Mapping[Var, Value], results: Sequence[Atom]
) -> list[Value]:
    """Lower the equations that `results` depend on, and return the values of `results`."""
    environment = dict(inputs)

    def read_atom(atom: Atom) -> Value:
        return make_literal(atom.val, get_aval(atom)) if isinstance(atom, Literal) else environment[atom]

    for eqn in eliminate_dead_code(eqns, results):
        values = _lower_equation(context, eqn, [read_atom(atom) for atom in eqn.invars])
        environment.update(zip(eqn.outvars, values, strict=True))
    return [read_atom(atom) for atom in results]


def lower_jaxpr(
    context: LoweringContext, callee: "ClosedJaxpr | Jaxpr", operands: Sequence[Value]
) -> list[Value]:
    """Lower a call of `callee` inline, and return the values of its results."""
    jaxpr = callee.jaxpr if hasattr(callee, "jaxpr") else callee
    inputs: dict[Var, Value] = dict(zip(jaxpr.invars, operands, strict=True))
    for var, constant in zip(jaxpr.constvars, getattr(callee, "consts", ()), strict=True):
        inputs[var] = make_literal(constant, get_aval(var))
    return lower_equations(context, jaxpr.eqns, inputs, jaxpr.outvars)


def _lower_equation(context: LoweringContext, eqn: JaxprEqn, operands: list[Value]) -> Sequence[Value]:
    name = eqn.primitive.name
    if eqn.effects:
        raise UnsupportedError(f"the side effect of the operation {name!r}")
    if name in CALL_PRIMITIVES:
        callee = eqn.params["jaxpr"] if "jaxpr" in eqn.params else eqn.params["call_jaxpr"]
        return lower_jaxpr(context, callee, operands)
    if name in IDENTITY_PRIMITIVES:
        return operands
    if all(get_aval(var).size == 0 for var in eqn.outvars):
        return [make_empty_value(get_aval(var)) for var in eqn.outvars]

    varying_operands = [operand for operand in operands if isinstance(operand, VaryingValue)]
    if not varying_operands:
        return lower_invariant_equation(
            eqn, [operand for operand in operands if isinstance(operand, InvariantValue)]
        )
    if name == "dot_general":
        return [lower_dot_general(context, eqn, *operands)]

    batch_axis = varying_operands[0].batch_axis
    if any(operand.batch_axis != batch_axis for operand in varying_operands):
        raise make_batch_mixing_error(eqn)
    if name in LAYOUT_PRIMITIVES:
        return lower_layout_equation(context, eqn, operands, batch_axis)
    if name in REDUCTION_COMBINERS:
        return [lower_reduction(context, eqn, varying_operands[0])]
    return [lower_elementwise_equation(context, eqn, operands, batch_axis)]
