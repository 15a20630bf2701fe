"""Atomic file writes, and CSV output that is safe from spreadsheet formula injection."""

import contextlib
import os
import uuid
from pathlib import Path
from typing import TYPE_CHECKING

from rnnlab.utils.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

StrPath = str | os.PathLike[str]
TEMPORARY_SUFFIX = ".partial"
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
_NUMERIC_DTYPE_KINDS = "biuf"


def write_atomically(path: Path, content: bytes | str) -> None:
    """Write `content` to `path` so that a crash leaves either the previous file or the complete new one."""
    content_bytes = content.encode() if isinstance(content, str) else content
    temporary_path = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{TEMPORARY_SUFFIX}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with temporary_path.open("wb") as file:
            file.write(content_bytes)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Previously saved files are intact."
        ) from None
    finally:
        with contextlib.suppress(OSError):
            temporary_path.unlink()


def format_csv(table: "pd.DataFrame") -> str:
    """Serialize `table` without its index, escaping formulas in the header and in non-numeric columns."""
    table = table.rename(columns=escape_formula)
    for column_index, dtype in enumerate(table.dtypes):
        if dtype.kind not in _NUMERIC_DTYPE_KINDS:
            table.isetitem(column_index, table.iloc[:, column_index].map(escape_formula))
    return table.to_csv(index=False, lineterminator="\n")


def write_csv(path: Path, table: "pd.DataFrame") -> None:
    """Write `format_csv(table)` to `path` atomically."""
    write_atomically(path, format_csv(table))


def escape_formula(value: object) -> object:
    """Prefix an apostrophe if `value` is a string that a spreadsheet would evaluate as a formula."""
    if isinstance(value, str) and value.startswith(_FORMULA_PREFIXES):
        return f"'{value}"
    return value
