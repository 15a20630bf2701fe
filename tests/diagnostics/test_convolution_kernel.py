"""The derivative of the last output with respect to past inputs."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import fftconvolve

import rnnlab as rl
from rnnlab import diagnostics
from rnnlab.models.predictor import Predictor
from tests.diagnostics.oracle import (
    EMBEDDING_CELL,
    LINEAR_CELL,
    make_linear_params,
    sample_normal,
    sample_orthogonal,
    sample_params,
)


def test_linear_network_equals_convolution_with_kernel():
    w = 0.9 * sample_orthogonal(4)
    u = sample_normal(2, 4, seed=1)
    readout = sample_normal(4, 3, seed=2)
    xs = sample_normal(40, 1, 2)
    params = {"model": make_linear_params(w, u), "readout": rl.Linear(readout)}
    batch = rl.Batch(xs, np.zeros((1, 3)), cues=np.arange(40)[:, None] == 30)
    predictor = Predictor(LINEAR_CELL, rl.heads.regression(3), 2)
    kernel = diagnostics.kernel(diagnostics.probe_task(predictor, params, batch))
    values = kernel.values[:, 0]
    assert_allclose(values, [(u @ np.linalg.matrix_power(w, k) @ readout).T for k in range(40)], atol=1e-5)
    _, ys = rl.unroll(LINEAR_CELL, params["model"], xs, engine="scan")
    assert_allclose(fftconvolve(values, xs, axes=0)[:40].sum(-1), ys[:, 0] @ readout, atol=1e-4)
    assert kernel.lags[kernel.cues[:, 0]] == [10]


def test_kernel_norm_is_exact_at_long_lags():
    probe = diagnostics.probe(
        LINEAR_CELL, make_linear_params(0.5 * sample_orthogonal(4)), np.zeros((10_000, 1, 4))
    )
    kernel = diagnostics.kernel(probe)
    expected = np.log10(2) + np.arange(10_000) * np.log10(0.5)
    assert_allclose(kernel.log10_norm[:, 0], expected, atol=1e-3, rtol=0)
    # The first k lags contain 1 - 4^-k of the squared norm.
    assert kernel.find_quantile_lag(0.5) == 1
    assert kernel.find_quantile_lag(0.99) == 4


def test_kernel_of_nonlinear_network_equals_jacobian(float64):
    model = rl.bidirectional(rl.cells.srn(2), rl.cells.srn(1))
    params = sample_params(model, 2)
    xs = sample_normal(5, 2, 2)
    kernel = diagnostics.kernel(diagnostics.probe(model, params, xs, lengths=[5, 3]))

    def compute_last_outputs(xs):
        state, _ = rl.unroll(model, params, xs[:, None], engine="scan")
        return jnp.concatenate([state["forward"].h[0], state["backward"].h[0]])

    expected = np.moveaxis(jax.jit(jax.jacfwd(compute_last_outputs))(xs[:3, 1]), 1, 0)[::-1]
    assert_allclose(kernel.values[:3, 1], expected, atol=1e-12)
    assert np.isnan(kernel.values[3:, 1]).all()


def test_kernel_rejects_integer_inputs():
    with pytest.raises(rl.InputError, match="got integers"):
        diagnostics.kernel(diagnostics.probe(EMBEDDING_CELL, np.ones((2, 2)), np.ones((3, 1), int)))
