"""Only the files in the generated list are replaced or deleted."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from rnnlab.storage.constants import GENERATED_LIST_FILENAME
from rnnlab.storage.generated_files import (
    read_generated_filenames,
    validate_report_directory,
    write_generated_files,
    write_generated_list,
)
from rnnlab.utils.errors import InputError
from tests.storage.helpers import fill_disk_after

INVALID_FILENAMES = [
    "../outside.csv",
    "runs/a.csv",
    "runs\\a.csv",
    "runs",
    "..",
    "",
    ".lock",
    "rnnlab.json",
    3,
]


def read_visible_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if not path.name.startswith(".")}


def test_write_replaces_listed_files_and_deletes_only_stale_ones(tmp_path):
    directory = tmp_path / "report"
    write_generated_files(directory, {"a.csv": b"1", "b.png": b"1"})
    (directory / "notes.csv").write_bytes(b"foreign")
    write_generated_files(directory, {"a.csv": b"2", "c.png": b"2"})
    assert read_visible_files(directory) == {"a.csv": b"2", "c.png": b"2", "notes.csv": b"foreign"}
    assert read_generated_filenames(directory) == {"a.csv", "c.png"}


def test_unlisted_file_is_rejected_before_any_write(tmp_path):
    write_generated_files(tmp_path, {"a.csv": b"1", "b.png": b"1"})
    (tmp_path / "c.png").write_bytes(b"foreign")
    with pytest.raises(InputError, match="c.png that this command would overwrite"):
        write_generated_files(tmp_path, {"a.csv": b"2", "c.png": b"2"})
    assert read_visible_files(tmp_path) == {"a.csv": b"1", "b.png": b"1", "c.png": b"foreign"}
    assert read_generated_filenames(tmp_path) == {"a.csv", "b.png"}


@pytest.mark.parametrize("write_count", range(4))
def test_interrupted_write_leaves_every_generated_file_listed(tmp_path, monkeypatch, write_count):
    write_generated_files(tmp_path, {"a.csv": b"1", "b.png": b"1"})
    with monkeypatch.context() as patch, pytest.raises(InputError, match="No space left on device"):
        fill_disk_after(patch, write_count)
        write_generated_files(tmp_path, {"c.png": b"2", "a.csv": b"2"})
    assert read_visible_files(tmp_path).keys() <= read_generated_filenames(tmp_path)
    write_generated_files(tmp_path, {"d.csv": b"3"})
    assert read_visible_files(tmp_path) == {"d.csv": b"3"}


@pytest.mark.parametrize("filename", INVALID_FILENAMES)
def test_list_with_invalid_filename_is_rejected(tmp_path, filename):
    directory = tmp_path / "report"
    (tmp_path / "outside.csv").touch()
    write_generated_list(directory, [filename])
    with pytest.raises(InputError, match="must be a list of plain file names"):
        write_generated_files(directory, {"a.csv": b"1"})
    assert (tmp_path / "outside.csv").exists()


@pytest.mark.parametrize("filename", INVALID_FILENAMES)
def test_write_rejects_invalid_filename(tmp_path, filename):
    with pytest.raises(InputError, match="must be a plain file name"):
        write_generated_files(tmp_path / "report", {filename: b"1"})
    assert not list(tmp_path.iterdir())


def test_write_preserves_unknown_keys_of_list(tmp_path):
    path = tmp_path / GENERATED_LIST_FILENAME
    path.write_text(json.dumps({"comment": 1, "files": []}))
    write_generated_files(tmp_path, {"a.csv": b"1"})
    assert list(json.loads(path.read_text()).items()) == [("comment", 1), ("files", ["a.csv"])]


def test_concurrent_reports_of_an_experiment_leave_no_unlisted_file(tmp_path):
    (tmp_path / "rnnlab.json").write_text("{}")
    write_generated_list(tmp_path, [])
    reports = [{"report.html": b"", f"figure{index}.png": b""} for index in range(8)]
    with ThreadPoolExecutor(4) as thread_pool:
        list(thread_pool.map(lambda files: write_generated_files(tmp_path, files), reports))
    listed_filenames = read_generated_filenames(tmp_path)
    assert len(listed_filenames) == 2
    assert read_visible_files(tmp_path).keys() == {"rnnlab.json", *listed_filenames}


@pytest.mark.parametrize(
    ("filename", "message"), [("rnnlab.json", "contains training runs"), ("report.html", "is not listed in")]
)
def test_report_directory_rejects_experiment_or_foreign_report(tmp_path, filename, message):
    (tmp_path / filename).write_text("{}")
    with pytest.raises(InputError, match=message):
        validate_report_directory(tmp_path)


def test_report_directory_rejects_file_among_its_parents(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="file is a file"):
        validate_report_directory(tmp_path / "file" / "report")
