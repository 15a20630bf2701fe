"""Sources, which supply a task's training batches and its validation and test batches."""

from rnnlab.tasks.sources.bucketed import BucketedDataset
from rnnlab.tasks.sources.missing import MissingDataSource
from rnnlab.tasks.sources.packed import PackedSequences
from rnnlab.tasks.sources.protocol import MAX_OUTPUT_ELEMENTS, Source, Split
from rnnlab.tasks.sources.stream import StreamSource
from rnnlab.tasks.sources.synthetic import Sampler, SyntheticSource

__all__ = [
    "MAX_OUTPUT_ELEMENTS",
    "BucketedDataset",
    "MissingDataSource",
    "PackedSequences",
    "Sampler",
    "Source",
    "Split",
    "StreamSource",
    "SyntheticSource",
]
