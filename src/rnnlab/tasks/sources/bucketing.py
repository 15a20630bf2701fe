"""Grouping of variable-length sequences into a few padded shapes, each of which is compiled once."""

import math

import numpy as np

from rnnlab.tasks.sources.protocol import MAX_OUTPUT_ELEMENTS

MAX_BUCKET_COUNT = 4
MIN_SAVED_FRACTION = 0.25  # of all padded time steps; a smaller saving does not offset the compilation time
MAX_BATCH_SIZE = 256
MAX_BATCH_TIME_STEPS = 2**16  # bounds `T * B` of an evaluation batch


def choose_bucket_lengths(lengths: np.ndarray) -> list[int]:
    """Choose ascending padded lengths for `lengths`, greedily adding the bucket that saves the most padding."""
    unique_lengths, counts = np.unique(lengths, return_counts=True)
    cumulative_counts = np.concatenate([[0], np.cumsum(counts)])
    bucket_ends = np.array([len(unique_lengths) - 1])  # inclusive indices into unique_lengths
    while len(bucket_ends) < MAX_BUCKET_COUNT:
        bucket_starts = np.concatenate([[0], bucket_ends + 1])
        bucket_indices = np.searchsorted(bucket_ends, np.arange(len(unique_lengths)))
        padded_lengths = unique_lengths[bucket_ends[bucket_indices]].astype(np.int64)
        # A new bucket that ends at a length takes all sequences up to that length from their current bucket.
        moved_counts = cumulative_counts[1:] - cumulative_counts[bucket_starts[bucket_indices]]
        saved_time_steps = moved_counts * (padded_lengths - unique_lengths)
        if saved_time_steps.max() < MIN_SAVED_FRACTION * (padded_lengths * counts).sum():
            break
        bucket_ends = np.sort(np.append(bucket_ends, saved_time_steps.argmax()))
    return unique_lengths[bucket_ends].tolist()


def group_by_bucket(
    sequence_indices: np.ndarray, lengths: np.ndarray, bucket_lengths: list[int]
) -> list[np.ndarray]:
    """Partition `sequence_indices` by the shortest bucket that fits `lengths[sequence_index]`."""
    bucket_indices = np.searchsorted(bucket_lengths, lengths[sequence_indices])
    return [sequence_indices[bucket_indices == index] for index in range(len(bucket_lengths))]


def choose_batch_size(sequence_count: int, sequence_length: int, output_size: int) -> int:
    """Choose the batch size that covers `sequence_count` in the fewest bounded batches, with the least padding."""
    max_batch_size = min(
        MAX_BATCH_SIZE,
        MAX_BATCH_TIME_STEPS // sequence_length,
        MAX_OUTPUT_ELEMENTS // (sequence_length * output_size),
    )
    batch_count = math.ceil(sequence_count / max(1, max_batch_size))
    return math.ceil(sequence_count / batch_count)
