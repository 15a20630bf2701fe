"""Inspection and evaluation of jaxpr equations."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, cast

from jax import Array
from jax.core import ShapedArray
from jax.extend.core import JaxprEqn, Literal, Var

from rnnlab.nn.cell import RECORD_PREFIX

if TYPE_CHECKING:
    from jax.extend.core import ClosedJaxpr

Atom = Var | Literal
EquationEvaluator = Callable[[JaxprEqn, list[Array]], Sequence[Array]]  # (eqn, operands) -> results

IDENTITY_PRIMITIVES = ("name", "stop_gradient", "copy", "copy_p")


def get_aval(atom: Atom) -> ShapedArray:
    """Return the shape and dtype of a variable or a literal."""
    return cast(ShapedArray, atom.aval)


def get_recorded_name(eqn: JaxprEqn) -> str | None:
    """Return the name passed to `record` if `eqn` comes from a call of `record`, and otherwise None."""
    if eqn.primitive.name != "name" or not eqn.params["name"].startswith(RECORD_PREFIX):
        return None
    return eqn.params["name"].removeprefix(RECORD_PREFIX)


def read_atoms(environment: Mapping[Var, Array], atoms: Iterable[Atom]) -> list[Array]:
    """Return the value of each atom, looking variables up in `environment`."""
    return [atom.val if isinstance(atom, Literal) else environment[atom] for atom in atoms]


def evaluate_equation(eqn: JaxprEqn, operands: list[Array]) -> Sequence[Array]:
    """Apply the primitive of `eqn` to `operands`, preserving any custom derivative rule."""
    with eqn.ctx.manager:
        result = eqn.primitive.bind(*operands, **eqn.primitive.get_bind_params(eqn.params))
    return result if eqn.primitive.multiple_results else [result]


def evaluate_equations(
    eqns: Iterable[JaxprEqn], environment: dict[Var, Array], evaluator: EquationEvaluator = evaluate_equation
) -> None:
    """Evaluate `eqns` in order with `evaluator`, and add their results to `environment`."""
    for eqn in eqns:
        results = evaluator(eqn, read_atoms(environment, eqn.invars))
        environment.update(zip(eqn.outvars, results, strict=True))


def evaluate_inlined_jaxpr(closed_jaxpr: "ClosedJaxpr", operands: Sequence[Array]) -> list[Array]:
    """Evaluate `closed_jaxpr` with nested `jit` calls inlined and matmuls in the form `[…, K] @ [K, N]`."""
    jaxpr = closed_jaxpr.jaxpr
    environment = dict(zip(jaxpr.constvars, closed_jaxpr.consts, strict=True))
    environment.update(zip(jaxpr.invars, operands, strict=True))
    evaluate_equations(jaxpr.eqns, environment, _evaluate_canonical_equation)
    return read_atoms(environment, jaxpr.outvars)


def _evaluate_canonical_equation(eqn: JaxprEqn, operands: list[Array]) -> Sequence[Array]:
    if eqn.primitive.name == "jit":
        return evaluate_inlined_jaxpr(eqn.params["jaxpr"], operands)
    if eqn.primitive.name == "dot_general" and operands[1].ndim == 2:
        (lhs_contracting, rhs_contracting), batch_axes = eqn.params["dimension_numbers"]
        if tuple(rhs_contracting) == (1,) and not any(batch_axes):
            # Rewrite as `lhs @ rhs.T`: an explicit transpose of a weight can be hoisted out of the loop.
            lhs, rhs = operands
            params = {**eqn.params, "dimension_numbers": ((lhs_contracting, (0,)), batch_axes)}
            return evaluate_equation(eqn.replace(params=params), [lhs, rhs.T])
    return evaluate_equation(eqn, operands)
