"""Gate values, time scales and the cell path."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logsumexp

import rnnlab as rl
from rnnlab import diagnostics
from tests.diagnostics.oracle import sample_normal, sample_params


def test_cell_path_is_product_of_forget_gates():
    """Peepholes add paths from c to c that are not direct, and the product is far below float64's range."""
    cell = rl.cells.lstm(3, peepholes=True)
    params = sample_params(cell, 2)
    xs = sample_normal(2000, 2, 2)
    gates = diagnostics.gates(diagnostics.probe(cell, params, xs)).layers["cell"]

    recording = jax.tree.map(np.float64, rl.watch(cell, params, xs))
    o = recording.values["output"][-1]
    c = recording.states.c[-1]
    c_gradient = o / np.cosh(c) ** 2 + np.tanh(c) * o * (1 - o) * params["peepholes"]["output"]
    log_gradients = np.log(abs(c_gradient)) + np.cumsum(np.log(recording.values["forget"][::-1]), 0)
    expected_cell_path = logsumexp(2 * log_gradients, axis=-1) / np.log(100)
    assert gates.direct_path_leaf_names == ("c",)
    assert gates.log10_cell_path[-1].max() < -400
    assert_allclose(gates.log10_cell_path, expected_cell_path, atol=1e-3, rtol=0)
    assert_allclose(
        gates.log10_norm, rl.gradient_flow(cell, params, xs).parts["cell"]["c"], atol=1e-3, rtol=0
    )
    assert set(gates.values) == {"forget", "input", "output"}
    for name, values in gates.values.items():
        assert_allclose(values, recording.values[name], atol=1e-6)


def test_cell_path_includes_inactive_clockwork_module():
    """The second module updates at every second time step, and otherwise retains its memory."""
    cell = rl.cells.clockwork_lstm(2, modules=2)
    params = jax.tree.map(np.zeros_like, sample_params(cell, 1))
    gates = diagnostics.gates(diagnostics.probe(cell, params, np.zeros((9, 1, 1)))).layers["cell"]
    lags = np.arange(1, 10)
    expected_cell_path = np.hypot(0.5**lags, 0.5 ** ((lags + 1) // 2)) / 2
    assert_allclose(10 ** gates.log10_cell_path[:, 0], expected_cell_path, rtol=1e-5)
    assert_allclose(gates.time_scales, -1 / np.log([0.5, (5 * 0.5 + 4) / 9]), rtol=1e-5)


def test_cell_path_of_stack_equals_truncated_lstm_gradient():
    model = rl.stack(*[rl.cells.lstm(2)] * 2)
    truncated_model = rl.stack(*[rl.cells.lstm(2, truncated=True)] * 2)
    params = sample_params(model, 1)
    xs = sample_normal(8, 1, 1)
    gates = diagnostics.gates(diagnostics.probe(model, params, xs))
    truncated_flow = rl.gradient_flow(truncated_model, params, xs)
    assert list(gates.layers) == ["layer1", "layer2"]
    for name, layer in gates.layers.items():
        assert_allclose(layer.log10_cell_path, truncated_flow.parts[name]["c"], atol=1e-5)
        assert abs(layer.log10_cell_path - layer.log10_norm).max() > 0.01


@pytest.mark.parametrize("sigmoid", [jax.nn.sigmoid, rl.activations.sigmoid])
def test_gates_are_inferred_when_cell_records_nothing(sigmoid):
    """The effective forget gate is 1 - z, which the step does not compute explicitly."""

    def run_step(w, h, x):
        z, r = jnp.split(sigmoid(x), 2, axis=1)
        h = h + z * (jnp.tanh((r * h) @ w) - h)
        return h, h

    model = rl.bidirectional(rl.Cell(None, lambda w, batch_size: jnp.ones((batch_size, 2)), run_step))
    xs = np.tile([-3.0, 0, 3, 3], (6, 2, 1))
    xs[2, 0, 3] = -3
    xs[4:, 1] = np.nan
    probe = diagnostics.probe(model, dict.fromkeys(model.outputs, sample_normal(2, 2)), xs, lengths=[6, 4])
    gates = diagnostics.gates(probe, layers=["backward"]).layers["backward"]
    assert_allclose(gates.values["gate 1"], expit(xs[..., :2]), atol=1e-6)
    assert_allclose(gates.values["gate 2"], expit(xs[..., 2:]), atol=1e-6)
    assert_allclose(gates.values["forget"], 1 - expit(xs[..., :2]), atol=1e-6)
    assert gates.saturation == {"forget": (0, 0.5), "gate 1": (0.5, 0), "gate 2": (0.05, 0.95)}
    assert gates.describe_saturation().startswith("forget has 50% of its activations above 0.9, gate 1 has")
    assert_allclose(gates.time_scales, -1 / np.log(expit([3, 0])), rtol=1e-5)
    expected_cell_path = np.hypot(*(expit([[3], [0]]) ** np.arange(1, 5)))
    assert_allclose(gates.log10_cell_path[:4], np.tile(np.log10(expected_cell_path)[:, None], 2), atol=1e-5)


def test_forget_gate_is_inferred_in_flax_cell():
    from flax import nnx

    cell = rl.interop.from_flax(lambda input_size, rngs: nnx.OptimizedLSTMCell(input_size, 2, rngs=rngs))
    params = sample_params(cell, 1)
    xs = sample_normal(4, 1, 1)
    probe = diagnostics.probe(cell, params, xs)
    gates = diagnostics.gates(probe).layers["cell"]

    params_by_shape = {leaf.shape: leaf for leaf in jax.tree.leaves(params)}
    h = np.concatenate([np.zeros((1, 1, 2)), probe.ys["cell"][:-1]])
    preactivations = xs @ params_by_shape[1, 8] + h @ params_by_shape[2, 8] + params_by_shape[(8,)]
    assert_allclose(gates.values["forget"], expit(preactivations)[..., 2:4], atol=1e-6)
    assert len(gates.values) == 3


def test_sigmoid_activation_is_not_a_gate():
    cell = rl.cells.srn(2, activation="sigmoid")
    probe = diagnostics.probe(cell, sample_params(cell, 1), sample_normal(3, 2, 1), lengths=[3, 1])
    gates = diagnostics.gates(probe)
    assert gates.layers == {}
    assert str(gates) == "the model has no gates."
