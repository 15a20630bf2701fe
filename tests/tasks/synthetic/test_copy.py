"""Tests of the sequence layout of the copy-memory problem."""

import pytest

import rnnlab as rl
from tests.tasks.synthetic.cases import load_test_batches
from tests.tasks.synthetic.predictors import COPY_BLANK, COPY_DELIMITER


def test_copy_matches_published_layout_and_baseline():
    batch = load_test_batches("copy")[0]
    assert batch.inputs[10:, 0].tolist() == [COPY_BLANK] * 4 + [COPY_DELIMITER] + [COPY_BLANK] * 10
    assert batch.judged[:, 0].tolist() == [False] * 15 + [True] * 10
    assert rl.tasks.copy(100).baseline == pytest.approx(0.173, abs=5e-4)


def test_variable_copy_samples_every_delay():
    batch = load_test_batches("variable_copy")[0]
    delimiter_positions = (batch.inputs == COPY_DELIMITER).argmax(0)
    assert set(delimiter_positions) == set(range(3, 10))
