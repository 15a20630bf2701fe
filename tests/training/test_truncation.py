"""Truncation policies against gradients computed for one loss term at a time, in float64."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rnnlab as rl
from rnnlab.training.objective import compute_batch_totals, init_stream_carry
from rnnlab.training.truncation import (
    FullBackpropagation,
    LastWindow,
    SlidingWindows,
    TruncationConfig,
    select_truncation_policy,
)
from tests.training.helpers import (
    SCAN_OPTIONS,
    LossTerm,
    assert_matches_reference,
    compute_reference_gradient,
    make_regression_problem,
)

pytestmark = pytest.mark.usefixtures("float64")


def compute_truncated_gradient(predictor, params, batch, carry, truncation):
    """Return the summed loss, its gradient for the recurrent matrix, and the next carry."""

    def compute_loss(params):
        totals, next_carry = compute_batch_totals(predictor, params, batch, carry, SCAN_OPTIONS, truncation)
        return totals.loss, next_carry

    (loss, next_carry), gradients = jax.jit(jax.value_and_grad(compute_loss, has_aux=True))(params)
    return loss, gradients["model"]["affine"].w[1], next_carry


@pytest.mark.parametrize(
    ("config", "target_at", "is_stream", "expected"),
    [
        (None, "steps", True, FullBackpropagation()),
        (TruncationConfig(10, 5), "steps", False, FullBackpropagation()),
        (TruncationConfig(10, 5), "steps", True, SlidingWindows(TruncationConfig(10, 5))),
        (TruncationConfig(9, 3), "steps", False, SlidingWindows(TruncationConfig(9, 3))),
        (TruncationConfig(9, 3), "end", False, LastWindow(9)),
    ],
)
def test_policy_selection_depends_on_window_targets_and_stream(config, target_at, is_stream, expected):
    assert select_truncation_policy(config, target_at, sequence_length=10, is_stream=is_stream) == expected


@pytest.mark.parametrize(("window", "stride"), [(4, 4), (5, 2), (5, 3), (11, 11), (50, 50)])
def test_sliding_windows_match_reference_on_variable_length_rows(window, stride):
    predictor, params, xs, targets = make_regression_problem("steps", 11)
    lengths = np.array([11, 6, 1])
    is_padding = np.arange(11)[:, None] >= lengths
    xs[is_padding] = np.nan
    targets[is_padding] = np.nan
    batch = rl.Batch(jnp.asarray(xs), jnp.asarray(targets), jnp.asarray(lengths))
    truncation = TruncationConfig(window, stride)
    loss, gradient, _ = compute_truncated_gradient(predictor, params, batch, None, truncation)

    row_references = []
    for row, length in enumerate(lengths):
        loss_terms = []
        for t in range(length):
            # Windows end at the end of the row, and every `stride` time steps before it.
            window_end = length - (length - 1 - t) // stride * stride
            loss_terms.append(LossTerm(t, targets[t, row], window_end - window))
        row_references.append(compute_reference_gradient(params, xs[:length, row], loss_terms))
    assert_matches_reference(loss, gradient, row_references)


def test_last_window_keeps_the_loss_and_limits_the_gradient_to_the_window():
    predictor, params, xs, targets = make_regression_problem("end", 10_007, batch_size=2)
    lengths = [10_007, 9_950]

    def compute_loss(xs, truncation):
        batch = rl.Batch(xs, jnp.asarray(targets), jnp.asarray(lengths))
        totals, _ = compute_batch_totals(predictor, params, batch, None, SCAN_OPTIONS, truncation)
        return totals.loss

    compute_loss_and_gradient = jax.jit(jax.value_and_grad(compute_loss), static_argnums=1)
    loss, input_gradient = compute_loss_and_gradient(xs, TruncationConfig(100, 100))
    np.testing.assert_allclose(loss, jax.jit(compute_loss, static_argnums=1)(xs, None), rtol=1e-12)
    for row, length in enumerate(lengths):
        nonzero_steps = np.flatnonzero(np.abs(input_gradient[:, row]).sum(-1))
        assert (nonzero_steps[0], nonzero_steps[-1]) == (length - 100, length - 1)


@pytest.mark.parametrize("truncation", [None, TruncationConfig(7, 2), TruncationConfig(2, 2)])
def test_stream_gradient_matches_reference_when_rows_reset_independently(truncation):
    batch_length = 4
    predictor, params, xs, targets = make_regression_problem("steps", 3 * batch_length, batch_size=2)
    reset_masks = np.array([[True, True], [False, False], [False, True]])
    window, stride = (batch_length, batch_length) if truncation is None else truncation
    carry = None
    for batch_index, reset_mask in enumerate(reset_masks):
        start = batch_index * batch_length
        stop = start + batch_length
        batch = rl.Batch(
            jnp.asarray(xs[start:stop]), jnp.asarray(targets[start:stop]), fresh=jnp.asarray(reset_mask)
        )
        if carry is None:
            carry = init_stream_carry(predictor, params, batch, truncation)
        loss, gradient, carry = compute_truncated_gradient(predictor, params, batch, carry, truncation)

        row_references = []
        for row in range(2):
            reset_time_step = batch_length * np.flatnonzero(reset_masks[: batch_index + 1, row])[-1]
            loss_terms = []
            for t in range(start, stop):
                window_end = (t // stride + 1) * stride
                loss_terms.append(
                    LossTerm(t - reset_time_step, targets[t, row], window_end - window - reset_time_step)
                )
            row_references.append(compute_reference_gradient(params, xs[reset_time_step:, row], loss_terms))
        assert_matches_reference(loss, gradient, row_references)
