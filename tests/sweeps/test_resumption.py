"""Resuming saved runs, and rejecting those that cannot be resumed."""

import json

import jax
import numpy as np
import pytest

import rnnlab as rl
from rnnlab.storage.checkpoint_file import read_array_groups
from tests.small_configs import SMALL_RUN
from tests.storage.helpers import read_run_files
from tests.sweeps.helpers import assert_equal_results, run_small_sweep


def test_run_resumed_with_more_steps_equals_uninterrupted_run(tmp_path):
    settings = {"lr": 0.5, "patience": 3}
    resumed_directory = tmp_path / "resumed"
    reference_directory = tmp_path / "reference"
    for steps in (3, 4, 20, 25):
        run_small_sweep(resumed_directory, steps=steps, **settings)
    resumed_table, evaluations = run_small_sweep(resumed_directory, **settings)
    assert [step for _, step in evaluations] == [30, 40]
    reference_table, _ = run_small_sweep(reference_directory, **settings)
    assert_equal_results(resumed_table, reference_table)

    run_id = resumed_table["run"][0]
    actual = read_array_groups(resumed_directory / "runs" / run_id, "history/", "best/")
    expected = read_array_groups(reference_directory / "runs" / run_id, "history/", "best/")
    assert all(actual)
    np.testing.assert_equal(actual, expected)

    with pytest.raises(rl.InputError, match="steps must be at least 40, .* got 20"):
        run_small_sweep(resumed_directory, steps=20, **settings)
    retested_table, evaluations = run_small_sweep(resumed_directory, test_lengths=[6], **settings)
    assert evaluations == []
    assert retested_table["test_loss@6"][0] == resumed_table["test_loss"][0]


def make_identity_task(loss_threshold, baseline):
    def sample_batch(key, batch_size):
        inputs = jax.random.normal(key, (3, batch_size, 1))
        return rl.Batch(inputs, inputs[-1])

    def is_solved(score):
        return score.loss < loss_threshold

    return rl.Task(
        sample_batch, rl.heads.regression(), baseline, solved=is_solved if loss_threshold else None
    )


def test_changed_solved_criterion_is_rejected(tmp_path):
    def train_model(loss_threshold, baseline=1.0):
        task = make_identity_task(loss_threshold, baseline)
        return rl.train(**SMALL_RUN | {"task": task, "length": None, "lr": 0.1, "steps": 200}, out=tmp_path)

    original_model = train_model(0.1)
    assert original_model.result["reason"] == "solved"
    original_files = read_run_files(tmp_path)
    for loss_threshold in (1e-9, 100, None):
        with pytest.raises(
            rl.InputError, match="Task.solved of .* disagrees with the saved validation history"
        ):
            train_model(loss_threshold)
    assert read_run_files(tmp_path) == original_files
    assert train_model(0.1, baseline=2.0).result == original_model.result | {"baseline_loss": 2.0}

    # Simulate a process that was killed between writing the checkpoint and writing the result.
    record_path = original_model.folder / "run.json"
    record_path.write_text(json.dumps(json.loads(record_path.read_text()) | {"result": None}))
    assert train_model(0.1).result == original_model.result
