"""Tests of the task `series` and its input features."""

import numpy as np
import pytest

import rnnlab as rl
from rnnlab.tasks.datasets.series import SeriesCodec
from tests.tasks.helpers import compute_score, load_split, make_loss_mask, sample_training_batches

RNG = np.random.default_rng(0)
RANDOM_WALK = 1e6 + np.cumsum(RNG.normal(size=200))
WHITE_NOISE = RNG.normal(size=200)


def build_series_task(target_values=RANDOM_WALK, **options):
    return rl.tasks.series(
        {"y": target_values, "noise": WHITE_NOISE, "constant": np.ones(200)}, "y", **options
    )


def test_series_baseline_is_last_value_loss_on_test_split():
    task = build_series_task()
    changes = np.diff(RANDOM_WALK)
    assert task.baseline == pytest.approx(np.mean(changes[179:] ** 2) / np.mean(changes[:159] ** 2), rel=1e-5)
    assert compute_score(task, load_split(task), lambda _: 0).loss == pytest.approx(task.baseline, rel=1e-5)
    assert "from the past of y, noise:" in task.about
    assert "Not used: constant" in task.about


def test_series_mixture_baseline_is_unit_gaussian_loss():
    task = build_series_task(mixture=2)
    assert compute_score(task, load_split(task), lambda _: 0).loss == pytest.approx(task.baseline, rel=1e-2)


def test_series_held_out_values_do_not_affect_training_batches():
    original_task = build_series_task()
    modified_task = build_series_task(np.r_[RANDOM_WALK[:160], RANDOM_WALK[160:] * 3])
    original_batches = sample_training_batches(original_task, range(4), 4)
    modified_batches = sample_training_batches(modified_task, range(4), 4)
    for original_batch, modified_batch in zip(original_batches, modified_batches, strict=True):
        assert (original_batch.inputs == modified_batch.inputs).all()
        assert (original_batch.targets == modified_batch.targets).all()
    assert modified_task.fingerprint != original_task.fingerprint


def test_series_masks_missing_targets_and_measures_change_across_them():
    target_values = RANDOM_WALK.copy()
    target_values[[20, 190, 191]] = np.nan
    task = build_series_task(target_values)
    batches = load_split(task)
    assert all(np.isfinite(batch.inputs).all() for batch in batches)
    scaled_changes = np.concatenate([batch.targets[make_loss_mask(task, batch), 0] for batch in batches])
    expected_changes = np.diff(np.delete(RANDOM_WALK, [190, 191]))[-20:]
    np.testing.assert_allclose(scaled_changes * task.encoding["step"][0], expected_changes, rtol=1e-5)


def test_series_inputs_do_not_depend_on_later_rows():
    scaler = SeriesCodec.from_json(build_series_task().encoding).scaler
    values = np.stack([RANDOM_WALK, WHITE_NOISE], 1)
    values[[0, 49, 50], 1] = np.nan
    full_inputs, _ = scaler.encode(values)
    prefix_inputs, _ = scaler.encode(values[:50])
    assert (full_inputs[:50] == prefix_inputs).all()


@pytest.mark.parametrize(
    ("target_values", "is_stationary"),
    [(WHITE_NOISE, True), (RANDOM_WALK, False), (WHITE_NOISE + np.arange(200) / 50, False)],
)
def test_series_inputs_include_level_only_of_stationary_columns(target_values, is_stationary):
    (batch,) = sample_training_batches(build_series_task(target_values), [0], 2)
    assert batch.inputs[..., 0].any() == is_stationary
    assert batch.inputs[..., 1].any()


def test_series_feedback_reproduces_next_inputs():
    task = build_series_task(WHITE_NOISE, covariates=False)
    (batch,) = sample_training_batches(task, [0], 2)
    np.testing.assert_allclose(task.feedback(batch.targets, batch.inputs)[:-1], batch.inputs[1:], atol=1e-5)


@pytest.mark.parametrize(
    ("data", "message"), [(None, "requires data"), (RANDOM_WALK[:19], "too short"), (np.ones(50), "constant")]
)
def test_series_rejects_invalid_data(data, message):
    with pytest.raises(rl.InputError, match=message):
        rl.tasks.series(data)
