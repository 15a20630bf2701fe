"""The list of report files that rnnlab generated in a directory. Only listed files are replaced or deleted.

The list is separate from `rnnlab.json` because the process that holds an experiment directory's lock is the only
writer of that file, while `rnnlab report` may run at the same time.
"""

import contextlib
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

import filelock

from rnnlab.storage.constants import (
    FORMAT_KEY,
    FORMAT_VERSION,
    GENERATED_FILES_KEY,
    GENERATED_LIST_FILENAME,
    GENERATED_LIST_LOCK_FILENAME,
    MANIFEST_FILENAME,
    REPORT_FILENAME,
)
from rnnlab.storage.json_documents import format_json, read_json_object
from rnnlab.storage.legacy_reports import find_legacy_generated_files
from rnnlab.utils.errors import InputError
from rnnlab.utils.files import write_atomically

# A stem and an extension. This excludes paths, drive letters and hidden files such as the locks.
PLAIN_FILENAME_PATTERN = re.compile(r"[\w-]+(\.\w+)+")
LIST_LOCK_TIMEOUT_SECONDS = 60


def write_generated_files(directory: Path, files: Mapping[str, bytes]) -> None:
    """Replace the generated files of `directory` with `files`, deleting those that are no longer generated.

    Every generated file on disk is listed at all times, so a later call succeeds after an interruption.

    Args:
        directory: An experiment directory or a report-only directory. It is created if necessary.
        files: The content of each file, by plain file name.

    Raises:
        InputError: If a file that rnnlab did not generate would be overwritten, in which case nothing is written,
            or if the directory is not writable.
    """
    for filename in files:
        if not _is_plain_filename(filename):
            raise InputError(f"The name of a generated file must be a plain file name, got {filename!r}.")
    with _lock_generated_list(directory):
        _validate_no_foreign_files(directory, files)
        listed_filenames = read_generated_filenames(directory)
        write_generated_list(directory, listed_filenames | files.keys())
        stale_filenames = listed_filenames - files.keys()
        for filename in stale_filenames:
            _delete_file(directory / filename)
        for filename, content in files.items():
            write_atomically(directory / filename, content)
        if stale_filenames:
            write_generated_list(directory, files.keys())


def read_generated_filenames(directory: Path) -> set[str]:
    """Return the names of the files that rnnlab generated in `directory`."""
    # A legacy report can coexist with the list, because release 0.1.0 can still write to the directory.
    legacy_filenames = find_legacy_generated_files(directory)
    path = directory / GENERATED_LIST_FILENAME
    if not path.exists():
        return legacy_filenames
    document = read_json_object(path) or {}
    filenames = document.get(GENERATED_FILES_KEY)
    if not isinstance(filenames, list) or not all(map(_is_plain_filename, filenames)):
        raise InputError(
            f"{path} is corrupt: {GENERATED_FILES_KEY!r} must be a list of plain file names, "
            f"got {filenames!r}. "
            "Delete it together with the report's files, or choose another output directory."
        )
    return legacy_filenames.union(filenames)


def write_generated_list(directory: Path, filenames: Collection[str]) -> None:
    """Record `filenames` as the generated files of `directory`, preserving unknown keys of the list file."""
    path = directory / GENERATED_LIST_FILENAME
    document = read_json_object(path) or {FORMAT_KEY: FORMAT_VERSION}
    document[GENERATED_FILES_KEY] = sorted(filenames)
    write_atomically(path, format_json(document))


def _validate_no_foreign_files(directory: Path, filenames: Iterable[str]) -> None:
    """Raise `InputError` if one of `filenames` exists in `directory` and rnnlab did not generate it."""
    # Check existence before reading the list: a concurrent writer lists each file before it creates it.
    existing_filenames = find_existing_files(directory, filenames)
    listed_filenames = read_generated_filenames(directory)
    has_list = bool(listed_filenames) or (directory / GENERATED_LIST_FILENAME).exists()
    if _is_experiment_directory(directory) and not has_list:
        # A legacy experiment whose report was deleted reserved these names when it was created.
        return
    for filename in existing_filenames:
        if filename not in listed_filenames:
            raise make_overwrite_error(directory, filename)


def validate_report_directory(directory: Path) -> None:
    """Raise `InputError` unless a standalone report may be written to `directory`."""
    if _is_experiment_directory(directory):
        raise InputError(
            f"{directory} contains training runs, whose report this would overwrite. "
            "Choose another output directory."
        )
    for path in (directory, *directory.parents):
        if path.is_file():
            raise InputError(f"Cannot write to the directory {directory}: {path} is a file.")
    if (directory / REPORT_FILENAME).is_file() and REPORT_FILENAME not in read_generated_filenames(directory):
        raise InputError(
            f"{directory} contains a {REPORT_FILENAME} that is not listed in {GENERATED_LIST_FILENAME} as generated "
            "by rnnlab. Move the file or choose another output directory."
        )


def find_existing_files(directory: Path, filenames: Iterable[str]) -> list[str]:
    """Return those of `filenames` that exist in `directory`, including dangling symbolic links."""
    return [filename for filename in filenames if os.path.lexists(directory / filename)]


def make_overwrite_error(directory: Path, filename: str) -> InputError:
    """Build the error for an existing file that must not be overwritten."""
    return InputError(
        f"{directory} contains a {filename} that this command would overwrite. "
        "Move the file or choose another output directory."
    )


def _is_experiment_directory(directory: Path) -> bool:
    return (directory / MANIFEST_FILENAME).exists()


def _is_plain_filename(filename: object) -> bool:
    if not isinstance(filename, str) or filename.lower() == MANIFEST_FILENAME:
        return False
    return PLAIN_FILENAME_PATTERN.fullmatch(filename) is not None


def _delete_file(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot delete the stale report file {path}: {error.strerror}.") from None


@contextlib.contextmanager
def _lock_generated_list(directory: Path) -> Iterator[None]:
    """Serialize `rnnlab report` with a running experiment. A report-only directory has a single writer."""
    if not _is_experiment_directory(directory):
        yield
        return
    try:
        lock = filelock.FileLock(directory / GENERATED_LIST_LOCK_FILENAME).acquire(LIST_LOCK_TIMEOUT_SECONDS)
    except filelock.Timeout:
        raise InputError(
            f"Timed out after {LIST_LOCK_TIMEOUT_SECONDS} s waiting for another process to write the report in "
            f"{directory}. Run the command again."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot write to the directory {directory}: {error.strerror}.") from None
    with lock:
        yield
