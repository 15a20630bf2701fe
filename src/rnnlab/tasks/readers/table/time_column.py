"""Detection and validation of the time column, which is used only to order the rows."""

import enum
import re

import numpy as np

from rnnlab.tasks.readers.table.cell_syntax import contains_digit, is_missing, is_number
from rnnlab.tasks.readers.table.layout import Table
from rnnlab.tasks.readers.table.time_parsing import (
    DateOrder,
    is_date,
    iterate_date_interpretations,
    parse_numeric_times,
    parse_times_of_day,
    parse_timestamps,
    subsample_cells,
)
from rnnlab.utils.errors import InputError

TIME_NAME_PATTERN = re.compile(
    r"(date|time|datetime|timestamp|year|t|step|period|index)( ?[(\[].*)?", re.IGNORECASE
)
TIME_OF_DAY_NAME_PATTERN = re.compile(r"\b(hour|hr|minute|second|time)s?\b", re.IGNORECASE)
MAX_DUPLICATE_FRACTION = 0.1  # Tolerates the hour that repeats at the end of daylight saving time.


class SortOrder(enum.Enum):
    """The order of a sequence of times. Equal neighbors are allowed in both directions."""

    ASCENDING = enum.auto()
    DESCENDING = enum.auto()
    UNSORTED = enum.auto()


def find_time_column(table: Table, target_index: int | None) -> int | None:
    """Return the index of the first date column, else of the first numeric time column, else None."""
    numeric_indices = []
    for index in range(table.column_count):
        if index == target_index:
            continue
        cells = subsample_cells([cell for cell in table.get_cells(index) if contains_digit(cell)])
        if 2 * sum(map(is_number, cells)) > len(cells):
            numeric_indices.append(index)
        elif cells and is_date(cells[0]):
            return index
    if target_index is None and len(numeric_indices) == 1:
        return None  # The only numeric column is the target.
    return next((index for index in numeric_indices if _is_numeric_time_column(table, index)), None)


def sort_rows_by_time(table: Table, time_index: int, date_order: DateOrder | None) -> np.ndarray:
    """Return the row indices, oldest first. Unparsable times, as in another language, keep the file order."""
    cells = _forward_fill_times(table, time_index)
    file_order = np.arange(table.row_count)
    interpretations = _parse_time_column(table, time_index, cells, date_order)
    if not interpretations:
        return file_order[::-1] if _is_descending_in_mixed_formats(cells) else file_order

    sort_orders = set(map(_detect_sort_order, interpretations)) - {SortOrder.UNSORTED}
    if len(sort_orders) == 1 or np.isnan(interpretations[0]).any():
        return file_order[::-1] if sort_orders == {SortOrder.DESCENDING} else file_order

    row_order = np.argsort(interpretations[0], kind="stable")
    for times in interpretations[1:]:
        order_mismatch_mask = np.argsort(times, kind="stable") != row_order
        if order_mismatch_mask.any():
            raise table.make_cell_error(
                time_index,
                row_order[order_mismatch_mask.argmax()],
                "is ambiguous: the day or the month may come first. Set series:dates=dmy or series:dates=mdy.",
            )
    if _has_too_many_duplicates(len(np.unique(interpretations[0])), table.row_count):
        raise InputError(
            f"In {table.source_name}, the times in {table.column_names[time_index]!r} repeat and are unsorted, "
            "which suggests several stacked series. Use one row per time and one column per series."
        )
    return row_order


def validate_single_series(table: Table, time_index: int) -> None:
    """Reject repeated dates without a time-of-day column, which usually indicate several stacked series."""
    cells = [cell for cell in table.get_cells(time_index) if cell]
    if is_number(cells[0]) or not _has_too_many_duplicates(len(set(cells)), len(cells)):
        return
    other_names = [name for index, name in enumerate(table.column_names) if index != time_index]
    if any(map(TIME_OF_DAY_NAME_PATTERN.search, other_names)):
        return
    if _read_adjacent_times_of_day(table, time_index) is not None:
        return
    name = table.column_names[time_index]
    raise InputError(
        f"In {table.source_name}, the times in {name!r} repeat, which suggests several series stacked in one "
        f"column. Use one row per time and one column per series. If it is one series, set series:time={name}."
    )


def _has_too_many_duplicates(distinct_count: int, total_count: int) -> bool:
    return distinct_count < (1 - MAX_DUPLICATE_FRACTION) * total_count


def _detect_sort_order(times: np.ndarray) -> SortOrder:
    differences = np.diff(times)
    if (differences >= 0).all():
        return SortOrder.ASCENDING
    if (differences <= 0).all():
        return SortOrder.DESCENDING
    return SortOrder.UNSORTED


def _is_numeric_time_column(table: Table, index: int) -> bool:
    """Return whether a column is a leading row counter, or matches `TIME_NAME_PATTERN` and is sorted or unique."""
    cells = [cell for cell in table.get_cells(index) if is_number(cell[:1]) or cell[:1] == "-"]
    times = parse_numeric_times(cells)
    if index == 0 and _is_row_counter(times):
        return True
    if not TIME_NAME_PATTERN.fullmatch(table.column_names[index]):
        return False
    are_unique_integers = len(np.unique(times)) == len(times) and bool((times % 1 == 0).all())
    return are_unique_integers or _detect_sort_order(times) is not SortOrder.UNSORTED


def _is_row_counter(values: np.ndarray) -> bool:
    return len(values) > 2 and values[0] % 1 == 0 and set(np.diff(values)) in ({1}, {-1})


def _forward_fill_times(table: Table, time_index: int) -> list[str]:
    """Return the time cells, with each missing one copied from the row above, as under a merged cell."""
    cells = table.get_cells(time_index)
    for row_index, cell in enumerate(cells):
        if contains_digit(cell):
            continue
        if not is_missing(cell):
            raise table.make_cell_error(
                time_index, row_index, "is not a date, a time or a number. Remove that row."
            )
        cells[row_index] = cells[row_index - 1]  # After trimming, the first row always has a time.
    return cells


def _parse_time_column(
    table: Table, time_index: int, cells: list[str], date_order: DateOrder | None
) -> list[np.ndarray]:
    """Return the times under each format that parses all `cells`, including any adjacent time of day."""
    if is_number(cells[0]):
        return [parse_numeric_times(cells)]
    interpretations = list(iterate_date_interpretations(cells, date_order))
    times_of_day = _read_adjacent_times_of_day(table, time_index)
    if times_of_day is None:
        return interpretations
    return [times + times_of_day for times in interpretations]


def _is_descending_in_mixed_formats(cells: list[str]) -> bool:
    """Return whether a sample of `cells` descends when each cell's format is inferred separately."""
    sample = subsample_cells(cells)
    interpretations = [parse_timestamps(sample, "mixed", day_first) for day_first in (False, True)]
    return SortOrder.DESCENDING in map(_detect_sort_order, interpretations)


def _read_adjacent_times_of_day(table: Table, time_index: int) -> np.ndarray | None:
    """Return the column after the dates as seconds since midnight, or None if it is not a time of day."""
    if time_index + 1 == table.column_count:
        return None
    return parse_times_of_day(table.get_cells(time_index + 1))
