"""Tests of the task `music`."""

import json

import numpy as np
import pytest

import rnnlab as rl
from rnnlab.tasks.datasets.music import decode_roll
from tests.tasks.helpers import compute_score, load_split, sample_training_batches

PIECES = {
    "train": [[[60, 64], [], [21, 108]], [[60]] * 4],
    "valid": [[[62], [64]]],
    "test": [[[60], [60, 67], [72]], [[64]]],
}


def iterate_decoded_pieces(batches):
    """Yield the input frames and the target frames of each nonempty row."""
    for batch in batches:
        for row_index, length in enumerate(batch.lengths):
            if length > 0:
                yield (
                    decode_roll(batch.inputs[:length, row_index]),
                    decode_roll(batch.targets[:length, row_index]),
                )


def test_music_inputs_are_targets_shifted_by_one_frame(tmp_path):
    path = tmp_path / "rolls.json"
    path.write_text("\ufeff" + json.dumps(PIECES), "utf-8")
    task = rl.tasks.music(path)
    batches_by_split = {"train": sample_training_batches(task, [0], 2), "test": load_split(task)}
    for split_name, batches in batches_by_split.items():
        pieces = list(iterate_decoded_pieces(batches))
        assert sorted(targets for _, targets in pieces) == sorted(PIECES[split_name])
        assert all(inputs == [[], *targets[:-1]] for inputs, targets in pieces)
    assert task.fingerprint == rl.tasks.music(PIECES).fingerprint
    assert task.fingerprint != rl.tasks.music(PIECES | {"valid": [[[62], [65]]]}).fingerprint


def test_music_output_bias_is_key_frequency_and_attains_baseline():
    task = rl.tasks.music(PIECES)
    assert 1 / (1 + np.exp(-task.output_bias[60 - 21])) == pytest.approx(5.5 / 8)
    score = compute_score(task, load_split(task), lambda _: task.output_bias)
    assert score.loss == pytest.approx(task.baseline, rel=1e-5)


def test_music_splits_single_list_of_pieces():
    source = rl.tasks.music([[[pitch]] for pitch in range(40, 60)]).source
    split_sizes = {name: len(bucket.sequence_indices) for name, (bucket,) in source.buckets_by_split.items()}
    assert split_sizes == {"train": 16, "valid": 2, "test": 2}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{", "not valid JSON"),
        ("3", "must be a list of pieces"),
        (json.dumps(PIECES | {"valid": []}), 'no "valid" pieces'),
        (json.dumps(PIECES | {"test": [[]]}), '"test", piece 1 is'),
        ("[[[60], [20]]]", r"piece 1, frame 2 is \[20\]"),
        ("[[[60.5]]]", "integers from 21 to 108"),
        ("[[[[60]]]]", "MIDI pitches"),
        ("[[60, 64]]", "frame 1 is 60"),
        ("[[[60]]]", "at least 3"),
    ],
)
def test_music_rejects_malformed_files(tmp_path, content, message):
    (tmp_path / "rolls.json").write_text(content)
    with pytest.raises(rl.InputError, match=message):
        rl.tasks.music(tmp_path / "rolls.json")
