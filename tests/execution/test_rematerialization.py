"""The rematerialization rule, and its effect on gradients and memory."""

import jax
import numpy as np

import rnnlab as rl
from rnnlab.execution import rematerialization
from rnnlab.execution.rematerialization import MAX_RESIDUAL_BYTES, plan_rematerialization
from tests.cells.helpers import assert_close, build_model, sample_inputs, sample_params

STATE = jax.ShapeDtypeStruct((32, 64), np.float32)
STATE_BYTES = 32 * 64 * 4
TIME_STEP_BYTES = 8 * STATE_BYTES
MAX_STORED_TIME_STEPS = MAX_RESIDUAL_BYTES // TIME_STEP_BYTES


def test_plan_stores_sequence_within_budget():
    plan = plan_rematerialization(MAX_STORED_TIME_STEPS, STATE)
    assert not plan.exceeds_budget
    assert plan.chunk_length is None
    assert plan.stored_bytes == plan.full_residual_bytes == MAX_RESIDUAL_BYTES
    assert plan_rematerialization(MAX_STORED_TIME_STEPS, STATE, extra_bytes_per_step=1).exceeds_budget


def test_plan_chunks_causal_pass_by_divisor_of_length():
    plan = plan_rematerialization(10_000, STATE)
    assert plan.chunk_length == 125
    assert not plan.per_layer
    assert plan.stored_bytes == MAX_RESIDUAL_BYTES + 80 * STATE_BYTES


def test_plan_delegates_noncausal_pass_to_layers():
    plan = plan_rematerialization(10_000, STATE, causal=False)
    assert plan.exceeds_budget
    assert plan.per_layer
    assert plan.chunk_length is None
    assert plan.stored_bytes == MAX_RESIDUAL_BYTES + 3 * 10_000 * STATE_BYTES


def test_plan_has_larger_budget_on_gpu(monkeypatch):
    monkeypatch.setattr(rematerialization, "get_platform", lambda: "gpu")
    assert not plan_rematerialization(16 * MAX_STORED_TIME_STEPS, STATE).exceeds_budget
    assert plan_rematerialization(16 * MAX_STORED_TIME_STEPS + 1, STATE).exceeds_budget


def test_recompute_keeps_gradients_and_dropout_masks_and_reduces_memory():
    model = build_model("lstm", 8)
    params = jax.tree.map(lambda leaf: leaf / 2, sample_params(model, 1, dtype=np.float32))
    xs = sample_inputs(10_007, 2, 1, dtype=np.float32)

    def compile_gradient(recompute):
        def compute_loss(params, xs):
            _, ys = rl.unroll(model, params, xs, key=jax.random.key(0), dropout=0.25, recompute=recompute)
            return ys.mean()

        return jax.jit(jax.grad(compute_loss)).lower(params, xs).compile()

    unchunked_function = compile_gradient(False)
    chunked_function = compile_gradient(100)
    assert_close(chunked_function(params, xs), unchunked_function(params, xs), 1e-5)
    assert (
        chunked_function.memory_analysis().temp_size_in_bytes
        < unchunked_function.memory_analysis().temp_size_in_bytes / 4
    )


def test_unroll_rematerializes_long_sequence_by_default():
    model = build_model("lstm", 64)
    xs = jax.ShapeDtypeStruct((10_007, 32, 1), np.float32)
    compute_gradient = jax.jit(jax.grad(lambda params, xs: rl.unroll(model, params, xs)[0].h.sum()))
    memory = compute_gradient.lower(sample_params(model, 1), xs).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 10_007 * 32 * 64 * 4  # less than one array of all hidden states
