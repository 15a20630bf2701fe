"""Segments: ranges of time steps of a batch, which truncation slices, pads and concatenates."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
from jax import Array

from rnnlab.execution.options import make_valid_mask
from rnnlab.models.predictor import Predictor
from rnnlab.tasks import Batch
from rnnlab.training.stored_names import SEGMENT_NAMES, register_stored_pytree
from rnnlab.utils.pytrees import PyTree


@register_stored_pytree(SEGMENT_NAMES)
@dataclass(frozen=True)
class Segment:
    """The arrays of a batch that have a time axis. With `target_at="end"`, the last three fields are None.

    Attributes:
        inputs: `[T, B, ...]`.
        valid_mask: `[T, B]`, false at padding. None if there is no padding.
        targets: `[T, B, ...]`.
        loss_mask: `[T, B]`, true at the targets that enter the loss.
        accuracy_mask: `[T, B]`, true at the targets that enter the accuracy. None if it equals `loss_mask`.
    """

    inputs: Array
    valid_mask: Array | None
    targets: PyTree = None
    loss_mask: Array | None = None
    accuracy_mask: Array | None = None

    @property
    def length(self) -> int:
        """The number of time steps."""
        return len(self.inputs)


def extract_segment(predictor: Predictor, batch: Batch) -> Segment:
    """Return all time steps of `batch` as one segment."""
    valid_mask = make_valid_mask(batch.inputs, batch.lengths)
    if predictor.target_at == "end":
        return Segment(batch.inputs, valid_mask)
    loss_mask = predictor.make_loss_mask(batch, valid_mask)
    return Segment(batch.inputs, valid_mask, batch.targets, loss_mask, batch.judged)


def slice_segment(segment: Segment, start: int | None, stop: int | None) -> Segment:
    """Return the time steps `start:stop`."""
    return jax.tree.map(lambda leaf: leaf[start:stop], segment)


def make_padding(template: Segment, length: int) -> Segment:
    """Return `length` masked time steps that can be prepended to `template`."""
    template = _materialize_valid_mask(template)
    return jax.tree.map(lambda leaf: jnp.zeros((length, *leaf.shape[1:]), leaf.dtype), template)


def prepend_context(context: Segment, segment: Segment) -> Segment:
    """Concatenate `context`, which must have a `valid_mask`, and `segment` along the time axis."""
    return jax.tree.map(lambda *leaves: jnp.concatenate(leaves), context, _materialize_valid_mask(segment))


def align_right(segment: Segment, lengths: Array | None) -> Segment:
    """Move each row's padding to the front, so that all rows end at the last time step."""
    if lengths is None:
        return segment
    batch_size = segment.inputs.shape[1]
    time_indices = (jnp.arange(segment.length)[:, None] + lengths) % segment.length
    return jax.tree.map(lambda leaf: leaf[time_indices, jnp.arange(batch_size)], segment)


def _materialize_valid_mask(segment: Segment) -> Segment:
    if segment.valid_mask is not None:
        return segment
    return replace(segment, valid_mask=jnp.ones(segment.inputs.shape[:2], bool))
