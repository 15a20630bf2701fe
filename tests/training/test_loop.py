"""The host loop: suspending and resuming, selection of the best parameters, and results."""

from dataclasses import asdict, replace

import numpy as np
import pytest

import rnnlab as rl
from rnnlab.training.checkpoint import RunCheckpoint, unflatten_named_arrays
from rnnlab.training.loop import TrainingJob, train_jobs
from rnnlab.training.trainer import get_trainer
from tests.training.helpers import get_valid_losses, train_small_run


def test_suspending_between_any_updates_gives_bit_identical_results():
    run, expected = train_small_run(
        dropout=0.2, weight_noise=0.05, clip_value=0.1, schedule="cosine", warmup=3
    )
    job = TrainingJob(run, RunCheckpoint())
    call_count = 0
    while job.checkpoint.result is None:
        # Three updates for each call, so that most suspensions fall between two evaluations.
        get_trainer(run).seconds_per_update = 1 / 3
        (job.checkpoint,) = train_jobs([job], max_seconds=0)
        call_count += 1
    assert call_count > 12
    np.testing.assert_equal(asdict(replace(job.checkpoint, seconds=0)), asdict(replace(expected, seconds=0)))


def test_best_validation_params_are_kept_and_scored_on_the_test_split():
    run, checkpoint = train_small_run(lr=2.0, steps=200, patience=3)
    valid_losses = get_valid_losses(checkpoint)
    result = checkpoint.result
    assert result.reason == "no improvement"
    assert result.valid_loss == min(valid_losses[1:]) == valid_losses[-4]
    assert result.update_count == result.best_step + 30
    params = unflatten_named_arrays(checkpoint.best_params, get_trainer(run).abstract_state.params)
    for split, reported_loss in (("valid", result.valid_loss), ("test", result.test_score.loss)):
        batches = list(run.task.source.split(split))
        xs = np.concatenate([batch.inputs for batch in batches], axis=1)
        _, ys = rl.unroll(run.model_spec.build_model(), params["model"], xs, engine="scan")
        errors = params["readout"](ys[-1]) - np.concatenate([batch.targets for batch in batches])
        assert reported_loss == pytest.approx(float((errors**2).mean()), rel=1e-4)
    assert result.valid_loss != result.test_score.loss


def test_run_stops_after_two_solved_evaluations_unless_stop_early_is_false():
    _, early_stop_checkpoint = train_small_run(lr=0.03, steps=1500, test_lengths=(6, 60))
    result = early_stop_checkpoint.result
    assert result.reason == "solved"
    assert result.solved
    assert [record.valid_solved for record in early_stop_checkpoint.history.records[-2:]] == [True, True]
    assert result.update_count < 1500
    assert result.length_results[6].score.loss == result.test_score.loss
    assert result.length_results[60].score.loss > result.test_score.loss

    _, full_run_checkpoint = train_small_run(lr=0.03, steps=1500, stop_early=False)
    assert full_run_checkpoint.result.update_count == 1500
    assert full_run_checkpoint.result.solved_at == result.solved_at


@pytest.mark.parametrize(("lr", "reason"), [(1e30, "not finite"), (1e5, "blew up")])
def test_diverged_run_has_a_result_without_test_scores(lr, reason):
    _, checkpoint = train_small_run(lr=lr)
    result = checkpoint.result
    assert result.status == "diverged"
    assert reason in result.reason
    assert result.solved is False
    assert "test_loss" not in result.to_dict()
    assert result.update_count <= 10
