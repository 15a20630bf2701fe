"""Locking an experiment directory, and protecting the runs and foreign files in it."""

import json

import filelock
import pytest

import rnnlab as rl
from rnnlab.storage import ExperimentDirectory
from rnnlab.storage.generated_files import read_generated_filenames, write_generated_files
from rnnlab.storage.manifest import GradientReach, Manifest
from tests.small_configs import SMALL_RUN
from tests.storage.helpers import fill_disk_after, read_run_files

pytestmark = pytest.mark.usefixtures("no_figures")


def lock_empty_experiment(path, reserved_filenames=()):
    return ExperimentDirectory(path).lock_for_writing(Manifest(), {}, reserved_filenames)


def test_changed_setting_is_reported_and_no_run_file_is_modified(tmp_path, trained_model):
    original_files = read_run_files(tmp_path)
    with pytest.raises(rl.InputError, match="lr was 0.01 and is now 0.5"):
        rl.train(out=tmp_path, **SMALL_RUN, lr=0.5)
    assert read_run_files(tmp_path) == original_files


def test_changed_data_is_reported_and_model_loads_without_data_file(tmp_path):
    data_path = tmp_path / "a.txt"
    settings = SMALL_RUN | {"task": "text", "out": tmp_path / "out"}
    data_path.write_text("to be or not to be " * 100)
    rl.train(data=data_path, **settings)
    data_path.write_text("to be or not to eb " * 100)
    with pytest.raises(rl.InputError, match=r"the data fingerprint was \w+ and is now \w+"):
        rl.train(data=data_path, **settings)
    data_path.unlink()
    loaded_model = rl.load(tmp_path / "out")
    assert loaded_model.params["readout"].b.shape == (loaded_model.task.symbols,)


def test_lock_rejects_second_writer(tmp_path):
    with (
        filelock.FileLock(tmp_path / ".lock"),
        pytest.raises(rl.InputError, match="Another process is writing"),
    ):
        rl.train(out=tmp_path, **SMALL_RUN)


@pytest.mark.parametrize("filename", ["results.csv", "summary.csv", "report.html"])
def test_new_experiment_does_not_overwrite_foreign_file(tmp_path, filename):
    (tmp_path / filename).write_text("foreign")
    (tmp_path / "runs").mkdir()  # A project's root directory may have an unrelated runs/.
    with pytest.raises(rl.InputError, match=f"{filename} that this command would overwrite"):
        rl.train(out=tmp_path, **SMALL_RUN)
    assert (tmp_path / filename).read_text() == "foreign"
    assert not list((tmp_path / "runs").iterdir())


def test_new_experiment_does_not_overwrite_standalone_report(tmp_path):
    write_generated_files(tmp_path, {"report.html": b"standalone"})
    with pytest.raises(rl.InputError, match="would overwrite"), lock_empty_experiment(tmp_path):
        pass


def test_existing_experiment_rejects_unlisted_file_only_when_writing_it(tmp_path):
    reserved_filenames = ["summary.csv", "reach.png"]
    with lock_empty_experiment(tmp_path, reserved_filenames):
        write_generated_files(tmp_path, {"summary.csv": b"generated"})
    with lock_empty_experiment(tmp_path, reserved_filenames):
        (tmp_path / "reach.png").write_text("foreign")
    with lock_empty_experiment(tmp_path, reserved_filenames):
        write_generated_files(tmp_path, {"summary.csv": b"regenerated"})
        with pytest.raises(rl.InputError, match="reach.png that this command would overwrite"):
            write_generated_files(tmp_path, {"reach.png": b"generated"})
    assert (tmp_path / "reach.png").read_text() == "foreign"


def test_report_during_lock_preserves_manifest_updates(tmp_path):
    directory = ExperimentDirectory(tmp_path)
    gradient_reach = {"gru": GradientReach(7, is_lower_bound=False)}
    with directory.lock_for_writing(Manifest(command="horizon"), {}, []):
        write_generated_files(tmp_path, {"report.html": b"first", "summary.csv": b"first"})
        directory.save_gradient_reach(gradient_reach)
        write_generated_files(tmp_path, {"report.html": b"second"})
    assert directory.read_manifest().gradient_reach == gradient_reach
    assert read_generated_filenames(tmp_path) == {"report.html"}


def test_locked_directory_serves_the_saved_records_from_memory(tmp_path, trained_model):
    directory = ExperimentDirectory(tmp_path)
    (record,) = directory.list_records()
    with directory.lock_for_writing(Manifest(), {record.run_id: record.identity}, []):
        (trained_model.folder / "run.json").unlink()
        assert directory.list_records() == [record]
    assert directory.find_record(record.run_id) is None


def test_write_requires_lock(tmp_path, trained_model):
    directory = ExperimentDirectory(tmp_path)
    (record,) = directory.list_records()
    with pytest.raises(RuntimeError, match="requires lock_for_writing"):
        directory.write_record(record.run_id, record)


def test_resuming_preserves_unknown_keys(tmp_path, trained_model):
    paths = [tmp_path / "rnnlab.json", trained_model.folder / "run.json"]
    for path in paths:
        path.write_text(json.dumps(json.loads(path.read_text()) | {"comment": "added by a tool"}))
    rl.train(out=tmp_path, **SMALL_RUN | {"steps": 60})
    for path in paths:
        assert json.loads(path.read_text())["comment"] == "added by a tool"


@pytest.mark.parametrize("write_count", range(1, 5))
def test_full_disk_at_any_write_loses_no_progress(tmp_path, trained_model, monkeypatch, write_count):
    settings = SMALL_RUN | {"steps": 60}
    with monkeypatch.context() as patch, pytest.raises(rl.InputError, match="No space left on device"):
        fill_disk_after(patch, write_count)
        rl.train(out=tmp_path, **settings)
    assert not list(tmp_path.rglob("*.partial"))
    assert rl.load(tmp_path).history["step"][-1] >= 40
    resumed_model = rl.train(out=tmp_path, **settings)
    assert resumed_model.result == rl.train(out=tmp_path / "uninterrupted", **settings).result
