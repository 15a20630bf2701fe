"""Markdown output of benchmark results."""

from collections.abc import Sequence

import numpy as np


def print_table_header(title: str, description: str, column_names: Sequence[str]) -> None:
    print(f"\n### {title}\n\n{description}\n")
    print_row(*column_names)
    print_row(*["---"] * len(column_names))


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def format_milliseconds(seconds: float | None) -> str:
    """Format a duration as milliseconds with three significant digits, and None as an empty cell."""
    if seconds is None:
        return ""
    return np.format_float_positional(1000 * seconds, 3, fractional=False, trim="-")


def format_target_status(target: str, is_met: bool) -> str:
    return f"{target}: {'met' if is_met else '**missed**'}"
