"""The task `waveform`: reproducing one waveform without any input."""

import struct
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, ClassVar, Self

import jax.numpy as jnp
import numpy as np
from msgspec import Meta

from rnnlab import heads
from rnnlab.config.validation import MAX_SEQUENCE_LENGTH, validate_arguments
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
from rnnlab.tasks.datasets.tabulation import VALUE_COLUMN, tabulate_sample
from rnnlab.tasks.readers import files
from rnnlab.tasks.sources import BucketedDataset, MissingDataSource, PackedSequences
from rnnlab.tasks.sources.splits import SPLIT_NAMES
from rnnlab.tasks.task import Encoding, Task
from rnnlab.utils.errors import InputError

DEFAULT_SETTINGS = {"hidden": 36, "batch": 1, "steps": 2000, "lr": 0.01, "schedule": "inverse"}
MAX_FILE_BYTES = 200 * files.MEGABYTE
SINE_PERIODS = (11, 23, 47, 97, 199)  # Primes, so that the sum of the sines does not repeat.
SOLVED_LOSS_THRESHOLD = 0.01

# Keys of encoding.json.
LENGTH_KEY = "length"
MEAN_KEY = "mean"
STD_KEY = "scale"


@validate_arguments
def waveform(
    length: Annotated[int, Meta(ge=2, le=MAX_SEQUENCE_LENGTH)] = 320,
    data: str | Path | None = None,
    *,
    start: Annotated[int, Meta(ge=0)] = 0,
) -> Task:
    """Reproduce a sum of five sines, or `length` samples of a WAV file, without any input.

    This is the sequence generation task of Koutník et al. (2014). The waveform is standardized, so the loss is
    the normalized MSE, and the task is solved below 0.01. It tests memorization: all three splits are the same
    waveform.

    Args:
        length: The number of samples.
        data: An uncompressed WAV file, whose channels are averaged. None selects the sum of sines.
        start: The index of the first sample.

    Returns:
        The task. Its baseline predicts the mean, and has the loss 1.

    Raises:
        InputError: If an option is invalid, or the file is missing, not an uncompressed WAV file, over 200 MB,
            shorter than `start + length` samples or constant in that range.

    Examples:
        >>> import rnnlab as rl
        >>> task = rl.tasks.waveform(length=100)
        >>> task.infer_batch_shapes().targets.shape, task.baseline
        ((100, 1, 1), 1.0)
    """
    if data is None:
        samples = _synthesize_sines(start, length)
    else:
        samples = _read_wav_clip(files.resolve_data_file(data, "waveform", MAX_FILE_BYTES), start, length)
    codec = WaveformCodec(length, float(samples.mean()), float(samples.std()))
    targets = ((samples - codec.mean) / codec.std).astype(np.float32)[:, None]
    source = BucketedDataset.from_sequences(
        PackedSequences(np.zeros_like(targets), targets, np.array([length])),
        dict.fromkeys(SPLIT_NAMES, np.zeros(1, int)),
        has_time_step_targets=True,
    )
    return replace(
        codec.restore_task(),
        sample=source,
        defaults=DEFAULT_SETTINGS,
        fingerprint="" if data is None else compute_fingerprint(samples),
    )


@dataclass(frozen=True)
class WaveformCodec:
    """The codec of the task `waveform`: the length, mean and standard deviation of the waveform."""

    KIND: ClassVar[str] = "waveform"
    SUPPORTS_MIDI: ClassVar[bool] = False

    length: int
    mean: float
    std: float

    @classmethod
    def from_json(cls, encoding: Encoding) -> Self:
        """Create the codec from the content of encoding.json."""
        return cls(encoding[LENGTH_KEY], encoding[MEAN_KEY], encoding[STD_KEY])

    def to_json(self) -> Encoding:
        """Return the content of encoding.json."""
        return {KIND_KEY: self.KIND, LENGTH_KEY: self.length, MEAN_KEY: self.mean, STD_KEY: self.std}

    def restore_task(self) -> Task:
        """Return the task without its data."""
        zeros = jnp.zeros((1, 1, 1), jnp.float32)
        return Task(
            MissingDataSource(Batch(zeros, zeros)),
            heads.regression(),
            baseline=1.0,
            target_at="steps",
            solved=lambda score: score.loss < SOLVED_LOSS_THRESHOLD,
            horizon=self.length,
            encoding=self.to_json(),
        )

    def decode(self, standardized_samples: np.ndarray) -> np.ndarray:
        """Convert standardized samples to the waveform's units."""
        return standardized_samples * self.std + self.mean

    def predict(self, runner: ModelRunner, data: object) -> PredictionColumns:
        """Raise `InputError`, because the model has no input."""
        raise InputError(
            "predict requires a task with inputs, got 'waveform', which has no input. Use `rnnlab generate`."
        )

    def generate(self, runner: ModelRunner, prompt: object, time_step_count: int | None) -> np.ndarray:
        """Return the model's outputs for zero inputs, by default over the length of the waveform."""
        if prompt is not None:
            raise InputError(
                f"prompt must be None for the task 'waveform', which has no input; got {prompt!r:.40}."
            )
        if time_step_count is None:
            time_step_count = self.length
        predictions = runner.predict(np.zeros((time_step_count, 1), np.float32), np.array([time_step_count]))
        return self.decode(predictions.values[:, 0].astype(float))

    def resolve_prompt(self, prompt_text: str | None, prompt_file: str | None) -> object:
        """Return `prompt_file`, or else `prompt_text`. `generate` rejects any value but None."""
        return prompt_text if prompt_file is None else prompt_file

    def format_sample(self, sample: np.ndarray) -> FormattedSample:
        """Return a table of the samples."""
        return tabulate_sample(sample, VALUE_COLUMN)

    def compute_trace(self, model: TrainedModel, max_series_length: int | None) -> PredictionTrace:
        """Return the whole waveform and the model's reproduction of it."""
        batch = next(model.task_with_data().source.split("test"))
        actual_values = self.decode(np.ravel(batch.targets))
        return PredictionTrace(
            "amplitude", np.arange(len(actual_values)), actual_values, np.asarray(model.generate())
        )


def _synthesize_sines(start: int, length: int) -> np.ndarray:
    time_indices = start + np.arange(length)
    sines = [np.sin(2 * np.pi * time_indices / period + phase) for phase, period in enumerate(SINE_PERIODS)]
    return np.mean(sines, 0)


def _read_wav_clip(path: Path, start: int, length: int) -> np.ndarray:
    """Return `length` samples from `start`, averaged over the channels, in the file's units."""
    from scipy.io import wavfile

    try:
        # SciPy warns about metadata chunks that it skips.
        with warnings.catch_warnings(action="ignore", category=wavfile.WavFileWarning):
            _, samples = wavfile.read(path)
    except OSError as error:
        raise files.make_read_error(path, error) from error
    except (ValueError, EOFError, struct.error, UnboundLocalError, ZeroDivisionError) as error:
        raise InputError(f"{path} is not an uncompressed WAV file: {error}") from error
    if len(samples) < start + length:
        raise InputError(
            f"{path} has {len(samples):,} samples, fewer than start + length = {start + length:,}."
        )
    clip = samples[start : start + length].astype(float).reshape(length, -1).mean(1)
    if not clip.std() > 0:  # Also true of NaN.
        raise InputError(
            f"{path} is constant or NaN in the {length:,} samples from start={start}. "
            "Select another clip with waveform:start=N."
        )
    return clip
