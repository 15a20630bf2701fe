"""Loading of state dicts from .safetensors and .npz files."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy

import rnnlab as rl
from rnnlab.interop import from_torch, load_weights
from tests.cells.helpers import assert_close
from tests.interop.state_dicts import make_state_dict


def test_load_weights_returns_params_and_input_size(tmp_path):
    float32_weights = make_state_dict("LSTM", layer_count=2)
    bfloat16_weights = {key: array.astype(jnp.bfloat16) for key, array in float32_weights.items()}
    safetensors.numpy.save_file(bfloat16_weights, tmp_path / "model.safetensors")
    np.savez(tmp_path / "model.npz", **float32_weights, notes=np.array([{}], object))
    for filename, state_dict in (("model.safetensors", bfloat16_weights), ("model.npz", float32_weights)):
        _, params, input_size = load_weights(tmp_path / filename)
        _, expected = from_torch(state_dict)
        assert_close(params, expected, 0)
        assert input_size == 3
        assert {leaf.dtype.name for leaf in jax.tree.leaves(params)} == {"float32"}


@pytest.mark.parametrize(
    ("filename", "content", "message"),
    [
        ("missing.npz", None, "No such file"),
        ("model.pt", pickle.dumps({}), "is a pickle.*save_file"),
        ("model.h5", b"", ".safetensors or .npz"),
        ("model.npz", pickle.dumps({}), "Cannot read"),
        ("model.npz", b"", "Cannot read"),
        ("model.safetensors", b"\xff" * 40, "Cannot read"),
    ],
)
def test_load_weights_rejects_invalid_file(tmp_path, filename, content, message):
    if content is not None:
        (tmp_path / filename).write_bytes(content)
    with pytest.raises(rl.InputError, match=message):
        load_weights(tmp_path / filename)


def test_load_weights_rejects_pickled_array_in_npz(tmp_path):
    np.savez(tmp_path / "model.npz", weight_hh_l0=np.array([{}], object))
    with pytest.raises(rl.InputError, match="Cannot read.*allow_pickle"):
        load_weights(tmp_path / "model.npz")
