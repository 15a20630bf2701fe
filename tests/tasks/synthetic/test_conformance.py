"""Properties that the synthetic tasks share."""

from functools import partial

import numpy as np
import pytest

import rnnlab as rl
from tests.tasks.helpers import compute_score, load_split, sample_training_batches, unpack_sequences
from tests.tasks.synthetic.cases import TASK_CASES, build_case_task, load_test_batches


def collect_unique_sequences(batches):
    return {tuple(sequence) for sequence in unpack_sequences(batches)}


@pytest.mark.parametrize("case_name", TASK_CASES)
def test_exact_solver_meets_success_criterion(case_name):
    task = build_case_task(case_name)
    rl.tasks.check(task)
    solver = partial(TASK_CASES[case_name].solver, task)
    assert task.solved(compute_score(task, load_test_batches(case_name)[:4], solver))


@pytest.mark.parametrize("case_name", TASK_CASES)
def test_memoryless_predictor_has_baseline_loss_and_fails_criterion(case_name):
    task = build_case_task(case_name)
    predictor = partial(TASK_CASES[case_name].baseline_predictor, task)
    score = compute_score(task, load_test_batches(case_name), predictor)
    tolerance = (
        0.04 if task.head.unit == "MSE" else 1e-4
    )  # the MSE of 10,000 samples has a 1.5% standard error
    assert score.loss == pytest.approx(task.baseline, rel=tolerance)
    assert not task.solved(score)


@pytest.mark.parametrize("case_name", ["temporal_order", "temporal_order_3", "latch", "parity"])
def test_classes_are_balanced(case_name):
    labels = np.concatenate([batch.targets.ravel() for batch in load_test_batches(case_name)])
    class_frequencies = np.bincount(labels.astype(int)) / 10_000
    np.testing.assert_allclose(class_frequencies, np.exp(-build_case_task(case_name).baseline), atol=0.015)


@pytest.mark.parametrize(
    ("case_name", "expected_ranges"),
    [
        ("temporal_order", [range(3, 6), range(15, 18)]),
        ("temporal_order_3", [range(4, 8), range(12, 15), range(23, 26)]),
        ("adding", [range(5), range(5, 11)]),
        ("adding_1997", [range(9), range(1, 10)]),
        ("latch", [[0], [1], [2]]),
        ("variable_copy", [[0], [1], [2]]),
    ],
)
def test_cue_positions_cover_exactly_their_ranges(case_name, expected_ranges):
    cue_masks = np.concatenate([batch.cues.T for batch in load_test_batches(case_name)])
    _, time_indices = np.nonzero(cue_masks)
    positions_by_cue = time_indices.reshape(-1, len(expected_ranges)).T
    assert list(map(set, positions_by_cue)) == list(map(set, expected_ranges))


@pytest.mark.parametrize(("case_name", "expected_test_size"), [("reber", 256), ("anbn", 4)])
def test_formal_language_splits_are_disjoint(case_name, expected_test_size):
    task = build_case_task(case_name)
    train_strings = collect_unique_sequences(sample_training_batches(task, range(20), 32))
    valid_strings = collect_unique_sequences(load_split(task, "valid"))
    test_strings = collect_unique_sequences(load_test_batches(case_name))
    assert train_strings.isdisjoint(valid_strings)
    assert train_strings.isdisjoint(test_strings)
    assert valid_strings.isdisjoint(test_strings)
    assert len(test_strings) == expected_test_size


@pytest.mark.parametrize(
    ("task_name", "options"),
    [*((case.task_name, case.options) for case in TASK_CASES.values()), ("waveform", {})],
    ids=[*TASK_CASES, "waveform"],
)
def test_input_and_output_sizes_are_independent_of_length(task_name, options):
    short_task = rl.tasks.TASKS[task_name](**options | {"length": 20})
    long_task = rl.tasks.TASKS[task_name](**options | {"length": 60})
    short_shape = short_task.infer_batch_shapes().inputs.shape
    long_shape = long_task.infer_batch_shapes().inputs.shape
    assert short_shape[0] < long_shape[0]
    assert short_shape[2:] == long_shape[2:]
    assert short_task.symbols == long_task.symbols
    assert short_task.head.size == long_task.head.size


@pytest.mark.parametrize(
    ("task_name", "options", "message"),
    [
        ("adding", {"length": 0}, "length must be from 2"),
        ("adding", {"length": 10, "form": 1997}, "at least 20 with form=1997, got 10"),
        ("latch", {"length": 3, "cues": 3}, r"cues must be less than length \(3\), got 3"),
        ("parity", {"length": 3, "shortest": 4}, r"shortest must be at most length \(3\), got 4"),
        ("copy", {"item": 3}, "Did you mean 'items'"),
    ],
)
def test_factory_rejects_invalid_option(task_name, options, message):
    with pytest.raises(rl.InputError, match=message):
        rl.tasks.TASKS[task_name](**options)
