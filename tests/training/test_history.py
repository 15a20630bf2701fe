"""The stored form of a history, and the selection of its best evaluation."""

import math

import numpy as np
import pytest

from rnnlab.tasks import Score
from rnnlab.training.history import EvaluationRecord, History


def make_record(step, valid_loss, valid_solved=False):
    score = Score(valid_loss, 0.5)
    return EvaluationRecord(step, 2.0, 0.25, {"cell": 3.0}, score, valid_solved, np.zeros(4, np.float32))


def test_history_round_trips_through_arrays_with_the_stored_names():
    arrays = History([make_record(0, 1.0), make_record(10, 0.5, valid_solved=True)]).to_arrays()
    assert [(name, str(array.dtype)) for name, array in arrays.items()] == [
        ("clipped", "float64"),
        ("grad_norm/cell", "float64"),
        ("train_loss", "float64"),
        ("step", "int64"),
        ("valid_loss", "float64"),
        ("valid_accuracy", "float64"),
        ("valid_solved", "bool"),
        ("flow", "float32"),
    ]
    restored_history = History.from_arrays(arrays | {"lags": np.arange(4)})
    np.testing.assert_equal(restored_history.to_arrays(), arrays)
    assert (restored_history.last_update_count, restored_history.first_solved_update) == (10, 10)


def test_empty_history_has_no_arrays_and_no_last_update_count():
    history = History.from_arrays({})
    assert history.to_arrays() == {}
    assert history.last_update_count == -1


@pytest.mark.parametrize(
    ("losses", "solved_flags", "expected_index"),
    [
        ((0.1, 0.5, 0.3), (True, False, False), 2),
        ((1.0, 0.5, 0.3), (False, True, False), 1),
        ((1.0, math.nan, 9.0), (False, False, False), 2),
    ],
    ids=["untrained is last", "solved precedes lower loss", "NaN is worst"],
)
def test_best_index_ranks_by_training_success_and_loss(losses, solved_flags, expected_index):
    records = [make_record(step, losses[step], solved_flags[step]) for step in range(3)]
    assert History(records).best_index == expected_index
