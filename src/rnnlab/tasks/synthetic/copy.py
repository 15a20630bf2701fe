"""The copy-memory problem, with a fixed or a variable delay."""

import math
from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from msgspec import Meta

from rnnlab import heads
from rnnlab.config.validation import SequenceLength, validate_arguments
from rnnlab.tasks.batch import Batch
from rnnlab.tasks.task import Task, meets_accuracy_threshold

ItemCount = Annotated[int, Meta(ge=1, le=1000)]

DATA_TOKEN_COUNT = 8
BLANK_TOKEN = DATA_TOKEN_COUNT
DELIMITER_TOKEN = DATA_TOKEN_COUNT + 1


@validate_arguments
def copy(length: SequenceLength = 20, *, items: ItemCount = 10) -> Task:
    """Reproduce `items` random tokens after a delay of `length` time steps.

    This is the copy-memory problem of Arjovsky, Shah and Bengio 2016. Tokens 0 to 7 are data, 8 is the blank and
    9 is the delimiter. With `T = length + 2 * items`:

        inputs    [T, B], `items` data tokens, `length - 1` blanks, the delimiter, `items` blanks
        targets   [T, B], blanks up to and including the delimiter's time step, then the data tokens
        baseline  items · ln(8) / T, the loss of exact blanks and a uniform distribution over the data tokens
        solved    accuracy > 0.99

    The cross-entropy is averaged over all time steps, and the accuracy over the reproduced tokens only.

    Args:
        length: The delay from the last data token to the delimiter, in time steps.
        items: The number of data tokens.

    Returns:
        The task.

    Raises:
        InputError: If `length` is not from 1 to 10,000,000, or `items` is not from 1 to 1,000.

    Examples:
        >>> import rnnlab as rl
        >>> batch = next(rl.tasks.copy(length=3, items=2).source.split("valid"))
        >>> batch.inputs[2:, 0].tolist()
        [8, 8, 9, 8, 8]
        >>> bool((batch.targets[-2:] == batch.inputs[:2]).all())
        True
    """
    return _build_copy_task(min_delay=length, max_delay=length, item_count=items)


@validate_arguments
def variable_copy(length: SequenceLength = 20, *, items: ItemCount = 10) -> Task:
    """Reproduce `items` random tokens after a random delay of 1 to `length` time steps.

    This is the variant of `copy` by Tallec and Ollivier 2018. The delay `d` of each sequence is uniform on 1 to
    `length`. With `T = length + 2 * items`:

        inputs    [T, B], `items` data tokens, `d - 1` blanks, the delimiter, then blanks
        targets   [T, B], the data tokens in the `items` steps after the delimiter, and blanks elsewhere
        baseline  items · ln(8) / T
        solved    accuracy > 0.99, over the reproduced tokens only

    Args:
        length: The maximum delay, in time steps.
        items: The number of data tokens.

    Returns:
        The task.

    Raises:
        InputError: If `length` is not from 1 to 10,000,000, or `items` is not from 1 to 1,000.

    Examples:
        >>> import rnnlab as rl
        >>> rl.tasks.variable_copy(length=30, items=5).infer_batch_shapes(8).targets.shape
        (40, 8)
    """
    return _build_copy_task(min_delay=1, max_delay=length, item_count=items)


def _build_copy_task(min_delay: int, max_delay: int, item_count: int) -> Task:
    sequence_length = max_delay + 2 * item_count

    def sample_batch(key: Array, batch: int) -> Batch:
        token_key, delay_key = jax.random.split(key)
        data_tokens = jax.random.randint(token_key, (item_count, batch), 0, DATA_TOKEN_COUNT)
        time_since_data = jnp.arange(sequence_length)[:, None] - item_count
        delays = jax.random.randint(delay_key, (batch,), min_delay, max_delay + 1)
        recall_indices = time_since_data - delays  # the data token to output; -1 at the delimiter
        inputs = jnp.where(recall_indices == -1, DELIMITER_TOKEN, BLANK_TOKEN)
        inputs = inputs.at[:item_count].set(data_tokens)
        recall_mask = (recall_indices >= 0) & (recall_indices < item_count)
        recalled_tokens = jnp.take_along_axis(data_tokens, recall_indices.clip(0, item_count - 1), 0)
        targets = jnp.where(recall_mask, recalled_tokens, BLANK_TOKEN)
        return Batch(inputs, targets, judged=recall_mask, cues=inputs < DATA_TOKEN_COUNT)

    data_frequencies = [item_count / DATA_TOKEN_COUNT / sequence_length] * DATA_TOKEN_COUNT
    blank_frequency = 1 - item_count / sequence_length
    return Task(
        sample_batch,
        heads.categorical(DATA_TOKEN_COUNT + 1),
        baseline=item_count * math.log(DATA_TOKEN_COUNT) / sequence_length,
        target_at="steps",
        solved=meets_accuracy_threshold,
        symbols=DATA_TOKEN_COUNT + 2,
        horizon=max_delay + item_count,
        output_bias=np.log([*data_frequencies, blank_frequency], dtype=np.float32),
        baseline_name="blanks, then guesses",
        defaults={"hidden": 128, "steps": 10_000, "lr": 0.03, "schedule": "inverse", "eval_every": 250},
    )
