"""Tests of `trace_step` and `StepProgram`."""

import jax
import jax.numpy as jnp
import numpy as np

from rnnlab.tracing.equations import evaluate_equation
from rnnlab.tracing.program import trace_step

WEIGHT = np.arange(9, dtype=np.float32).reshape(3, 3) / 9
STATE = np.ones((2, 3), np.float32)
XS = np.arange(24, dtype=np.float32).reshape(4, 2, 3) / 24


def run_step(h, x):
    h = jax.jit(jnp.tanh)(jnp.einsum("bi,oi->bo", h, jnp.sin(WEIGHT)) + x)
    return h, {"y": h}


def test_trace_step_inlines_calls_and_hoists_weight_computations():
    program, invariants = trace_step(run_step, STATE, XS)
    assert [eqn.primitive.name for eqn in program.eqns] == ["dot_general", "add", "tanh"]
    assert program.is_weight_matmul(program.eqns[0])
    assert program.count_matmul_weights() == 9
    assert program.batch_size == 2
    np.testing.assert_allclose(invariants, [np.sin(WEIGHT).T], rtol=1e-6)


def test_program_scan_matches_lax_scan():
    program, invariants = trace_step(run_step, STATE, XS)
    results = program.scan(*invariants, STATE, XS)
    assert [result.shape for result in results] == [result.shape for result in program.infer_scan_results(4)]
    for actual, expected in zip(results, jax.tree.leaves(jax.lax.scan(run_step, STATE, XS)), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-6)


def test_custom_evaluator_replaces_operations():
    def skip_tanh(eqn, operands):
        return operands if eqn.primitive.name == "tanh" else evaluate_equation(eqn, operands)

    program, invariants = trace_step(run_step, STATE, XS)
    _, output = program(invariants, STATE, XS[0], skip_tanh)
    np.testing.assert_allclose(output["y"], STATE @ np.sin(WEIGHT).T + XS[0], rtol=1e-6)
