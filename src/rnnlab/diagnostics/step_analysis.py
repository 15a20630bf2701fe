"""Dataflow analysis of a cell's traced step: its direct paths and its gates.

A *direct path* leads from an inexact leaf of the state to that leaf's next value through elementwise linear
operations only, as `f * c` does in an LSTM. It contains no matmul and no activation function.
"""

import functools
import itertools
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import JaxprEqn, Var

from rnnlab.nn.cell import Cell
from rnnlab.nn.network import Network
from rnnlab.tracing.dataflow import collect_ancestors, collect_variables, find_dependents
from rnnlab.tracing.equations import IDENTITY_PRIMITIVES, Atom, evaluate_equation, get_recorded_name
from rnnlab.tracing.program import StepFunction, StepProgram, trace_step
from rnnlab.utils.pytrees import PyTree, is_inexact

# A `jax.custom_jvp` function with this name is a sigmoid: `rnnlab.activations.sigmoid`, or a custom one.
SIGMOID_FUNCTION_NAME = "sigmoid"
# An inferred gate is named by this prefix and its number. The names appear in gates.csv.
INFERRED_GATE_PREFIX = "gate "
# The primitives that map each element of an operand to the same position of the result, at most scaled.
ELEMENTWISE_LINEAR_PRIMITIVES = frozenset(
    {"add", "sub", "neg", "mul", "div", "select_n", "convert_element_type", *IDENTITY_PRIMITIVES}
)


class StateLeaf(NamedTuple):
    """An inexact leaf of the state, before and after the step."""

    input_variable: Var
    next_value: Atom


class _DirectPath(NamedTuple):
    """The dependents and ancestors of a state leaf that has a direct path."""

    linear_dependents: set[Var]  # computed from the leaf by elementwise linear operations
    next_ancestors: set[Var]  # the variables from which the leaf's next value is computed


def is_variable_in(atom: Atom, variables: Collection[Var]) -> bool:
    """Return whether `atom` is in `variables`. A literal, which is not hashable, never is."""
    return isinstance(atom, Var) and atom in variables


def trace_single_step(
    step: StepFunction, state: PyTree, step_input: PyTree
) -> tuple[StepProgram, list[Array]]:
    """Call `trace_step` with the input of one time step instead of a sequence."""
    return trace_step(step, state, jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], step_input))


def _is_sigmoid(eqn: JaxprEqn) -> bool:
    if eqn.primitive.name == "custom_jvp_call":
        return eqn.params["call_jaxpr"].jaxpr.debug_info.func_name == SIGMOID_FUNCTION_NAME
    return eqn.primitive.name == "logistic"


def _select_linear_operands(eqn: JaxprEqn) -> Sequence[Atom]:
    if eqn.primitive.name not in ELEMENTWISE_LINEAR_PRIMITIVES:
        return ()
    return eqn.invars[:1] if eqn.primitive.name == "div" else eqn.invars


class StepAnalysis:
    """The traced step of one cell, `(state, step_input) -> (state, y)`.

    Attributes:
        program: The traced step.
        invariants: The values of the program's loop invariants.
        state_leaves: The inexact leaves of the state, in the order of `get_inexact_leaves`.
        state_ancestors: The variables from which the next state is computed.
        linear_state_dependents: The variables computed from the state by elementwise linear operations.
    """

    def __init__(self, step: StepFunction, state: PyTree, step_input: PyTree) -> None:
        self.program, self.invariants = trace_single_step(step, state, step_input)
        leaves = map(StateLeaf, self.program.state, self.program.new_state)
        self.state_leaves = [leaf for leaf in leaves if is_inexact(leaf.input_variable.aval)]
        self.state_ancestors = collect_ancestors(
            self.program.eqns, [leaf.next_value for leaf in self.state_leaves]
        )
        self.linear_state_dependents = self._find_linear_dependents(
            leaf.input_variable for leaf in self.state_leaves
        )

    def _find_linear_dependents(self, sources: Iterable[Var]) -> set[Var]:
        return find_dependents(self.program.eqns, sources, _select_linear_operands)

    def _has_linear_path(self, source: StateLeaf, target: StateLeaf) -> bool:
        return is_variable_in(target.next_value, self._find_linear_dependents([source.input_variable]))

    @functools.cached_property
    def direct_leaf_indices(self) -> list[int]:
        """The indices of the state leaves that have a direct path, such as an LSTM's `c`."""
        return [index for index, leaf in enumerate(self.state_leaves) if self._has_linear_path(leaf, leaf)]

    @property
    def has_coupled_direct_leaves(self) -> bool:
        """Whether state leaves with direct paths depend linearly on each other, as in a rotation.

        The factor on a leaf's direct path is then not the fraction of the state that is retained.
        """
        direct_leaves = [self.state_leaves[index] for index in self.direct_leaf_indices]
        return any(itertools.starmap(self._has_linear_path, itertools.permutations(direct_leaves, 2)))

    def run_direct_path_step(
        self, state: PyTree, step_input: PyTree, direct_paths_only: Array | bool = True
    ) -> tuple[PyTree, Array]:
        """Run the step on `state` and `step_input`. If `direct_paths_only`, the gradient follows direct paths only."""
        direct_paths = []
        for index in self.direct_leaf_indices:
            leaf = self.state_leaves[index]
            linear_dependents = self._find_linear_dependents([leaf.input_variable]) - {leaf.input_variable}
            direct_paths.append(
                _DirectPath(linear_dependents, collect_ancestors(self.program.eqns, [leaf.next_value]))
            )

        def evaluate_with_stopped_gradients(eqn: JaxprEqn, operands: list[Array]) -> Sequence[Array]:
            is_linear = eqn.primitive.name in ELEMENTWISE_LINEAR_PRIMITIVES
            if is_linear or self.state_ancestors.isdisjoint(eqn.outvars):
                return evaluate_equation(eqn, operands)
            blocked_variables = set(self.linear_state_dependents)
            for path in direct_paths:
                # A use of a leaf's next value, as in h = o * tanh(c), crosses no time step, so it is not blocked.
                if path.next_ancestors.isdisjoint(eqn.outvars):
                    blocked_variables -= path.linear_dependents
            stopped_operands = []
            for atom, operand in zip(eqn.invars, operands, strict=True):
                if is_variable_in(atom, blocked_variables):
                    operand = jnp.where(direct_paths_only, jax.lax.stop_gradient(operand), operand)
                stopped_operands.append(operand)
            return evaluate_equation(eqn, stopped_operands)

        return self.program(self.invariants, state, step_input, evaluate_with_stopped_gradients)

    def compute_named_values(self, state: PyTree, step_input: PyTree) -> dict[str, Array]:
        """Return the values that the step records or, if it records none, its inferred gates."""
        names = {eqn.outvars[0]: name for eqn in self.program.eqns if (name := get_recorded_name(eqn))}
        if not names:
            gates = enumerate(self._infer_gates(), start=1)
            names = {gate: f"{INFERRED_GATE_PREFIX}{number}" for number, gate in gates}
        values = {}

        def evaluate_and_collect_values(eqn: JaxprEqn, operands: list[Array]) -> Sequence[Array]:
            results = evaluate_equation(eqn, operands)
            for variable, result in zip(eqn.outvars, results, strict=True):
                if variable in names:
                    values[names[variable]] = result
            return results

        self.program(self.invariants, state, step_input, evaluate_and_collect_values)
        return values

    def _infer_gates(self) -> list[Var]:
        """Return the sigmoids, or slices of them, that multiply a time-varying value and affect the state."""
        sigmoids: list[Var] = []
        factors: set[Var] = set()
        for eqn in self.program.eqns:
            varying_operands = collect_variables(eqn.invars) - set(self.program.loop_invariants)
            is_slice = eqn.primitive.name in ("split", "slice")
            is_sigmoid_slice = is_slice and not varying_operands.isdisjoint(sigmoids)
            if _is_sigmoid(eqn) or is_sigmoid_slice:
                sigmoids.extend(eqn.outvars)
            if eqn.primitive.name == "mul" and len(varying_operands) == 2:
                factors |= varying_operands
        return [sigmoid for sigmoid in sigmoids if sigmoid in factors and sigmoid in self.state_ancestors]


def replace_steps(network: Network, step: Callable[[StepAnalysis, PyTree, PyTree], PyTree]) -> Network:
    """Replace the step of every cell with `step(analysis of the original step, state, step_input)`."""

    def replace_step(cell: Cell) -> Cell:
        def run_analyzed_step(weights: PyTree, state: PyTree, step_input: PyTree) -> PyTree:
            analysis = StepAnalysis(functools.partial(cell.step, weights), state, step_input)
            return step(analysis, state, step_input)

        return replace(cell, step=run_analyzed_step)

    return network.map_cells(replace_step)
