"""Codecs of synthetic and custom tasks, whose inputs and predictions are already encoded arrays."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rnnlab.tasks.codec import FormattedSample, ModelRunner, PredictionColumns
from rnnlab.tasks.datasets.encoders import LabelEncoder, StandardScaler
from rnnlab.tasks.datasets.packing import read_input_sequences
from rnnlab.tasks.datasets.tabulation import VALUE_COLUMN, tabulate_predictions, tabulate_sample
from rnnlab.tasks.task import Task
from rnnlab.utils.errors import InputError

DEFAULT_GENERATION_LENGTH = 100


@dataclass(frozen=True)
class PassthroughCodec:
    """Validates inputs against `task` and leaves their values unchanged. It implements `PredictionCodec`."""

    task: Task

    def validate_inputs(self, inputs: np.ndarray) -> np.ndarray:
        """Return `inputs` `[T, …]` as int32 tokens or float32 features, or raise `InputError`."""
        if self.task.symbols:
            return LabelEncoder(tuple(range(self.task.symbols))).encode(inputs, "inputs")
        feature_size = self.task.infer_batch_shapes().inputs.shape[-1]
        identity_scaler = StandardScaler(mean=(0.0,) * feature_size, scale=(1.0,) * feature_size)
        return identity_scaler.encode(inputs, "inputs")

    def predict(self, runner: ModelRunner, data: object) -> PredictionColumns:
        """Predict from `inputs` and optional `lengths`, in the layout of the task `arrays`."""
        inputs, lengths = read_input_sequences(data)
        predictions = runner.predict(self.validate_inputs(inputs), lengths)
        return tabulate_predictions(predictions, lengths, self.task.target_at)


class AutoregressivePassthroughCodec(PassthroughCodec):
    """The passthrough codec of a task with `feedback`. It also implements `GenerationCodec`."""

    SUPPORTS_MIDI: ClassVar[bool] = False

    def generate(self, runner: ModelRunner, prompt: object, time_step_count: int | None) -> np.ndarray:
        """Sample the targets `[time_step_count, …]` that follow the inputs `prompt` `[T, …]`."""
        if prompt is None:
            raise InputError(
                "prompt is required for a custom task, got None. Pass the initial inputs, of shape [T, …]."
            )
        return runner.sample(
            self.validate_inputs(np.asarray(prompt)), time_step_count or DEFAULT_GENERATION_LENGTH
        )

    def resolve_prompt(self, prompt_text: str | None, prompt_file: str | None) -> object:
        """Raise `InputError`, because the command line cannot pass an array."""
        raise InputError(
            f"prompt must be an array for a custom task, got --prompt={prompt_text!r:.40} and "
            f"--data={prompt_file!r}. Call Trained.generate in Python."
        )

    def format_sample(self, sample: np.ndarray) -> FormattedSample:
        """Return a table of the `[T]` sampled targets."""
        return tabulate_sample(sample, VALUE_COLUMN)
