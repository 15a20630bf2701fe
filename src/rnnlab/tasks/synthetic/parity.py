"""The parity problem on bit strings of variable length."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from rnnlab import heads
from rnnlab.config.validation import PositiveInt, SequenceLength, validate_arguments
from rnnlab.tasks.batch import Batch
from rnnlab.tasks.task import Task, meets_accuracy_threshold
from rnnlab.utils.errors import InputError


@validate_arguments
def parity(length: SequenceLength = 40, *, shortest: PositiveInt = 1) -> Task:
    """Classify whether a string of up to `length` bits has an odd number of ones.

    String lengths are uniform on `shortest` to `length`, as in Delétang et al. 2023, because long strings alone
    give no useful gradient. Short strings therefore occur in both training and test data. The loss is the
    cross-entropy.

        inputs    [length, B], tokens 0 and 1, padded with 0
        target    [B], the sum of the bits mod 2, at the end of each string
        baseline  ln(2)
        solved    accuracy > 0.99

    Args:
        length: The maximum string length.
        shortest: The minimum string length.

    Returns:
        The task.

    Raises:
        InputError: If `length` is not from 1 to 10,000,000, or `shortest` is not from 1 to `length`.

    Examples:
        >>> import rnnlab as rl
        >>> rl.tasks.parity(length=12).infer_batch_shapes(8)
        Batch(inputs=int32[12, 8], targets=int32[8], lengths=int32[8])
    """
    if shortest > length:
        raise InputError(f"shortest must be at most length ({length}), got {shortest}.")

    def sample_batch(key: Array, batch: int) -> Batch:
        bit_key, length_key = jax.random.split(key)
        lengths = jax.random.randint(length_key, (batch,), shortest, length + 1)
        bits = jax.random.bits(bit_key, (length, batch), jnp.uint8) % 2
        valid_mask = jnp.arange(length)[:, None] < lengths
        bits = jnp.where(valid_mask, bits, 0).astype(jnp.int32)
        return Batch(bits, bits.sum(0) % 2, lengths)

    return Task(
        sample_batch,
        heads.categorical(2),
        baseline=math.log(2),
        solved=meets_accuracy_threshold,
        symbols=2,
        horizon=length,
        baseline_name="chance",
        defaults={"hidden": 16, "batch": 64, "steps": 4000, "lr": 0.01},
    )
