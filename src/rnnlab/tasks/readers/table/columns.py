"""Selection of a table's target, covariate and time columns, and of the rows that contain data."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rnnlab.tasks.readers import files
from rnnlab.tasks.readers.table.cell_syntax import DecimalMark, is_missing, is_number
from rnnlab.tasks.readers.table.layout import Table, parse_table
from rnnlab.tasks.readers.table.number_parsing import is_numeric_column, parse_numeric_columns
from rnnlab.tasks.readers.table.time_column import find_time_column, sort_rows_by_time, validate_single_series
from rnnlab.tasks.readers.table.time_parsing import DATE_LIKE_PATTERN, DateOrder
from rnnlab.utils.errors import InputError

MAX_FILE_BYTES = 100 * files.MEGABYTE
WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".ods")


@dataclass(frozen=True)
class ReadOptions:
    """Explicit time column, decimal mark and date order of a table. A field that is None is inferred."""

    time_column: str | None = None
    decimal_mark: DecimalMark | None = None
    date_order: DateOrder | None = None


DEFAULT_READ_OPTIONS = ReadOptions()


class NumericColumns(NamedTuple):
    """The numeric columns of a table, with the target first and the rows in time order.

    Attributes:
        source_name: The name of the data in error messages.
        names: The column names.
        values: `[rows, columns]`, NaN where a cell is missing.
        time_column: The name of the column that orders the rows, if there is one.
        time_labels: The cells of the time column; empty if there is none.
        ignored_names: The names of all other columns.
    """

    source_name: str
    names: list[str]
    values: np.ndarray
    time_column: str | None
    time_labels: list[str]
    ignored_names: list[str]


def read_columns(
    data: object,
    target: str | None,
    covariates: Sequence[str] | None = None,
    options: ReadOptions = DEFAULT_READ_OPTIONS,
) -> NumericColumns:
    """Read the target and covariate columns, from the target's first value to its last.

    Args:
        data: A path, a DataFrame, a mapping of columns, or an array `[rows]` or `[rows, columns]`.
        target: The name of the target column. None selects the only numeric column.
        covariates: The names of the other columns to read. None selects all numeric columns.
        options: Overrides of the inferred time column, decimal mark and date order.
    """
    decimal_mark = options.decimal_mark
    if isinstance(data, str | Path):
        table = _read_table_file(data, target)
    else:
        table = parse_table(files.IN_MEMORY_SOURCE_NAME, _convert_to_csv(data), target)
        decimal_mark = "point"

    target_index = None if target is None else table.find_column(target, "target column")
    if options.time_column is None:
        time_index = find_time_column(table, target_index)
    else:
        time_index = table.find_column(options.time_column, "time column")
    if covariates is None:
        numeric_indices = _find_numeric_columns(table, time_index)
    else:
        numeric_indices = [table.find_column(name, "column") for name in covariates]
    if target_index is None:
        target_index = _infer_target_column(table, numeric_indices)
    selected_indices = [target_index, *(index for index in numeric_indices if index != target_index)]

    table = _trim_non_data_rows(table, target_index, time_index)
    if options.time_column is None and time_index is not None:
        validate_single_series(table, time_index)
    values = parse_numeric_columns(table, selected_indices, decimal_mark)

    if time_index is None:
        row_order = np.arange(len(values))
    else:
        row_order = sort_rows_by_time(table, time_index, options.date_order)
    observed_row_indices = np.flatnonzero(np.isfinite(values[row_order, 0]))
    row_order = row_order[observed_row_indices[0] : observed_row_indices[-1] + 1]

    time_column = None
    time_labels = []
    if time_index is not None:
        time_column = table.column_names[time_index]
        time_labels = np.array(table.get_cells(time_index), object)[row_order].tolist()
    used_indices = {*selected_indices, time_index}
    return NumericColumns(
        source_name=table.source_name,
        names=[table.column_names[index] for index in selected_indices],
        values=values[row_order],
        time_column=time_column,
        time_labels=time_labels,
        ignored_names=[name for index, name in enumerate(table.column_names) if index not in used_indices],
    )


def _read_table_file(data: str | Path, target: str | None) -> Table:
    path = files.resolve_data_file(data, "series", MAX_FILE_BYTES)
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        raise InputError(f"{path} is a spreadsheet workbook. Export the sheet as CSV (UTF-8).")
    return parse_table(str(path), files.read_text(path), target)


def _convert_to_csv(data: object) -> str:
    """Serialize in-memory data as CSV, so that it passes through the same parser as a file."""
    import pandas as pd

    try:
        frame = pd.DataFrame(data if hasattr(data, "keys") else np.asarray(data))
    except (ValueError, TypeError) as error:
        raise InputError(
            f"data must be a path, a table, or an array of shape [time] or [time, columns]: {error}."
        ) from error
    frame = frame.rename(columns=lambda name: name if isinstance(name, str) else f"column{name + 1}")
    return frame.to_csv(index=isinstance(frame.index, pd.DatetimeIndex), index_label="time")


def _find_numeric_columns(table: Table, time_index: int | None) -> list[int]:
    candidates = [index for index in range(table.column_count) if index != time_index]
    return [index for index in candidates if is_numeric_column(table.get_cells(index))]


def _infer_target_column(table: Table, numeric_indices: list[int]) -> int:
    if not numeric_indices:
        raise InputError(
            f"{table.source_name} has no numeric column; its columns are {table.column_names!r:.200}."
        )
    if len(numeric_indices) > 1:
        names = ", ".join(table.column_names[index] for index in numeric_indices)
        raise InputError(
            f"{table.source_name} has several numeric columns, so --target is required. Choose from: {names}."
        )
    return numeric_indices[0]


def _trim_non_data_rows(table: Table, target_index: int, time_index: int | None) -> Table:
    """Remove the leading and trailing rows that are not data, such as units, totals and footnotes."""
    target_cells = table.get_cells(target_index)
    time_cells = None if time_index is None else table.get_cells(time_index)

    def has_target_value(row_index: int) -> bool:
        # A malformed number counts as a value, so that it is reported instead of trimmed.
        cell = target_cells[row_index]
        if time_cells is None:
            return is_number(cell) or cell[:1].isdigit()
        if is_missing(cell):
            return False
        return is_number(time_cells[row_index]) or bool(DATE_LIKE_PATTERN.search(time_cells[row_index]))

    row_indices = range(table.row_count)
    reference_row_index = next(filter(has_target_value, row_indices), None)
    if reference_row_index is None:
        raise _make_empty_target_error(table, target_index, time_index)

    def is_data_row(row_index: int) -> bool:
        if has_target_value(row_index):
            return True
        if time_cells is None:
            return False
        return _get_cell_format(time_cells[row_index]) == _get_cell_format(time_cells[reference_row_index])

    first_row_index = next(filter(is_data_row, row_indices))
    last_row_index = next(filter(is_data_row, reversed(row_indices)))
    return table.slice_rows(first_row_index, last_row_index + 1)


def _make_empty_target_error(table: Table, target_index: int, time_index: int | None) -> InputError:
    cells = table.get_cells(target_index)
    location = f"The column {table.column_names[target_index]!r} of {table.source_name}"
    if time_index is not None and any(map(is_number, cells)):
        time_column = table.column_names[time_index]
        return InputError(f"{location} has no number in any row where {time_column!r} is a date or a number.")
    first_cell = next(filter(None, cells), "")
    return InputError(f"{location} contains no numbers; its first value is {first_cell!r:.40}.")


def _get_cell_format(cell: str) -> str:
    """Replace each run of letters with "a" and each run of digits with "9": "30 Jan" gives "9 a"."""
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", cell))
