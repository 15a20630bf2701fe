"""The associative engine: a parallel scan, for steps in which each unit's new state is affine in its old state.

With sᵢ the leaves of the state, the step must have the form s'ᵢ = Σⱼ Aᵢⱼ ⊙ sⱼ + bᵢ. Evaluating it at s = 0 gives b, and
its derivative gives A, for all time steps at once. Affine maps compose associatively, so `lax.associative_scan`
computes every state in O(log T) sequential rounds.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Var

from rnnlab.compiler.errors import UnsupportedError
from rnnlab.engines.protocol import LoopRunner, TimeLoop, UnsupportedHandler
from rnnlab.tracing.dataflow import eliminate_dead_code, find_dependents
from rnnlab.tracing.equations import get_aval
from rnnlab.tracing.program import StepProgram
from rnnlab.utils.pytrees import is_inexact

# For each primitive, the indices of the operands that may depend on the state. "mul" allows only one of them.
AFFINE_OPERAND_INDICES = {
    "add": {0, 1},
    "sub": {0, 1},
    "neg": {0},
    "name": {0},
    "mul": {0, 1},
    "div": {0},
    "select_n": {1, 2},
}


class AssociativeEngine:
    """The engine that evaluates an elementwise affine recurrence in parallel over time."""

    def find_rejection_reason(self, loop: TimeLoop) -> str:
        """Return the reason that "auto" never uses this engine."""
        return "it runs only when requested by name"

    def build_runner(self, loop: TimeLoop, on_unsupported_gradient: UnsupportedHandler) -> LoopRunner:
        """Validate that the step of `loop` is affine in its state, and return the parallel scan."""
        _validate_affine_recurrence(loop.program)
        return loop.make_runner(functools.partial(_scan_in_parallel, loop.program))


class _AffineMap(NamedTuple):
    """The map s'ᵢ = Σⱼ columns[j][i] ⊙ sⱼ + offsets[i]."""

    columns: list[list[Array]]
    offsets: list[Array]


def _scan_in_parallel(program: StepProgram, *inputs: Array) -> list[Array]:
    invariants, initial_state, step_inputs = program.unpack_inputs(inputs)

    def run_step(state: list[Array], step_input: list[Array]) -> tuple[list[Array], list[Array]]:
        return program.unpack_results(program.evaluate_leaves(invariants + state + step_input))

    def extract_affine_map(step_input: list[Array]) -> _AffineMap:
        zeros = [jnp.zeros_like(leaf) for leaf in initial_state]
        offsets, linear_map = jax.linearize(lambda state: run_step(state, step_input)[0], zeros)
        columns = []
        for column_index in range(len(zeros)):
            basis_vector = [zero + (index == column_index) for index, zero in enumerate(zeros)]
            columns.append(linear_map(basis_vector))
        return _AffineMap(columns, offsets)

    prefix_maps = jax.lax.associative_scan(_compose_maps, jax.vmap(extract_affine_map)(step_inputs))
    new_states = _apply_map(prefix_maps.columns, initial_state, prefix_maps.offsets)
    input_states = [
        jnp.concatenate([initial_leaf[None], new_leaves[:-1]])
        for initial_leaf, new_leaves in zip(initial_state, new_states, strict=True)
    ]
    outputs = jax.vmap(lambda state, step_input: run_step(state, step_input)[1])(input_states, step_inputs)
    return [new_leaves[-1] for new_leaves in new_states] + outputs


def _apply_map(
    columns: Sequence[Sequence[Array]], state: Sequence[Array], offsets: Sequence[Array] | None = None
) -> list[Array]:
    terms_by_column = [
        [entry * leaf for entry in column] for column, leaf in zip(columns, state, strict=True)
    ]
    if offsets is not None:
        terms_by_column.append(list(offsets))
    return [functools.reduce(jnp.add, row_terms) for row_terms in zip(*terms_by_column, strict=True)]


def _compose_maps(earlier_map: _AffineMap, later_map: _AffineMap) -> _AffineMap:
    columns = [_apply_map(later_map.columns, column) for column in earlier_map.columns]
    return _AffineMap(columns, _apply_map(later_map.columns, earlier_map.offsets, later_map.offsets))


def _validate_affine_recurrence(program: StepProgram) -> None:
    state_avals = [get_aval(var) for var in program.state]
    if len({aval.shape for aval in state_avals}) != 1 or not all(map(is_inexact, state_avals)):
        state_types = ", ".join(f"{aval.dtype}{list(aval.shape)}" for aval in state_avals)
        raise UnsupportedError(
            f"a state whose arrays are not all floating-point with one shape, got [{state_types}]"
        )

    state_dependents = find_dependents(program.eqns, program.state)
    for eqn in eliminate_dead_code(program.eqns, program.new_state):
        name = eqn.primitive.name
        dependent_indices = {
            index
            for index, atom in enumerate(eqn.invars)
            if isinstance(atom, Var) and atom in state_dependents
        }
        is_quadratic = name == "mul" and len(dependent_indices) > 1
        if is_quadratic or not dependent_indices <= AFFINE_OPERAND_INDICES.get(name, set()):
            raise UnsupportedError(f"the operation {name!r} on the state")
