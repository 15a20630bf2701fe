"""The source of a finite set of sequences, which are bucketed by length and shuffled in every epoch."""

from collections.abc import Callable, Iterator, Mapping
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from rnnlab.tasks.batch import Batch
from rnnlab.tasks.sources.bucketing import choose_batch_size, choose_bucket_lengths, group_by_bucket
from rnnlab.tasks.sources.packed import HostOrDeviceArray, PackedSequences
from rnnlab.tasks.sources.protocol import Split
from rnnlab.tasks.sources.shuffling import compute_shuffled_indices, derive_salt
from rnnlab.tasks.sources.splits import SPLIT_NAMES

MAX_VALIDATION_SEQUENCES = 5_000  # validation runs many times in a run


class Bucket(struct.PyTreeNode):
    """The sequences of one split that are padded to the same length.

    Attributes:
        sequence_indices: Indices into the dataset's sequences.
        padded_length: The number of time steps of each batch.
        batch_size: The number of rows of each held-out batch; 0 in the training split.
    """

    sequence_indices: HostOrDeviceArray
    padded_length: int = struct.field(pytree_node=False)
    batch_size: int = struct.field(pytree_node=False, default=0)


class BucketedDataset(struct.PyTreeNode):
    """A source that gathers padded batches from packed sequences. Create one with `from_sequences`.

    Attributes:
        sequences: All sequences of all splits.
        start_offsets: The offset of each sequence on the packed time axis.
        buckets_by_split: The buckets of `"train"`, `"valid"` and `"test"`, shortest first.
        has_time_step_targets: Whether there is a target for each time step, and not one for each sequence.
        is_ragged: Whether the sequences differ in length.
        transform: Converts a gathered batch from its storage format to the model's input format.
    """

    sequences: PackedSequences
    start_offsets: HostOrDeviceArray
    buckets_by_split: Mapping[str, tuple[Bucket, ...]]
    has_time_step_targets: bool = struct.field(pytree_node=False)
    is_ragged: bool = struct.field(pytree_node=False)
    transform: Callable[[Batch], Batch] | None = struct.field(pytree_node=False)

    @classmethod
    def from_sequences(
        cls,
        sequences: PackedSequences,
        splits: Mapping[str, np.ndarray],
        *,
        has_time_step_targets: bool,
        output_size: int = 1,
        transform: Callable[[Batch], Batch] | None = None,
    ) -> Self:
        """Bucket `sequences` by length and transfer them to the default device.

        Args:
            sequences: The dataset, with `lengths` set.
            splits: The sequence indices of each of `SPLIT_NAMES`.
            has_time_step_targets: Whether `targets` and `scored` are indexed by time step, and not by sequence.
            output_size: The number of model outputs per time step, which bounds the held-out batch size.
            transform: A traceable function that is applied to every batch.
        """
        lengths = np.asarray(sequences.lengths, np.int32)
        train_indices, valid_indices, test_indices = (
            np.asarray(splits[name], np.int32) for name in SPLIT_NAMES
        )
        valid_size = min(len(valid_indices), MAX_VALIDATION_SEQUENCES)
        valid_indices = valid_indices[np.linspace(0, len(valid_indices) - 1, valid_size).astype(int)]
        valid_buckets, test_buckets = _build_held_out_buckets(
            valid_indices, test_indices, lengths, output_size
        )
        dataset = cls(
            sequences=sequences.replace(lengths=lengths),
            start_offsets=np.cumsum(lengths, dtype=np.int32) - lengths,
            buckets_by_split={
                "train": _build_training_buckets(train_indices, lengths),
                "valid": valid_buckets,
                "test": test_buckets,
            },
            has_time_step_targets=has_time_step_targets,
            is_ragged=bool(np.ptp(lengths)),
            transform=transform,
        )
        return jax.device_put(dataset)

    @property
    def bucket_count(self) -> int:
        """The number of training buckets."""
        return len(self.buckets_by_split["train"])

    def select_bucket(self, key: Array, update_index: Array, batch_size: int) -> Array | int:
        """Return the index of the bucket whose update count increases at `update_index`."""
        selected_index: Array | int = self.bucket_count - 1
        for index in reversed(range(self.bucket_count - 1)):
            is_selected = self._count_updates(index, update_index + 1) > self._count_updates(
                index, update_index
            )
            selected_index = jnp.where(is_selected, index, selected_index)
        return selected_index

    def sample_batch(self, key: Array, update_index: Array, batch_size: int, bucket_index: int) -> Batch:
        """Gather the next `batch_size` sequences in the shuffled order of a training bucket."""
        bucket = self.buckets_by_split["train"][bucket_index]
        first_position = self._count_updates(bucket_index, update_index) * batch_size
        positions = first_position + jnp.arange(batch_size, dtype=jnp.uint32)
        sequence_indices = jnp.asarray(bucket.sequence_indices)
        salt = derive_salt(key) + bucket_index
        shuffled_indices = compute_shuffled_indices(salt, positions, len(sequence_indices))
        return self._gather_batch(sequence_indices[shuffled_indices], bucket.padded_length)

    def split(self, name: Split) -> Iterator[Batch]:
        """Iterate over the validation or test split. Rows of length 0 pad the last batch of a bucket."""
        for bucket in self.buckets_by_split[name]:
            sequence_indices = np.asarray(bucket.sequence_indices)
            for offset in range(0, len(sequence_indices), bucket.batch_size):
                batch_indices = sequence_indices[offset : offset + bucket.batch_size]
                padded_indices = np.resize(batch_indices, bucket.batch_size)
                yield _gather_held_out_batch(self, padded_indices, len(batch_indices), bucket.padded_length)

    def _count_updates(self, bucket_index: int, update_index: Array) -> Array:
        """Count the updates before `update_index` that train on a bucket.

        Each bucket in order takes an evenly spaced fraction of the remaining updates, in proportion to its
        size, so that all sequences are sampled equally often. The last bucket takes the rest.
        """
        bucket_sizes = [len(bucket.sequence_indices) for bucket in self.buckets_by_split["train"]]
        remaining_count = jnp.asarray(update_index).astype(jnp.uint32)
        for index in range(len(bucket_sizes) - 1):
            update_count = _multiply_by_ratio(remaining_count, bucket_sizes[index], sum(bucket_sizes[index:]))
            if index == bucket_index:
                return update_count
            remaining_count = remaining_count - update_count
        return remaining_count

    def _gather_batch(self, sequence_indices: Array, padded_length: int) -> Batch:
        """Gather the sequences into a batch, padding each by repeating its last time step."""
        sequences = jax.tree.map(jnp.asarray, self.sequences)
        lengths = sequences.lengths[sequence_indices]
        start_offsets = jnp.asarray(self.start_offsets)[sequence_indices]
        time_indices = start_offsets + jnp.minimum(jnp.arange(padded_length)[:, None], lengths - 1)
        target_indices = time_indices if self.has_time_step_targets else sequence_indices

        inputs = sequences.inputs[time_indices]
        cues = None if sequences.cues is None else sequences.cues[time_indices]
        targets = sequences.targets[target_indices]
        loss_mask = None if sequences.scored is None else sequences.scored[target_indices]
        if cues is not None:
            cues &= jnp.arange(padded_length)[:, None] < lengths
        batch = Batch(inputs, targets, lengths if self.is_ragged else None, loss_mask, cues=cues)
        return batch if self.transform is None else self.transform(batch)


def _build_training_buckets(sequence_indices: np.ndarray, lengths: np.ndarray) -> tuple[Bucket, ...]:
    bucket_lengths = choose_bucket_lengths(lengths[sequence_indices])
    groups = group_by_bucket(sequence_indices, lengths, bucket_lengths)
    return tuple(map(Bucket, groups, bucket_lengths))


def _build_held_out_buckets(
    valid_indices: np.ndarray, test_indices: np.ndarray, lengths: np.ndarray, output_size: int
) -> tuple[tuple[Bucket, ...], tuple[Bucket, ...]]:
    """Build validation and test buckets with equal batch shapes, so that each shape is compiled once."""
    bucket_lengths = choose_bucket_lengths(lengths[np.concatenate([valid_indices, test_indices])])
    valid_groups = group_by_bucket(valid_indices, lengths, bucket_lengths)
    test_groups = group_by_bucket(test_indices, lengths, bucket_lengths)
    valid_buckets = []
    test_buckets = []
    for padded_length, valid_group, test_group in zip(bucket_lengths, valid_groups, test_groups, strict=True):
        batch_size = choose_batch_size(max(len(valid_group), len(test_group)), padded_length, output_size)
        valid_buckets.append(Bucket(valid_group, padded_length, batch_size))
        test_buckets.append(Bucket(test_group, padded_length, batch_size))
    return tuple(valid_buckets), tuple(test_buckets)


def _multiply_by_ratio(count: Array, numerator: int, denominator: int) -> Array:
    """Round `count * numerator / denominator` in 16-bit fixed point, without overflowing uint32."""
    fraction = min(max(round(2**16 * numerator / denominator), 1), 2**16 - 1)
    return (count >> 16) * fraction + (((count & 0xFFFF) * fraction + 2**15) >> 16)


@jax.jit(static_argnums=3)
def _gather_held_out_batch(
    dataset: BucketedDataset, sequence_indices: Array, sequence_count: int, padded_length: int
) -> Batch:
    """Gather a batch, and give length 0 to the padding rows that follow the first `sequence_count`."""
    batch = dataset._gather_batch(sequence_indices, padded_length)
    lengths = len(batch.inputs) if batch.lengths is None else batch.lengths
    row_mask = jnp.arange(len(sequence_indices)) < sequence_count
    return batch.replace(lengths=jnp.where(row_mask, lengths, 0))
