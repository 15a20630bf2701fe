"""Tests of the task `arrays`."""

import json

import numpy as np
import pytest

import rnnlab as rl
from rnnlab.tasks.datasets.arrays import ArraysCodec
from rnnlab.tasks.datasets.registry import restore_task
from tests.tasks.helpers import compute_score, load_split, make_loss_mask

RNG = np.random.default_rng(0)
INPUTS = RNG.normal(5, 3, (40, 6, 2))
LENGTHS = RNG.integers(1, 7, 40)
CLASSES = np.arange(40) % 3
SPLIT = np.repeat(["train", "valid", "test"], [30, 5, 5])


@pytest.mark.parametrize(
    ("targets", "target_at", "output_size", "unit"),
    [
        (CLASSES * 10 - 1, "end", 3, "nats"),
        (np.array(["a", "b", "=c"])[CLASSES], "end", 3, "nats"),
        ((CLASSES > 0).astype(float)[:, None], "end", 2, "nats"),
        (np.eye(3)[CLASSES], "end", 3, "nats"),
        (INPUTS[:, 0] > 5, "end", 2, "nats"),
        (INPUTS[:, 0, 0], "end", 1, "MSE"),
        (INPUTS[:, 0], "end", 2, "MSE"),
        (INPUTS[..., 0] > 5, "steps", 2, "nats"),
        (np.where(INPUTS > 9, np.nan, INPUTS), "steps", 2, "MSE"),
    ],
)
def test_arrays_infers_head_and_output_bias_attains_baseline(targets, target_at, output_size, unit):
    task = rl.tasks.arrays((INPUTS, targets))
    restored_task = restore_task(json.loads(json.dumps(task.encoding)))
    for task_variant in (task, restored_task):
        assert (task_variant.target_at, task_variant.head.size, task_variant.head.unit) == (
            target_at,
            output_size,
            unit,
        )
    score = compute_score(task, load_split(task), lambda _: task.output_bias)
    assert score.loss == pytest.approx(task.baseline, rel=1e-5)


def test_arrays_treats_padded_file_and_ragged_lists_as_equal(tmp_path):
    path = tmp_path / "data.npz"
    padded_inputs = np.where(np.arange(6)[:, None] < LENGTHS[:, None, None], INPUTS, np.nan)
    np.savez_compressed(
        path, inputs=padded_inputs, targets=padded_inputs[..., 0], lengths=LENGTHS, split=SPLIT
    )
    ragged_inputs = [sequence[:length] for sequence, length in zip(INPUTS, LENGTHS, strict=True)]
    ragged_targets = [sequence[:, 0] for sequence in ragged_inputs]

    task = rl.tasks.arrays({"inputs": ragged_inputs, "targets": ragged_targets, "split": SPLIT})

    assert task.fingerprint == rl.tasks.arrays(path).fingerprint
    np.testing.assert_allclose(task.encoding["inputs"]["mean"], np.concatenate(ragged_inputs[:30]).mean(0))
    test_targets = np.concatenate([batch.targets[make_loss_mask(task, batch)] for batch in load_split(task)])
    decoded_targets = ArraysCodec.from_json(task.encoding).target_encoder.decode(test_targets).ravel()
    np.testing.assert_allclose(
        np.sort(decoded_targets), np.sort(np.concatenate(ragged_targets[35:])), atol=1e-5
    )


def test_arrays_treats_integer_inputs_as_tokens_by_default():
    data = (RNG.choice([-5, 0, 10**12], (40, 6)), CLASSES)
    assert rl.tasks.arrays(data).symbols == 3
    assert rl.tasks.arrays(data, symbols=False).symbols is None


def test_arrays_shuffles_class_sorted_data_before_splitting():
    task = rl.tasks.arrays((np.zeros((300, 1)), np.arange(300) // 100))
    for split_name in ("valid", "test"):
        assert set(load_split(task, split_name)[0].targets) == {0, 1, 2}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"x": INPUTS, "y": CLASSES}, "no array 'inputs'; it contains x, y"),
        ((INPUTS.swapaxes(0, 1), CLASSES), "The first axis indexes sequences"),
        ((INPUTS[:, 0, 0], CLASSES), "inputs must have the shape"),
        ((INPUTS, INPUTS[:, :5]), "targets must have the shape"),
        ((INPUTS, CLASSES, LENGTHS + 6), r"lengths\[0\] is"),
        ((np.where(np.arange(6)[:, None] == 4, np.nan, INPUTS), CLASSES), r"inputs\[0\]\[4\] is not finite"),
        ((INPUTS, np.arange(40)), "classes or quantities"),
        ((INPUTS, np.ones(40)), "all targets are equal"),
        ((INPUTS, np.full(40, np.nan)), "is NaN"),
        ((INPUTS * 1j, CLASSES), "real numbers or strings"),
        ((INPUTS[:2], CLASSES[:2]), "at least 3"),
        ((INPUTS, CLASSES, None, ["train"] * 39 + ["val"]), "Did you mean 'valid'"),
        (INPUTS, "must be an .npz file, a dict or a tuple"),
    ],
)
def test_arrays_rejects_malformed_data(data, message):
    with pytest.raises(rl.InputError, match=message):
        rl.tasks.arrays(data)
