"""The stopping rules on constructed histories."""

import pytest

from rnnlab.tasks import Score
from rnnlab.training import resolve_run
from rnnlab.training.early_stopping import find_stop_reason, matches_solved_criterion
from rnnlab.training.history import EvaluationRecord, History
from rnnlab.training.result import RunResult, RunStatus, StopReason


def make_history(accuracies, success_threshold=0.99):
    records = []
    for index, accuracy in enumerate(accuracies):
        record = EvaluationRecord(
            step=50 * index,
            train_loss=1,
            clipped_fraction=0,
            gradient_norms={},
            valid_score=Score(1, accuracy),
            valid_solved=accuracy > success_threshold,
        )
        records.append(record)
    return History(records)


@pytest.mark.parametrize(
    ("accuracies", "expected"),
    [((1, 0.9, 1), None), ((1, 0.992, 0.994), None), ((0.9, 0.992, 0.998), "solved")],
    ids=["not consecutive", "no margin", "consecutive with margin"],
)
def test_stopping_as_solved_requires_consecutive_successes_with_margin(accuracies, expected):
    assert find_stop_reason(resolve_run(task="temporal_order"), make_history(accuracies)) == expected


def test_solved_criterion_check_detects_changed_flags_and_stop_decisions():
    run = resolve_run(task="temporal_order")
    accuracies = (0.9, 0.992, 0.998)
    solved_result = RunResult(RunStatus.DONE, StopReason.SOLVED, update_count=100)
    max_steps_result = RunResult(RunStatus.DONE, StopReason.MAX_STEPS, update_count=100)
    assert matches_solved_criterion(run, make_history(accuracies), solved_result)
    assert matches_solved_criterion(run, make_history(accuracies), None)
    assert not matches_solved_criterion(run, make_history(accuracies), max_steps_result)
    assert not matches_solved_criterion(run, make_history(accuracies, success_threshold=0.5), None)
