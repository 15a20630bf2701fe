"""Reader of named arrays from an .npz file, a mapping or a tuple."""

import math
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rnnlab.tasks.readers import files
from rnnlab.utils.errors import InputError

MAX_UNCOMPRESSED_BYTES = 1000 * files.MEGABYTE
SUPPORTED_DTYPE_KINDS = "biufU"  # Booleans, integers, floats and strings.


@dataclass(frozen=True)
class ArrayCollection:
    """User-supplied arrays by name.

    Attributes:
        source_name: The name of the data in error messages.
        values: The unconverted values by name. In-memory values may be nested or ragged lists.
    """

    source_name: str
    values: Mapping[str, Any]

    def __contains__(self, name: str) -> bool:
        """Return whether an array called `name` was supplied."""
        return name in self.values

    def get_array(self, name: str) -> np.ndarray:
        """Return the value called `name` as a rectangular array."""
        return convert_to_array(self.values[name], name, self.source_name)


def read_arrays(
    data: object, task_name: str, required_names: Sequence[str] = (), optional_names: Sequence[str] = ()
) -> ArrayCollection:
    """Read the arrays in `required_names` and `optional_names` from `data`, ignoring all others.

    Args:
        data: A path, a mapping, or a tuple in the order of `required_names` followed by `optional_names`.
            An entry that is None counts as absent.
        task_name: The task that reads the data.
        required_names: The names whose absence raises `InputError`.
        optional_names: The other names to read.
    """
    names = [*required_names, *optional_names]
    source_name = files.IN_MEMORY_SOURCE_NAME
    values: Mapping[str, Any]
    if isinstance(data, str | Path):
        path = files.resolve_data_file(data, task_name, MAX_UNCOMPRESSED_BYTES)
        source_name = str(path)
        values, available_names = _read_archive(path, task_name, names)
    elif isinstance(data, tuple) and len(data) <= len(names):
        values = dict(zip(names, data, strict=False))
        available_names = list(values)
    elif isinstance(data, Mapping):
        values = data
        available_names = [str(key) for key in data]
    else:
        raise InputError(
            f"data must be an .npz file, a dict or a tuple ({', '.join(names)}), got {type(data).__name__}."
        )

    for name in required_names:
        if values.get(name) is None:
            keywords = ", ".join(f"{required_name}=…" for required_name in required_names)
            raise InputError(
                f"{source_name} has no array {name!r}; it contains {', '.join(available_names) or 'no arrays'}. "
                f"Save it with np.savez(file, {keywords})."
            )
    return ArrayCollection(
        source_name, {name: values[name] for name in names if values.get(name) is not None}
    )


def convert_to_array(value: object, name: str, source_name: str) -> np.ndarray:
    """Convert `value` to an array of real numbers, booleans or strings, or raise `InputError`."""
    try:
        array = np.asarray(value)
        if array.dtype == object:
            array = np.array(array.tolist())
        if array.dtype.kind == "S":
            array = array.astype(str)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"In {source_name}, the elements of {name} differ in shape or type: {error}"
        ) from error
    if array.dtype.kind not in SUPPORTED_DTYPE_KINDS:
        raise InputError(f"In {source_name}, {name} must contain real numbers or strings, got {array.dtype}.")
    return array


def _read_archive(
    path: Path, task_name: str, names: Sequence[str]
) -> tuple[dict[str, np.ndarray], list[str]]:
    """Return the arrays of `names` that the archive contains, and the names of all its members."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
            requested_members = {name: members[name] for name in names if name in members}
            byte_count = sum(member.file_size for member in requested_members.values())
            files.validate_size(f"Uncompressed, {path}", byte_count, MAX_UNCOMPRESSED_BYTES, task_name)
            arrays = {name: _read_member(archive, member, path) for name, member in requested_members.items()}
    except InputError:  # A subclass of ValueError, which must not be reported as corruption.
        raise
    except OSError as error:
        raise files.make_read_error(path, error) from error
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, RuntimeError) as error:
        raise InputError(f"{path} is not a valid .npz file ({error}). Save it with np.savez.") from error
    return arrays, list(members)


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, path: Path) -> np.ndarray:
    """Read one .npy member after validating its header."""
    with archive.open(member) as file:
        if np.lib.format.read_magic(file) == (1, 0):
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        else:
            shape, _, dtype = np.lib.format.read_array_header_2_0(file)
        if dtype.hasobject:
            raise InputError(
                f"In {path}, {member.filename} contains pickled objects, which are not loaded. "
                "Pad ragged sequences to one array, and save their lengths as `lengths`."
            )
        # NumPy would allocate the declared size before it detects the truncation.
        if math.prod(shape) * dtype.itemsize > member.file_size:
            raise ValueError(f"{member.filename} is shorter than its shape {shape} requires")
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)
