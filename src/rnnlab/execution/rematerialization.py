"""Rematerialization: recomputation of activations in the backward pass, which bounds the stored residuals.

A time loop whose residuals would exceed a memory budget runs in chunks. Only the states at the chunk
boundaries are stored, and each chunk is computed again in the backward pass.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import jax
import jax.numpy as jnp

from rnnlab.utils.platform import get_platform
from rnnlab.utils.pytrees import PyTree, count_tree_bytes

MAX_RESIDUAL_BYTES = 128 * 2**20  # the memory budget on a CPU
GPU_BUDGET_FACTOR = 16  # on a GPU, short chunks gain no cache locality and only add kernel launches
CHUNKS_PER_BUDGET = 16  # a chunk is this many times smaller than the budget, so that it stays in the cache
RESIDUALS_PER_STATE_ELEMENT = 8  # the estimated number of residuals for each time step
SEQUENCES_PER_LAYER = 3  # state-sized sequences that remain stored when each layer is chunked separately

Carry = TypeVar("Carry")


@dataclass(frozen=True)
class RematerializationPlan:
    """The chunking and the estimated residual memory of one backward pass over a sequence.

    Attributes:
        exceeds_budget: Whether storing all residuals would exceed the memory budget.
        chunk_length: The chunk length for `scan_in_chunks`, or None if the pass is not chunked.
        per_layer: Whether each layer must apply the rule to its own time loop (`UnrollOptions.recompute`),
            because a network that is not causal cannot be chunked in time.
        full_residual_bytes: The estimated size of the residuals without rematerialization.
        stored_bytes: The estimated size of the residuals under this plan.
    """

    exceeds_budget: bool
    chunk_length: int | None
    per_layer: bool
    full_residual_bytes: int
    stored_bytes: int


def plan_rematerialization(
    sequence_length: int, state: PyTree, *, causal: bool = True, extra_bytes_per_step: int = 0
) -> RematerializationPlan:
    """Return the rematerialization plan for a pass over `sequence_length` time steps.

    Args:
        sequence_length: The number of time steps that one backward pass covers.
        state: The recurrent state, as arrays or shapes.
        causal: Whether the pass can be divided into consecutive chunks of time steps.
        extra_bytes_per_step: The residuals of each time step outside the recurrence, such as a readout's.
    """
    state_bytes = count_tree_bytes(state)
    bytes_per_step = RESIDUALS_PER_STATE_ELEMENT * state_bytes + extra_bytes_per_step
    full_residual_bytes = sequence_length * bytes_per_step
    chunk_length = _choose_chunk_length(sequence_length, bytes_per_step)
    if chunk_length is None:
        stored_bytes = full_residual_bytes
    elif causal:
        boundary_bytes = sequence_length // chunk_length * state_bytes
        stored_bytes = max(chunk_length * bytes_per_step, MAX_RESIDUAL_BYTES) + boundary_bytes
    else:
        stored_bytes = MAX_RESIDUAL_BYTES + SEQUENCES_PER_LAYER * sequence_length * state_bytes
    return RematerializationPlan(
        exceeds_budget=chunk_length is not None,
        chunk_length=chunk_length if causal else None,
        per_layer=not causal,
        full_residual_bytes=full_residual_bytes,
        stored_bytes=stored_bytes,
    )


def _choose_chunk_length(sequence_length: int, bytes_per_step: int) -> int | None:
    """Return the number of time steps in a chunk, or None if the whole sequence fits in the budget."""
    budget_bytes = MAX_RESIDUAL_BYTES * (GPU_BUDGET_FACTOR if get_platform() == "gpu" else 1)
    if sequence_length * bytes_per_step <= budget_bytes:
        return None
    # Below √T time steps, the boundary states take more memory than a chunk does.
    max_length = max(budget_bytes // CHUNKS_PER_BUDGET // bytes_per_step, int(sequence_length**0.5), 1)
    # A divisor of the sequence length leaves no remainder to compile separately.
    for chunk_length in range(max_length, max_length // 2, -1):
        if sequence_length % chunk_length == 0:
            return chunk_length
    return max_length


def scan_in_chunks(
    run_chunk: Callable[[Carry, PyTree], tuple[Carry, PyTree]],
    carry: Carry,
    xs: PyTree,
    chunk_length: int | None,
) -> tuple[Carry, PyTree]:
    """Compute `run_chunk(carry, xs)` in rematerialized chunks, or in one call if `chunk_length` is None.

    The leaves of `xs` and of the outputs of `run_chunk` have time as their first axis.
    """
    sequence_length = len(jax.tree.leaves(xs)[0])
    if chunk_length is None or chunk_length >= sequence_length:
        return run_chunk(carry, xs)
    chunk_count = sequence_length // chunk_length
    chunked_length = chunk_count * chunk_length
    chunks = jax.tree.map(lambda x: x[:chunked_length].reshape(chunk_count, chunk_length, *x.shape[1:]), xs)
    carry, outputs = jax.lax.scan(jax.checkpoint(run_chunk, prevent_cse=False), carry, chunks)
    outputs = jax.tree.map(lambda leaf: leaf.reshape(chunked_length, *leaf.shape[2:]), outputs)
    if chunked_length == sequence_length:
        return carry, outputs
    carry, remainder_outputs = run_chunk(carry, jax.tree.map(lambda x: x[chunked_length:], xs))
    return carry, jax.tree.map(lambda *segments: jnp.concatenate(segments), outputs, remainder_outputs)
