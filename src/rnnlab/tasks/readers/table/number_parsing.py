"""Parsing of numeric columns with a decimal point or comma, digit grouping, currency and percent signs.

The patterns are matched against templates instead of cells. A template is a cell with each nonzero digit
replaced by 9 (3.07 gives 9.09), so even a long column has few distinct templates.
"""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from rnnlab.tasks.readers.table.cell_syntax import (
    CELL_SEPARATOR,
    CURRENCY_SYMBOLS,
    DECIMAL_POINTS,
    GROUP_SEPARATORS,
    NUMBER_PATTERNS,
    UNICODE_MINUS_SIGNS,
    DecimalMark,
    is_missing,
    is_number,
)
from rnnlab.tasks.readers.table.layout import Table

MAX_MAGNITUDE = 1e100
TEMPLATE_TRANSLATION = str.maketrans("12345678", "9" * 8)

# Translation tables that reduce a valid cell to the syntax of `float`.
_DELETED_CHARACTERS = dict.fromkeys(CURRENCY_SYMBOLS + GROUP_SEPARATORS + "%)")
_COMMON_REPLACEMENTS = _DELETED_CHARACTERS | dict.fromkeys(UNICODE_MINUS_SIGNS + "(", "-")
FLOAT_TRANSLATIONS = {
    "point": str.maketrans(_COMMON_REPLACEMENTS | {",": None} | dict.fromkeys(DECIMAL_POINTS, ".")),
    "comma": str.maketrans(_COMMON_REPLACEMENTS | {".": None, ",": "."}),
}

# The decimal mark of 1,234 or 1.234 when no other cell determines it, by (delimiter, punctuation character).
DEFAULT_DECIMAL_MARKS: dict[tuple[str, str], DecimalMark] = {
    (",", "."): "point",
    (",", ","): "point",
    (";", ","): "comma",
    ("\t", "."): "point",
    ("|", "."): "point",
}


class ColumnFormat(NamedTuple):
    """The number format of one column.

    Attributes:
        decimal_marks: The decimal marks with which every cell parses.
        punctuation: The character "." or "," that occurs in the column, or None.
    """

    decimal_marks: list[DecimalMark]
    punctuation: str | None


def is_numeric_column(cells: list[str]) -> bool:
    """Return whether more than half of the non-missing `cells` are numbers."""
    value_count = 0
    number_count = 0
    for template, count in Counter(_convert_to_templates(cells)).items():
        if is_missing(template):
            continue
        value_count += count
        if is_number(template):
            number_count += count
    return 2 * number_count > value_count


def parse_numeric_columns(
    table: Table, column_indices: list[int], decimal_mark: DecimalMark | None
) -> np.ndarray:
    """Parse columns into an array `[rows, columns]` with NaN for missing cells.

    If `decimal_mark` is None, it is inferred for each column.
    """
    candidates = list(NUMBER_PATTERNS) if decimal_mark is None else [decimal_mark]
    formats = [_detect_format(table, index, candidates) for index in column_indices]
    unambiguous_marks = {marks[0] for marks, _ in formats if len(marks) == 1}

    values = np.empty((table.row_count, len(column_indices)))
    for position, column_index in enumerate(column_indices):
        column_mark = _select_decimal_mark(table, column_index, formats[position], unambiguous_marks)
        values[:, position] = _parse_cells(table.get_cells(column_index), column_mark)
        is_too_large = np.abs(values[:, position]) > MAX_MAGNITUDE
        if is_too_large.any():
            reason = f"is too large: the maximum magnitude is {MAX_MAGNITUDE:g}."
            raise table.make_cell_error(column_index, int(is_too_large.argmax()), reason)
    return values


def _convert_to_templates(cells: list[str]) -> list[str]:
    return CELL_SEPARATOR.join(cells).translate(TEMPLATE_TRANSLATION).split(CELL_SEPARATOR)


def _detect_format(table: Table, column_index: int, candidates: list[DecimalMark]) -> ColumnFormat:
    """Return the format of column `column_index`, with the decimal marks in `candidates` that parse all cells.

    Raises `InputError` at the first cell that no remaining decimal mark parses.
    """
    templates = _convert_to_templates(table.get_cells(column_index))
    distinct_templates = [template for template in dict.fromkeys(templates) if not is_missing(template)]
    for template in distinct_templates:
        matching_marks = [mark for mark in candidates if NUMBER_PATTERNS[mark].fullmatch(template)]
        if not matching_marks:
            expected_format = (
                f"a number with a decimal {candidates[0]}" if is_number(template) else "a number"
            )
            reason = f"is not {expected_format}. Correct it, or leave the cell empty."
            raise table.make_cell_error(column_index, templates.index(template), reason)
        candidates = matching_marks
    for punctuation in ".,":
        if any(punctuation in template for template in distinct_templates):
            return ColumnFormat(candidates, punctuation)
    return ColumnFormat(candidates, None)


def _select_decimal_mark(
    table: Table, column_index: int, column_format: ColumnFormat, unambiguous_marks: set[DecimalMark]
) -> DecimalMark:
    """Select the decimal mark from `column_format`, else `unambiguous_marks`, else `table.delimiter`."""
    decimal_marks, punctuation = column_format
    if len(decimal_marks) == 1 or punctuation is None:
        return decimal_marks[0]
    if len(unambiguous_marks) == 1:
        return next(iter(unambiguous_marks))
    if (table.delimiter, punctuation) in DEFAULT_DECIMAL_MARKS:
        return DEFAULT_DECIMAL_MARKS[table.delimiter, punctuation]
    cells = table.get_cells(column_index)
    row_index = next(index for index, cell in enumerate(cells) if punctuation in cell and is_number(cell))
    raise table.make_cell_error(
        column_index,
        row_index,
        f"is ambiguous: {punctuation!r} may be a decimal mark or a thousands separator. "
        "Set series:decimal=point or series:decimal=comma.",
    )


def _parse_cells(cells: list[str], decimal_mark: DecimalMark) -> np.ndarray:
    """Convert validated cells to floats, translating the whole column as one string for speed."""
    # Skipping the cells that end in a digit avoids most pattern matches.
    possible_markers = {cell for cell in cells if not cell[-1:].isdigit() or "#" in cell}
    missing_markers = set(filter(is_missing, possible_markers))
    text = CELL_SEPARATOR.join("nan" if cell in missing_markers else cell for cell in cells)
    text = text.translate(FLOAT_TRANSLATIONS[decimal_mark])
    if f"-{CELL_SEPARATOR}" in text + CELL_SEPARATOR:  # Accounting notation puts the minus sign last.
        text = re.sub(f"([^{CELL_SEPARATOR}]*)-(?={CELL_SEPARATOR}|$)", r"-\1", text)
    return np.fromiter(map(float, text.split(CELL_SEPARATOR)), float)
