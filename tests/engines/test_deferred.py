"""Tests of the operations that the deferred engine moves out of the loop."""

import functools

import jax
import jax.numpy as jnp

from rnnlab import activations, engines
from tests.engines.helpers import assert_matches_scan, lower_for_cuda, run_tanh_loop


def test_deferred_computes_weight_gradient_in_one_matmul(sample_normal):
    def compute_loss(weight, xs, engine):
        return run_tanh_loop(engine, weight, xs).sum()

    compute_gradient = jax.jit(jax.grad(compute_loss), static_argnums=2)
    weight = sample_normal(3, 3)
    xs = sample_normal(11, 2, 3)
    sequence_matmul = "(tensor<11x2x3xf32>, tensor<11x2x3xf32>) -> tensor<3x3xf32>"
    assert sequence_matmul in compute_gradient.lower(weight, xs, "deferred").as_text()
    assert sequence_matmul not in compute_gradient.lower(weight, xs, "scan").as_text()


def test_deferred_hoists_input_projections_on_gpu(sample_normal, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")

    def run_step(weight, h, x):
        h = activations.tanh(jnp.square(x) @ weight[:2] @ weight + h @ weight + x[:, :1])
        return h, h

    def run_loop(weight, state, xs):
        return engines.run_loop("deferred", functools.partial(run_step, weight), state, xs)

    weight = sample_normal(3, 3) / 2
    state = sample_normal(5, 3)
    xs = sample_normal(11, 5, 2)
    assert_matches_scan("deferred", run_step, weight, state, xs)
    assert "(tensor<11x5x2xf32>, tensor<2x3xf32>)" in lower_for_cuda(jax.jit(run_loop), weight, state, xs)
