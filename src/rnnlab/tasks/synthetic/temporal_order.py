"""The temporal order problem: classify the order of widely separated cue tokens."""

import math
from typing import Annotated

import jax
import jax.numpy as jnp
from jax import Array
from msgspec import Meta

from rnnlab import heads
from rnnlab.config.validation import MAX_SEQUENCE_LENGTH, validate_arguments
from rnnlab.tasks.batch import Batch
from rnnlab.tasks.task import Task, meets_accuracy_threshold

DISTRACTOR_TOKEN_COUNT = 4  # the cue tokens X and Y follow these in the vocabulary
# The zero-based decile of the sequence that contains each cue, by cue count.
CUE_DECILES = {2: (1, 5), 3: (1, 3, 6)}


@validate_arguments
def temporal_order(
    length: Annotated[int, Meta(ge=10, le=MAX_SEQUENCE_LENGTH)] = 100,
    *,
    cues: Annotated[int, Meta(ge=2, le=3)] = 2,
) -> Task:
    """Classify the order of two or three cue tokens, each X or Y, among random distractors.

    This is the temporal order problem of Hochreiter and Schmidhuber 1997, in the scalable form of Pascanu, Mikolov
    and Bengio 2013. Two cues are in the second and sixth tenths of the sequence; three are in the second, fourth
    and seventh. The loss is the cross-entropy.

        inputs    [length, B], distractor tokens 0 to 3, and the cues X = 4 and Y = 5
        target    [B], the class Σᵢ bᵢ·2ⁱ at the end, where bᵢ is 1 if cue i (from 0) is Y
        baseline  cues · ln(2)
        solved    accuracy > 0.99

    Args:
        length: The sequence length.
        cues: The number of cues, 2 or 3.

    Returns:
        The task.

    Raises:
        InputError: If `length` is not from 10 to 10,000,000, or `cues` is not 2 or 3.

    Examples:
        >>> import rnnlab as rl
        >>> rl.tasks.temporal_order(length=200, cues=3)
        Task(output_size=8, target_at='end', symbols=6, horizon=200, baseline=2.079 nats)
    """
    range_starts = jnp.array([math.ceil(length * decile / 10) for decile in CUE_DECILES[cues]])
    range_ends = jnp.array([math.ceil(length * (decile + 1) / 10) for decile in CUE_DECILES[cues]])

    def sample_batch(key: Array, batch: int) -> Batch:
        distractor_key, position_key, cue_key = jax.random.split(key, 3)
        positions = jax.random.randint(position_key, (batch, cues), range_starts, range_ends)
        cue_bits = jax.random.bernoulli(cue_key, shape=(batch, cues)).astype(jnp.int32)
        cue_masks = jnp.arange(length)[:, None, None] == positions  # [T, B, cues]
        distractors = jax.random.bits(distractor_key, (length, batch), jnp.uint8) % DISTRACTOR_TOKEN_COUNT
        inputs = jnp.where(
            cue_masks.any(-1), DISTRACTOR_TOKEN_COUNT + (cue_masks * cue_bits).sum(-1), distractors
        )
        targets = (cue_bits << jnp.arange(cues)).sum(-1)
        return Batch(inputs, targets, cues=cue_masks.any(-1))

    return Task(
        sample_batch,
        heads.categorical(2**cues),
        baseline=math.log(2**cues),
        solved=meets_accuracy_threshold,
        symbols=DISTRACTOR_TOKEN_COUNT + 2,
        horizon=length,
        baseline_name="chance",
        defaults={"hidden": 16, "steps": 1000, "lr": 0.01},
    )
