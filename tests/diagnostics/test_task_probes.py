"""Probes of a task's loss, against the gradient that training computes."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rnnlab as rl
from rnnlab import diagnostics
from rnnlab.diagnostics.gradient_flow import compute_task_flow
from rnnlab.execution.options import UnrollOptions, make_valid_mask
from rnnlab.models.predictor import Predictor
from tests.diagnostics.oracle import (
    LINEAR_CELL,
    compute_log10_norms,
    make_linear_params,
    sample_normal,
    sample_params,
)

SCORED_MASK = np.array([[1, 1, 1, 1, 1, 1], [0, 1, 1, 1, 0, 1], [0] * 6], bool).T
PER_STEP_BATCH = rl.Batch(
    inputs=sample_normal(6, 3, 2),
    targets=np.where(SCORED_MASK[..., None], sample_normal(6, 3, 1, seed=1), np.nan),
    lengths=np.array([6, 5, 6]),
    scored=SCORED_MASK,
)


def build_predictor(model, target_at):
    predictor = Predictor(model, rl.heads.regression(), 2, target_at=target_at)
    readout_shape = predictor.infer_param_shapes()["readout"].w.shape
    readout = rl.Linear(sample_normal(*readout_shape), np.ones(1))
    return predictor, {"model": sample_params(model, 2), "readout": readout}


def compute_initial_state_gradient(predictor, params, batch, loss_mask):
    """Return the training loss's gradient for each example, whose norm is the flow at its longest lag."""

    def compute_loss(state, batch):
        options = UnrollOptions(mask=make_valid_mask(batch.inputs, batch.lengths), engine="scan")
        _, outputs, kl = predictor.apply(params, batch, state, options)
        return predictor.compute_loss_totals(outputs, kl, batch, loss_mask).loss

    return jax.jit(lambda batch: jax.grad(compute_loss)(predictor.start(params, 3), batch))(batch)


def make_loss_mask(*time_indices):
    """Select one time step for each example, or none for the index -1."""
    return np.arange(6)[:, None] == np.array(time_indices)


@pytest.mark.parametrize("model_name", ["srn", "vrnn"])
def test_per_step_loss_is_probed_at_last_scored_step(model_name, float64):
    predictor, params = build_predictor(getattr(rl.cells, model_name)(4), "steps")
    log10_norm = jax.jit(compute_task_flow, static_argnums=0)(predictor, params, PER_STEP_BATCH)
    gradient = compute_initial_state_gradient(predictor, params, PER_STEP_BATCH, make_loss_mask(5, 3, -1))
    assert_allclose(np.asarray(log10_norm)[[5, 3], [0, 1]], compute_log10_norms(gradient)[:2], atol=1e-10)
    assert np.isnan(log10_norm).sum(0).tolist() == [0, 2, 6]


def test_loss_step_selects_probed_step(float64):
    predictor, params = build_predictor(rl.cells.srn(3), "steps")
    flow = diagnostics.flow(diagnostics.probe_task(predictor, params, PER_STEP_BATCH, loss_step=3))
    gradient = compute_initial_state_gradient(predictor, params, PER_STEP_BATCH, make_loss_mask(2, 2, -1))
    assert_allclose(flow.log10_norm[2, :2], compute_log10_norms(gradient)[:2], atol=1e-10)
    assert np.isnan(flow.log10_norm[3:]).all()
    with pytest.raises(rl.InputError, match="loss_step must be from 1 to 6, got 7"):
        diagnostics.probe_task(predictor, params, PER_STEP_BATCH, loss_step=7)


def test_each_direction_is_probed_at_its_last_scored_step(float64):
    predictor, params = build_predictor(rl.bidirectional(rl.cells.srn(2)), "steps")
    flow = diagnostics.flow(diagnostics.probe_task(predictor, params, PER_STEP_BATCH))
    loss_masks = {"forward": make_loss_mask(5, 3, -1), "backward": make_loss_mask(0, 1, -1)}
    for name, loss_mask in loss_masks.items():
        gradient = compute_initial_state_gradient(predictor, params, PER_STEP_BATCH, loss_mask)[name]
        assert_allclose(flow.layers[name][[5, 4], [0, 1]], compute_log10_norms(gradient)[:2], atol=1e-10)


def test_final_target_is_probed_at_end_of_each_example(float64):
    predictor, params = build_predictor(rl.bidirectional(rl.cells.srn(2)), "end")
    batch = rl.Batch(PER_STEP_BATCH.inputs, sample_normal(3, 1), np.array([6, 2, 4]))
    log10_norm = np.asarray(jax.jit(compute_task_flow, static_argnums=0)(predictor, params, batch))
    gradient = compute_initial_state_gradient(predictor, params, batch, np.ones(3, bool))
    assert_allclose(log10_norm[batch.lengths - 1, np.arange(3)], compute_log10_norms(gradient), atol=1e-10)


def test_task_flow_is_exact_under_vmap():
    predictor = Predictor(LINEAR_CELL, rl.heads.regression(), 1)
    batch = rl.Batch(np.zeros((5000, 1, 1)), np.full((1, 1), 0.5))

    def compute_flow(w):
        params = {"model": make_linear_params(1.0) | {"w": w}, "readout": rl.Linear(np.ones((1, 1)))}
        return compute_task_flow(predictor, params, batch)[:, 0]

    factors = np.array([1e-20, 0.25, 3.0])
    flows = jax.jit(jax.vmap(compute_flow))(factors[:, None, None])
    assert_allclose(flows, np.log10(factors)[:, None] * np.arange(1, 5001), rtol=1e-6, atol=1e-5)
