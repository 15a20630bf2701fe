"""The recurrent weight matrices of a cell, found in its traced step and named after their gates."""

from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import JaxprEqn, Literal, Var

from rnnlab.diagnostics.step_analysis import StepAnalysis, is_variable_in
from rnnlab.execution.step_transforms import ScanArguments, get_time_step
from rnnlab.nn.linear import Linear
from rnnlab.tracing.dataflow import collect_variables, find_dependents
from rnnlab.tracing.equations import Atom, evaluate_equation, get_aval
from rnnlab.utils.pytrees import PyTree, get_inexact_leaves

# These names appear in eigenvalues.csv.
SINGLE_MATRIX_NAME = "recurrent matrix"
DEFAULT_MATRIX_NAME = "W"

# The derivative of an activation is sampled from -8 to 8.
GRID_POINTS_PER_UNIT = 64
GRID_HALF_POINT_COUNT = 512


class RecurrentMatrices(NamedTuple):
    """The square matrices that multiply the state.

    Attributes:
        blocks: One `[H, H]` matrix for each gate, by name.
        max_activation_derivative: max |φ′| if the step is Elman's, h' = φ(h W + ...), and otherwise None.
    """

    blocks: dict[str, Array]
    max_activation_derivative: Array | None


class _RecurrentWeight(NamedTuple):
    matrix: Array
    state_rows: Array  # the rows of `matrix` that multiply the state


def find_recurrent_matrices(loop: ScanArguments, params: PyTree) -> RecurrentMatrices:
    """Find the recurrent matrices of the step of `loop`, and name them after the entries of `params`."""
    analysis = StepAnalysis(loop.step, loop.state, get_time_step(loop.step_inputs, 0))
    weights = list(_find_recurrent_weights(analysis))
    blocks: dict[str, Array] = OrderedDict()  # `jit` would sort the keys of a plain dict
    for weight in weights:
        row_count, column_count = weight.state_rows.shape
        if column_count % row_count != 0:
            continue
        block_count = column_count // row_count
        names = _infer_block_names(params, weight.matrix, block_count)
        for name, block in zip(names, jnp.split(weight.state_rows, block_count, 1), strict=True):
            while name in blocks:
                name += "′"
            blocks[name] = block
    if len(blocks) != 1:
        return RecurrentMatrices(blocks, None)

    (block,) = blocks.values()
    activation = _find_elman_activation(analysis) if len(weights) == 1 else None
    state = get_inexact_leaves(loop.state)[0]
    if activation is None or jnp.iscomplexobj(state):
        return RecurrentMatrices({SINGLE_MATRIX_NAME: block}, None)
    return RecurrentMatrices({SINGLE_MATRIX_NAME: block}, _compute_max_derivative(activation, state))


def _compute_max_derivative(activation: Callable[[Array], Array], template: Array) -> Array:
    """Sample the derivative of an elementwise function that was traced for the shape of `template`."""
    derivative = jax.grad(lambda a: activation(jnp.full_like(template, a))[0, 0])
    grid_indices = jnp.arange(-GRID_HALF_POINT_COUNT, GRID_HALF_POINT_COUNT + 1, dtype=template.dtype)
    return jnp.abs(jax.vmap(derivative)(grid_indices / GRID_POINTS_PER_UNIT)).max()


def _make_numbered_names(name: str, block_count: int) -> list[str]:
    return [name] if block_count == 1 else [f"{name} {index + 1}" for index in range(block_count)]


def _infer_block_names(params: PyTree, matrix: Array, block_count: int) -> list[str]:
    """Name the blocks after the parameter that is `matrix`.

    A masked or transposed matrix is not itself a parameter. It takes the name of the parameter with its shape,
    if there is only one.
    """
    same_shape_names = []
    for path, node in jax.tree.leaves_with_path(params, is_leaf=lambda node: isinstance(node, Linear)):
        gate_names = getattr(node, "gates", None)
        if isinstance(gate_names, tuple) and len(gate_names) == block_count:
            names = list(gate_names)
        else:
            path_name = jax.tree_util.keystr(path, simple=True, separator=".")
            names = _make_numbered_names(path_name or DEFAULT_MATRIX_NAME, block_count)
        leaves = jax.tree.leaves(node)
        if any(leaf is matrix for leaf in leaves):
            return names
        if any(jnp.shape(leaf) in (matrix.shape, matrix.shape[::-1]) for leaf in leaves):
            same_shape_names.append(names)
    if len(same_shape_names) == 1:
        return same_shape_names[0]
    return _make_numbered_names(DEFAULT_MATRIX_NAME, block_count)


def _find_producer(analysis: StepAnalysis, atom: Atom) -> JaxprEqn | None:
    return next((eqn for eqn in analysis.program.eqns if is_variable_in(atom, eqn.outvars)), None)


def _get_concatenated_operands(analysis: StepAnalysis, operand: Atom) -> Sequence[Atom]:
    """Return the arrays that `operand` concatenates along the feature axis, or `operand` alone."""
    producer = _find_producer(analysis, operand)
    if (
        producer is not None
        and producer.primitive.name == "concatenate"
        and producer.params["dimension"] == 1
    ):
        return producer.invars
    return [operand]


def _find_recurrent_weights(analysis: StepAnalysis) -> Iterator[_RecurrentWeight]:
    """Yield each weight matrix that maps the state to the next state."""
    program = analysis.program
    invariants: dict[Atom, Array] = dict(zip(program.loop_invariants, analysis.invariants, strict=True))
    for eqn in program.eqns:
        if not program.is_weight_matmul(eqn) or eqn.outvars[0] not in analysis.state_ancestors:
            continue
        left_operand, right_operand = eqn.invars
        matrix = invariants[right_operand]
        offset = 0
        for segment in _get_concatenated_operands(analysis, left_operand):
            feature_size = get_aval(segment).shape[1]
            if is_variable_in(segment, analysis.linear_state_dependents):
                yield _RecurrentWeight(matrix, matrix[offset : offset + feature_size])
            offset += feature_size


def _find_elman_activation(analysis: StepAnalysis) -> Callable[[Array], Array] | None:
    """Return φ if the step has the form h' = φ(h W + terms without h), and otherwise None."""
    if len(analysis.state_leaves) != 1:
        return None
    (state_leaf,) = analysis.state_leaves
    if _is_affine_in_state(analysis, state_leaf.next_value, state_leaf.input_variable):
        return lambda a: a
    producer = _find_producer(analysis, state_leaf.next_value)
    if producer is None:
        return None
    operands: set[Var] = collect_variables(producer.invars)
    if len(operands) != 1 or len(producer.outvars) != 1:
        return None
    (preactivation,) = operands
    if get_aval(preactivation).shape != get_aval(state_leaf.next_value).shape:
        return None
    if not _is_affine_in_state(analysis, preactivation, state_leaf.input_variable):
        return None

    def apply_activation(a: Array) -> Array:
        arguments = [atom.val if isinstance(atom, Literal) else a for atom in producer.invars]
        return evaluate_equation(producer, arguments)[0]

    return apply_activation


def _is_affine_in_state(analysis: StepAnalysis, atom: Atom, state: Var) -> bool:
    """Return whether `atom` is `state @ W` plus terms that do not depend on `state`."""
    producer = _find_producer(analysis, atom)
    if producer is None:
        return False
    state_dependents = find_dependents(analysis.program.eqns, [state])
    if analysis.program.is_weight_matmul(producer):
        segments = _get_concatenated_operands(analysis, producer.invars[0])
        return [segment for segment in segments if is_variable_in(segment, state_dependents)] == [state]
    terms = [operand for operand in producer.invars if is_variable_in(operand, state_dependents)]
    return (
        producer.primitive.name == "add"
        and len(terms) == 1
        and _is_affine_in_state(analysis, terms[0], state)
    )
