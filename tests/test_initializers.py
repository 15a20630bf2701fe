"""The initialization options that the built-in models share through `Scheme`."""

import jax
import numpy as np
import pytest
import scipy.stats

import rnnlab as rl
from tests.cells.helpers import assert_close, build_and_init


def test_orthogonal_init_makes_each_gate_orthogonal():
    _, lstm_params = build_and_init("lstm:init=orthogonal,gain=1.5", hidden=6)
    _, gru_params = build_and_init("gru:init=orthogonal,gain=1.5", hidden=6)
    gate_matrices = [
        *np.hsplit(lstm_params["gates"].w[1], 4),
        *np.hsplit(gru_params["gates"].w[1], 2),
        gru_params["candidate_h"].w,
    ]
    assert_close(np.linalg.svd(gate_matrices, compute_uv=False), np.full((7, 6), 1.5), 1e-5)
    assert not np.allclose(gate_matrices[0], gate_matrices[1])


def test_forget_bias_sets_cell_state_decay_in_every_layer_and_direction():
    model, params = build_and_init("lstm:layers=2,bidirectional=true,forget_bias=1")
    bias_only_params = jax.tree.map(lambda leaf: leaf if leaf.ndim == 1 else np.zeros_like(leaf), params)

    def sum_final_cell_states(initial_state):
        final_state, _ = rl.unroll(model, bias_only_params, np.ones((10, 1, 3)), state=initial_state)
        return sum(layer_state.c.sum() for layer_state in final_state.values())

    gradients = jax.jit(jax.grad(sum_final_cell_states))(model.start(bias_only_params, 1))
    actual = np.stack([layer_gradient.c for layer_gradient in gradients.values()])
    assert_close(actual, np.full((4, 1, 4), 0.043604), 1e-5)  # σ(1)^10


def test_chrono_samples_uniform_time_scales_and_negates_input_bias():
    model, params = build_and_init("lstm:chrono=101", hidden=200)
    input_bias, forget_bias, candidate_bias, output_bias = np.split(params["gates"].b, 4)
    zeros = np.zeros_like(forget_bias)
    assert scipy.stats.kstest(np.exp(forget_bias), scipy.stats.uniform(1, 99).cdf).pvalue > 0.001
    assert_close((input_bias, candidate_bias, output_bias), (-forget_bias, zeros, zeros), 0)
    assert str(model.initialisation) == "chrono 101, uniform"


@pytest.mark.parametrize(
    "spec",
    [
        "gru:forget_bias=3",
        "gated:rung=1,forget_bias=3",
        "greff:variant=cifg,forget_bias=3",
        "greff:variant=nig,forget_bias=3",
        "mingru:forget_bias=3",
    ],
)
def test_forget_bias_applies_to_gate_recorded_as_forget(spec):
    model, params = build_and_init(spec)
    forget_gate = rl.watch(model, params, np.zeros((1, 1, 3))).values["forget"]
    assert_close(forget_gate, np.full((1, 1, 4), 1 / (1 + np.exp(-3))), 1e-6)
