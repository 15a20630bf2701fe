"""Tests of the implementation that `attach_adjoint` selects under each transformation."""

import jax

from rnnlab.tracing.adjoint import Adjoint, attach_adjoint

SCALAR = jax.ShapeDtypeStruct((), "float32")

# The implementations multiply by different factors, so that a result identifies the one that ran.
REFERENCE_FACTOR = 2
OPTIMIZED_FACTOR = 3
ADJOINT = Adjoint(
    forward=lambda x: [OPTIMIZED_FACTOR * x, x],
    residual_shapes=[SCALAR],
    backward=lambda inputs, residuals, cotangents: [OPTIMIZED_FACTOR * cotangents[0]],
)


def make_function(adjoint=ADJOINT, platform=None):
    function = attach_adjoint(
        reference=lambda x: [REFERENCE_FACTOR * x],
        optimized=lambda x: [OPTIMIZED_FACTOR * x],
        result_shapes=[SCALAR],
        build_adjoint=lambda requires_grad: adjoint,
        platform=platform,
    )
    return jax.jit(lambda x: function(x)[0])


def test_evaluation_and_reverse_mode_use_optimized_passes():
    assert make_function()(1.0) == OPTIMIZED_FACTOR
    assert jax.grad(make_function())(1.0) == OPTIMIZED_FACTOR


def test_forward_mode_uses_reference():
    assert jax.jacfwd(make_function())(1.0) == REFERENCE_FACTOR


def test_missing_adjoint_falls_back_to_reference():
    assert jax.grad(make_function(adjoint=None))(1.0) == REFERENCE_FACTOR


def test_other_platform_runs_reference():
    assert jax.value_and_grad(make_function(platform="cuda"))(1.0) == (REFERENCE_FACTOR, REFERENCE_FACTOR)
