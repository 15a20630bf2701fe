"""The affine map, the validation and the repr of `Linear`."""

import jax
import numpy as np
import pytest

import rnnlab as rl
from tests.cells.helpers import assert_close, sample_inputs

W_X = sample_inputs(3, 8, seed=0, dtype=np.float32)
W_H = sample_inputs(4, 8, seed=1, dtype=np.float32)
BIAS = sample_inputs(8, seed=2, dtype=np.float32)
X = sample_inputs(2, 3, dtype=np.float32)
H = sample_inputs(2, 4, dtype=np.float32)


@pytest.mark.parametrize("gates", [2, ("forget", "candidate")])
def test_linear_sums_operands_and_splits_gates(gates):
    expected = np.hsplit(X @ W_X + H @ W_H + BIAS, 2)
    assert_close(list(rl.Linear((W_X, W_H), BIAS, gates)(X, H)), expected, 1e-6)


def test_linear_without_gates_returns_single_array():
    assert_close(rl.Linear(W_X)(X), X @ W_X, 1e-6)


def test_linear_rejects_mismatched_operand_sizes():
    with pytest.raises(rl.InputError, match=r"sizes \[3, 4\], got \[4, 3\]"):
        rl.Linear((W_X, W_H))(H, X)


def test_linear_repr_shows_shapes_instead_of_values():
    linear = rl.Linear((W_X,), BIAS, gates=2)
    assert repr(linear) == "Linear(w=(float32[3,8],), b=float32[8], gates=2)"
    assert repr(jax.tree.map(np.size, linear)) == "Linear(w=(24,), b=8, gates=2)"
    assert repr(rl.Linear(W_X)) == "Linear(w=float32[3,8])"
