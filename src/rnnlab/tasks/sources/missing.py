"""The placeholder source of a task that was restored from its encoding, without its dataset."""

from collections.abc import Iterator

from jax import Array

from rnnlab.tasks.batch import Batch
from rnnlab.tasks.sources.protocol import SingleBucketSource, Split
from rnnlab.utils.errors import InputError

MISSING_DATA_MESSAGE = (
    "This task was restored without its data. "
    "Call task_with_data(data) on the trained model to load the dataset."
)


class MissingDataSource(SingleBucketSource):
    """A source that has batch shapes but no data.

    Attributes:
        template: A batch with the dtypes and feature axes of the dataset. Its values are not used.
    """

    template: Batch

    def sample_batch(self, key: Array, update_index: Array, batch_size: int, bucket_index: int) -> Batch:
        """Raise `InputError`, because there is no training data."""
        raise InputError(MISSING_DATA_MESSAGE)

    def split(self, name: Split) -> Iterator[Batch]:
        """Raise `InputError`, because there is no held-out data."""
        raise InputError(MISSING_DATA_MESSAGE)
