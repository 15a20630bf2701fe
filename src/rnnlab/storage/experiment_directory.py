"""The output directory of an experiment: its manifest, its runs and its write lock."""

import contextlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import filelock
import pandas as pd

from rnnlab.storage.checkpoint_file import write_checkpoint
from rnnlab.storage.constants import (
    CHECKPOINT_FILENAME,
    ENCODING_FILENAME,
    LOCK_FILENAME,
    MANIFEST_FILENAME,
    RECORD_FILENAME,
    REPORT_FILENAME,
    RESULTS_FILENAME,
    RUNS_DIRECTORY_NAME,
)
from rnnlab.storage.generated_files import (
    find_existing_files,
    make_overwrite_error,
    write_generated_list,
)
from rnnlab.storage.identity_changes import describe_nearest_changes
from rnnlab.storage.json_documents import JsonObject, format_json, read_json_object
from rnnlab.storage.manifest import GradientReach, Manifest
from rnnlab.storage.run_record import RunRecord, read_record, write_encoding
from rnnlab.training import Run
from rnnlab.training.checkpoint import RunCheckpoint
from rnnlab.utils.errors import InputError
from rnnlab.utils.files import TEMPORARY_SUFFIX, write_atomically, write_csv

# The identity of each requested run or study, by its id.
Origins = Mapping[str, JsonObject]


@dataclass
class _LockedState:
    """The manifest and run records, cached while the write lock is held."""

    manifest: Manifest
    records_by_id: dict[str, RunRecord]
    unknown_manifest_items: JsonObject


class ExperimentDirectory:
    """The directory that `train`, `sweep`, `compare` or `horizon` writes.

    Reading needs no lock. Inside `lock_for_writing`, the manifest and the run records are served from memory.
    """

    def __init__(self, path: Path | str) -> None:
        """Store `path` without creating or reading the directory."""
        self.path = Path(path).expanduser()
        self._locked_state: _LockedState | None = None

    def get_run_directory(self, run_id: str) -> Path:
        """Return the path of a run's directory."""
        return self.path / RUNS_DIRECTORY_NAME / run_id

    def has_checkpoint(self, run_id: str) -> bool:
        """Return whether a run has a saved checkpoint."""
        return (self.get_run_directory(run_id) / CHECKPOINT_FILENAME).exists()

    def read_manifest(self) -> Manifest:
        """Return the manifest, and raise `InputError` if it is missing or corrupt."""
        if self._locked_state is not None:
            return self._locked_state.manifest
        path = self.path / MANIFEST_FILENAME
        if not path.is_file():
            raise InputError(f"{self.path} is not an experiment directory: it has no {MANIFEST_FILENAME}.")
        document = read_json_object(path)
        if document is None:
            raise InputError(f"{path} is corrupt: expected a JSON object. Rerun the command that created it.")
        return Manifest.from_json(document)

    def find_record(self, run_id: str) -> RunRecord | None:
        """Return a run's record, or None if the run has not been saved."""
        if self._locked_state is not None:
            return self._locked_state.records_by_id.get(run_id)
        run_directory = self.get_run_directory(run_id)
        return read_record(run_directory) if (run_directory / RECORD_FILENAME).exists() else None

    def list_records(self) -> list[RunRecord]:
        """Return the records of all saved runs, sorted by run id."""
        records_by_id = (
            self._read_records() if self._locked_state is None else self._locked_state.records_by_id
        )
        return [records_by_id[run_id] for run_id in sorted(records_by_id)]

    @contextlib.contextmanager
    def lock_for_writing(
        self, manifest: Manifest, origins: Origins, reserved_filenames: Collection[str]
    ) -> Iterator[None]:
        """Lock the directory for one command, and write that command's manifest.

        Args:
            manifest: The description of the command.
            origins: The requested runs and studies. Each run with a checkpoint must be or derive from one of them.
            reserved_filenames: The files that the command's report may write.

        Raises:
            InputError: If another process holds the lock, a saved run is not covered by `origins`, or the directory
                is new and contains a file with a reserved name.
        """
        with self._acquire_lock():
            records_by_id = self._read_records()
            previous_manifest = Manifest.from_json(read_json_object(self.path / MANIFEST_FILENAME) or {})
            self._reserve_filenames([REPORT_FILENAME, *reserved_filenames], has_runs=bool(records_by_id))
            self._discard_unrequested_runs(records_by_id, origins)
            self._delete_temporary_files()
            derived_run_ids = [
                record.run_id for record in records_by_id.values() if record.run_id not in origins
            ]
            manifest = replace(manifest, superseded_run_ids=derived_run_ids)
            self._locked_state = _LockedState(manifest, records_by_id, previous_manifest.get_unknown_items())
            try:
                self._write_manifest(manifest)
                yield
            finally:
                self._locked_state = None

    def mark_runs_current(self, run_ids: Collection[str]) -> None:
        """Remove `run_ids` from the manifest's superseded runs, so that summaries include them."""
        manifest = self.read_manifest()
        superseded_run_ids = [run_id for run_id in manifest.superseded_run_ids if run_id not in run_ids]
        if superseded_run_ids != manifest.superseded_run_ids:
            self._write_manifest(replace(manifest, superseded_run_ids=superseded_run_ids))

    def save_gradient_reach(self, gradient_reach: Mapping[str, GradientReach]) -> None:
        """Store the gradient reach of each model in the manifest."""
        self._write_manifest(replace(self.read_manifest(), gradient_reach=dict(gradient_reach)))

    def save_run(self, run: Run, checkpoint: RunCheckpoint, record: RunRecord) -> None:
        """Write a run's files in an order that never pairs a result with another checkpoint's parameters."""
        run_directory = self.get_run_directory(run.id)
        write_encoding(run_directory, run)
        if record.result is None or self.has_checkpoint(run.id):
            self.write_record(run.id, replace(record, result=None))
        write_checkpoint(run_directory, checkpoint)
        if record.result is not None:
            self.write_record(run.id, record)

    def write_record(self, run_id: str, record: RunRecord) -> None:
        """Write a run's record, preserving the unknown keys of the record that it replaces."""
        records_by_id = self._get_locked_state().records_by_id
        document = record.to_json()
        if previous_record := records_by_id.get(run_id):
            document |= previous_record.get_unknown_items()
        write_atomically(self.get_run_directory(run_id) / RECORD_FILENAME, format_json(document))
        records_by_id[run_id] = RunRecord.from_json(document)

    def write_results_table(self, table: pd.DataFrame) -> None:
        """Write `results.csv`. This needs no lock, because the file is derived from the run records."""
        write_csv(self.path / RESULTS_FILENAME, table)

    def _get_locked_state(self) -> _LockedState:
        if self._locked_state is None:
            raise RuntimeError(f"Writing to {self.path} requires lock_for_writing().")
        return self._locked_state

    def _acquire_lock(self) -> filelock.AcquireReturnProxy:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            return filelock.FileLock(self.path / LOCK_FILENAME, timeout=0).acquire()
        except filelock.Timeout:
            raise InputError(
                f"Another process is writing to {self.path}. Wait for it to finish or choose another --out."
            ) from None
        except OSError as error:
            raise InputError(f"Cannot write to the directory {self.path}: {error.strerror}.") from None

    def _read_records(self) -> dict[str, RunRecord]:
        run_directories = [
            path.parent for path in self.path.glob(f"{RUNS_DIRECTORY_NAME}/*/{RECORD_FILENAME}")
        ]
        run_directories.sort(key=lambda run_directory: run_directory.name)
        return {run_directory.name: read_record(run_directory) for run_directory in run_directories}

    def _write_manifest(self, manifest: Manifest) -> None:
        state = self._get_locked_state()
        document = manifest.to_json() | state.unknown_manifest_items
        write_atomically(self.path / MANIFEST_FILENAME, format_json(document))
        state.manifest = manifest

    def _reserve_filenames(self, filenames: Collection[str], has_runs: bool) -> None:
        """Raise `InputError` if the directory is not an experiment yet and contains one of `filenames`.

        In an existing experiment, `write_generated_files` checks only the names that the report does write.
        """
        if has_runs or (self.path / MANIFEST_FILENAME).exists():
            return
        # In a new experiment directory every file is foreign, including those of a standalone report.
        if existing_filenames := find_existing_files(self.path, [RESULTS_FILENAME, *filenames]):
            raise make_overwrite_error(self.path, existing_filenames[0])
        write_generated_list(self.path, [])

    def _discard_unrequested_runs(self, records_by_id: dict[str, RunRecord], origins: Origins) -> None:
        """Delete the records that `origins` do not cover, or raise `InputError` if one has a checkpoint."""
        unrequested_records = {
            run_id: record
            for run_id, record in records_by_id.items()
            if record.run_id not in origins and record.origin_id not in origins
        }
        for run_id, record in unrequested_records.items():
            if self.has_checkpoint(run_id):
                changes = describe_nearest_changes(record.identity, origins.values())
                raise InputError(
                    f"{self.path} contains run {run_id}, which these settings do not include: {changes}. "
                    "Choose another --out, or add that run's settings."
                )
        for run_id in unrequested_records:
            for filename in (ENCODING_FILENAME, RECORD_FILENAME):
                (self.get_run_directory(run_id) / filename).unlink(missing_ok=True)
            del records_by_id[run_id]

    def _delete_temporary_files(self) -> None:
        """Delete the partial files that a killed process left."""
        for pattern in (f".*{TEMPORARY_SUFFIX}", f"{RUNS_DIRECTORY_NAME}/*/.*{TEMPORARY_SUFFIX}"):
            for path in self.path.glob(pattern):
                path.unlink(missing_ok=True)
