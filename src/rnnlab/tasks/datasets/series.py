"""The task `series`: one-step forecasting of a column of a table."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np

from rnnlab.config.validation import SequenceLength, validate_arguments
from rnnlab.tasks.batch import Batch
from rnnlab.tasks.codec import (
    KIND_KEY,
    FormattedSample,
    ModelRunner,
    PredictionColumns,
    PredictionTrace,
    TrainedModel,
)
from rnnlab.tasks.datasets.fingerprint import compute_fingerprint
from rnnlab.tasks.datasets.regression import ComponentCount, compute_regression_baseline, make_regression_head
from rnnlab.tasks.datasets.series_features import SeriesScaler, forward_fill
from rnnlab.tasks.datasets.tabulation import (
    ACTUAL_COLUMN,
    PREDICTED_COLUMN,
    STEP_COLUMN,
    TIME_COLUMN,
    tabulate_sample,
)
from rnnlab.tasks.readers.table import DateOrder, DecimalMark, NumericColumns, ReadOptions, read_columns
from rnnlab.tasks.sources import MissingDataSource, PackedSequences, StreamSource
from rnnlab.tasks.task import Encoding, Task
from rnnlab.utils.errors import InputError

DEFAULT_SETTINGS = {"hidden": 32, "batch": 16, "steps": 1000, "lr": 0.003, "eval_every": 20}
DEFAULT_GENERATION_LENGTH = 100
DEFAULT_PROMPT_LENGTH = 50
MIN_VALUE_COUNT = 20
NEXT_TIME_LABEL = "next"  # The time label of the prediction after the last row.

# Keys of encoding.json.
COMPONENT_COUNT_KEY = "mixture"
READ_OPTIONS_KEY = "reading"
TIME_COLUMN_KEY = "time"
DECIMAL_MARK_KEY = "decimal"
DATE_ORDER_KEY = "dates"
COLUMN_NAMES_KEY = "columns"
MEAN_KEY = "mean"
STD_KEY = "spread"
MIN_LEVEL_KEY = "low"
MAX_LEVEL_KEY = "high"
RMS_CHANGE_KEY = "step"
HAS_MISSING_VALUES_KEY = "gaps"
DEFAULT_PROMPT_KEY = "prompt"
LAST_VALUE_KEY = "last"


@validate_arguments
def series(
    data: object = None,
    target: str | None = None,
    length: SequenceLength = 50,
    *,
    covariates: bool = True,
    mixture: ComponentCount = 0,
    time: str | None = None,
    decimal: DecimalMark | None = None,
    dates: DateOrder | None = None,
) -> Task:
    """Predict the next value of one column of a CSV or TSV file from the past of all its numeric columns.

    Each row is one time step, and the rows are split 80/10/10 in time order. The model predicts the change
    from the last value, divided by the root mean square change of the training split. Missing targets are
    excluded from the loss, and missing inputs are forward-filled.

    Args:
        data: A UTF-8 CSV or TSV file, a DataFrame, a dict of columns, or an array `[T]` or `[T, columns]`.
        target: The name of the column to predict. It is optional if only one column is numeric.
        length: The number of time steps per training window.
        covariates: Whether the other numeric columns are inputs.
        mixture: The number of Gaussian components to predict. 0 selects MSE.
        time: The name of the column that orders the rows. By default it is detected.
        decimal: The decimal mark, "point" or "comma". By default it is detected.
        dates: The order of day and month, "dmy" or "mdy". By default it is detected.

    Returns:
        The task. Its baseline repeats the last value.

    Raises:
        InputError: If an option is invalid; if the data is missing, malformed, ambiguous or over 100 MB; or if
            the target has fewer than 20 values or is constant in the training split.

    Examples:
        >>> import numpy as np
        >>> import rnnlab as rl
        >>> days = np.arange(100)
        >>> task = rl.tasks.series({"sales": np.sin(days), "price": np.cos(days)}, target="sales", length=10)
        >>> task.encoding["columns"], task.baseline_name
        (['sales', 'price'], 'last value')
    """
    if data is None:
        raise InputError(
            "The task series requires data, got None. Pass a CSV or TSV file with --data, and --target COLUMN."
        )
    read_options = ReadOptions(time_column=time, decimal_mark=decimal, date_order=dates)
    # Without a target, all numeric columns are candidates for it.
    covariate_names: list[str] | None = None if covariates or target is None else []
    columns = read_columns(data, target, covariate_names, read_options)

    observed_row_indices = np.flatnonzero(np.isfinite(columns.values[:, 0]))
    if len(observed_row_indices) < MIN_VALUE_COUNT:
        raise InputError(
            f"{columns.source_name} is too short to split: {columns.names[0]!r} has "
            f"{len(observed_row_indices)} values, and the minimum is {MIN_VALUE_COUNT}."
        )
    valid_start = int(observed_row_indices[len(observed_row_indices) * 8 // 10])
    test_start = int(observed_row_indices[len(observed_row_indices) * 9 // 10])

    column_indices = _find_varying_columns(columns, valid_start)
    scaler = SeriesScaler.fit(columns.values[:valid_start, column_indices])
    values = columns.values[:, column_indices]
    inputs, changes = scaler.encode(values)
    codec = SeriesCodec(
        component_count=mixture,
        read_options=read_options,
        column_names=tuple(columns.names[index] for index in column_indices),
        scaler=scaler,
        default_prompt=tuple(map(tuple, inputs[-DEFAULT_PROMPT_LENGTH:].tolist())),
        last_value=float(values[observed_row_indices[-1], 0]),
    )

    # Step t of the stream has the inputs of row t and the change in row t + 1.
    loss_mask = np.isfinite(changes[1:, 0])
    stream = PackedSequences(
        inputs[:-1], np.nan_to_num(changes[1:]), scored=None if loss_mask.all() else loss_mask
    )
    test_mse = np.nanmean(np.square(changes[test_start:], dtype=float))
    return replace(
        codec.restore_task(),
        sample=StreamSource(
            jax.device_put(stream), (valid_start - 1, test_start - 1), length, scaler.input_size
        ),
        baseline=compute_regression_baseline(test_mse, 1, mixture),
        baseline_name="last value",
        defaults=DEFAULT_SETTINGS,
        fingerprint=compute_fingerprint(values, mixture),
        about=_describe_task(columns, codec.column_names),
    )


@dataclass(frozen=True)
class SeriesCodec:
    """The codec of the task `series`.

    Attributes:
        component_count: The number of mixture components; 0 for squared error.
        read_options: The options with which the training table was read, which also apply to new tables.
        column_names: The columns that the model reads, with the target first.
        scaler: Converts the values of those columns to inputs and targets.
        default_prompt: The inputs of the last rows of the data, `[T][input_size]`.
        last_value: The last value of the target in the data.
    """

    KIND: ClassVar[str] = "series"
    SUPPORTS_MIDI: ClassVar[bool] = False

    component_count: int
    read_options: ReadOptions
    column_names: tuple[str, ...]
    scaler: SeriesScaler
    default_prompt: tuple[tuple[float, ...], ...]
    last_value: float

    @classmethod
    def from_json(cls, encoding: Encoding) -> Self:
        """Create the codec from the content of encoding.json."""
        options = encoding[READ_OPTIONS_KEY]
        return cls(
            component_count=encoding[COMPONENT_COUNT_KEY],
            read_options=ReadOptions(
                options[TIME_COLUMN_KEY], options[DECIMAL_MARK_KEY], options[DATE_ORDER_KEY]
            ),
            column_names=tuple(encoding[COLUMN_NAMES_KEY]),
            scaler=SeriesScaler(
                mean=tuple(encoding[MEAN_KEY]),
                std=tuple(encoding[STD_KEY]),
                min_level=tuple(encoding[MIN_LEVEL_KEY]),
                max_level=tuple(encoding[MAX_LEVEL_KEY]),
                rms_change=tuple(encoding[RMS_CHANGE_KEY]),
                has_missing_values=tuple(encoding[HAS_MISSING_VALUES_KEY]),
            ),
            default_prompt=tuple(map(tuple, encoding[DEFAULT_PROMPT_KEY])),
            last_value=encoding[LAST_VALUE_KEY],
        )

    def to_json(self) -> Encoding:
        """Return the content of encoding.json."""
        return {
            KIND_KEY: self.KIND,
            COMPONENT_COUNT_KEY: self.component_count,
            READ_OPTIONS_KEY: {
                TIME_COLUMN_KEY: self.read_options.time_column,
                DECIMAL_MARK_KEY: self.read_options.decimal_mark,
                DATE_ORDER_KEY: self.read_options.date_order,
            },
            COLUMN_NAMES_KEY: list(self.column_names),
            MEAN_KEY: list(self.scaler.mean),
            STD_KEY: list(self.scaler.std),
            MIN_LEVEL_KEY: list(self.scaler.min_level),
            MAX_LEVEL_KEY: list(self.scaler.max_level),
            RMS_CHANGE_KEY: list(self.scaler.rms_change),
            HAS_MISSING_VALUES_KEY: list(self.scaler.has_missing_values),
            DEFAULT_PROMPT_KEY: list(map(list, self.default_prompt)),
            LAST_VALUE_KEY: self.last_value,
        }

    def restore_task(self) -> Task:
        """Return the task without its data."""
        inputs = jnp.zeros((1, 1, self.scaler.input_size), jnp.float32)
        targets = jnp.zeros((1, 1, 1), jnp.float32)
        return Task(
            MissingDataSource(Batch(inputs, targets, fresh=jnp.ones(1, bool))),
            make_regression_head(1, self.component_count),
            baseline=np.nan,
            target_at="steps",
            feedback=self.scaler.compute_next_inputs,
            encoding=self.to_json(),
        )

    def predict(self, runner: ModelRunner, data: object) -> PredictionColumns:
        """Predict each row after the first, and the row after the last, from the rows before it."""
        columns = self._read_columns(data)
        inputs, _ = self.scaler.encode(columns.values)
        scaled_changes = runner.predict(inputs, np.array([len(inputs)])).values[:, 0]
        last_values = forward_fill(columns.values[:, :1])[:, 0]
        return {
            STEP_COLUMN: np.arange(len(inputs)) + 1,
            TIME_COLUMN: [*columns.time_labels[1:], NEXT_TIME_LABEL] if columns.time_labels else None,
            ACTUAL_COLUMN: np.append(columns.values[1:, 0], np.nan),
            PREDICTED_COLUMN: last_values + scaled_changes.astype(float) * self.scaler.rms_change[0],
        }

    def generate(self, runner: ModelRunner, prompt: object, time_step_count: int | None) -> np.ndarray:
        """Return the target values that follow the table `prompt`, or by default the training data."""
        if prompt is None:
            prompt_inputs = np.array(self.default_prompt, np.float32)
            last_value = self.last_value
        else:
            values = self._read_columns(prompt).values
            prompt_inputs, _ = self.scaler.encode(values)
            last_value = forward_fill(values)[-1, 0]
        scaled_changes = runner.sample(prompt_inputs, time_step_count or DEFAULT_GENERATION_LENGTH)[:, 0]
        return last_value + np.cumsum(scaled_changes, dtype=float) * self.scaler.rms_change[0]

    def resolve_prompt(self, prompt_text: str | None, prompt_file: str | None) -> object:
        """Return `prompt_file`, and reject a text prompt."""
        if prompt_text is not None:
            raise InputError(
                f"--prompt={prompt_text!r:.40} requires the task 'text', got 'series'. "
                "Pass the series to continue with --data FILE."
            )
        return prompt_file

    def format_sample(self, sample: np.ndarray) -> FormattedSample:
        """Return a table of the values, under the name of the target column."""
        return tabulate_sample(sample, self.column_names[0])

    def compute_trace(self, model: TrainedModel, max_series_length: int | None) -> PredictionTrace:
        """Return the one-step predictions for the last tenth of the training file, which is the test split."""
        if model.data_path is None:
            raise InputError(
                "The view 'predictions' requires a series from a data file, got data_path=None. "
                "Plot the columns of `predict(data)` instead."
            )
        model.task_with_data()  # Rejects a modified file, whose last tenth is no longer the test split.
        table = model.predict(model.data_path).iloc[:-1]
        observed_row_indices = table.index[table[ACTUAL_COLUMN].notna()]
        test_value_count = max(len(observed_row_indices) // 10, 1)
        test_table = table.loc[observed_row_indices[-test_value_count] :]
        if max_series_length is not None:
            test_table = test_table.tail(max_series_length)
        return PredictionTrace(
            value_name=self.column_names[0],
            step=test_table[STEP_COLUMN].to_numpy(),
            actual=test_table[ACTUAL_COLUMN].to_numpy(),
            predicted=test_table[PREDICTED_COLUMN].to_numpy(),
            time=test_table[TIME_COLUMN].to_numpy() if TIME_COLUMN in test_table else None,
        )

    def _read_columns(self, data: object) -> NumericColumns:
        target, *covariates = self.column_names
        return read_columns(data, target, covariates, self.read_options)


def _find_varying_columns(columns: NumericColumns, train_end: int) -> np.ndarray:
    """Return the indices of the columns that vary in the training split, which must include the target."""
    train_values = columns.values[:train_end]
    is_varying = np.fmax.reduce(train_values) > np.fmin.reduce(train_values)
    if not is_varying[0]:
        raise InputError(
            f"In {columns.source_name}, the target {columns.names[0]!r} is constant in the training split "
            f"(the first {train_end:,} rows); it must have at least 2 distinct values."
        )
    return np.flatnonzero(is_varying)


def _describe_task(columns: NumericColumns, used_names: tuple[str, ...]) -> str:
    row_order = "in file order" if columns.time_column is None else f"ordered by {columns.time_column}"
    description = (
        f"Predicting {used_names[0]} from the past of {', '.join(used_names)}: {len(columns.values):,} rows "
        f"{row_order}. Losses are in units of the training split's mean squared change."
    )
    constant_names = [name for name in columns.names if name not in used_names]
    unused_names = columns.ignored_names + constant_names
    if unused_names:
        description += f" Not used: {', '.join(unused_names)}."
    return description
