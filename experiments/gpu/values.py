"""Checks of every model's outputs and gradients against the `scan` engine at full float32 precision."""

import functools
import traceback
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import rnnlab as rl
from experiments.bench._markdown import print_row, print_table_header
from rnnlab.config.settings import EngineName
from rnnlab.models.specification import ModelSpec
from rnnlab.utils.pytrees import PyTree, is_inexact

CHECKED_ENGINES: tuple[EngineName, ...] = ("deferred", "fused")
MODEL_SPECS = (
    *rl.cells.MODELS,
    "lstm:peepholes=true",
    "gru:reset=after",
    "lstm1997:block=2",
    "greff:variant=fgr",
)
INPUT_SIZE = 5

# An indexing bug gives a relative error near 1. TF32 rounding, emulated on a CPU, gives at most 0.002 for a smooth
# step, and at most 0.1 for a nonsmooth one, where it moves some units across a discontinuity of the derivative.
TOLERANCE = 0.01
NONSMOOTH_TOLERANCE = 0.3
NONSMOOTH_MODELS = ("irnn", "exprnn", "vrnn")


class ProblemSize(NamedTuple):
    run_count: int
    sequence_length: int
    batch_size: int
    hidden_size: int


PROBLEM_SIZES = [ProblemSize(3, 21, 11, 20), ProblemSize(1, 50, 32, 128)]
SMOKE_TEST_SIZES = [ProblemSize(2, 4, 3, 8)]


class UnrollArguments(NamedTuple):
    """The differentiated arguments of `rl.unroll`. Every leaf has a leading axis over runs."""

    params: PyTree
    xs: PyTree
    initial_state: PyTree


class UnrollProblem(NamedTuple):
    """A jitted function `(engine, arguments) -> all gradients and outputs`, and its arguments."""

    compute_results: jax.stages.Wrapped
    arguments: UnrollArguments


class CheckResult(NamedTuple):
    has_passed: bool
    table_cell: str


def run_section(is_smoke_test: bool) -> bool:
    description = (
        "The maximum relative error of the outputs, the final state, and the gradients of the parameters, inputs and "
        "initial state. Sequences differ in length, and runs in their parameters. A second call must be bitwise "
        "identical. The `scan` column is the reference engine at JAX's default precision."
    )
    print_table_header(
        "Values and gradients", description, ["model", "runs, T, batch, hidden", "scan", *CHECKED_ENGINES]
    )
    model_specs = MODEL_SPECS[::12] if is_smoke_test else MODEL_SPECS
    sizes = SMOKE_TEST_SIZES if is_smoke_test else PROBLEM_SIZES
    pass_flags = [_check_model(model_spec, size) for model_spec in model_specs for size in sizes]
    pass_flags.append(_check_gradient_norm_preservation(rotation_count=10 if is_smoke_test else 1000))
    return all(pass_flags)


def build_test_problem(model_spec: str, size: ProblemSize) -> UnrollProblem:
    """Build the forward and backward pass of a model on ragged sequences, vectorized over runs."""
    model = ModelSpec.parse(model_spec).replace_options({"hidden": size.hidden_size}).build_model()
    key = jax.random.key(0)
    lengths = size.sequence_length - np.arange(size.batch_size) * 3 % (size.sequence_length + 1)
    rng = np.random.default_rng(0)

    def sample_array_like(template: jax.ShapeDtypeStruct, scale: float) -> np.ndarray:
        shape = (size.run_count, *template.shape)
        if not is_inexact(template):
            return np.zeros(shape, template.dtype)
        return (scale * rng.normal(size=shape)).astype(np.float32)

    abstract_xs = jax.ShapeDtypeStruct((size.sequence_length, size.batch_size, INPUT_SIZE), jnp.float32)
    abstract_params = jax.eval_shape(lambda: model.init(key, INPUT_SIZE))
    abstract_state = jax.eval_shape(lambda params: model.start(params, size.batch_size), abstract_params)
    param_scale = 0.5 / size.hidden_size**0.5  # small enough that rounding errors decay over time
    arguments = UnrollArguments(
        params=jax.tree.map(lambda template: sample_array_like(template, param_scale), abstract_params),
        xs=sample_array_like(abstract_xs, 1),
        initial_state=jax.tree.map(lambda template: abs(sample_array_like(template, 0.5)), abstract_state),
    )

    def compute_loss(arguments: UnrollArguments, engine: EngineName) -> tuple[PyTree, PyTree]:
        outputs = rl.unroll(
            model, arguments.params, arguments.xs, lengths, engine, state=arguments.initial_state, key=key
        )
        flat_leaves = [leaf.ravel() for leaf in jax.tree.leaves(outputs)]
        loss = sum((leaf * jnp.cos(jnp.arange(leaf.size))).sum() for leaf in flat_leaves)
        return loss, outputs

    def compute_results(engine: EngineName, arguments: UnrollArguments) -> list[Array]:
        compute_gradients = jax.grad(
            functools.partial(compute_loss, engine=engine), has_aux=True, allow_int=True
        )
        gradients_and_outputs = jax.vmap(compute_gradients)(arguments)
        return [leaf for leaf in jax.tree.leaves(gradients_and_outputs) if leaf.dtype != jax.dtypes.float0]

    return UnrollProblem(jax.jit(compute_results, static_argnums=0), arguments)


def compute_max_relative_error(actual: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> float:
    """Compute the maximum over leaves of the relative L2 error, which is NaN if any element is."""
    errors = []
    for actual_leaf, expected_leaf in zip(actual, expected, strict=True):
        error_norm = np.linalg.norm(actual_leaf.astype(np.float64) - expected_leaf)
        errors.append(error_norm / (np.linalg.norm(expected_leaf) + 1e-30))
    return float(np.max(errors))


def _check_model(model_spec: str, size: ProblemSize) -> bool:
    problem = build_test_problem(model_spec, size)
    with jax.default_matmul_precision("highest"):
        expected = jax.device_get(problem.compute_results("scan", problem.arguments))
    tolerance = NONSMOOTH_TOLERANCE if model_spec in NONSMOOTH_MODELS else TOLERANCE
    results = [_check_engine(problem, engine, expected, tolerance) for engine in CHECKED_ENGINES]
    scan_result = _check_engine(problem, "scan", expected, tolerance)
    print_row(
        model_spec,
        ", ".join(map(str, size)),
        scan_result.table_cell,
        *(result.table_cell for result in results),
    )
    return all(result.has_passed for result in results)


def _check_engine(
    problem: UnrollProblem, engine: EngineName, expected: list[np.ndarray], tolerance: float
) -> CheckResult:
    try:
        actual = jax.device_get(problem.compute_results(engine, problem.arguments))
        repeated_results = jax.device_get(problem.compute_results(engine, problem.arguments))
    except Exception as error:
        traceback.print_exc()
        return CheckResult(False, f"**{type(error).__name__}**")
    relative_error = compute_max_relative_error(actual, expected)
    if np.isnan(relative_error) or relative_error > tolerance:
        return CheckResult(False, f"**{relative_error:.1e}**")
    if not all(map(np.array_equal, actual, repeated_results)):
        return CheckResult(False, "**nondeterministic**")
    return CheckResult(True, f"{relative_error:.1e}")


def _check_gradient_norm_preservation(rotation_count: int) -> bool:
    """Check the gradient norm after many orthogonal steps. Rounding to nearest preserves it; truncation does not."""
    orthogonal_matrix, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(64, 64)))
    rotation = orthogonal_matrix.astype(np.float32)
    cell = rl.Cell(
        init=lambda key, input_size: rotation,
        start=lambda params, batch_size: jnp.zeros((batch_size, 64)),
        step=lambda w, h, x: (h @ w + x, h),
    )
    engines: tuple[EngineName, ...] = ("scan", *CHECKED_ENGINES)
    print_table_header(
        "Gradient norm preservation", f"The norm after {rotation_count:,} rotations; expected 1.", engines
    )

    def select_final_element(xs: Array, engine: EngineName) -> Array:
        final_state, _ = rl.unroll(cell, rotation, xs, engine=engine)
        return final_state[0, 0]

    norms = {}
    for engine in engines:
        input_gradients = jax.grad(select_final_element)(jnp.zeros((rotation_count + 1, 32, 64)), engine)
        norms[engine] = float(np.linalg.norm(input_gradients[0]))
    print_row(*(f"{norm:.3f}" for norm in norms.values()))
    return abs(norms["fused"] - 1) < 0.1  # XLA determines the rounding of the other engines
