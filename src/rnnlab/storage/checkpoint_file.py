"""The checkpoint file `checkpoint.npz`: named arrays in groups, with no pickled objects."""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rnnlab.storage.constants import (
    BEST_PARAMS_PREFIX,
    CHECKPOINT_FILENAME,
    HISTORY_PREFIX,
    LAGS_KEY,
    PREVIOUS_BEST_PARAMS_PREFIX,
    SECONDS_KEY,
    STATE_PREFIX,
)
from rnnlab.storage.run_record import make_corrupt_file_error
from rnnlab.training.checkpoint import NamedArrays, RunCheckpoint
from rnnlab.training.history import History
from rnnlab.training.stored_names import HISTORY_FLOW
from rnnlab.utils.files import write_atomically

# Depending on where an archive is corrupt, numpy.load raises any of these.
ARCHIVE_ERRORS = (OSError, ValueError, EOFError, NotImplementedError, TypeError, zipfile.BadZipFile)


def write_checkpoint(run_directory: Path, checkpoint: RunCheckpoint) -> None:
    """Write the arrays of `checkpoint` atomically. Its result and metadata belong to the run record."""
    groups = {
        STATE_PREFIX: checkpoint.state,
        BEST_PARAMS_PREFIX: checkpoint.best_params,
        PREVIOUS_BEST_PARAMS_PREFIX: checkpoint.previous_best_params,
        HISTORY_PREFIX: checkpoint.history.to_arrays(),
    }
    arrays: dict[str, Any] = {LAGS_KEY: checkpoint.lags, SECONDS_KEY: checkpoint.seconds}
    for prefix, group in groups.items():
        for name, array in group.items():
            arrays[prefix + name] = array
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    write_atomically(run_directory / CHECKPOINT_FILENAME, buffer.getvalue())


def read_checkpoint(run_directory: Path) -> RunCheckpoint:
    """Read a run's checkpoint, or return an empty one if the run has not been saved."""
    path = run_directory / CHECKPOINT_FILENAME
    if not path.exists():
        return RunCheckpoint()
    # The empty prefix selects every array.
    (arrays,) = read_array_groups(run_directory, "")
    state = _select_group(arrays, STATE_PREFIX)
    if not state or LAGS_KEY not in arrays or SECONDS_KEY not in arrays:
        raise make_corrupt_file_error(path)
    history = _decode_history(_select_group(arrays, HISTORY_PREFIX), path)
    return RunCheckpoint(
        state=state,
        best_params=_select_group(arrays, BEST_PARAMS_PREFIX),
        previous_best_params=_select_group(arrays, PREVIOUS_BEST_PARAMS_PREFIX),
        history=history,
        lags=arrays[LAGS_KEY],
        seconds=float(arrays[SECONDS_KEY]),
    )


def read_best_params(run_directory: Path) -> NamedArrays:
    """Read the parameters with the best validation score, keyed by pytree path."""
    (best_params,) = read_array_groups(run_directory, BEST_PARAMS_PREFIX)
    return best_params


def read_history(run_directory: Path) -> NamedArrays:
    """Read the arrays with one row per evaluation. If they include `flow`, `lags` labels its columns."""
    history, lags_group = read_array_groups(run_directory, HISTORY_PREFIX, LAGS_KEY)
    if HISTORY_FLOW in history:
        # The prefix is the whole name of this array, so its remaining name is empty.
        history[LAGS_KEY] = lags_group[""]
    return history


def read_evaluations(run_directory: Path) -> History:
    """Read the history in its typed form, without loading any parameters."""
    return _decode_history(read_history(run_directory), run_directory / CHECKPOINT_FILENAME)


def read_array_groups(run_directory: Path, *prefixes: str) -> list[NamedArrays]:
    """Read, for each prefix, the arrays whose names start with it, keyed by the rest of the name."""
    path = run_directory / CHECKPOINT_FILENAME
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            return [_select_group(archive, prefix) for prefix in prefixes]
    except ARCHIVE_ERRORS:
        raise make_corrupt_file_error(path) from None


def _decode_history(arrays: NamedArrays, path: Path) -> History:
    try:
        return History.from_arrays(arrays)
    except (KeyError, IndexError):
        raise make_corrupt_file_error(path) from None


def _select_group(arrays: Mapping[str, np.ndarray], prefix: str) -> NamedArrays:
    # Iterating over names instead of items keeps an archive from loading the arrays of other groups.
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}
