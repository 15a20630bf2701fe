"""The source of one long sequence, which is read in consecutive windows with the recurrent state carried over."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from rnnlab.tasks.batch import Batch
from rnnlab.tasks.sources.packed import PackedSequences
from rnnlab.tasks.sources.protocol import MAX_OUTPUT_ELEMENTS, SingleBucketSource, Split
from rnnlab.tasks.sources.shuffling import derive_salt, hash_with_salt

MAX_VALIDATION_TIME_STEPS = (
    100_000  # validation runs many times in a run, so it uses only a prefix of its split
)

# Bounds on the shape of a held-out batch.
MIN_WINDOW_LENGTH = 32
MAX_WINDOW_LENGTH = 512
MAX_BATCH_SIZE = 64
MIN_WINDOWS_PER_ROW = 8  # bounds the relative cost of each row's warm-up window


class StreamSource(SingleBucketSource):
    """A source that divides one sequence into contiguous training, validation and test splits.

    Attributes:
        stream: `inputs`, `targets` and optionally `scored`, each with time as its first axis.
        split_offsets: The time steps at which the validation split and the test split begin.
        window_length: The number of time steps of a training batch.
        output_size: The number of model outputs per time step, which bounds the held-out batch size.
        held_out_shape: `(T, B)` of a held-out batch, or None to choose it from the sizes of the splits.
    """

    stream: PackedSequences
    split_offsets: tuple[int, int] = struct.field(pytree_node=False)
    window_length: int = struct.field(pytree_node=False)
    output_size: int = struct.field(pytree_node=False, default=1)
    held_out_shape: tuple[int, int] | None = struct.field(pytree_node=False, default=None)

    def sample_batch(self, key: Array, update_index: Array, batch_size: int, bucket_index: int) -> Batch:
        """Return the next window of each row.

        The rows start at evenly spaced windows of the training split. At the end of the split, a row wraps
        around and resets its state. Each of its epochs has a random offset, so that every time step is used.
        """
        train_length, _ = self.split_offsets
        window_length = min(self.window_length, train_length)
        window_count, max_offset = divmod(train_length, window_length)
        salt = derive_salt(key)
        row_indices = np.arange(batch_size)
        row_spacing = (row_indices * window_count // batch_size).astype(np.int32)
        first_windows = (salt % window_count).astype(jnp.int32) + row_spacing
        epochs, window_indices = jnp.divmod(first_windows + update_index, window_count)
        row_hashes = hash_with_salt(hash_with_salt(salt, epochs), jnp.asarray(row_indices))
        offsets = (row_hashes % (max_offset + 1)).astype(jnp.int32)
        time_indices = window_indices * window_length + offsets + jnp.arange(window_length)[:, None]
        window = jax.tree.map(lambda leaf: _upcast_tokens(leaf[time_indices]), self.stream)
        reset_mask = (window_indices == 0) | (update_index == 0)
        return Batch(window.inputs, window.targets, scored=window.scored, fresh=reset_mask)

    def split(self, name: Split) -> Iterator[Batch]:
        """Iterate over the validation or test split, of which each row scores one contiguous segment.

        A row first reads the window before its segment with the loss masked, to warm up the recurrent state.
        """
        window_length, batch_size = self._choose_held_out_shape()
        split_range = self._get_split_range(name)
        boundaries = split_range.start + np.arange(batch_size + 1) * len(split_range) // batch_size
        segment_starts = boundaries[:-1]
        segment_ends = boundaries[1:]
        warmup_starts = np.maximum(segment_starts - window_length, 0)
        host_stream = jax.tree.map(np.asarray, self.stream)
        for offset in range(0, (segment_ends - warmup_starts).max(), window_length):
            time_indices = warmup_starts + offset + np.arange(window_length)[:, None]
            window = _gather_clipped_window(host_stream, time_indices)
            loss_mask = (segment_starts <= time_indices) & (time_indices < segment_ends)
            if window.scored is not None:
                loss_mask &= window.scored
            reset_mask = np.full(batch_size, offset == 0)
            yield Batch(
                inputs=jax.device_put(window.inputs),
                targets=jax.device_put(window.targets),
                scored=jax.device_put(loss_mask),
                fresh=jax.device_put(reset_mask),
            )

    def _get_split_range(self, name: Split) -> range:
        valid_start, test_start = self.split_offsets
        if name == "valid":
            return range(valid_start, min(test_start, valid_start + MAX_VALIDATION_TIME_STEPS))
        if name == "test":
            return range(test_start, len(self.stream.inputs))
        raise KeyError(f"name must be 'valid' or 'test', got {name!r}.")

    def _choose_held_out_shape(self) -> tuple[int, int]:
        """Choose one `(T, B)` for both held-out splits, so that evaluation is compiled once."""
        if self.held_out_shape is not None:
            return self.held_out_shape
        split_length = min(len(self._get_split_range("valid")), len(self._get_split_range("test")))
        window_length = min(max(self.window_length, MIN_WINDOW_LENGTH), MAX_WINDOW_LENGTH)
        batch_size = min(
            MAX_BATCH_SIZE,
            split_length // (MIN_WINDOWS_PER_ROW * window_length),
            MAX_OUTPUT_ELEMENTS // (window_length * self.output_size),
        )
        return window_length, max(1, batch_size)


def _gather_clipped_window(host_stream: PackedSequences, time_indices: np.ndarray) -> PackedSequences:
    """Gather the time steps `[T, B]` with NumPy. An index past the end reads the last time step."""
    return jax.tree.map(
        lambda leaf: _upcast_tokens(leaf.take(time_indices, axis=0, mode="clip")), host_stream
    )


def _upcast_tokens(values: Array) -> Array:
    """Cast integers to int32, because tokens are stored in the smallest dtype that holds them."""
    return values.astype(jnp.int32) if jnp.issubdtype(values.dtype, jnp.integer) else values
