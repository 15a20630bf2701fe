"""The linear limit of the SRN, and the initialization of the IRNN."""

import numpy as np
import pytest
import scipy.signal

import rnnlab as rl
from tests.cells.helpers import (
    assert_close,
    build_and_init,
    build_model,
    compute_outputs,
    sample_inputs,
    sample_params,
)


@pytest.mark.usefixtures("float64")
def test_linear_srn_equals_convolution():
    model = build_model("srn:activation=linear")
    xs = sample_inputs(9, 2, 3)
    w_x, w_h = sample_params(model)["affine"].w
    kernel = np.stack([w_x @ np.linalg.matrix_power(w_h, lag) for lag in range(len(xs))])
    expected = scipy.signal.fftconvolve(xs[..., None], kernel[:, None], axes=0).sum(2)[: len(xs)]
    assert_close(compute_outputs(model, {"affine": rl.Linear((w_x, w_h))}, xs), expected)


def test_irnn_init_has_identity_recurrence_and_small_input_weights():
    _, params = build_and_init("irnn", hidden=50, input_size=40)
    w_x, w_h = params["affine"].w
    assert_close((w_h, params["affine"].b), (np.eye(50), np.zeros(50)), 0)
    assert w_x.std() == pytest.approx(0.001, rel=0.1)
