"""Reader of time series from CSV and TSV files, including the irregularities of spreadsheet exports."""

from rnnlab.tasks.readers.table.cell_syntax import DecimalMark
from rnnlab.tasks.readers.table.columns import NumericColumns, ReadOptions, read_columns
from rnnlab.tasks.readers.table.time_parsing import DateOrder

__all__ = ["DateOrder", "DecimalMark", "NumericColumns", "ReadOptions", "read_columns"]
