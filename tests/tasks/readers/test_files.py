"""Tests of path resolution and size limits."""

import pytest

import rnnlab as rl
from rnnlab.tasks.datasets.text import MAX_FILE_BYTES


def test_resolve_data_file_rejects_missing_paths_directories_and_oversized_files(tmp_path):
    with (tmp_path / "oversized.txt").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    for data, message in [
        (tmp_path / "missing.txt", "No such file"),
        ("tiny_shakespeare", "Did you mean the dataset 'tinyshakespeare'"),
        ("jsb", "data='jsb' requires the task 'music'"),
        (tmp_path, "is a directory"),
        (tmp_path / "oversized.txt", "the limit for text is 200 MB"),
    ]:
        with pytest.raises(rl.InputError, match=message):
            rl.tasks.text(data)
