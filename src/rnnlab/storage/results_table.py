"""The results table: one row for each finished run."""

import math
from collections.abc import Iterable, Sequence

import pandas as pd

from rnnlab.storage.constants import LEADING_COLUMNS, LENGTH_TEST_LOSS_PREFIX
from rnnlab.storage.json_documents import JsonObject
from rnnlab.storage.run_record import RunRecord

COLUMN_DTYPES = {
    "steps": "Int64",
    "params": "Int64",
    "solved_at": "Int64",
    "best_step": "Int64",
    "valid_loss": "float64",
    "test_loss": "float64",
    "baseline_loss": "float64",
    "test_accuracy": "float64",
    "solved": "boolean",
}
BITS_COLUMNS = {"valid_loss": "valid_bits", "test_loss": "test_bits", "baseline_loss": "baseline_bits"}


def build_results_table(records: Iterable[RunRecord], model_labels: Sequence[str]) -> pd.DataFrame:
    """Build the table, sorted by task, length, model (in the order of `model_labels`), `lr` and seed."""
    table = pd.DataFrame([_build_row(record, record.result) for record in records if record.result])
    columns = list(dict.fromkeys([*LEADING_COLUMNS, *table.columns, "run"]))
    table = table.reindex(columns=columns).astype(COLUMN_DTYPES)
    model_indices = {label: index for index, label in enumerate(model_labels)}
    table = table.assign(order=table["model"].map(model_indices))
    table = table.sort_values(["task", "length", "order", "lr", "seed"], kind="stable", ignore_index=True)
    return table.drop(columns="order")


def _build_row(record: RunRecord, result: JsonObject) -> JsonObject:
    row = {**record.settings, **record.metadata, **result}
    for column, value in result.items():
        # JSON stores an infinite loss as null, which at another length would mean "not tested".
        if value is None and column.startswith(LENGTH_TEST_LOSS_PREFIX):
            row[column] = math.inf
    if row["bits_per"]:
        for loss_column, bits_column in BITS_COLUMNS.items():
            loss = row.get(loss_column)
            row[bits_column] = None if loss is None else loss / math.log(2)
    row["seconds"] = round(record.seconds, 3)
    row["run"] = record.run_id
    return row
