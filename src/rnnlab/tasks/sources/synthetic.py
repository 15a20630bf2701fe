"""The source of a task that generates its batches from a PRNG key."""

import functools
from collections.abc import Callable, Iterator

import jax
from flax import struct
from jax import Array

from rnnlab.tasks.batch import Batch
from rnnlab.tasks.sources.protocol import SingleBucketSource, Split
from rnnlab.utils.jit import jit_fast_compile

Sampler = Callable[[Array, int], Batch]  # (key, batch_size) -> Batch

# Held-out batch `i` of a split has the key `fold_in(key(HELD_OUT_SEED), KEY_OFFSETS[split] + i)`.
HELD_OUT_SEED = 2**31 - 1
KEY_OFFSETS = {"valid": 0, "test": 2**20}

# Above FULL_SPLIT_MAX_LENGTH time steps, a split shrinks in proportion, down to MIN_SPLIT_SIZE sequences.
FULL_SPLIT_SIZES = {"valid": 500, "test": 10_000}
FULL_SPLIT_MAX_LENGTH = 200
MIN_SPLIT_SIZE = 128

MIN_BATCH_SIZE = 8
MAX_BATCH_SIZE = 125
MAX_BATCH_TIME_STEPS = 125_000  # bounds `T * B`, unless `B` is MIN_BATCH_SIZE


class SyntheticSource(SingleBucketSource):
    """A source that samples a new batch for every update. Held-out batches use keys that no run trains on.

    Attributes:
        sampler: A traceable function `(key, batch_size) -> Batch`.
        iterate_split: Replaces the sampled held-out batches. A task needs it if it has so few distinct
            sequences that sampled ones would also occur in training.
    """

    sampler: Sampler = struct.field(pytree_node=False)
    iterate_split: Callable[[Split], Iterator[Batch]] | None = struct.field(pytree_node=False, default=None)

    def sample_batch(self, key: Array, update_index: Array, batch_size: int, bucket_index: int) -> Batch:
        """Sample the training batch of update `update_index`."""
        return self.sampler(jax.random.fold_in(key, update_index), batch_size)

    def split(self, name: Split) -> Iterator[Batch]:
        """Iterate over the batches of the validation or test split, which all have one shape."""
        if self.iterate_split is not None:
            yield from self.iterate_split(name)
            return
        batch_shapes = jax.eval_shape(lambda: self.sampler(jax.random.key(0), 1))
        sequence_length = len(batch_shapes.inputs)
        batch_size = max(MIN_BATCH_SIZE, min(MAX_BATCH_SIZE, MAX_BATCH_TIME_STEPS // sequence_length))
        for batch_index in range(_choose_split_size(name, sequence_length) // batch_size):
            sample_held_out_batch = _jit_held_out_sampler(self.sampler, batch_size)
            yield sample_held_out_batch(KEY_OFFSETS[name] + batch_index)


def _choose_split_size(name: Split, sequence_length: int) -> int:
    full_size = FULL_SPLIT_SIZES[name]
    scaled_size = full_size * FULL_SPLIT_MAX_LENGTH // sequence_length
    return max(min(full_size, scaled_size), MIN_SPLIT_SIZE)


# JAX's cache would retain every task's executable, and each uses some of the process's limited memory mappings.
@functools.lru_cache(maxsize=16)
def _jit_held_out_sampler(sampler: Sampler, batch_size: int) -> Callable[[int], Batch]:
    def sample_held_out_batch(key_index: int) -> Batch:
        return sampler(jax.random.fold_in(jax.random.key(HELD_OUT_SEED), key_index), batch_size)

    return jit_fast_compile(sample_held_out_batch)
