"""The column names of prediction and sample tables, which are public, and helpers that build the columns."""

from typing import TYPE_CHECKING

import numpy as np

from rnnlab.tasks.codec import PredictionColumns, Predictions
from rnnlab.tasks.task import TargetAt

if TYPE_CHECKING:
    import pandas as pd

SEQUENCE_COLUMN = "sequence"
STEP_COLUMN = "step"
TIME_COLUMN = "time"
ACTUAL_COLUMN = "actual"
PREDICTED_COLUMN = "predicted"
PROBABILITY_COLUMN = "probability"
VALUE_COLUMN = "value"


def make_time_index_columns(lengths: np.ndarray) -> PredictionColumns:
    """Return the sequence index and step index of each step of concatenated sequences."""
    sequence_indices = np.repeat(np.arange(len(lengths)), lengths)
    offsets = np.cumsum(lengths) - lengths
    time_indices = np.arange(len(sequence_indices)) - offsets[sequence_indices]
    return {SEQUENCE_COLUMN: sequence_indices, STEP_COLUMN: time_indices}


def tabulate_predictions(
    predictions: Predictions, lengths: np.ndarray, target_at: TargetAt
) -> PredictionColumns:
    """Return one row per sequence or per step, with one column per component of the predicted value."""
    columns: PredictionColumns = {SEQUENCE_COLUMN: np.arange(len(lengths))}
    if target_at == "steps":
        columns = make_time_index_columns(lengths)
    components = predictions.values.reshape(len(predictions.values), -1).T
    if len(components) == 1:
        columns[PREDICTED_COLUMN] = components[0]
    else:
        for index, component in enumerate(components):
            columns[f"{PREDICTED_COLUMN}_{index}"] = component
    columns[PROBABILITY_COLUMN] = predictions.probabilities
    return columns


def tabulate_sample(values: np.ndarray, value_name: str) -> "pd.DataFrame":
    """Return a table of the `[T]` generated `values`, with steps numbered from 1."""
    import pandas as pd

    column = pd.Series(values, range(1, len(values) + 1), name=value_name)
    return column.rename_axis(STEP_COLUMN).reset_index(allow_duplicates=True)  # `value_name` may be "step".
