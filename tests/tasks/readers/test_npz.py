"""Tests of the .npz reader."""

import numpy as np
import pytest

import rnnlab as rl
from rnnlab.tasks.readers import npz


def test_read_arrays_rejects_pickled_objects(tmp_path):
    path = tmp_path / "data.npz"
    np.savez(path, inputs=np.array([[1], [1, 2]], object), targets=[0, 1])
    with pytest.raises(rl.InputError, match="pickled objects"):
        rl.tasks.arrays(path)


def test_read_arrays_rejects_oversized_and_truncated_archives(tmp_path, monkeypatch):
    path = tmp_path / "data.npz"
    np.savez_compressed(path, inputs=np.zeros((40, 10_000)), targets=np.arange(40) % 3)
    monkeypatch.setattr(npz, "MAX_UNCOMPRESSED_BYTES", 10**6)
    with pytest.raises(rl.InputError, match="Uncompressed.* 3.2 MB, and the limit for arrays is 1 MB"):
        rl.tasks.arrays(path)

    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(rl.InputError, match="not a valid .npz"):
        rl.tasks.arrays(path)
