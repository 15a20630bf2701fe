"""Path resolution, size limits and text decoding for data files."""

import difflib
from pathlib import Path

from rnnlab.tasks.readers.downloads import DATASETS, fetch_dataset
from rnnlab.utils.errors import InputError

MEGABYTE = 10**6
IN_MEMORY_SOURCE_NAME = "data"  # Error messages use this in place of a path for data passed from Python.


def resolve_data_file(data: str | Path, task_name: str, max_bytes: int) -> Path:
    """Resolve a path or a dataset name to a nonempty regular file of at most `max_bytes`.

    A local file takes precedence over a dataset of the same name. The file's content is not read.
    """
    path = Path(data).expanduser()
    dataset_name = str(data).lower()
    try:
        if dataset_name in DATASETS and not path.is_file():
            dataset_task = DATASETS[dataset_name].task_name
            if dataset_task != task_name:
                raise InputError(
                    f"data={dataset_name!r} requires the task {dataset_task!r}, got {task_name!r}."
                )
            path = fetch_dataset(dataset_name)
        if not path.exists():
            raise InputError(f"No such file: {path}.{_suggest_dataset(dataset_name, task_name)}")
        if not path.is_file():
            file_type = "a directory" if path.is_dir() else "not a regular file"
            raise InputError(f"{path} is {file_type}. Pass the path of one data file.")
        byte_count = path.stat().st_size
    except OSError as error:
        raise make_read_error(path, error) from error
    if byte_count == 0:
        raise InputError(f"The data file {path} is empty (0 bytes).")
    validate_size(str(path), byte_count, max_bytes, task_name)
    return path


def validate_size(description: str, byte_count: int, max_bytes: int, task_name: str) -> None:
    """Raise `InputError` if `byte_count` exceeds `max_bytes`. `description` names the data in the message."""
    if byte_count > max_bytes:
        raise InputError(
            f"{description} is {byte_count / MEGABYTE:,.1f} MB, and the limit for {task_name} is "
            f"{max_bytes / MEGABYTE:,.0f} MB. Use a subset of the data."
        )


def make_read_error(path: Path, error: OSError) -> InputError:
    """Create the `InputError` for an operating system error on `path`."""
    return InputError(f"Cannot read {path}: {error.strerror or error}.")


def read_text(path: Path) -> str:
    """Read a UTF-8 file, removing any byte-order mark and normalizing line endings to LF."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text (at byte {error.start:,}). Save it as UTF-8.") from error
    except OSError as error:
        raise make_read_error(path, error) from error


def _suggest_dataset(name: str, task_name: str) -> str:
    """Return a sentence that suggests the task's dataset with the most similar name, or an empty string."""
    valid_names = [key for key, dataset in DATASETS.items() if dataset.task_name == task_name]
    matches = difflib.get_close_matches(name, valid_names, n=1, cutoff=0.5)
    return f" Did you mean the dataset {matches[0]!r}?" if matches else ""
