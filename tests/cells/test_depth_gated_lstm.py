"""The depth-gated LSTM against the stacked LSTM that it generalizes."""

import numpy as np
import pytest

from tests.cells.helpers import assert_close, build_model, compute_outputs, sample_inputs, sample_params


@pytest.mark.usefixtures("float64")
def test_depth_gated_with_zero_depth_gate_equals_stacked_lstm():
    model = build_model("depth_gated")
    params = sample_params(model)
    for layer_params in params.values():
        layer_params["depth"] = layer_params["depth"].replace(b=np.full(4, -1e3))
    xs = sample_inputs(9, 2, 3)
    expected = compute_outputs(build_model("greff:layers=2"), params, xs)
    assert_close(compute_outputs(model, params, xs), expected)
