"""Replacement of JAX's tanh and sigmoid, whose derivatives round to a spurious 0 in saturation."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array
from jax.extend.core import JaxprEqn

from rnnlab import activations
from rnnlab.diagnostics.step_analysis import trace_single_step
from rnnlab.tracing.equations import evaluate_equation
from rnnlab.tracing.program import StepFunction
from rnnlab.utils.pytrees import PyTree

STABLE_ACTIVATIONS = {"tanh": activations.tanh, "logistic": activations.sigmoid}  # by JAX primitive name


def use_stable_derivatives(step: StepFunction) -> StepFunction:
    """Return `step` with the tanh and sigmoid of `rnnlab.activations` in place of JAX's."""

    def run_stable_step(state: PyTree, step_input: PyTree) -> tuple[PyTree, PyTree]:
        program, invariants = trace_single_step(step, state, step_input)
        return program(invariants, state, step_input, _evaluate_with_stable_activations)

    return run_stable_step


def _evaluate_with_stable_activations(eqn: JaxprEqn, operands: list[Array]) -> Sequence[Array]:
    if eqn.primitive.name in STABLE_ACTIVATIONS and not jnp.iscomplexobj(operands[0]):
        return [STABLE_ACTIVATIONS[eqn.primitive.name](operands[0])]
    return evaluate_equation(eqn, operands)
