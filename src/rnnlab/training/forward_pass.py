"""The forward pass over one batch, segment by segment, with accumulation of the loss."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from rnnlab.execution.options import UnrollOptions, make_valid_mask
from rnnlab.execution.rematerialization import RematerializationPlan, plan_rematerialization, scan_in_chunks
from rnnlab.models.predictor import READOUT_KEY, LossTotals, Predictor
from rnnlab.tasks import Batch
from rnnlab.training.segments import Segment
from rnnlab.utils.pytrees import PyTree, select_rows

FLOAT32_BYTES = 4
RESIDUALS_PER_OUTPUT = 3


class PassState(NamedTuple):
    """The state of a forward pass between two segments.

    Attributes:
        state: The network's state.
        time: `[B]`, the number of valid time steps that each row has consumed.
        totals: With `target_at="steps"`, the totals of the consumed targets.
        outputs: With `target_at="end"`, `[B, head.size]`: the output at each row's latest valid time step.
        kl: With `target_at="end"` and a latent model, `[B]`: the accumulated KL terms.
    """

    state: PyTree
    time: Array
    totals: LossTotals
    outputs: Array | None
    kl: Array | None


def plan_pass_rematerialization(
    predictor: Predictor, state: PyTree, sequence_length: int, batch_size: int
) -> RematerializationPlan:
    """Plan the rematerialization of a pass, counting the residuals of the inputs and the readout too."""
    elements_per_row = predictor.input_size + RESIDUALS_PER_OUTPUT * predictor.head.size
    return plan_rematerialization(
        sequence_length,
        state,
        causal=predictor.network.causal,
        extra_bytes_per_step=FLOAT32_BYTES * batch_size * elements_per_row,
    )


@dataclass(frozen=True)
class ForwardPass:
    """A predictor applied to one batch with fixed parameters."""

    predictor: Predictor
    params: PyTree
    batch: Batch
    options: UnrollOptions

    def init_pass_state(self, state: PyTree) -> PassState:
        """Return the pass state before the first time step, given the network's initial `state`."""
        batch_size = self.batch.inputs.shape[1]
        dtype = self.params[READOUT_KEY].b.dtype
        time = jnp.zeros(batch_size, jnp.int32)
        totals = LossTotals(jnp.zeros((), dtype), *jnp.zeros(3, int))
        if self.predictor.target_at == "steps":
            return PassState(state, time, totals, outputs=None, kl=None)
        kl = jnp.zeros(batch_size, dtype) if self.predictor.network.latent else None
        outputs = jnp.zeros((batch_size, self.predictor.head.size), dtype)
        return PassState(state, time, totals, outputs, kl)

    def plan_rematerialization(self, pass_state: PassState, sequence_length: int) -> RematerializationPlan:
        """Plan the rematerialization of `sequence_length` time steps of this pass."""
        batch_size = len(pass_state.time)
        return plan_pass_rematerialization(self.predictor, pass_state.state, sequence_length, batch_size)

    def run_segment(self, pass_state: PassState, segment: Segment) -> PassState:
        """Consume `segment`, in rematerialized chunks if its residuals exceed the memory budget."""
        plan = self.plan_rematerialization(pass_state, segment.length)

        def scan_chunk(carry: PassState, chunk: Segment) -> tuple[PassState, None]:
            return self._run_chunk(carry, chunk, plan), None

        pass_state, _ = scan_in_chunks(scan_chunk, pass_state, segment, plan.chunk_length)
        return pass_state

    def compute_totals(self, pass_state: PassState) -> LossTotals:
        """Return the totals of the batch, given the pass state after its last time step."""
        if pass_state.outputs is None:
            return pass_state.totals
        valid_mask = make_valid_mask(self.batch.inputs, self.batch.lengths)
        loss_mask = self.predictor.make_loss_mask(self.batch, valid_mask)
        return self.predictor.compute_loss_totals(pass_state.outputs, pass_state.kl, self.batch, loss_mask)

    def _run_chunk(self, pass_state: PassState, chunk: Segment, plan: RematerializationPlan) -> PassState:
        batch = Batch(chunk.inputs, chunk.targets, scored=chunk.loss_mask, judged=chunk.accuracy_mask)
        options = self.options.replace(mask=chunk.valid_mask, time=pass_state.time, recompute=plan.per_layer)
        state, outputs, kl = self.predictor.apply(self.params, batch, pass_state.state, options)
        time_step_counts = (
            chunk.length if chunk.valid_mask is None else chunk.valid_mask.sum(0, dtype=jnp.int32)
        )
        pass_state = pass_state._replace(state=state, time=pass_state.time + time_step_counts)
        if chunk.loss_mask is not None:
            totals = self.predictor.compute_loss_totals(outputs, kl, batch, chunk.loss_mask)
            return pass_state._replace(totals=jax.tree.map(jnp.add, pass_state.totals, totals))
        if chunk.valid_mask is not None:
            outputs = select_rows(chunk.valid_mask.any(0), outputs, pass_state.outputs)
        return pass_state._replace(outputs=outputs, kl=jax.tree.map(jnp.add, pass_state.kl, kl))
