"""The counter languages aⁿbⁿ and aⁿbⁿcⁿ."""

import math
from collections.abc import Iterator
from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from msgspec import Meta

from rnnlab import heads
from rnnlab.config.validation import validate_arguments
from rnnlab.tasks.batch import Batch
from rnnlab.tasks.sources import Split, SyntheticSource
from rnnlab.tasks.sources.bucketing import choose_batch_size
from rnnlab.tasks.task import Task, has_perfect_accuracy

MaxRepeatCount = Annotated[int, Meta(ge=5, le=100_000)]

BOUNDARY_TOKEN = 0  # the start of a string as an input, and its end as a target
A_TOKEN = 1
B_TOKEN = 2

# There is only one string for each n, so the splits partition the values of n by n % SPLIT_MODULUS.
SPLIT_MODULUS = 5
SPLIT_REMAINDERS = {"train": (0, 1, 3), "valid": (2,), "test": (4,)}
MAX_HELD_OUT_STRINGS = 200

# Persisted: the run id of a task that is passed as an object hashes its jaxpr, which prints this name.
JITTED_FUNCTION_NAME = "strings"


@validate_arguments
def anbn(length: MaxRepeatCount = 20) -> Task:
    """Predict the valid next tokens of the strings aⁿbⁿ, for n up to `length`.

    This is the context-free language of Gers and Schmidhuber 2001. Token 0 is the start of a string as an input
    and its end as a target; a is 1 and b is 2. Strings with n mod 5 = 2 are the validation split, and those with
    n mod 5 = 4 the test split, at most 200 each. The loss is the binary cross-entropy, summed over the outputs.

    With `T = 2 * length + 1`, `m` the mean n of the test split, and `H` the binary entropy in nats:

        inputs    [T, B], the start token and then aⁿbⁿ
        targets   [T, B, 3], the multi-hot set of valid next tokens
        baseline  2·H(1/m) · m / (2m + 1), the loss of a bigram model
        solved    accuracy = 1, where a time step is correct if all of its outputs are

    Args:
        length: The maximum n.

    Returns:
        The task.

    Raises:
        InputError: If `length` is not from 5 to 100,000.

    Examples:
        >>> import rnnlab as rl
        >>> batch = next(rl.tasks.anbn(length=5).source.split("valid"))
        >>> batch.inputs[: batch.lengths[0], 0].tolist()
        [0, 1, 1, 2, 2]
    """
    return _build_counting_task(letter_count=2, max_n=length)


@validate_arguments
def anbncn(length: MaxRepeatCount = 20) -> Task:
    """Predict the valid next tokens of the strings aⁿbⁿcⁿ, for n up to `length`.

    This is the context-sensitive language of Gers and Schmidhuber 2001. Tokens, splits and loss are those of
    `anbn`, and c is token 3.

    With `T = 3 * length + 1`, `m` the mean n of the test split, and `H` the binary entropy in nats:

        inputs    [T, B], the start token and then aⁿbⁿcⁿ
        targets   [T, B, 4], the multi-hot set of valid next tokens
        baseline  2·H(1/m) · 2m / (3m + 1), the loss of a bigram model
        solved    accuracy = 1, where a time step is correct if all of its outputs are

    Args:
        length: The maximum n.

    Returns:
        The task.

    Raises:
        InputError: If `length` is not from 5 to 100,000.

    Examples:
        >>> import rnnlab as rl
        >>> rl.tasks.anbncn(length=10).infer_batch_shapes(8).targets.shape
        (31, 8, 4)
    """
    return _build_counting_task(letter_count=3, max_n=length)


def _build_counting_task(letter_count: int, max_n: int) -> Task:
    n_by_split = _partition_repeat_counts(max_n)
    sequence_length = letter_count * max_n + 1
    vocabulary_size = letter_count + 1

    def build_batch(n: Array) -> Batch:
        return _build_string_batch(n, letter_count, sequence_length)

    build_batch.__name__ = JITTED_FUNCTION_NAME
    jitted_build_batch = jax.jit(build_batch)

    def sample_batch(key: Array, batch_size: int) -> Batch:
        return jitted_build_batch(jax.random.choice(key, n_by_split["train"], (batch_size,)))

    def iterate_split(name: Split) -> Iterator[Batch]:
        max_split_size = max(len(n_by_split["valid"]), len(n_by_split["test"]))
        batch_size = choose_batch_size(max_split_size, sequence_length, vocabulary_size)
        padding_count = -len(n_by_split[name]) % batch_size
        padded_n = np.pad(n_by_split[name], (0, padding_count))
        return map(jitted_build_batch, padded_n.reshape(-1, batch_size))

    return Task(
        SyntheticSource(sample_batch, iterate_split),
        heads.bernoulli(vocabulary_size),
        baseline=_compute_bigram_loss(letter_count, n_by_split["test"].mean()),
        target_at="steps",
        solved=has_perfect_accuracy,
        symbols=vocabulary_size,
        horizon=sequence_length,
        baseline_name="bigram",
        defaults={"hidden": 8, "batch": 16, "steps": 4000, "lr": 0.01},
    )


def _partition_repeat_counts(max_n: int) -> dict[str, np.ndarray]:
    """Assign each n from 1 to `max_n` to a split. Held-out splits are subsampled evenly, largest n first."""
    all_n = np.arange(1, max_n + 1, dtype=np.int32)
    n_by_split = {}
    for name, remainders in SPLIT_REMAINDERS.items():
        n = all_n[np.isin(all_n % SPLIT_MODULUS, remainders)]
        if name != "train":
            stride = math.ceil(len(n) / MAX_HELD_OUT_STRINGS)
            n = n[::-stride]
        n_by_split[name] = n
    return n_by_split


def _build_string_batch(n: Array, letter_count: int, sequence_length: int) -> Batch:
    """Build the string of each repeat count in `n` `[B]`. A row with n = 0 is padding."""
    t = jnp.arange(sequence_length)[:, None]
    vocabulary = jnp.arange(letter_count + 1)
    next_t = t + 1
    inputs = (t + n - 1) // jnp.maximum(n, 1)
    next_tokens = (next_t + n - 1) // jnp.maximum(n, 1)
    inputs = jnp.where(inputs > letter_count, BOUNDARY_TOKEN, inputs)
    next_tokens = jnp.where(next_tokens > letter_count, BOUNDARY_TOKEN, next_tokens)
    # Either a or b may follow an a. Every other next token is determined by the prefix.
    valid_next_mask = jnp.where(
        inputs[..., None] == A_TOKEN,
        (vocabulary == A_TOKEN) | (vocabulary == B_TOKEN),
        next_tokens[..., None] == vocabulary,
    )
    lengths = jnp.where(n > 0, letter_count * n + 1, 0)
    return Batch(inputs, valid_next_mask.astype(jnp.float32), lengths, cues=inputs == A_TOKEN)


def _compute_bigram_loss(letter_count: int, mean_n: float) -> float:
    """Compute the mean loss per time step of the best predictor that is conditioned only on the current token.

    At every letter except a, two outputs depend on whether the letter's run ends, which has probability 1/mean_n.
    """
    from scipy.special import entr  # imported lazily: it is slow, and every command imports every task

    loss_per_letter = 2 * (entr(1 / mean_n) + entr(1 - 1 / mean_n))
    return float(loss_per_letter * (letter_count - 1) * mean_n / (letter_count * mean_n + 1))
