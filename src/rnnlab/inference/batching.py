"""Point predictions for any number of sequences of any length, with bounded memory and few compiled shapes."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rnnlab.execution.options import UnrollOptions
from rnnlab.models.predictor import Predictor
from rnnlab.tasks import Batch
from rnnlab.tasks.codec import Predictions
from rnnlab.tasks.sources import MAX_OUTPUT_ELEMENTS
from rnnlab.tasks.sources.bucketing import choose_batch_size, choose_bucket_lengths, group_by_bucket
from rnnlab.utils.pytrees import PyTree

MAX_WINDOW_LENGTH = 4096
PRIOR_SAMPLE_COUNT = 32


class BatchLayout(NamedTuple):
    """The sequence indices, padded length and window length of one prediction batch.

    Attributes:
        sequence_indices: `[B]`. Indices repeat to pad the last batch of a bucket.
        is_valid_row: `[B]`, false at the padding rows.
        padded_length: The length of the bucket.
        window_length: The number of time steps per call of the model.
    """

    sequence_indices: np.ndarray
    is_valid_row: np.ndarray
    padded_length: int
    window_length: int


def predict_sequences(
    predictor: Predictor, params: PyTree, inputs: np.ndarray, lengths: np.ndarray
) -> Predictions:
    """Predict one target per sequence or per step, in the order of the concatenated `inputs`."""
    output_indices = []
    window_predictions = []
    for indices, predictions in _iterate_window_predictions(predictor, params, inputs, lengths):
        output_indices.append(indices)
        window_predictions.append(predictions)
    input_order = np.argsort(np.concatenate(output_indices), kind="stable")
    return jax.tree.map(lambda *windows: np.concatenate(windows)[input_order], *window_predictions)


def _iterate_window_predictions(
    predictor: Predictor, params: PyTree, inputs: np.ndarray, lengths: np.ndarray
) -> Iterator[tuple[np.ndarray, Predictions]]:
    """Yield the predictions of each window of each batch, with their indices in the complete result."""
    predict_window = _predict_window_from_prior if predictor.reads_targets else _predict_window
    sequence_offsets = np.cumsum(lengths) - lengths
    for layout in _iterate_batch_layouts(predictor, lengths):
        sequence_indices = layout.sequence_indices
        batch_lengths = lengths[sequence_indices]
        state = None
        for start_time in range(0, layout.padded_length, layout.window_length):
            time_indices = start_time + np.arange(layout.window_length)[:, None]
            valid_mask = (time_indices < batch_lengths) & layout.is_valid_row
            input_indices = sequence_offsets[sequence_indices] + np.minimum(time_indices, batch_lengths - 1)
            state, values, probabilities = jax.device_get(
                predict_window(predictor, params, state, inputs[input_indices], valid_mask, start_time)
            )
            predictions = Predictions(values, probabilities)
            if predictor.target_at == "steps":
                yield input_indices[valid_mask], _select_predictions(predictions, valid_mask)
            else:
                yield sequence_indices[valid_mask[0]], _select_predictions(predictions, valid_mask[0])


def _iterate_batch_layouts(predictor: Predictor, lengths: np.ndarray) -> Iterator[BatchLayout]:
    """Group the sequences into buckets by length, and each bucket into batches of equal size."""
    elements_per_time_step = max(predictor.head.size, predictor.input_size)
    if predictor.reads_targets:
        elements_per_time_step *= PRIOR_SAMPLE_COUNT
    bucket_lengths = choose_bucket_lengths(lengths)
    buckets = group_by_bucket(np.arange(len(lengths)), lengths, bucket_lengths)
    for padded_length, bucket in zip(bucket_lengths, buckets, strict=True):
        batch_size = choose_batch_size(len(bucket), padded_length, elements_per_time_step)
        window_length = padded_length
        if predictor.target_at == "steps" and predictor.network.causal:
            max_length_in_memory = max(1, MAX_OUTPUT_ELEMENTS // (batch_size * elements_per_time_step))
            window_length = min(padded_length, MAX_WINDOW_LENGTH, max_length_in_memory)
        for start in range(0, len(bucket), batch_size):
            sequence_indices = bucket[start : start + batch_size]
            is_valid_row = np.arange(batch_size) < len(sequence_indices)
            yield BatchLayout(
                np.resize(sequence_indices, batch_size), is_valid_row, padded_length, window_length
            )


def _select_predictions(predictions: Predictions, mask: np.ndarray) -> Predictions:
    return jax.tree.map(lambda array: array[mask], predictions)


@jax.jit(static_argnums=0)
def _predict_window(
    predictor: Predictor, params: PyTree, state: PyTree, inputs: Array, valid_mask: Array, start_time: int
) -> tuple[PyTree, Array, Array | None]:
    """Return the final state, the predicted values and, for a categorical head, their probabilities."""
    options = UnrollOptions(mask=valid_mask, time=start_time, engine="scan")
    state, outputs, _ = predictor.apply(params, Batch(inputs, inputs), state, options)
    values = predictor.head.predict(outputs)
    is_categorical = values.ndim < outputs.ndim
    probabilities = jax.nn.softmax(outputs).max(-1) if is_categorical else None
    return state, values, probabilities


@jax.jit(static_argnums=0)
def _predict_window_from_prior(
    predictor: Predictor, params: PyTree, state: PyTree, inputs: Array, valid_mask: Array, start_time: int
) -> tuple[PyTree, Array, None]:
    """Predict with a latent model by pooling `PRIOR_SAMPLE_COUNT` samples from its prior.

    The posterior cannot be used, because it is conditioned on the target.
    """
    head = predictor.head
    batch_size = inputs.shape[1]
    # Without feedback, the model reads the inputs instead of the targets.
    input_predictor = replace(predictor, feedback=None)
    deterministic_head = replace(head, sample=lambda key, outputs, temperature: head.predict(outputs))
    prior_sampler = replace(predictor, head=deterministic_head)

    def predict_step(state: PyTree, step_input: tuple[Array, Array]) -> tuple[PyTree, Array]:
        time_index, x = step_input
        posterior_key, prior_key = jax.random.split(jax.random.fold_in(jax.random.key(0), time_index))
        x = jnp.repeat(x, PRIOR_SAMPLE_COUNT, axis=0)
        options = UnrollOptions(key=posterior_key, engine="scan")
        state = input_predictor.apply(params, Batch(x[None], x[None]), state, options).state
        samples = prior_sampler.sample_step(params, state, x, prior_key).targets
        samples = samples.reshape(batch_size, PRIOR_SAMPLE_COUNT, *samples.shape[1:])
        if jnp.issubdtype(samples.dtype, jnp.integer):
            return state, jax.nn.one_hot(samples, head.size).sum(1).argmax(-1)  # A majority vote.
        return state, samples.mean(1)

    if state is None:
        state = predictor.start(params, batch_size * PRIOR_SAMPLE_COUNT)
    state, values = jax.lax.scan(predict_step, state, (start_time + jnp.arange(len(inputs)), inputs))
    return state, values, None
