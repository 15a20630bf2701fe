"""Truncation policies: the range of time steps through which each loss term is backpropagated.

Every policy computes the same loss, because the state is carried forward across the points where the gradient
is stopped. To add a policy, implement `TruncationPolicy` and return it from `select_truncation_policy`.
"""

import functools
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from rnnlab.tasks.task import TargetAt
from rnnlab.training.forward_pass import ForwardPass, PassState
from rnnlab.training.segments import Segment, align_right, make_padding, prepend_context, slice_segment
from rnnlab.utils.pytrees import select_rows


class TruncationConfig(NamedTuple):
    """Windows of `window` time steps, one for every `stride` time steps."""

    window: int
    stride: int

    @property
    def overlap(self) -> int:
        """The number of time steps that consecutive windows share."""
        return self.window - self.stride


class TruncationPolicy(Protocol):
    """A strategy that runs a forward pass and places its `stop_gradient` boundaries."""

    def run_batch(
        self, forward_pass: ForwardPass, pass_state: PassState, segment: Segment, context: Segment | None
    ) -> tuple[PassState, Segment | None]:
        """Consume one batch.

        Args:
            forward_pass: The predictor, its parameters and the batch.
            pass_state: The state before `context`, or before `segment` if there is no context.
            segment: All time steps of the batch.
            context: On a stream, the context that this method returned for the previous batch.

        Returns:
            The pass state, and the context of the next batch: the trailing time steps that it backpropagates
            through, or None. The totals cover all of `segment`; the network's state precedes that context.
        """


@dataclass(frozen=True)
class FullBackpropagation:
    """Backpropagation through all time steps of the batch."""

    def run_batch(
        self, forward_pass: ForwardPass, pass_state: PassState, segment: Segment, context: Segment | None
    ) -> tuple[PassState, None]:
        """Consume the batch without stopping the gradient."""
        return forward_pass.run_segment(pass_state, segment), None


@dataclass(frozen=True)
class LastWindow:
    """Backpropagation of a target at the end through the last `window` time steps of each row."""

    window: int

    def run_batch(
        self, forward_pass: ForwardPass, pass_state: PassState, segment: Segment, context: Segment | None
    ) -> tuple[PassState, None]:
        """Consume the batch, with no backward pass through the time steps before the window."""
        segment = align_right(segment, forward_pass.batch.lengths)
        frozen_pass = replace(forward_pass, params=jax.lax.stop_gradient(forward_pass.params))
        prefix = slice_segment(segment, None, -self.window)
        pass_state, prefix = jax.lax.stop_gradient((pass_state, prefix))
        pass_state = frozen_pass.run_segment(pass_state, prefix)
        return forward_pass.run_segment(pass_state, slice_segment(segment, -self.window, None)), None


@dataclass(frozen=True)
class SlidingWindows:
    """Backpropagation of the losses of each window's last `stride` time steps to the start of that window."""

    config: TruncationConfig

    def run_batch(
        self, forward_pass: ForwardPass, pass_state: PassState, segment: Segment, context: Segment | None
    ) -> tuple[PassState, Segment]:
        """Consume the batch window by window."""
        window, stride = self.config
        overlap = self.config.overlap
        segment = self._add_context(forward_pass, segment, context)
        window_starts = jnp.arange(0, segment.length - overlap, stride)
        scan_window = functools.partial(self._scan_window, forward_pass, segment)
        if forward_pass.plan_rematerialization(pass_state, len(window_starts) * window).exceeds_budget:
            pass_state, _ = jax.lax.scan(jax.checkpoint(scan_window), pass_state, window_starts)
        else:
            pass_state, _ = jax.lax.scan(scan_window, pass_state, window_starts)
        return pass_state, slice_segment(segment, segment.length - overlap, None)

    def _add_context(self, forward_pass: ForwardPass, segment: Segment, context: Segment | None) -> Segment:
        """Prepend the time steps that complete the first window: padding, or the end of the previous batch."""
        batch = forward_pass.batch
        if context is None or batch.fresh is None:
            # Windows are counted from the end of each row.
            segment = align_right(segment, batch.lengths)
            alignment_length = -segment.length % self.config.stride
            context = make_padding(segment, self.config.overlap + alignment_length)
        else:
            assert context.valid_mask is not None
            context = replace(context, valid_mask=context.valid_mask & ~batch.fresh)
        return prepend_context(context, segment)

    def _scan_window(
        self, forward_pass: ForwardPass, segment: Segment, pass_state: PassState, start: Array
    ) -> tuple[PassState, None]:
        """Add the losses of one window, and advance the network's state by `stride` time steps."""
        window, stride = self.config
        overlap = self.config.overlap
        window_segment = jax.tree.map(lambda leaf: jax.lax.dynamic_slice_in_dim(leaf, start, window), segment)
        window_segment = replace(
            window_segment, loss_mask=window_segment.loss_mask & (jnp.arange(window) >= overlap)[:, None]
        )
        # A row that has consumed no time step still has the initial state, which may be a learned parameter.
        state = select_rows(pass_state.time == 0, pass_state.state, jax.lax.stop_gradient(pass_state.state))
        pass_state = pass_state._replace(state=state)
        pass_state = forward_pass.run_segment(pass_state, slice_segment(window_segment, None, stride))
        if overlap:
            window_end_state = forward_pass.run_segment(
                pass_state, slice_segment(window_segment, stride, None)
            )
            pass_state = pass_state._replace(totals=window_end_state.totals)
        return pass_state, None


def select_truncation_policy(
    config: TruncationConfig | None, target_at: TargetAt, sequence_length: int, is_stream: bool
) -> TruncationPolicy:
    """Return the policy that implements `config` for batches of `sequence_length` time steps."""
    if config is None:
        return FullBackpropagation()
    # On a stream, a window that is longer than the batch extends into the previous batch.
    if config.window >= sequence_length and not is_stream:
        return FullBackpropagation()
    if target_at == "end":
        return LastWindow(config.window)
    return SlidingWindows(config)
