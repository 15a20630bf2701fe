"""The latching problem: store one bit while reading noise."""

import math
from dataclasses import replace
from typing import Annotated

import jax
import jax.numpy as jnp
from jax import Array
from msgspec import Meta

from rnnlab import heads
from rnnlab.config.validation import MAX_SEQUENCE_LENGTH, NonNegativeFloat, PositiveInt, validate_arguments
from rnnlab.tasks.batch import Batch
from rnnlab.tasks.task import Task, meets_accuracy_threshold
from rnnlab.utils.errors import InputError

PROBABILITY_TOLERANCE = 0.2


@validate_arguments
def latch(
    length: Annotated[int, Meta(ge=2, le=MAX_SEQUENCE_LENGTH)] = 100,
    *,
    cues: PositiveInt = 1,
    variance: NonNegativeFloat = 0.2,
) -> Task:
    """Classify the sign of the first input after a sequence of Gaussian noise.

    This is the latching problem of Bengio, Simard and Frasconi 1994, in the form of the two-sequence problem of
    Hochreiter and Schmidhuber 1997 at a fixed length. The loss is the binary cross-entropy.

        inputs    [length, B, 1], 2y - 1 in the first `cues` time steps and N(0, variance) in the others
        target    [B, 1], y from Bernoulli(1/2), at the end
        baseline  ln(2)
        solved    |sigmoid(output) - y| < 0.2 for more than 99% of the sequences

    Args:
        length: The sequence length.
        cues: The number of initial time steps that contain the sign.
        variance: The variance of the noise.

    Returns:
        The task.

    Raises:
        InputError: If `length` is not from 2 to 10,000,000, `cues` is not from 1 to `length - 1`, or `variance`
            is negative.

    Examples:
        >>> import rnnlab as rl
        >>> rl.tasks.latch(length=50, cues=3)
        Task(output_size=1, target_at='end', horizon=50, baseline=0.6931 nats)
    """
    if cues >= length:
        raise InputError(f"cues must be less than length ({length}), got {cues}.")

    def sample_batch(key: Array, batch: int) -> Batch:
        noise_key, label_key = jax.random.split(key)
        labels = jax.random.bernoulli(label_key, shape=(batch, 1)).astype(jnp.float32)
        noise = math.sqrt(variance) * jax.random.normal(noise_key, (length, batch, 1))
        cue_mask = jnp.broadcast_to(jnp.arange(length)[:, None] < cues, (length, batch))
        inputs = jnp.where(cue_mask[..., None], 2 * labels - 1, noise)
        return Batch(inputs, labels, cues=cue_mask)

    return Task(
        sample_batch,
        replace(heads.bernoulli(1), correct=_is_within_tolerance),
        baseline=math.log(2),
        solved=meets_accuracy_threshold,
        horizon=length,
        baseline_name="chance",
        defaults={"hidden": 8, "steps": 1000, "lr": 0.01},
    )


def _is_within_tolerance(logits: Array, targets: Array) -> Array:
    return (jnp.abs(jax.nn.sigmoid(logits) - targets) < PROBABILITY_TOLERANCE).all(-1)
