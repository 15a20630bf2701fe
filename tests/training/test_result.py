"""The stored form of a result."""

import math

import pytest

from rnnlab.training.result import RunResult

FAILED_RESULT = {"status": "failed", "reason": "KeyError: 'w'", "steps": 0}
DIVERGED_RESULT = {"status": "diverged", "reason": "the loss blew up", "steps": 10, "solved": False}
DONE_RESULT = {
    "status": "done",
    "reason": "steps",
    "steps": 40,
    "solved": True,
    "valid_loss": 0.1,
    "best_step": 30,
    "solved_at": None,
    "test_loss": 0.2,
    "test_accuracy": 1.0,
    "test_loss@60": 0.9,
    "test_accuracy@60": 0.5,
    "solved@60": False,
}


@pytest.mark.parametrize("stored_values", [FAILED_RESULT, DIVERGED_RESULT, DONE_RESULT])
def test_result_round_trips_with_its_keys_in_order(stored_values):
    assert list(RunResult.from_dict(stored_values).to_dict().items()) == list(stored_values.items())


def test_result_reads_a_null_score_as_nan():
    result = RunResult.from_dict(DONE_RESULT | {"test_accuracy": None, "test_loss@60": None})
    assert math.isnan(result.test_score.accuracy)
    assert math.isnan(result.length_results[60].score.loss)
