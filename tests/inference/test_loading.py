"""Tests of `load`, and of its checks on which source files a run directory may cause it to execute."""

import json
import shutil

import pytest

import rnnlab as rl
from tests.small_configs import SMALL_RUN

# Executing this source creates a marker file next to it.
MARKER_SOURCE = "import pathlib\npathlib.Path(__file__).with_suffix('.executed').touch()\n"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return rl.train(out=tmp_path_factory.mktemp("training") / "experiment", **SMALL_RUN)


@pytest.fixture
def run_directory(trained, tmp_path):
    """The run directory in a modifiable copy of the experiment."""
    experiment_path = trained.folder.parents[1]
    shutil.copytree(experiment_path, tmp_path / "experiment")
    return tmp_path / "experiment" / trained.folder.relative_to(experiment_path)


def overwrite_component(run_directory, kind, name, is_builtin=False, source_path=None):
    record_path = run_directory / "run.json"
    record = json.loads(record_path.read_text())
    record[kind] = {"name": name, "options": {}, "shipped": is_builtin}
    if source_path is not None:
        record["files"][kind] = str(source_path)
    record_path.write_text(json.dumps(record))


def test_load_accepts_run_or_experiment_directory(run_directory):
    assert rl.load(run_directory).folder == run_directory
    assert rl.load(run_directory.parents[1]).folder == run_directory


def test_load_rejects_missing_directory_and_experiment_without_checkpoints(run_directory):
    with pytest.raises(rl.InputError, match="No such directory"):
        rl.load(run_directory / "missing")
    (run_directory / "checkpoint.npz").unlink()
    with pytest.raises(rl.InputError, match="No run in .* has a checkpoint"):
        rl.load(run_directory.parents[1])


@pytest.mark.parametrize("kind", ["model", "task"])
def test_load_does_not_execute_source_inside_experiment_directory(run_directory, tmp_path, kind):
    source_path = run_directory / "custom.py"
    source_path.write_text(MARKER_SOURCE)
    link_path = tmp_path / "link.py"
    link_path.symlink_to(source_path)
    for is_builtin, recorded_path, message in [
        (False, None, f"pass it again as {kind}="),
        (False, source_path, f"Cannot execute {kind} .* from"),
        (False, link_path, f"Cannot execute {kind} .* from"),
        (True, source_path, f"is not a built-in {kind}"),
    ]:
        overwrite_component(run_directory, kind, f"{source_path}:build", is_builtin, recorded_path)
        with pytest.raises(rl.InputError, match=message):
            rl.load(run_directory)
    assert not list(tmp_path.rglob("*.executed"))


def test_load_rejects_recorded_source_that_is_not_python_file(run_directory, tmp_path):
    source_path = tmp_path / "custom.txt"
    source_path.touch()
    overwrite_component(run_directory, "model", "custom.py:hidden=4", source_path=source_path)
    with pytest.raises(rl.InputError, match="run.json is corrupt"):
        rl.load(run_directory)
