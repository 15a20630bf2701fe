"""Truncation windows, dropout, and the layout of a layer's output."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rnnlab as rl
from rnnlab.execution.step_transforms import LayerOutput
from tests.cells.helpers import assert_close, build_model, sample_inputs, sample_params

SUM_CELL = rl.Cell(
    init=None,
    start=lambda params, batch_size: jnp.zeros((batch_size, 1)),
    step=lambda params, h, x: (h + x, h + x),
)


def compute_input_gradient(model, params, xs, loss, **options):
    """Return the gradient of `loss(state, ys)` with respect to `xs`, and `ys`."""

    def compute_loss(xs):
        state, ys = rl.unroll(model, params, xs, **options)
        return loss(state, ys), ys

    return jax.device_get(jax.jit(jax.grad(compute_loss, has_aux=True))(xs))


def test_layer_output_leaves_are_state_values_and_y():
    assert jax.tree.leaves(LayerOutput(y=3, values={"b": 2, "a": 1}, state=0)) == [0, 1, 2, 3]


def test_window_counts_from_end_of_each_example_and_keeps_values():
    lengths = np.array([10_007, 250, 60])
    times = np.arange(10_007)[:, None]
    xs = np.ones((10_007, 3, 1), np.float32)
    gradient, ys = compute_input_gradient(
        SUM_CELL, None, xs, lambda h, ys: h.sum(), lengths=lengths, window=100
    )
    assert np.array_equal(gradient[..., 0], (lengths - 100 <= times) & (times < lengths))
    assert np.array_equal(ys[..., 0], np.where(times < lengths, times + 1, 0))


@pytest.mark.parametrize(("window", "expected"), [(3, [1, 3, 2, 1, 3, 2, 1]), (7, [7, 6, 5, 4, 3, 2, 1])])
def test_per_step_loss_reaches_start_of_its_window(window, expected):
    xs = np.ones((7, 1, 1))
    gradient, _ = compute_input_gradient(SUM_CELL, None, xs, lambda h, ys: ys.sum(), window=window)
    assert gradient.ravel().tolist() == expected


def test_window_boundary_blocks_gradient_in_all_layers_and_directions():
    model = build_model("srn:layers=2,bidirectional=true")
    xs = sample_inputs(8, 1, 3)
    gradient, _ = compute_input_gradient(model, sample_params(model), xs, lambda h, ys: ys[3].sum(), window=3)
    assert np.flatnonzero(np.abs(gradient).sum((1, 2))).tolist() == [2, 3, 4]


def test_reset_at_window_boundary_trains_initial_state():
    cell = rl.Cell(
        None, lambda initial_state, batch_size: jnp.tile(initial_state, (batch_size, 1)), SUM_CELL.step
    )
    resets = np.arange(4)[:, None] == 2

    def compute_loss(initial_state):
        state, _ = rl.unroll(cell, initial_state, np.ones((4, 1, 1)), resets=resets, window=2)
        return state.sum()

    assert jax.jit(jax.grad(compute_loss))(np.ones(1)) == 1


def test_dropout_mask_is_constant_over_time_and_skips_carried_state():
    def run_step(w, h, x):
        return h, rl.Linear(w)(h) + x @ w

    cell = rl.Cell(None, lambda w, batch_size: jnp.ones((batch_size, 50)), run_step)
    run_cell = partial(rl.unroll, cell, np.eye(50), np.full((4, 40, 50), 10.0))
    state, ys = jax.device_get(run_cell(key=jax.random.key(0), dropout=0.2))
    assert (state == 1).all()
    assert (ys == ys[0]).all()
    assert np.unique(ys).tolist() == [10, 11.25]
    assert (ys == 10).mean() == pytest.approx(0.2, abs=0.03)
    assert len(np.unique(ys[0], axis=0)) == 40
    assert not np.array_equal(run_cell(key=jax.random.key(1), dropout=0.2)[1], ys)
    assert (np.asarray(run_cell(key=jax.random.key(0))[1]) == 11).all()


def test_lstm_dropout_equals_dropping_rows_of_recurrent_matrix():
    model = build_model("lstm")
    params = sample_params(model)
    xs = sample_inputs(5, 1, 3)
    w_x, w_h = params["gates"].w
    _, ys = rl.unroll(model, params, xs, key=jax.random.key(0), dropout=0.5)

    def matches_dropout_outputs(keep_mask):
        masked_params = {"gates": params["gates"].replace(w=(w_x, 2 * w_h * np.array(keep_mask)[:, None]))}
        return np.allclose(rl.unroll(model, masked_params, xs)[1], ys, atol=1e-6)

    assert sum(map(matches_dropout_outputs, np.ndindex(2, 2, 2, 2))) == 1


def test_dropout_without_recurrent_matrix_masks_output_of_each_layer():
    model = rl.bidirectional(build_model("mingru", 20))
    params = sample_params(model)
    xs = sample_inputs(3, 2, 3)
    dropout_ys = np.asarray(rl.unroll(model, params, xs, key=jax.random.key(0), dropout=0.5)[1])
    keep_mask = dropout_ys[0] != 0
    assert_close(dropout_ys, 2 * keep_mask * np.asarray(rl.unroll(model, params, xs)[1]), 1e-6)
    assert not np.array_equal(keep_mask[:, :20], keep_mask[:, 20:])
