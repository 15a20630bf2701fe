"""Protocols for converting between raw data and a model's encoded inputs and outputs.

Each data task has a codec: a frozen dataclass with the parameters that were fitted to the training data, such as a
vocabulary or a scaling. Its JSON form is `Task.encoding`, which a run stores as encoding.json. Every codec
implements `Codec`; `GenerationCodec` and `TraceCodec` are optional capabilities, tested with `isinstance`.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol, Self, TypeAlias, TypeVar, runtime_checkable

import numpy as np

from rnnlab.tasks.task import Encoding, Task

if TYPE_CHECKING:
    import pandas as pd

KIND_KEY = "kind"  # The key of encoding.json that identifies the codec class.

# The columns of a prediction table by name. A column that is None is omitted from the table.
PredictionColumns = dict[str, np.ndarray | Sequence[object] | None]
PitchFrames = list[list[int]]  # The MIDI pitches of each frame of a piece.
Sample = str | PitchFrames | np.ndarray
SampleT = TypeVar("SampleT", bound=Sample)
FormattedSample: TypeAlias = "str | pd.DataFrame"


class Predictions(NamedTuple):
    """A model's point predictions, one per sequence or per time step.

    Attributes:
        values: `[N]` class indices or `[N, size]` values, in the encoding of the task's targets.
        probabilities: `[N]`, the probability of each predicted class; None for other heads.
    """

    values: np.ndarray
    probabilities: np.ndarray | None


class PredictionTrace(NamedTuple):
    """Predicted and actual values of one scalar over time, in the units of the data.

    Attributes:
        value_name: The name of the scalar, for an axis label.
        step: `[T]` time step indices.
        actual: `[T]` actual values, NaN where they are missing.
        predicted: `[T]` predicted values.
        time: `[T]` labels from the data's time column, if it has one.
    """

    value_name: str
    step: np.ndarray
    actual: np.ndarray
    predicted: np.ndarray
    time: np.ndarray | None = None


class ModelRunner(Protocol):
    """A trained model that operates on encoded arrays."""

    def predict(self, inputs: np.ndarray, lengths: np.ndarray) -> Predictions:
        """Predict the targets of sequences whose `inputs` are concatenated as `[sum(lengths), …]`."""

    def sample(self, prompt_inputs: np.ndarray, time_step_count: int) -> np.ndarray:
        """Sample the targets `[time_step_count, …]` that follow `prompt_inputs` `[T, …]`."""


class TrainedModel(Protocol):
    """A trained model that operates on raw, unencoded data. `rnnlab.Trained` implements it."""

    @property
    def data_path(self) -> str | None:
        """The file of the training data, or None if the data was not read from a file."""

    def task_with_data(self) -> Task:
        """Rebuild the task from the training data, raising `InputError` if the data has changed."""

    def predict(self, data: object) -> "pd.DataFrame":
        """Return the prediction table for `data`."""

    def generate(self) -> Sample:
        """Return a sample generated with the default settings."""


class PredictionCodec(Protocol):
    """Protocol for a codec that encodes raw inputs and decodes predictions into table columns."""

    def predict(self, runner: ModelRunner, data: object) -> PredictionColumns:
        """Encode `data`, call `runner.predict`, and decode the result into the units and labels of `data`."""


class Codec(PredictionCodec, Protocol):
    """The persistent codec of a data task. `KIND` is its value of `KIND_KEY`."""

    KIND: ClassVar[str]

    @classmethod
    def from_json(cls, encoding: Encoding) -> Self:
        """Create the codec from the result of `to_json`."""

    def to_json(self) -> Encoding:
        """Return the content of encoding.json. Its keys, their order and its values are a stored format."""

    def restore_task(self) -> Task:
        """Return the task without its data, which suffices to load a model, predict and generate."""


@runtime_checkable
class GenerationCodec(Protocol[SampleT]):
    """Protocol for a codec that samples sequences. `SUPPORTS_MIDI` is true if the samples are `PitchFrames`."""

    SUPPORTS_MIDI: ClassVar[bool]

    def generate(self, runner: ModelRunner, prompt: object, time_step_count: int | None) -> SampleT:
        """Encode `prompt`, sample `time_step_count` time steps (None for the task's default) and decode them."""

    def resolve_prompt(self, prompt_text: str | None, prompt_file: str | None) -> object:
        """Convert the command line's `--prompt` or `--data` to the `prompt` of `generate`."""

    def format_sample(self, sample: SampleT) -> FormattedSample:
        """Convert a result of `generate` to the text or table that the command line writes."""


@runtime_checkable
class TraceCodec(Protocol):
    """Protocol for a codec that computes a `PredictionTrace` of the test split, for the `predictions` view."""

    def compute_trace(self, model: TrainedModel, max_series_length: int | None) -> PredictionTrace:
        """Return the trace of `model`, with a series truncated to its last `max_series_length` time steps."""
