"""Tests of the IR that the pipeline builds for a small step, and of its verification."""

import functools

import jax
import jax.numpy as jnp
import pytest

from rnnlab import engines
from rnnlab.compiler import pipeline
from rnnlab.compiler.errors import VerificationError
from rnnlab.compiler.ir import Elementwise, InputKind, WeightMatmul
from rnnlab.compiler.registry import load_backend
from rnnlab.tracing.program import trace_step

STATE = jnp.zeros((2, 4))
XS = jnp.zeros((5, 2, 3))
WEIGHTS = {"input": jnp.ones((3, 4)), "recurrent": jnp.ones((4, 4)), "bias": jnp.ones(4)}


def run_step(weights, h, x):
    h = jnp.tanh(x @ weights["input"] + h @ weights["recurrent"] + weights["bias"])
    return h, jnp.exp(h)


@pytest.fixture(scope="module")
def lowered_adjoint():
    program, _ = trace_step(functools.partial(run_step, WEIGHTS), STATE, XS)
    requires_grad = [var in program.loop_invariants for var in program.inputs]
    return pipeline.build_adjoint_ir(program, load_backend("cpu").primitives, requires_grad)


def test_residuals_are_state_and_fused_matmul(lowered_adjoint):
    state, matmul = lowered_adjoint.forward.residuals
    assert state.kind is InputKind.STATE
    assert isinstance(matmul, WeightMatmul)
    assert len(matmul.operands) == 2
    assert matmul.bias is not None
    assert lowered_adjoint.backward.residuals == [state, matmul]


def test_weight_and_bias_gradients_merge_into_one_sum(lowered_adjoint):
    (merged_sum,) = lowered_adjoint.backward.outer_product_sums
    assert [operand.width for operand in merged_sum.lhs.operands] == [4, 1, 3]
    assert sorted((rows.start, rows.stop) for _, rows in lowered_adjoint.sum_slices) == [
        (0, 4),
        (4, 5),
        (5, 8),
    ]


def test_partition_of_nodes_moves_output_transform_to_epilogue(lowered_adjoint):
    loop = lowered_adjoint.forward
    partition = loop.partition_nodes()
    (epilogue_equation,) = partition.epilogue
    (epilogue_node,) = epilogue_equation.outvars
    assert isinstance(epilogue_node, Elementwise)
    assert epilogue_node.primitive == "exp"
    assert partition.live_outs == {loop.carries[0].update, *loop.residuals}


def test_auto_does_not_fall_back_on_verification_error(monkeypatch):
    monkeypatch.setattr(pipeline, "simplify_loops", lambda graph, loops: loops)
    with pytest.raises(VerificationError, match="must slice an Input or a WeightMatmul"):
        engines.run_loop("auto", lambda h, x: (h, jnp.tanh(x)[:, :2]), STATE, XS)


def test_backward_pass_is_verified(monkeypatch):
    monkeypatch.setattr(pipeline, "assign_residuals", lambda forward, backward: (forward, backward))

    def compute_loss(weights):
        final_state, _ = engines.run_loop("fused", functools.partial(run_step, weights), STATE, XS)
        return final_state.sum()

    with pytest.raises(VerificationError, match="neither a carry nor a loaded residual.\nbackward loop"):
        jax.eval_shape(jax.grad(compute_loss), WEIGHTS)
