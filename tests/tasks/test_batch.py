"""Tests of `Batch`."""

import jax
import numpy as np

import rnnlab as rl


def test_batch_repr_shows_shapes_of_present_fields():
    batch = rl.Batch(np.zeros((5, 2), np.int32), np.zeros((2, 1), np.float32), cues=np.ones((5, 2), bool))
    expected = "Batch(inputs=int32[5, 2], targets=float32[2, 1], cues=bool[5, 2])"
    assert repr(batch) == expected
    assert repr(jax.eval_shape(lambda: batch)) == expected


def test_batch_repr_accepts_non_array_leaves():
    assert repr(rl.Batch(inputs=1, targets=0)) == "Batch(inputs=int, targets=int)"
