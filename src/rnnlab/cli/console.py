"""Printing messages and tables to a terminal or a log."""

from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table

if TYPE_CHECKING:
    import pandas as pd

LOG_WIDTH = 1000  # Wide enough that a table is not wrapped when the output is redirected.


def _make_console() -> Console:
    width = None if Console().is_terminal else LOG_WIDTH
    # Markup is disabled because messages contain users' strings.
    return Console(markup=False, highlight=False, emoji=False, width=width)


def print_message(message: str) -> None:
    """Print `message` to standard output without inserting line breaks."""
    _make_console().print(message, soft_wrap=True)


def print_table(table: "pd.DataFrame") -> None:
    """Print `table` to standard output with aligned columns."""
    console = _make_console()
    rich_table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=console.is_terminal)
    for column_name in table:
        rich_table.add_column(str(column_name), overflow="fold")
    for row in table.itertuples(index=False):
        rich_table.add_row(*map(str, row))
    console.print(rich_table)
