"""A step function traced into a flat list of jaxpr equations, with loop-invariant computations hoisted out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import jax
from jax import Array
from jax.extend.core import JaxprEqn, Literal, Var
from jax.tree_util import PyTreeDef

from rnnlab.tracing.dataflow import partition_by_dependence
from rnnlab.tracing.equations import (
    Atom,
    EquationEvaluator,
    evaluate_equation,
    evaluate_equations,
    evaluate_inlined_jaxpr,
    get_aval,
    read_atoms,
)
from rnnlab.tracing.partition import LoopPartition, partition_loop
from rnnlab.utils.pytrees import PyTree

T = TypeVar("T")

# (state, step_input) -> (new_state, output). The function closes over its weights.
StepFunction = Callable[[PyTree, PyTree], tuple[PyTree, PyTree]]


@dataclass(frozen=True, eq=False)
class StepProgram:
    """A traced step function. It holds variables only; the caller supplies their values.

    Attributes:
        eqns: The equations that depend on the state or the step input, or that have a side effect.
        loop_invariants: The variables whose values are the same at every time step, such as weights.
        state: The leaves of the state that enters the step.
        step_input: The leaves of one time step's input.
        results: The leaves of `(new_state, output)`.
        result_tree: The tree structure of `(new_state, output)`.
    """

    eqns: list[JaxprEqn]
    loop_invariants: list[Var]
    state: list[Var]
    step_input: list[Var]
    results: list[Atom]
    result_tree: PyTreeDef

    @property
    def inputs(self) -> list[Var]:
        """The loop invariants, the state and the step input, in that order."""
        return self.loop_invariants + self.state + self.step_input

    @property
    def batch_size(self) -> int:
        """The length of the first axis of the state or, without a state, of the step input. It is 1 for a scalar."""
        shape = get_aval((self.state + self.step_input)[0]).shape
        return shape[0] if shape else 1

    @property
    def new_state(self) -> list[Atom]:
        """The leaves of the state that the step returns."""
        return self.unpack_results(self.results)[0]

    @property
    def outputs(self) -> list[Atom]:
        """The leaves of the step's output."""
        return self.unpack_results(self.results)[1]

    def __call__(
        self,
        invariants: Sequence[Array],
        state: PyTree,
        step_input: PyTree,
        evaluator: EquationEvaluator = evaluate_equation,
    ) -> tuple[PyTree, PyTree]:
        """Evaluate one step and return `(new_state, output)`.

        `evaluator` is called for every equation, so a custom evaluator can observe or replace operations.
        """
        inputs = [*invariants, *jax.tree.leaves((state, step_input))]
        return self.result_tree.unflatten(self.evaluate_leaves(inputs, evaluator))

    def evaluate_leaves(
        self, inputs: Sequence[Array], evaluator: EquationEvaluator = evaluate_equation
    ) -> list[Array]:
        """Evaluate one step, from the values of `self.inputs` to the values of `self.results`."""
        environment = dict(zip(self.inputs, inputs, strict=True))
        evaluate_equations(self.eqns, environment, evaluator)
        return read_atoms(environment, self.results)

    def unpack_inputs(self, items: Sequence[T]) -> tuple[list[T], list[T], list[T]]:
        """Unpack a sequence that is aligned with `self.inputs` into loop invariants, state and step input."""
        state_start = len(self.loop_invariants)
        state_stop = state_start + len(self.state)
        return list(items[:state_start]), list(items[state_start:state_stop]), list(items[state_stop:])

    def unpack_results(self, items: Sequence[T]) -> tuple[list[T], list[T]]:
        """Unpack a sequence that is aligned with `self.results` into new state and output."""
        return list(items[: len(self.state)]), list(items[len(self.state) :])

    def scan(self, *inputs: Array, unroll: int = 1) -> list[Array]:
        """Evaluate all steps with `lax.scan`: `evaluate_leaves` with a leading time axis on step inputs and outputs."""
        invariants, initial_state, step_inputs = self.unpack_inputs(inputs)

        def run_step(state: list[Array], step_input: list[Array]) -> tuple[list[Array], list[Array]]:
            return self.unpack_results(self.evaluate_leaves(invariants + state + step_input))

        final_state, outputs = jax.lax.scan(run_step, initial_state, step_inputs, unroll=unroll)
        return final_state + outputs

    def infer_scan_results(self, sequence_length: int) -> list[jax.ShapeDtypeStruct]:
        """Return the shapes and dtypes of the results of `scan`."""
        state_avals, output_avals = self.unpack_results([get_aval(atom) for atom in self.results])
        state = [jax.ShapeDtypeStruct(aval.shape, aval.dtype) for aval in state_avals]
        outputs = [jax.ShapeDtypeStruct((sequence_length, *aval.shape), aval.dtype) for aval in output_avals]
        return state + outputs

    def partition_equations(self) -> LoopPartition[JaxprEqn, Var]:
        """Partition the equations into prologue, recurrence and epilogue."""
        return partition_loop(self.eqns, self.state, self.new_state, self.outputs)

    def is_weight_matmul(self, eqn: JaxprEqn) -> bool:
        """Return whether `eqn` is `[B, K] @ [K, N]` with a loop-invariant right operand."""
        return (
            eqn.primitive.name == "dot_general"
            and eqn.params["dimension_numbers"] == (((1,), (0,)), ((), ()))
            and all(get_aval(atom).ndim == 2 for atom in eqn.invars)
            and eqn.invars[1] in self.loop_invariants
        )

    def count_matmul_weights(self) -> int:
        """Return the total number of matrix elements that the weight matmuls of one step read."""
        return sum(get_aval(eqn.invars[1]).size for eqn in self.eqns if self.is_weight_matmul(eqn))


def trace_step(step: StepFunction, state: PyTree, step_inputs: PyTree) -> tuple[StepProgram, list[Array]]:
    """Trace `step` into a program, and compute the values of the program's loop invariants.

    The invariants are computed under the caller's JAX transformations, so gradients flow through them to the weights.

    Args:
        step: The step function.
        state: The initial state.
        step_inputs: The step inputs of all time steps. Every leaf has a leading time axis.
    """
    step_input = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[1:], leaf.dtype), step_inputs)
    nested_jaxpr, result_shapes = jax.make_jaxpr(step, return_shape=True)(state, step_input)
    trace_inlined_step = jax.make_jaxpr(lambda *leaves: evaluate_inlined_jaxpr(nested_jaxpr, leaves))
    closed_jaxpr = trace_inlined_step(*jax.tree.leaves((state, step_input)))
    jaxpr = closed_jaxpr.jaxpr

    invariant_eqns, loop_eqns = partition_by_dependence(jaxpr.eqns, jaxpr.invars)
    environment = dict(zip(jaxpr.constvars, closed_jaxpr.consts, strict=True))
    evaluate_equations(invariant_eqns, environment)

    used_atoms = [atom for eqn in loop_eqns for atom in eqn.invars] + list(jaxpr.outvars)
    used_variables = dict.fromkeys(atom for atom in used_atoms if not isinstance(atom, Literal))
    loop_invariants = [var for var in used_variables if var in environment]

    state_leaf_count = len(jax.tree.leaves(state))
    program = StepProgram(
        eqns=loop_eqns,
        loop_invariants=loop_invariants,
        state=list(jaxpr.invars[:state_leaf_count]),
        step_input=list(jaxpr.invars[state_leaf_count:]),
        results=list(jaxpr.outvars),
        result_tree=jax.tree.structure(result_shapes),
    )
    return program, read_atoms(environment, loop_invariants)
