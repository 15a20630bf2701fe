"""Formatting of numbers and labels, shared by the terminal output, the figures and the HTML reports."""

import math
import numbers
import re
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from rnnlab.sweeps.results import ExperimentResults

# One row of a results table, by column name. The columns depend on the swept settings.
TableRow = Mapping[str, Any]

MISSING_VALUE = "–"
MAX_FIXED_POINT_MAGNITUDE = 1e15
CONTROL_CHARACTER_PATTERN = re.compile(r"[\x00-\x1f\x7f]")


def format_value(value: object) -> str:
    """Format a table cell: a number with four significant digits, a boolean as yes or no, NaN as a dash."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return MISSING_VALUE
    if pd.api.types.is_bool(value):
        return "yes" if value else "no"
    if not isinstance(value, numbers.Real):
        return str(value)
    magnitude = abs(float(value))
    if math.isinf(magnitude):
        return "-∞" if value < 0 else "∞"
    if magnitude < MAX_FIXED_POINT_MAGNITUDE and (magnitude.is_integer() or magnitude >= 1000):
        return f"{value:,.0f}"
    return f"{value:.4g}"


def format_settings(row: TableRow, columns: Iterable[str]) -> list[str]:
    """Format each of `columns` with its value in `row`, as in "lr 0.01"."""
    return [f"{column} {format_value(row[column])}" for column in columns]


def format_condition(results: ExperimentResults, row: TableRow) -> str:
    """Format the condition of `row`, as in "length 100". The string is empty if there is only one condition."""
    columns = [column for column in results.condition_columns if pd.notna(row[column])]
    return ", ".join(format_settings(row, columns))


def format_model_with_condition(model_label: str, condition: str) -> str:
    """Format a model and a possibly empty condition, as in "lstm at length 100"."""
    return f"{model_label} at {condition}" if condition else model_label


def format_model_with_initialization(row: TableRow) -> str:
    """Format the model of `row` with its initialization in parentheses."""
    return f"{row['model']} ({row['initialisation']})"


def format_horizon(row: TableRow) -> str:
    """Format the horizon in a row of `build_horizon_table`, as an inequality if it is only a bound."""
    if not row["horizon"]:
        return f"< {row['not_learned']:,}"
    if pd.isna(row["not_learned"]):
        return f"≥ {row['horizon']:,}"
    return f"{row['horizon']:,}"


def format_reach(row: TableRow) -> str:
    """Format the gradient reach in a row of `build_horizon_table`, as an inequality if it is a lower bound."""
    reach = format_value(row["reach"])
    return f"> {reach}" if row["reach_is_bound"] else reach


def prepend_label(label: str, text: str) -> str:
    """Prefix `text` with `label` and a colon, unless `label` is empty."""
    return f"{label}: {text}" if label else text


def truncate_middle(text: str, max_length: int) -> str:
    """Shorten `text` to one line of at most `max_length` characters.

    The middle is removed because labels usually differ at their ends.
    """
    text = CONTROL_CHARACTER_PATTERN.sub(" ", text)
    if len(text) <= max_length:
        return text
    head_length = max_length // 2
    tail_length = head_length - 1
    return f"{text[:head_length]}…{text[len(text) - tail_length :]}"
