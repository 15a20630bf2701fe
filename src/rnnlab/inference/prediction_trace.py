"""Predicted and actual values of a trained model on the test split, for the `predictions` view."""

from rnnlab.inference.trained import Trained
from rnnlab.tasks.codec import PredictionTrace, TraceCodec
from rnnlab.tasks.datasets.registry import get_codec
from rnnlab.utils.errors import InputError


def compute_prediction_trace(trained: Trained, max_series_length: int | None = None) -> PredictionTrace:
    """Return the trace of a waveform, or of at most the last `max_series_length` test steps of a series."""
    codec = get_codec(trained.task)
    if not isinstance(codec, TraceCodec):
        raise InputError(
            "The view 'predictions' requires a model of a series or a waveform, "
            f"got the task {trained.settings['task']}."
        )
    return codec.compute_trace(trained, max_series_length)
