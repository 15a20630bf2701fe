"""Tests of the gradient flossing loss and optimization."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rnnlab as rl
from rnnlab import diagnostics
from rnnlab.diagnostics.flossing import compute_flossing_loss
from tests.diagnostics.oracle import LINEAR_CELL, make_linear_params, sample_normal, sample_params


def test_flossing_loss_is_mean_square_of_leading_exponents():
    params = make_linear_params(np.diag([0.1, 2.0, 0.5]))
    xs = np.zeros((60, 1, 3))
    loss = jax.jit(lambda: compute_flossing_loss(LINEAR_CELL, params, xs, jax.random.key(0), 2))()
    assert loss == pytest.approx(np.log(2) ** 2, rel=1e-4)


def test_floss_moves_exponents_toward_zero_and_skips_nan_inputs():
    cell = rl.cells.srn(4)
    params = sample_params(cell, 1, scale=0.2)
    xs = 0.3 * sample_normal(60, 1, 1)

    def run_flossing(xs):
        return diagnostics.floss(
            cell, params, lambda key: xs, jax.random.key(0), steps=150, length=20, lr=0.01
        )

    def compute_exponents(params):
        return diagnostics.jacobians(diagnostics.probe(cell, params, xs)).exponents

    stacked_params = jax.device_get(jax.jit(jax.vmap(run_flossing))(np.stack([xs, np.nan * xs])))
    flossed_params = jax.tree.map(lambda leaf: leaf[0], stacked_params)
    nan_input_params = jax.tree.map(lambda leaf: leaf[1], stacked_params)
    assert compute_exponents(params).max() < -0.5
    assert abs(compute_exponents(flossed_params)).max() < 0.1
    jax.tree.map(assert_array_equal, nan_input_params, params)
