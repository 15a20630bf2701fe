"""Rematerialization and target masking in the batch loss, in float64."""

import jax
import numpy as np
import pytest

import rnnlab as rl
from rnnlab.execution import rematerialization
from rnnlab.training.objective import compute_batch_totals, compute_mean_loss
from tests.training.helpers import (
    SCAN_OPTIONS,
    LossTerm,
    assert_matches_reference,
    compute_reference_gradient,
    make_regression_problem,
)

pytestmark = pytest.mark.usefixtures("float64")


@pytest.mark.parametrize("target_at", ["end", "steps"])
def test_rematerialization_saves_memory_and_preserves_the_gradient(target_at, monkeypatch):
    model = rl.cells.lstm(8, chrono=1e4)
    predictor, params, xs, targets = make_regression_problem(target_at, 10_007, batch_size=2, model=model)
    batch = rl.Batch(xs, targets, np.array([10_007, 4_000]))
    options = SCAN_OPTIONS.replace(key=jax.random.key(1), dropout=0.25)

    def compile_gradient():
        def compute_loss(params, batch):
            totals, _ = compute_batch_totals(predictor, params, batch, None, options)
            return totals.loss

        return jax.jit(jax.grad(compute_loss)).lower(params, batch).compile()

    unchunked_executable = compile_gradient()
    monkeypatch.setattr(rematerialization, "MAX_RESIDUAL_BYTES", 2**20)
    chunked_executable = compile_gradient()
    assert (
        chunked_executable.memory_analysis().temp_size_in_bytes
        < unchunked_executable.memory_analysis().temp_size_in_bytes / 10
    )
    actual_leaves = jax.tree.leaves(chunked_executable(params, batch))
    expected_leaves = jax.tree.leaves(unchunked_executable(params, batch))
    for actual, expected in zip(actual_leaves, expected_leaves, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-12)


def test_mean_loss_ignores_masked_nan_targets_and_propagates_unmasked_ones():
    predictor, params, xs, targets = make_regression_problem("steps", 5)
    targets[2, 1] = np.nan
    is_finite = ~np.isnan(targets[..., 0])

    @jax.jit
    @jax.value_and_grad
    def compute_loss_and_gradients(params, loss_mask):
        batch = rl.Batch(xs, targets, scored=loss_mask)
        totals, _ = compute_batch_totals(predictor, params, batch, None, SCAN_OPTIONS)
        return compute_mean_loss(totals)

    row_references = []
    for row in range(3):
        loss_terms = [LossTerm(t, targets[t, row], 0) for t in range(5) if is_finite[t, row]]
        row_references.append(compute_reference_gradient(params, xs[:, row], loss_terms))
    loss, gradients = compute_loss_and_gradients(params, is_finite)
    assert_matches_reference(loss, gradients["model"]["affine"].w[1], row_references, divisor=14)

    loss, gradients = compute_loss_and_gradients(params, np.zeros_like(is_finite))
    assert loss == 0
    assert not any(np.any(leaf) for leaf in jax.tree.leaves(gradients))

    loss, _ = compute_loss_and_gradients(params, np.ones_like(is_finite))
    assert np.isnan(loss)
