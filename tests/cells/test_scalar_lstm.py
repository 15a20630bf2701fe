"""The numerical stability of the sLSTM."""

import jax
import numpy as np
import pytest

import rnnlab as rl
from tests.cells.helpers import build_model, sample_inputs, sample_params


@pytest.mark.usefixtures("float64")
def test_slstm_stays_finite_when_exponential_gate_would_overflow():
    model = build_model("slstm")
    xs = 1e3 * sample_inputs(9, 2, 3)

    def compute_loss(params):
        _, ys = rl.unroll(model, params, xs)
        return ys.sum()

    loss_and_gradient = jax.jit(jax.value_and_grad(compute_loss))(sample_params(model, dtype=np.float32))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(loss_and_gradient))
