"""Tests of every engine against "scan", under the options of `unroll` and under JAX's transformations."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rnnlab as rl
from tests.cells.helpers import sample_params
from tests.engines.helpers import assert_close_to_scale, run_tanh_loop

ENGINE_NAMES = ["deferred", "fused"]


@pytest.mark.parametrize(
    ("cell", "batch_size", "options"),
    [
        (rl.cells.lstm(46, peepholes=True), 37, {"lengths": np.arange(37) % 12, "window": 4}),
        (rl.cells.gru(7), 1, {"recompute": 4, "dropout": 0.3, "key": jax.random.key(1)}),
        (rl.cells.srn(100), 7, {"resets": np.arange(77).reshape(11, 7) % 5 == 0}),
    ],
    ids=["mask_and_truncation", "rematerialization_and_dropout", "resets"],
)
def test_engines_match_scan_under_unroll_options(cell, batch_size, options, sample_normal):
    params = sample_params(cell, 5, seed=1, dtype="f", scale=0.25)
    xs = sample_normal(11, batch_size, 5)

    def compute_loss(params, xs, engine):
        state, ys = rl.unroll(cell, params, xs, engine=engine, **options)
        return (ys**2).sum() + state[-1].sum()

    compute_gradient = jax.jit(jax.value_and_grad(compute_loss, (0, 1)), static_argnums=2)
    for engine in ENGINE_NAMES:
        assert_close_to_scale(compute_gradient(params, xs, engine), compute_gradient(params, xs, "scan"))


def make_squared_loss(function):
    return lambda *args: (function(*args) ** 2).sum()


def apply_vmap_of_grad(run_loop, weight, xs):
    return jax.vmap(jax.grad(make_squared_loss(run_loop)), (0, None))(jnp.stack([weight, -weight]), xs)


def apply_grad_of_vmap(run_loop, weight, xs):
    return jax.grad(make_squared_loss(jax.vmap(run_loop, (None, 2))))(weight, jnp.stack([xs, -xs], 2))


def apply_grad_of_checkpoint(run_loop, weight, xs):
    return jax.grad(make_squared_loss(jax.checkpoint(run_loop)), 1)(weight, xs)


def apply_jacrev(run_loop, weight, xs):
    return jax.jacrev(lambda weight: run_loop(weight, xs)[-1])(weight)


def apply_jacfwd(run_loop, weight, xs):
    return jax.jacfwd(lambda weight: run_loop(weight, xs)[-1])(weight)


def apply_hessian(run_loop, weight, xs):
    return jax.hessian(make_squared_loss(run_loop))(weight, xs)


def apply_grad_of_grad(run_loop, weight, xs):
    compute_input_gradient = jax.grad(make_squared_loss(run_loop), 1)
    return jax.grad(make_squared_loss(compute_input_gradient))(weight, xs)


@pytest.mark.parametrize(
    "apply_transformation",
    [
        apply_vmap_of_grad,
        apply_grad_of_vmap,
        apply_grad_of_checkpoint,
        apply_jacrev,
        apply_jacfwd,
        apply_hessian,
        apply_grad_of_grad,
    ],
)
def test_engines_match_scan_under_jax_transformations(apply_transformation, sample_normal):
    weight = sample_normal(3, 3) / 2
    xs = sample_normal(4, 2, 3)

    @functools.partial(jax.jit, static_argnums=0)
    def run_transformed_loop(engine):
        return apply_transformation(functools.partial(run_tanh_loop, engine), weight, xs)

    for engine in ENGINE_NAMES:
        assert_close_to_scale(run_transformed_loop(engine), run_transformed_loop("scan"))


def test_fused_gradient_matches_scan_without_jit(sample_normal):
    weight = sample_normal(3, 3) / 2
    xs = sample_normal(4, 2, 3)
    compute_gradient = jax.grad(lambda weight, engine: run_tanh_loop(engine, weight, xs).sum())
    assert_close_to_scale(compute_gradient(weight, "fused"), compute_gradient(weight, "scan"))


@pytest.mark.parametrize("engine", ENGINE_NAMES)
def test_engine_lowers_to_while_loop_for_other_platforms(engine, sample_normal):
    compute_gradient = jax.jit(jax.grad(lambda weight, xs: run_tanh_loop(engine, weight, xs).sum()))
    traced_function = compute_gradient.trace(sample_normal(3, 3), sample_normal(4, 2, 3))
    text = traced_function.lower(lowering_platforms=("tpu", "cuda")).as_text()
    assert "stablehlo.while" in text
    assert "custom_call" not in text
