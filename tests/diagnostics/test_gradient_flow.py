"""Gradient flow, against closed forms and reference gradients."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rnnlab as rl
from rnnlab import diagnostics
from tests.diagnostics.oracle import (
    COMPLEX_CELL,
    EMBEDDING_CELL,
    LINEAR_CELL,
    compute_log10_norms,
    compute_reference_gradients,
    make_linear_params,
    sample_normal,
    sample_orthogonal,
    sample_params,
    sum_last_output,
)

LOG10_HALF = np.log10(0.5)
MODEL_FACTORIES = {
    "bidirectional with skip": lambda: rl.stack(
        rl.bidirectional(rl.cells.lstm(2, peepholes=True)), rl.cells.gru(3), skip=True
    ),
    "clock and masked weights": lambda: rl.cells.clockwork(4, modules=2),
    "complex state": lambda: COMPLEX_CELL,
}


def test_flow_is_exact_below_float32_range():
    flow = rl.gradient_flow(
        LINEAR_CELL, make_linear_params(0.5), np.ones((100_000, 1, 1)), loss=sum_last_output
    )
    assert_array_equal(flow.lags, np.arange(1, 100_001))
    assert_allclose(flow.log10_norm[:, 0], flow.lags * LOG10_HALF, atol=1e-6, rtol=0)
    assert_allclose(flow.inputs[:, 0], (flow.lags - 1) * LOG10_HALF, atol=1e-6, rtol=0)
    assert round(flow.log10_norm[199, 0], 1) == -60.2


@pytest.mark.parametrize(
    ("radius", "kind", "lag_1000"), [(0.5, "vanishing", 11), (1, "steady", None), (1.5, "exploding", 19)]
)
def test_flow_of_scaled_rotation_is_geometric(radius, kind, lag_1000):
    params = make_linear_params(radius * sample_orthogonal(4))
    flow = rl.gradient_flow(LINEAR_CELL, params, sample_normal(10_000, 2, 4), loss=sum_last_output)
    expected = np.log10(2) + flow.lags * np.log10(radius)
    assert_allclose(flow.log10_norm, np.tile(expected[:, None], 2), atol=1e-3, rtol=0)
    assert flow.verdict.kind == kind
    assert flow.verdict.lag_1000 == lag_1000
    assert flow.verdict.rate == pytest.approx(np.log10(radius), abs=1e-6)


def test_flow_resolves_state_leaves_with_different_decay_rates():
    def make_initial_state(params, batch_size):
        return dict.fromkeys(("fast", "slow"), jnp.zeros((batch_size, 1)))

    def run_step(params, state, x):
        return {"fast": 0.5 * state["fast"] + x, "slow": state["slow"]}, state["fast"] + state["slow"]

    flow = rl.gradient_flow(
        rl.Cell(None, make_initial_state, run_step), {}, np.ones((10_000, 1, 1)), loss=sum_last_output
    )
    assert_allclose(flow.parts["cell"]["fast"][:, 0], (flow.lags - 1) * LOG10_HALF, atol=1e-6)
    assert_allclose(flow.parts["cell"]["slow"], 0, atol=1e-6)
    assert_allclose(flow.inputs[1:, 0], (flow.lags[1:] - 2) * LOG10_HALF, atol=1e-6)
    assert flow.inputs[0, 0] == -np.inf


def test_flow_resolves_layers_3000_decades_apart():
    params = {"forward": make_linear_params(1.0), "backward": make_linear_params(0.5)}
    flow = rl.gradient_flow(rl.bidirectional(LINEAR_CELL), params, np.zeros((10_000, 1, 1)))
    assert_allclose(flow.layers["forward"], 0, atol=1e-6)
    assert_allclose(flow.layers["backward"][:, 0], flow.lags * LOG10_HALF, atol=1e-6)


def test_flow_keeps_extended_range_between_layers():
    """In two layers with decay factor 0.5, k paths lead to the lower state at lag k."""
    params = dict.fromkeys(("layer1", "layer2"), make_linear_params(0.5))
    flow = rl.gradient_flow(rl.stack(LINEAR_CELL, LINEAR_CELL), params, np.zeros((10_000, 1, 1)))
    expected = np.log10(flow.lags) + flow.lags * LOG10_HALF
    assert_allclose(flow.layers["layer1"][:, 0], expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("factor", [1e-35, 1e30])
def test_flow_accepts_any_float32_step_derivative(factor):
    flow = rl.gradient_flow(LINEAR_CELL, make_linear_params(factor), np.zeros((5, 1, 1)))
    assert_allclose(flow.log10_norm[:, 0], flow.lags * np.log10(factor), atol=1e-5)


@pytest.mark.parametrize(
    ("activation", "derivative"),
    [
        (rl.activations.tanh, np.cosh(20) ** -2),
        (jnp.tanh, np.cosh(20) ** -2),
        (jax.nn.sigmoid, np.cosh(10) ** -2 / 4),
    ],
)
def test_flow_through_saturated_activation_is_nonzero(activation, derivative):
    def run_step(params, h, x):
        h = activation(h + x)
        return h, h

    cell = rl.Cell(None, lambda params, batch_size: jnp.ones((batch_size, 1)), run_step)
    flow = rl.gradient_flow(cell, {}, np.full((20, 1, 1), 19.0))
    assert_allclose(flow.log10_norm[:, 0], flow.lags * np.log10(derivative), rtol=1e-6)


def test_flow_distinguishes_dead_relu_from_overflow():
    xs = np.ones((200, 2, 1))
    xs[:-4, 0] = -1
    params = {"affine": rl.Linear((np.ones((1, 2)), np.array([[3.0, 0], [0, 3.0]])), np.zeros(2))}
    flow = rl.gradient_flow(rl.cells.srn(2, activation="relu"), params, xs)
    assert_allclose(flow.log10_norm[:4, 0], np.log10(2) / 2 + flow.lags[:4] * np.log10(3), atol=1e-6)
    assert (flow.log10_norm[4:, 0] == -np.inf).all()
    assert_array_equal(flow.overflowed, [False, True])
    assert np.isnan(flow.log10_norm[:, 1]).all()
    assert "overflowed in 1 of 2" in str(flow)


def test_flow_is_exactly_zero_beyond_window():
    flow = rl.gradient_flow(LINEAR_CELL, make_linear_params(0.5), np.ones((25, 1, 1)), window=10)
    assert_allclose(flow.inputs[:10, 0], np.arange(10) * LOG10_HALF, atol=1e-6)
    assert (flow.inputs[10:] == -np.inf).all()
    assert (flow.log10_norm[9:] == -np.inf).all()


def test_lstm_memory_decays_by_forget_gate_in_both_directions():
    model = rl.bidirectional(rl.cells.lstm(2))
    params = jax.tree.map(np.zeros_like, sample_params(model, 1))
    for layer_params in params.values():
        layer_params["gates"].b[2:4] = 1  # the forget bias
    flow = rl.gradient_flow(model, params, sample_normal(11, 1, 1))
    for leaf_curves in (flow.parts["forward"], flow.parts["backward"]):
        assert 10 ** (leaf_curves["c"][10, 0] - leaf_curves["c"][0, 0]) == pytest.approx(0.0436, abs=1e-4)
        assert (leaf_curves["h"] == -np.inf).all()


@pytest.mark.parametrize("model_name", MODEL_FACTORIES)
def test_flow_with_padding_matches_reference_gradients(model_name, float64):
    model = MODEL_FACTORIES[model_name]()
    params = sample_params(model, 2)
    xs = sample_normal(7, 3, 2)
    mask = np.array([[1, 1, 1, 1, 1, 0, 0], [0, 1, 1, 0, 1, 1, 1], [0] * 7], bool).T
    flow = rl.gradient_flow(model, params, np.where(mask[..., None], xs, np.nan), mask=mask)
    assert np.isnan(flow.log10_norm[5:]).all()
    assert np.isnan(flow.log10_norm[:, 2]).all()
    for row in range(2):
        state_gradients, input_gradients = compute_reference_gradients(model, params, xs[mask[:, row], row])
        assert_allclose(flow.log10_norm[:5, row], compute_log10_norms(state_gradients), atol=1e-10)
        assert_allclose(flow.inputs[:5, row], compute_log10_norms(input_gradients), atol=1e-10)
        assert flow.parts.keys() == state_gradients.keys()
        for layer_name, leaf_curves in flow.parts.items():
            layer_gradients = state_gradients[layer_name]
            assert_allclose(
                flow.layers[layer_name][:5, row], compute_log10_norms(layer_gradients), atol=1e-10
            )
            for leaf_name, curve in leaf_curves.items():
                leaf_gradients = getattr(layer_gradients, leaf_name, layer_gradients)
                assert_allclose(curve[:5, row], compute_log10_norms(leaf_gradients), atol=1e-10)


def test_flow_under_jit_and_vmap_with_loss_at_two_time_steps():
    def compute_flow(w):
        params = {"w": w.reshape(1, 1), "u": jnp.ones((1, 1))}
        return rl.gradient_flow(
            LINEAR_CELL, params, np.zeros((400, 1, 1)), lambda ys: ys[-1].sum() + ys[99].sum()
        )

    flows = jax.jit(jax.vmap(compute_flow))(np.array([0.5, 2.0]))
    lags = np.arange(1, 401)
    for log10_norm, w in zip(flows.log10_norm, (0.5, 2.0), strict=True):
        expected = w**lags + np.where(lags > 300, w ** (lags - 300.0), 0)
        assert_allclose(log10_norm[:, 0], np.log10(expected), atol=1e-4)


def test_flow_with_stateless_layer_integer_inputs_and_half_precision_params():
    params = {
        "layer1": jnp.ones((3, 1), jnp.bfloat16),
        "layer2": jax.tree.map(np.float16, make_linear_params(0.5)),
    }
    flow = rl.gradient_flow(rl.stack(EMBEDDING_CELL, LINEAR_CELL), params, np.ones((50, 1), int))
    assert flow.inputs is None
    assert list(flow.layers) == ["layer2"]
    assert_allclose(flow.log10_norm[:, 0], flow.lags * LOG10_HALF, atol=1e-6)


def test_flow_reevaluates_loss_without_retracing_model():
    traced_calls = []

    def run_counting_step(params, h, x):
        traced_calls.append(x)
        return LINEAR_CELL.step(params, h, x)

    def compute_loss(ys):
        return loss_scale * ys[-1].sum()

    def compute_first_lag():
        return rl.gradient_flow(cell, make_linear_params(1.0), np.ones((3, 1, 1)), compute_loss).log10_norm[
            0, 0
        ]

    cell = rl.Cell(None, LINEAR_CELL.start, run_counting_step)
    loss_scale = 1.0
    unscaled_log10_norm = compute_first_lag()
    trace_count = len(traced_calls)
    loss_scale = 100.0
    assert compute_first_lag() - unscaled_log10_norm == pytest.approx(2)
    assert len(traced_calls) == trace_count


def test_verdict_excludes_two_way_layers():
    model = rl.stack(rl.bidirectional(LINEAR_CELL), rl.bidirectional(LINEAR_CELL))
    params = {layer.name: make_linear_params(0.5, np.ones((len(layer.sources), 1))) for layer in model.layers}
    flow = rl.gradient_flow(model, params, np.zeros((40, 1, 1)))
    assert flow.log10_median[-1] > -1
    assert flow.verdict.rate == pytest.approx(LOG10_HALF)
    verdicts = {row["gradient of"]: row["verdict"] for row in flow.summarize()}
    assert verdicts["layer1/forward"] == "gradient enters at both ends"
    assert verdicts["layer2/forward"] == "vanishing"


def test_pooled_flow_has_percentiles_over_all_examples():
    flows = [
        rl.gradient_flow(LINEAR_CELL, make_linear_params(w), np.zeros((5, 1, 1))) for w in (0.1, 1.0, 0.01)
    ]
    table = diagnostics.Flow.pooled(flows).table().query("of == 'whole state'")
    lags = np.arange(1, 6)
    columns = table[["lag", "log10_p10", "log10_median", "log10_p90"]].T
    assert_allclose(columns, [lags, -2 * lags, -lags, 0 * lags], atol=1e-6)
    assert "vanishing at a factor of 0.1 per time step" in flows[0]._repr_html_()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"loss": lambda ys: ys[-1]}, "loss must return a real scalar"),
        ({"loss": 3}, "loss must be a function of ys"),
        ({"window": 0}, "window"),
    ],
)
def test_gradient_flow_rejects_invalid_arguments(arguments, message):
    with pytest.raises(rl.InputError, match=message):
        rl.gradient_flow(LINEAR_CELL, make_linear_params(0.5), np.zeros((5, 1, 1)), **arguments)


def test_flow_uses_highest_matmul_precision_on_gpu():
    cell = rl.cells.gru(3)
    params = jax.eval_shape(lambda: cell.init(jax.random.key(0), 2))

    @jax.jit
    def compute_flow(params):
        return rl.gradient_flow(cell, params, np.ones((4, 1, 2), np.float32)).log10_norm

    lines = compute_flow.trace(params).lower(lowering_platforms=("cuda",)).as_text().splitlines()
    matmul_lines = [line for line in lines if "dot_general" in line]
    assert matmul_lines
    assert all("HIGHEST" in line for line in matmul_lines)
