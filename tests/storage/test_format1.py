"""Directories written by the first release must stay readable and resumable. Only the public API is used here."""

import json
import shutil
from pathlib import Path

import matplotlib.figure
import numpy as np
import pandas as pd
import pytest

import rnnlab as rl
from rnnlab.cli import main
from tests.storage.format1.write_fixtures import (
    COMMANDS,
    FIXTURE_DIRECTORY,
    FIXTURE_NAMES,
    RESUMED_NAMES,
    RESUMED_STEPS,
    compute_outputs,
    load_fixture,
    read_checkpoint,
    run_command,
)

EXPECTED_DIRECTORY = FIXTURE_DIRECTORY / "expected"
# Allows for float32 rounding on another CPU. One update moves a weight by about 1e-2.
TOLERANCE = {"rtol": 1e-4, "atol": 1e-5}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    shutil.copytree(FIXTURE_DIRECTORY / "inputs", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def skip_rasterization(monkeypatch):
    """Rasterization dominates the time of a report, and no test here reads an image."""
    monkeypatch.setattr(matplotlib.figure.Figure, "savefig", lambda *arguments, **options: None)


def copy_fixture(name):
    return shutil.copytree(FIXTURE_DIRECTORY / name, Path.cwd() / name)


def read_checkpoint_bytes(directory):
    return {path.parent.name: path.read_bytes() for path in directory.glob("runs/*/checkpoint.npz")}


def assert_same_tables(directory, name):
    """Compare every released column of results.csv, and the numeric columns of the other CSV files."""
    expected_paths = sorted((FIXTURE_DIRECTORY / name).glob("*.csv"))
    assert "results.csv" in [path.name for path in expected_paths]
    for path in expected_paths:
        expected = pd.read_csv(path)
        actual = pd.read_csv(directory / path.name)
        if path.name != "results.csv":
            expected = expected.select_dtypes(["number", "bool"])
        actual = actual[[column for column in actual if column in expected]]
        pd.testing.assert_frame_equal(actual, expected, rtol=1e-6, atol=1e-12, obj=path.name)


def delete_tables(directory):
    for path in directory.glob("*.csv"):
        path.unlink()


@pytest.mark.parametrize("name", FIXTURE_NAMES)
def test_loaded_run_reproduces_predictions_and_samples(name):
    expected = json.loads((EXPECTED_DIRECTORY / f"{name}.json").read_text())
    actual = compute_outputs(name, load_fixture(name, copy_fixture(name)))
    assert actual["run"] == expected["run"]
    actual_table, expected_table = (pd.DataFrame(**outputs["predictions"]) for outputs in (actual, expected))
    pd.testing.assert_frame_equal(actual_table, expected_table, **TOLERANCE)
    if name == "series":
        np.testing.assert_allclose(actual["sample"], expected["sample"], **TOLERANCE)
    else:
        assert actual.get("sample") == expected.get("sample")


def test_custom_cell_loads_from_the_path_in_run_json():
    directory = copy_fixture("custom_file")
    (path,) = directory.glob("runs/*/run.json")
    record = json.loads(path.read_text())
    record["files"]["model"] = str(Path("custom_cells.py").resolve())
    path.write_text(json.dumps(record))
    expected = json.loads((EXPECTED_DIRECTORY / "custom_file.json").read_text())
    assert rl.load(directory).generate("ab", steps=4, seed=1) == expected["sample"]


@pytest.mark.parametrize("name", FIXTURE_NAMES)
def test_report_reproduces_tables(name):
    directory = copy_fixture(name)
    delete_tables(directory)
    assert main(["report", str(directory)]) == 0
    assert_same_tables(directory, name)


@pytest.mark.parametrize("name", [name for name in COMMANDS if name != "custom_file"])
def test_repeated_command_trains_nothing(name):
    directory = copy_fixture(name)
    checkpoints = read_checkpoint_bytes(directory)
    delete_tables(directory)
    run_command(name, directory)
    assert {path.name for path in (directory / "runs").iterdir()} == checkpoints.keys()
    assert read_checkpoint_bytes(directory) == checkpoints
    assert_same_tables(directory, name)


@pytest.mark.parametrize("name", RESUMED_NAMES)
def test_resumed_run_reaches_released_checkpoint(name):
    directory = copy_fixture(name)
    # Retraining from step 0 would reach the same weights, so a marker in the history detects a restart.
    (path,) = directory.glob("runs/*/checkpoint.npz")
    with np.load(path) as checkpoint:
        arrays = dict(checkpoint)
    original_value = arrays["history/clipped"][1]
    arrays["history/clipped"][1] = 0.125
    np.savez(path, **arrays)

    run_command(name, directory, RESUMED_STEPS)

    actual = read_checkpoint(directory)
    assert actual["history/clipped"][1] == 0.125
    actual["history/clipped"][1] = original_value
    with np.load(EXPECTED_DIRECTORY / f"{name}_resumed.npz") as expected:
        assert sorted(actual) == sorted(expected.files)
        for key, array in expected.items():
            np.testing.assert_allclose(actual[key], array, err_msg=key, strict=True, **TOLERANCE)


def test_text_run_generates_and_reports():
    directory = copy_fixture("text")
    assert rl.load(directory).generate("ab", steps=6, temperature=0) == "abcdabcd"
    assert main(["report", str(directory)]) == 0
    assert list(pd.read_csv(directory / "results.csv")[["status", "steps"]].iloc[0]) == ["done", 100]


def test_text_run_resumes_from_python(tmp_path):
    directory = copy_fixture("text")
    events = []
    settings = {
        "model": "lstm:hidden=3",
        "task": "text",
        "length": 8,
        "batch": 4,
        "lr": 0.1,
        "eval_every": 100,
    }
    initial_loss = rl.load(directory).result["valid_loss"]
    resumed_model = rl.train(
        out=directory, data=tmp_path / "text.txt", steps=200, callback=events.append, **settings
    )
    assert [event["step"] for event in events] == [200]
    assert resumed_model.result["valid_loss"] < initial_loss


def test_released_experiment_report_is_regenerated_without_stale_files():
    directory = copy_fixture("comparison")
    released_report = (directory / "report.html").read_bytes()
    assert (directory / "sensitivity.csv").exists()
    # With one learning rate left there is no sensitivity figure.
    for run_id in pd.read_csv(directory / "results.csv").query("lr != 0.01")["run"]:
        shutil.rmtree(directory / "runs" / run_id)
    (directory / "notes.csv").write_text("unrelated")
    assert main(["report", str(directory)]) == 0
    assert (directory / "report.html").read_bytes() != released_report
    assert (directory / "learning_curves.png").exists()
    assert not (directory / "sensitivity.csv").exists()
    assert (directory / "notes.csv").read_text() == "unrelated"


def test_released_report_without_manifest_is_recognized_and_replaced():
    directory = copy_fixture("flow_report")
    reused_name, *stale_names = sorted(path.stem for path in directory.glob("*.csv"))
    assert stale_names
    (directory / "notes.csv").write_text("unrelated")
    report = rl.write_report(directory, "Replacement", {reused_name: pd.DataFrame({"value": [1]})})
    assert "Replacement" in report.read_text(encoding="utf-8")
    assert {path.stem for path in directory.glob("*.csv")} == {reused_name, "notes"}
    assert list(pd.read_csv(directory / f"{reused_name}.csv")) == ["value"]
