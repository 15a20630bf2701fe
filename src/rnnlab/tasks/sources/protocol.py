"""The interface through which training and evaluation read a task's batches."""

from collections.abc import Iterator
from typing import Literal, Protocol

from flax import struct
from jax import Array

from rnnlab.tasks.batch import Batch

Split = Literal["valid", "test"]

MAX_OUTPUT_ELEMENTS = 2**22  # bounds `T * B * output_size` of a held-out batch


class Source(Protocol):
    """A supplier of training and held-out batches.

    A source is a pytree, so that its data is an argument of compiled functions and not a constant in them.
    Training batches are grouped into buckets by padded length, shortest first; each bucket has one static shape.
    """

    @property
    def bucket_count(self) -> int:
        """The number of distinct shapes of training batches."""

    def select_bucket(self, key: Array, update_index: Array, batch_size: int) -> Array | int:
        """Return the bucket index of update `update_index`. `key` and `update_index` may be traced."""

    def sample_batch(self, key: Array, update_index: Array, batch_size: int, bucket_index: int) -> Batch:
        """Return the training batch of update `update_index`.

        `key` is the same for all updates of a run. Only `key` and `update_index` may be traced.
        """

    def split(self, name: Split) -> Iterator[Batch]:
        """Iterate over the batches of the validation or test split.

        The batches are the same in every run. They have few distinct shapes and a bounded size.
        """


class SingleBucketSource(struct.PyTreeNode):
    """The base class of sources whose training batches all have the same shape."""

    bucket_count = 1

    def select_bucket(self, key: Array, update_index: Array, batch_size: int) -> int:
        """Return 0, the index of the only bucket."""
        return 0
