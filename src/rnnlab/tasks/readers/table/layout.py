"""Detection of a table's delimiter, header and body in the text of a file."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

import numpy as np

from rnnlab.tasks.readers.table.cell_syntax import CELL_SEPARATOR, contains_digit, is_missing, is_number
from rnnlab.utils.errors import InputError, make_unknown_name_error

DELIMITERS = "\t;|,"  # The comma has the lowest priority, because it also occurs inside numbers.
SAMPLE_ROW_COUNT = 200  # The delimiter and the header are detected from this many leading rows.
MAX_SAMPLE_LINES = 4 * SAMPLE_ROW_COUNT
MAX_SAMPLE_CHARACTERS = 2**22
MAX_LINE_BREAKS_PER_ROW = 200  # A row with more is assumed to contain an unclosed quote.
MAX_COLUMN_COUNT = 1_000
CHUNK_ROW_COUNT = 250  # Keeps the number of live lists below the garbage collector's threshold.
MAX_TRAILING_SUMMARY_ROWS = 5
SUMMARY_LABEL_PATTERN = re.compile(r"(grand )?(totals?|sum|average|mean)\b", re.IGNORECASE)


@dataclass(slots=True)
class Row:
    """The cells of one row, and the 1-based number of the line on which it starts."""

    line_number: int
    cells: list[str]


@dataclass(frozen=True)
class Table:
    """The unparsed cells of a table.

    Attributes:
        source_name: The name of the data in error messages.
        delimiter: The character that separates cells in the file.
        column_names: The header's names, or `column1`, `column2`, … where there are none.
        joined_columns: Each column as one string, which takes a tenth of the memory of a list of cells.
        line_numbers: The line of each row in the file.
        row_offset: The index of the first row within `joined_columns`.
    """

    source_name: str
    delimiter: str
    column_names: list[str]
    joined_columns: list[str]
    line_numbers: np.ndarray
    row_offset: int = 0

    @property
    def row_count(self) -> int:
        """The number of rows, excluding the header."""
        return len(self.line_numbers)

    @property
    def column_count(self) -> int:
        """The number of columns."""
        return len(self.column_names)

    def get_cells(self, column_index: int) -> list[str]:
        """Return the cells of one column as a new list."""
        cells = self.joined_columns[column_index].split(CELL_SEPARATOR)
        return cells[self.row_offset : self.row_offset + self.row_count]

    def slice_rows(self, start: int, stop: int) -> Self:
        """Return the table of the rows `start:stop`."""
        return replace(self, line_numbers=self.line_numbers[start:stop], row_offset=self.row_offset + start)

    def find_column(self, name: str, role: str) -> int:
        """Return the index of the column `name`, ignoring case and spacing unless an exact match exists.

        `role` describes the column in the error message, for example "target column".
        """
        matches = [index for index, candidate in enumerate(self.column_names) if candidate == name]
        if not matches:
            normalized_names = map(_normalize_name, self.column_names)
            query = _normalize_name(name)
            matches = [index for index, candidate in enumerate(normalized_names) if candidate == query]
        if not matches:
            raise InputError(f"{self.source_name}: {make_unknown_name_error(role, name, self.column_names)}")
        if len(matches) > 1:
            raise InputError(
                f"{self.source_name} has {len(matches)} columns named {name!r}. Rename all but one."
            )
        return matches[0]

    def make_cell_error(self, column_index: int, row_index: int, reason: str) -> InputError:
        """Create an `InputError` that gives a cell's location and value, followed by `reason`."""
        line_number = self.line_numbers[row_index]
        location = f"{self.source_name}, line {line_number}, column {self.column_names[column_index]!r}"
        return InputError(f"{location}: {self.get_cells(column_index)[row_index]!r:.40} {reason}")


def parse_table(source_name: str, content: str, target: str | None) -> Table:
    """Parse `content` into a `Table`. The column name `target`, if given, identifies the header row."""
    if CELL_SEPARATOR in content:
        raise InputError(
            f"{source_name} contains NUL bytes, so it is not UTF-8 text. Save it as CSV (UTF-8)."
        )
    delimiter, sample_rows = _detect_delimiter(source_name, content)
    header = _find_header(sample_rows, target)
    if delimiter == "," and _is_single_column_with_decimal_commas(header, sample_rows):
        delimiter = ";"

    header_cells = header.cells
    if not header_cells:
        header_cells = [""] * max(len(row.cells) for row in sample_rows)
    column_count = len(header_cells)
    if column_count > MAX_COLUMN_COUNT:
        raise InputError(
            f"{source_name} has {column_count:,} columns, and the limit is {MAX_COLUMN_COUNT:,}. "
            "Use one row per time step."
        )

    body_rows = _iterate_body(
        source_name, _iterate_rows(source_name, content, delimiter), header, column_count
    )
    chunks = []
    line_numbers = []
    while rows := list(islice(body_rows, CHUNK_ROW_COUNT)):
        line_numbers.append(np.array([row.line_number for row in rows]))
        chunks.append(_join_columns([row.cells for row in rows]))
    if not chunks:
        raise InputError(f"{source_name} has no rows below its header.")
    column_names = _make_column_names(header_cells)
    return Table(source_name, delimiter, column_names, _join_columns(chunks), np.concatenate(line_numbers))


def _join_columns(rows: list[list[str]]) -> list[str]:
    return [CELL_SEPARATOR.join(column) for column in zip(*rows, strict=True)]


def _make_column_names(header_cells: list[str]) -> list[str]:
    """Collapse whitespace, name the empty cells by position, and remove a leading comment marker."""
    names = []
    for position, cell in enumerate(header_cells, start=1):
        name = " ".join(cell.split())
        names.append(name if name else f"column{position}")
    if uncommented_name := names[0].removeprefix("#").strip():
        names[0] = uncommented_name
    return names


def _normalize_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).removeprefix("#").casefold().split())


def _iterate_rows(source_name: str, content: str, delimiter: str) -> Iterator[Row]:
    """Yield the nonempty rows. A line of only `""` is kept: it is a missing value in a one-column table."""
    reader = csv.reader(io.StringIO(content), delimiter=delimiter, skipinitialspace=True)
    line_number = 1
    try:
        for cells in reader:
            stripped_cells = [cell.strip() for cell in cells]
            if reader.line_num - line_number > MAX_LINE_BREAKS_PER_ROW:
                raise csv.Error("a quote is not closed")
            if any(stripped_cells) or cells == [""]:
                yield Row(line_number, stripped_cells)
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{source_name}, line {line_number}: cannot be parsed as CSV ({error}).") from error


def _detect_delimiter(source_name: str, content: str) -> tuple[str, list[Row]]:
    """Return the delimiter of `content`, and the leading rows parsed with it.

    The delimiter is the first of `DELIMITERS` that gives several cells in more than half of the rows that
    contain digits, or the comma if none does.
    """
    sample_text = "".join(islice(io.StringIO(content[:MAX_SAMPLE_CHARACTERS]), MAX_SAMPLE_LINES))
    for delimiter in DELIMITERS:
        sample_rows = list(islice(_iterate_rows(source_name, sample_text, delimiter), SAMPLE_ROW_COUNT))
        rows_with_digits = [row for row in sample_rows if contains_digit("".join(row.cells))]
        multi_cell_row_count = sum(len(row.cells) > 1 for row in rows_with_digits)
        if 2 * multi_cell_row_count > len(rows_with_digits):
            break
    if not sample_rows:
        raise InputError(f"{source_name} is empty except for whitespace.")
    return delimiter, sample_rows


def _count_nonempty_cells(row: Row) -> int:
    return sum(map(bool, row.cells))


def _contains_number(row: Row) -> bool:
    return any(map(is_number, row.cells))


def _find_header(sample_rows: list[Row], target: str | None) -> Row:
    """Return the header, or a row with no cells on line 0 if there is none.

    The candidates are the rows that contain `target`, or else the non-numeric rows above the data. The
    candidate with the most nonempty cells is the header, which excludes titles.
    """
    if target is not None:
        query = _normalize_name(target)
        candidates = [row for row in sample_rows if query in map(_normalize_name, row.cells)]
        if candidates:
            return max(candidates, key=_count_nonempty_cells)

    numeric_rows = [row for row in sample_rows if _contains_number(row)]
    median_cell_count = np.median([_count_nonempty_cells(row) for row in numeric_rows]) if numeric_rows else 0
    data_lines = [row.line_number for row in numeric_rows if _count_nonempty_cells(row) >= median_cell_count]
    first_data_line = min(data_lines, default=math.inf)
    candidates = []
    for row in sample_rows:
        if row.line_number >= first_data_line:
            break
        has_names = not _contains_number(row) and not all(map(is_missing, row.cells))
        if has_names and _count_nonempty_cells(row) >= median_cell_count - 1:
            candidates.append(row)
    return max(candidates, key=_count_nonempty_cells, default=Row(0, []))


def _is_single_column_with_decimal_commas(header: Row, sample_rows: list[Row]) -> bool:
    """Return whether comma-delimited parsing gives one cell in `header` but several in a numeric row below it."""
    if len(header.cells) != 1:
        return False
    body_rows = [row for row in sample_rows if row.line_number > header.line_number]
    return any(len(row.cells) > 1 and _contains_number(row) for row in body_rows)


def _is_comment(first_cell: str) -> bool:
    """Return whether a row is a comment. `#N/A` is a missing value and `#12` is an identifier."""
    return first_cell.startswith("#") and not is_missing(first_cell) and not first_cell[1:].isdigit()


def _iterate_body(source_name: str, rows: Iterator[Row], header: Row, column_count: int) -> Iterator[Row]:
    """Yield the rows below the header, each with `column_count` cells.

    Comments, repetitions of the header and trailing summary rows such as a total are skipped.
    """
    buffered_rows: list[Row] = []  # Summary rows are yielded only if a data row follows them.
    for row in rows:
        cells = row.cells
        if row.line_number <= header.line_number or cells == header.cells or _is_comment(cells[0]):
            continue
        if column_count > 1 and not any(cells):
            continue
        if any(cells[column_count:]):
            if not _contains_number(row):
                continue  # A footnote that contains the delimiter.
            raise InputError(
                f"{source_name}, line {row.line_number}: {len(cells)} cells, but the header has {column_count}. "
                "Quote each cell that contains the delimiter."
            )
        if len(cells) != column_count:
            padded_cells = cells + [""] * column_count
            row = Row(row.line_number, padded_cells[:column_count])
        buffered_rows.append(row)
        if not SUMMARY_LABEL_PATTERN.match(cells[0]) or len(buffered_rows) > MAX_TRAILING_SUMMARY_ROWS:
            yield from buffered_rows
            buffered_rows.clear()
