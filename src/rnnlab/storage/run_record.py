"""The run record `run.json`, and the data encoding `encoding.json`."""

import functools
import importlib.metadata
import json
import math
import platform
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Literal

from rnnlab.config.custom_code import get_source_path
from rnnlab.config.factory_spec import FactorySpec
from rnnlab.storage.constants import (
    ENCODING_FILENAME,
    FORMAT_KEY,
    FORMAT_VERSION,
    MEASUREMENT_COLUMNS,
    RECORD_FILENAME,
)
from rnnlab.storage.json_documents import JsonObject, StoredObject, normalize_json, read_json_object
from rnnlab.training import Run
from rnnlab.training.checkpoint import RunCheckpoint
from rnnlab.training.result import RunResult, RunStatus
from rnnlab.training.stored_names import RESULT_STATUS, RESULT_VALID_LOSS
from rnnlab.utils.errors import InputError
from rnnlab.utils.files import write_atomically

ComponentKind = Literal["model", "task"]

REQUIRED_RECORD_KEYS = frozenset({"id", "origin", "identity", "settings", "about", "result"})
VERSIONED_PACKAGES = ("rnnlab", "jax", "jaxlib", "optax", "llvmlite")


@dataclass(frozen=True, kw_only=True)
class ComponentRecord(StoredObject):
    """The factory name and options from which a run's model or task can be rebuilt."""

    STORED_KEYS: ClassVar[Mapping[str, str]] = {"name": "name", "options": "options", "is_builtin": "shipped"}

    name: str = ""
    options: JsonObject = field(default_factory=dict)
    is_builtin: bool = False


@dataclass(frozen=True, kw_only=True)
class RunRecord(StoredObject):
    """The contents of `run.json`. `metadata`, `result` and `settings` are keyed by results-table column.

    Attributes:
        origin_id: The id of the requested run, or of the Optuna study, from which this run was derived.
        identity: The values that `run_id` is a digest of.
        metadata: The initialization, parameter count, device, engine, baseline and loss unit.
        versions: The versions of Python and of the numerical libraries.
        seconds: The time spent training and evaluating.
        result: The status and scores, or None until the run finishes.
        settings: Every setting, and every option of the model and the task.
        source_paths: The absolute paths of the user's "model", "task" and "data" files.
    """

    STORED_KEYS: ClassVar[Mapping[str, str]] = {
        "format_version": FORMAT_KEY,
        "run_id": "id",
        "origin_id": "origin",
        "identity": "identity",
        "metadata": "about",
        "versions": "versions",
        "seconds": "seconds",
        "result": "result",
        "settings": "settings",
        "model": "model",
        "task": "task",
        "source_paths": "files",
    }
    OPTIONAL_KEYS: ClassVar[frozenset[str]] = frozenset({"model", "task"})

    format_version: int = FORMAT_VERSION
    run_id: str
    origin_id: str
    identity: JsonObject
    metadata: JsonObject
    versions: dict[str, str] = field(default_factory=dict)
    seconds: float = 0.0
    result: JsonObject | None
    settings: JsonObject = field(default_factory=dict)
    model: ComponentRecord | None = None
    task: ComponentRecord | None = None
    source_paths: dict[str, str] = field(default_factory=dict)

    @classmethod
    def _decode_fields(cls, document: JsonObject) -> dict[str, Any]:
        field_values = super()._decode_fields(document)
        for name in ("model", "task"):
            component = field_values.pop(name, None)
            if isinstance(component, dict):
                field_values[name] = ComponentRecord.from_json(component)
        return field_values

    @property
    def status(self) -> RunStatus | None:
        """The stored status, or None until the run finishes."""
        return RunStatus(self.result[RESULT_STATUS]) if self.result else None

    @property
    def validation_loss(self) -> float | None:
        """The validation loss of the best parameters, or None if the run has no such result."""
        return self.result.get(RESULT_VALID_LOSS) if self.result else None

    def parse_result(self) -> RunResult | None:
        """Return `result` in its typed form, or None until the run finishes."""
        return RunResult.from_dict(self.result) if self.result else None

    def get_component(self, kind: ComponentKind) -> ComponentRecord:
        """Return the record of the model or of the task, and raise `InputError` if it is absent."""
        component = self.model if kind == "model" else self.task
        if component is None:
            raise InputError(
                f"The {RECORD_FILENAME} of run {self.run_id} is corrupt: it has no {kind!r} key."
            )
        return component


def create_record(run: Run, checkpoint: RunCheckpoint, origin_id: str) -> RunRecord:
    """Build the record of `run` at `checkpoint`, with its values normalized by a JSON round trip."""
    result = None
    if checkpoint.result is not None:
        stored_result = checkpoint.result.to_dict()
        result = normalize_json({name: _replace_nonfinite(value) for name, value in stored_result.items()})
    metadata: JsonObject = {"initialisation": run.initialisation}
    if checkpoint.metadata is not None:
        metadata |= checkpoint.metadata.to_dict()
    record = RunRecord(
        run_id=run.id,
        origin_id=origin_id,
        identity=run.identity,
        metadata=normalize_json(metadata),
        versions=_get_package_versions(),
        seconds=checkpoint.seconds,
        result=result,
    )
    return refresh_record(record, run)


def refresh_record(record: RunRecord, run: Run) -> RunRecord:
    """Update the fields that can change while the run id stays the same: labels, paths, `steps`, baseline."""
    task_metadata = {
        "baseline_loss": _replace_nonfinite(float(run.task.baseline)),
        "baseline": run.task.baseline_name,
        "unit": run.task.head.unit,
        "bits_per": run.task.bits,
    }
    return replace(
        record,
        metadata=record.metadata | normalize_json(task_metadata),
        settings=normalize_json(_build_setting_columns(run)),
        model=_refresh_component(record.model, run.model_spec),
        task=_refresh_component(record.task, run.task_spec),
        source_paths=_find_source_paths(run),
    )


def read_record(run_directory: Path) -> RunRecord:
    """Read `run.json`, and raise `InputError` if it is missing or corrupt."""
    path = run_directory / RECORD_FILENAME
    document = read_json_object(path)
    if document is None or not document.keys() >= REQUIRED_RECORD_KEYS:
        raise make_corrupt_file_error(path)
    return RunRecord.from_json(document)


def read_encoding(run_directory: Path) -> JsonObject | None:
    """Read `encoding.json`, or return None if the run's task has no data encoding."""
    path = run_directory / ENCODING_FILENAME
    if not path.exists():
        return None
    encoding = read_json_object(path)
    if encoding is None:
        raise make_corrupt_file_error(path)
    return encoding


def write_encoding(run_directory: Path, run: Run) -> None:
    """Write `encoding.json` if the run's task has a data encoding and the file does not exist yet."""
    path = run_directory / ENCODING_FILENAME
    if run.task.encoding and not path.exists():
        write_atomically(path, json.dumps(run.task.encoding))


def make_corrupt_file_error(path: Path) -> InputError:
    """Build the error for an unreadable file in a run directory."""
    return InputError(
        f"{path} is corrupt or missing. Delete the directory {path.parent} to retrain that run."
    )


@functools.cache
def _get_package_versions() -> dict[str, str]:
    package_versions = {name: importlib.metadata.version(name) for name in VERSIONED_PACKAGES}
    return {"python": platform.python_version(), **package_versions}


def _replace_nonfinite(value: object) -> object:
    """Replace NaN and infinity, which JSON cannot represent, with None."""
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def _refresh_component(component: ComponentRecord | None, spec: FactorySpec) -> ComponentRecord:
    options = normalize_json(dict(spec.options))
    return replace(
        component or ComponentRecord(), name=spec.name, options=options, is_builtin=spec.is_builtin
    )


def _build_setting_columns(run: Run) -> JsonObject:
    """Collect every option and setting. An option with an ambiguous name gets a prefix, as in `task_unit`."""
    setting_columns = run.config_columns | run.labels.to_columns()
    setting_columns["max_steps"] = setting_columns.pop("steps")
    reserved_names = {*setting_columns, *MEASUREMENT_COLUMNS}

    option_columns = {}
    for kind, spec, other_spec in (
        ("task", run.task_spec, run.model_spec),
        ("model", run.model_spec, run.task_spec),
    ):
        for name, value in spec.option_items:
            if kind == "task" and name == "length":  # Already among the labels.
                continue
            is_ambiguous = name in reserved_names or name in other_spec.options
            column = f"{kind}_{name}" if is_ambiguous else name
            is_scalar = isinstance(value, bool | int | float | str | None)
            option_columns[column] = value if is_scalar else str(value)
    return option_columns | setting_columns


def _find_source_paths(run: Run) -> dict[str, str]:
    paths = {"model": get_source_path(run.model_spec.name), "task": get_source_path(run.task_spec.name)}
    if run.labels.data:
        data_path = Path(run.labels.data).expanduser()
        if data_path.is_file():
            paths["data"] = data_path
    return {kind: str(path.resolve()) for kind, path in paths.items() if path}
