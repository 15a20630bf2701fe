"""The matrix exponential and the initialization of the expRNN."""

import jax
import numpy as np
import pytest
import scipy.linalg

from rnnlab.cells.orthogonal_rnn import expm
from tests.cells.helpers import assert_close, build_and_init, sample_inputs


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("norm", [0.01, 3, 100])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-10), (np.float32, 2e-5)])
def test_expm_equals_scipy(norm, dtype, tolerance):
    s = sample_inputs(16, 16)
    skew_matrix = ((s - s.T) * norm / np.linalg.norm(s - s.T, 2)).astype(dtype)
    assert_close(jax.jit(expm)(skew_matrix), scipy.linalg.expm(skew_matrix.astype(float)), tolerance)


@pytest.mark.parametrize(("init", "min_angle", "max_angle"), [("henaff", -np.pi, np.pi), ("cayley", -1, 0)])
def test_exprnn_init_is_block_diagonal_rotation(init, min_angle, max_angle):
    model, params = build_and_init(f"exprnn:init={init}", hidden=61)
    weights, _ = jax.jit(model.prepare)(params, None, None, None)
    _, w_h = jax.device_get(weights["affine"].w)
    assert_close(w_h @ w_h.T, np.eye(61), 1e-5)
    angles = np.arctan2(np.diag(w_h, 1)[::2], np.diag(w_h)[:-1:2])
    assert min_angle <= angles.min() < (min_angle + max_angle) / 2 < angles.max() <= max_angle
