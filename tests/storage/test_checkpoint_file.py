"""Saved parameters reproduce the saved result, and corrupt checkpoints are detected."""

import numpy as np
import pytest

import rnnlab as rl
from tests.small_configs import SMALL_RUN


def test_loaded_params_reproduce_validation_loss(tmp_path, trained_model):
    loaded_model = rl.load(tmp_path)
    errors = []
    for batch in loaded_model.task.source.split("valid"):
        _, ys = rl.unroll(loaded_model.model, loaded_model.params["model"], batch.inputs, engine="scan")
        errors.append(loaded_model.params["readout"](ys[-1]) - batch.targets)
    assert np.mean(np.square(errors)) == pytest.approx(loaded_model.result["valid_loss"], rel=1e-5)


def truncate_file(content, weights):
    return content[: len(content) // 2]


def clear_file(content, weights):
    return b""


def flip_weight_bit(content, weights):
    offset = content.rindex(np.asarray(weights).tobytes())
    return content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :]


@pytest.mark.parametrize("corrupt_content", [truncate_file, clear_file, flip_weight_bit])
def test_corrupt_checkpoint_is_reported(tmp_path, trained_model, corrupt_content):
    path = trained_model.folder / "checkpoint.npz"
    path.write_bytes(corrupt_content(path.read_bytes(), trained_model.params["readout"].w))
    with pytest.raises(rl.InputError, match="checkpoint.npz is corrupt"):
        rl.load(tmp_path)
    with pytest.raises(rl.InputError, match="checkpoint.npz is corrupt"):
        rl.train(out=tmp_path, **SMALL_RUN | {"steps": 60})
