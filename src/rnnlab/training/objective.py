"""The loss of one batch, and the state that a stream carries from one batch to the next."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from rnnlab.execution.options import UnrollOptions
from rnnlab.models.predictor import LossTotals, Predictor
from rnnlab.tasks import Batch
from rnnlab.training.forward_pass import ForwardPass
from rnnlab.training.segments import Segment, extract_segment, make_padding
from rnnlab.training.stored_names import STREAM_CARRY_NAMES, register_stored_pytree
from rnnlab.training.truncation import TruncationConfig, select_truncation_policy
from rnnlab.utils.pytrees import PyTree, select_rows


@register_stored_pytree(STREAM_CARRY_NAMES)
@dataclass(frozen=True)
class StreamCarry:
    """The recurrent state and truncation context that are carried between the batches of a stream.

    Attributes:
        state: The network's state before `context`.
        context: The trailing time steps that the next window overlaps. None without truncation.
    """

    state: PyTree
    context: Segment | None = None


def init_stream_carry(
    predictor: Predictor, params: PyTree, batch: Batch, truncation: TruncationConfig | None
) -> StreamCarry | None:
    """Return the carry for the first batch of a stream, or None if `batch` is not from a stream."""
    if batch.fresh is None:
        return None
    context = None
    if truncation is not None:
        context = make_padding(extract_segment(predictor, batch), truncation.overlap)
    return StreamCarry(predictor.start(params, len(batch.fresh)), context)


def select_initial_state(
    predictor: Predictor, params: PyTree, batch: Batch, carry: StreamCarry | None
) -> PyTree:
    """Return the carried state in the rows that continue a stream, and the model's initial state elsewhere."""
    initial_state = predictor.start(params, batch.inputs.shape[1])
    if carry is None or batch.fresh is None:
        return initial_state
    return select_rows(batch.fresh, initial_state, carry.state)


def compute_batch_totals(
    predictor: Predictor,
    params: PyTree,
    batch: Batch,
    carry: StreamCarry | None,
    options: UnrollOptions,
    truncation: TruncationConfig | None = None,
) -> tuple[LossTotals, StreamCarry | None]:
    """Return the summed loss and the counts of `batch`, and on a stream the carry for the next batch."""
    forward_pass = ForwardPass(predictor, params, batch, options)
    segment = extract_segment(predictor, batch)
    pass_state = forward_pass.init_pass_state(select_initial_state(predictor, params, batch, carry))
    is_stream = carry is not None
    policy = select_truncation_policy(truncation, predictor.target_at, segment.length, is_stream)
    context = None if carry is None else carry.context
    pass_state, next_context = policy.run_batch(forward_pass, pass_state, segment, context)
    next_carry = StreamCarry(pass_state.state, next_context) if is_stream else None
    return forward_pass.compute_totals(pass_state), next_carry


def compute_mean_loss(totals: LossTotals) -> Array:
    """Return the loss per target, which is 0 if there are no targets."""
    return totals.loss / jnp.maximum(totals.target_count, 1)
