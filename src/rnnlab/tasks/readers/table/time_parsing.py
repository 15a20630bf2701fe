"""Conversion of dates, periods and times of day to numbers that sort in time order."""

import re
import warnings
from collections.abc import Iterator
from typing import Literal

import numpy as np

DateOrder = Literal["dmy", "mdy"]

# A quarter, week or month, such as "Q1 2024" or "2024-W07". The groups are the year and the period number.
PERIOD_PATTERN = re.compile(r"(?=.*(\d{4}))(?:\d{4}[- ]?)?[QWM](\d\d?)(?:[- /]\d{4})?", re.IGNORECASE)
DATE_LIKE_PATTERN = re.compile(
    r"\d{4}[-/]\d"  # 2024-01
    r"|\d[-/.]\d+[-/.]\d"  # 30.01.24
    r"|\d/\d{4}"  # 1/2024
    r"|\d[- ][a-z]{3}"  # 30 Jan
    r"|[a-z]{3}\.?[- ]\d"  # Jan 30
    rf"|^{PERIOD_PATTERN.pattern}",
    re.IGNORECASE,
)
TIME_OF_DAY_PATTERN = re.compile(r"\d\d?:\d\d(:\d\d)?")
TWO_DIGIT_YEAR_FORMATS = (
    *("%d/%m/%y", "%d.%m.%y", "%d-%m-%y"),
    *("%m/%d/%y", "%m.%d.%y", "%m-%d-%y"),
    *("%d-%b-%y", "%b-%y"),
)
EXCLUDED_FORMAT_PREFIXES: dict[DateOrder, str] = {"dmy": "%m", "mdy": "%d"}
SECONDS_PER_FIELD = (3600, 60, 1)  # Hours, minutes and seconds.
MAX_SAMPLE_SIZE = 200


def subsample_cells(cells: list[str]) -> list[str]:
    """Return at most `MAX_SAMPLE_SIZE` evenly spaced cells."""
    return cells[:: len(cells) // MAX_SAMPLE_SIZE + 1]


def is_date(cell: str) -> bool:
    """Return whether `cell` is a period, or a date in any format that pandas can parse."""
    if PERIOD_PATTERN.fullmatch(cell):
        return True
    return bool(DATE_LIKE_PATTERN.search(cell) and np.isfinite(parse_timestamps([cell], "mixed")[0]))


def parse_numeric_times(cells: list[str]) -> np.ndarray:
    """Parse numbers with either decimal mark and no digit grouping. Other cells give NaN."""
    import pandas as pd

    normalized_cells = np.array([cell.replace(",", ".") for cell in cells], object)
    return pd.to_numeric(normalized_cells, errors="coerce").astype(float)


def parse_timestamps(cells: list[str], date_format: str, day_first: bool = False) -> np.ndarray:
    """Parse dates into seconds since 1970. A cell that does not match `date_format` gives NaN."""
    import pandas as pd

    with warnings.catch_warnings(action="ignore"):
        try:
            times = pd.to_datetime(cells, format=date_format, dayfirst=day_first, errors="coerce", utc=True)
        except (ValueError, OverflowError):  # A time zone whose offset is unknown.
            return np.full(len(cells), np.nan)
    return (times.tz_localize(None).to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def iterate_date_interpretations(cells: list[str], date_order: DateOrder | None) -> Iterator[np.ndarray]:
    """Yield the times of `cells` for each single format that parses all of them."""
    periods = list(filter(None, map(PERIOD_PATTERN.fullmatch, cells)))
    if periods:
        if len(periods) == len(cells):
            yield np.array([100 * int(period[1]) + int(period[2]) for period in periods])
        return
    for date_format in _list_candidate_formats(cells[0], date_order):
        # A sample rejects most formats before the whole column is parsed.
        if not np.isfinite(parse_timestamps(subsample_cells(cells), date_format)).all():
            continue
        times = parse_timestamps(cells, date_format)
        if np.isfinite(times).all():
            yield times


def parse_times_of_day(cells: list[str]) -> np.ndarray | None:
    """Parse `H:MM` or `H:MM:SS` into seconds since midnight. Return None unless every cell matches."""
    if not all(map(TIME_OF_DAY_PATTERN.fullmatch, cells)):
        return None
    return np.array([_parse_time_of_day(cell) for cell in cells])


def _parse_time_of_day(cell: str) -> int:
    fields = cell.split(":")
    return sum(int(field) * seconds for field, seconds in zip(fields, SECONDS_PER_FIELD, strict=False))


def _list_candidate_formats(first_cell: str, date_order: DateOrder | None) -> list[str]:
    from pandas.tseries.api import guess_datetime_format

    if re.match(r"\d{4}", first_cell):
        formats = ["ISO8601", guess_datetime_format(first_cell)]
    else:
        # pandas warns if the date is valid only in the opposite order.
        with warnings.catch_warnings(action="ignore"):
            month_first_format = guess_datetime_format(first_cell, dayfirst=False)
            day_first_format = guess_datetime_format(first_cell, dayfirst=True)
        formats = [month_first_format, day_first_format, *TWO_DIGIT_YEAR_FORMATS]
    distinct_formats = [date_format for date_format in dict.fromkeys(formats) if date_format]
    if date_order is None:
        return distinct_formats
    excluded_prefix = EXCLUDED_FORMAT_PREFIXES[date_order]
    return [date_format for date_format in distinct_formats if not date_format.startswith(excluded_prefix)]
