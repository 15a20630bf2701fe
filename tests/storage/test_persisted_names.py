"""Run ids, checkpoint keys and JSON keys are part of format 1.

`persisted_names.json` was computed at commit 144422a. A mismatch means that stored runs no longer load or resume:
fix the code, not the table. Only `resolve_run` and `get_state_shapes` may use internal names.
"""

import functools
import json
import wave
from pathlib import Path

import jax
import numpy as np
import pytest

import rnnlab as rl
from rnnlab.cli import main


def resolve_run(settings):
    """Return the run for the keyword arguments of `rl.train`, without training. Tests read only its `id`."""
    from rnnlab import training

    return training.resolve_run(**settings)


def get_state_shapes(settings):
    """Return the shape of each `state/` array of the run's checkpoint, without compiling."""
    from rnnlab.training import train_step
    from rnnlab.training.checkpoint import flatten_named_arrays

    run = resolve_run(settings)
    state = jax.eval_shape(
        functools.partial(train_step.init_train_state, run), run.hyperparameters, run.task.source
    )
    arrays = flatten_named_arrays(jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), state))
    return {f"state/{key}": format_shape(array) for key, array in arrays.items()}


TABLE_PATH = Path(__file__).with_name("persisted_names.json")
TABLE = json.loads(TABLE_PATH.read_text())


def format_shape(array):
    return f"{array.dtype}{list(array.shape)}"


def list_key_paths(mapping, prefix=""):
    paths = []
    for key, value in mapping.items():
        paths.append(prefix + key)
        if isinstance(value, dict):
            paths += list_key_paths(value, f"{prefix}{key}/")
    return sorted(paths)


def write_data_files(directory):
    """Use integer arithmetic only, so that the data fingerprints depend on no random number generator."""
    values = np.arange(480) ** 2 % 17
    (directory / "text.txt").write_text("a bad cab\na dab\n" * 40)
    rows = [f"{2000 + index},{values[index]},{values[index + 3] / 4}" for index in range(120)]
    (directory / "series.csv").write_text("\n".join(["year,sales,price", *rows]))
    pieces = [[[60 + int(pitch)] for pitch in piece] for piece in values[:50].reshape(10, 5)]
    (directory / "music.json").write_text(json.dumps(pieces))
    inputs = values.reshape(40, 6, 2) / 4
    labels = values[:40] % 3
    np.savez(directory / "classes.npz", inputs=inputs, targets=labels)
    np.savez(directory / "regression.npz", inputs=inputs, targets=inputs[..., 0], lengths=4 + labels)
    np.savez(directory / "tokens.npz", inputs=values[:240].reshape(40, 6), targets=labels)
    images = values.reshape(30, 4, 4).astype(np.uint8)
    splits = {"x_train": images[:20], "y_train": labels[:20], "x_test": images[20:], "y_test": labels[20:30]}
    np.savez(directory / "images.npz", **splits)
    with wave.open(str(directory / "waveform.wav"), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes((values * 100).astype("<i2").tobytes())


def get_directory_structure(directory):
    """Return the keys of the manifest, and those of the files of the run with the lowest id."""
    run_directory = min(directory.glob("runs/*"))
    with np.load(run_directory / "checkpoint.npz") as checkpoint:
        shapes = {key: format_shape(array) for key, array in checkpoint.items()}
    paths = [directory / "rnnlab.json", *sorted(run_directory.glob("*.json"))]
    key_paths = {path.name: list_key_paths(json.loads(path.read_text())) for path in paths}
    return {"directory": directory.name, "run": run_directory.name, "checkpoint": shapes, "keys": key_paths}


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("data")
    write_data_files(directory)
    return directory


@pytest.fixture(autouse=True)
def working_directory(data_directory, monkeypatch):
    monkeypatch.chdir(data_directory)


def test_released_models_and_tasks_keep_their_names():
    assert set(TABLE["model_names"]) <= set(rl.cells.MODELS)
    assert set(TABLE["task_names"]) <= set(rl.tasks.TASKS)


@pytest.mark.parametrize("name", TABLE["run_ids"])
def test_run_id_is_unchanged(name):
    case = TABLE["run_ids"][name]
    assert resolve_run(case["settings"]).id == case["id"]


@pytest.mark.parametrize("name", TABLE["checkpoints"])
def test_checkpoint_keys_and_shapes_are_unchanged(name):
    case = TABLE["checkpoints"][name]
    assert resolve_run(case["settings"]).id == case["id"]
    assert get_state_shapes(case["settings"]) == case["shapes"]


@pytest.mark.parametrize("name", TABLE["encodings"])
def test_encoding_keys_are_unchanged(name):
    case = TABLE["encodings"][name]
    assert list_key_paths(rl.tasks.TASKS[case["task"]](**case["options"]).encoding) == case["keys"]


def test_written_directory_has_the_released_structure(data_directory):
    """New JSON keys are compatible with format 1. Removed or renamed keys are not."""
    expected = TABLE["directory_structure"]
    assert main(expected["command"].split()) == 0
    (directory,) = data_directory.glob("runs/*")
    actual = get_directory_structure(directory)
    assert (actual["directory"], actual["run"]) == (expected["directory"], expected["run"])
    assert actual["checkpoint"] == expected["checkpoint"]
    for file_name, key_paths in expected["keys"].items():
        assert set(key_paths) - set(actual["keys"][file_name]) == set(), file_name
