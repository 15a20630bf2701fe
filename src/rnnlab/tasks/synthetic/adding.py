"""The adding and multiplication problems: combine two marked values of a long sequence."""

from collections.abc import Callable
from typing import Annotated, Literal

import jax
import jax.numpy as jnp
from jax import Array
from msgspec import Meta

from rnnlab import heads
from rnnlab.config.validation import MAX_SEQUENCE_LENGTH, validate_arguments
from rnnlab.tasks.batch import Batch
from rnnlab.tasks.task import Task, meets_accuracy_threshold
from rnnlab.utils.errors import InputError

MSE_THRESHOLD_2016 = 0.01
TOLERANCE_1997 = 0.04
MIN_LENGTH_1997 = 20
# In the 1997 form, the number of initial time steps from which the first marker is sampled.
FIRST_MARKER_POSITION_COUNT = 10


@validate_arguments
def adding(
    length: Annotated[int, Meta(ge=2, le=MAX_SEQUENCE_LENGTH)] = 100, *, form: Literal[2016, 1997] = 2016
) -> Task:
    """Predict the sum of the two marked values of a sequence.

    Each input is a pair (value, marker), and the marker is 1 at the two values `a` and `b`. The target `[B, 1]`
    is at the end, and the loss is the mean squared error (MSE).

    With `form=2016` (Arjovsky, Shah and Bengio 2016):

        inputs    [length, B, 2], values from U(0, 1), one marker in each half
        target    a + b
        baseline  Var(a + b) = 1/6
        solved    MSE < 0.01

    With `form=1997` (Hochreiter and Schmidhuber 1997), each sequence has `length` to `T = length + length // 10`
    steps. One marker is in the first 10 steps and the other in the first half. The marker input is -1 at an
    unmarked first step and at the last step. A marked first value is set to 0, which has probability
    `p = 0.1 + 0.9 / (length // 2 - 1)`.

        inputs    [T, B, 2], values from U(-1, 1)
        target    0.5 + (a + b) / 4
        baseline  (2 - p) / 48
        solved    |error| < 0.04 for more than 99% of the sequences

    Args:
        length: The sequence length; in the 1997 form, the minimum sequence length.
        form: The publication year of the variant, 2016 or 1997.

    Returns:
        The task.

    Raises:
        InputError: If `form` is unknown, or `length` is below 2 (below 20 in the 1997 form) or above 10,000,000.

    Examples:
        >>> import rnnlab as rl
        >>> rl.tasks.adding(length=50)
        Task(output_size=1, target_at='end', horizon=50, baseline=0.1667 MSE)
        >>> rl.tasks.adding(length=50, form=1997).infer_batch_shapes(8).inputs.shape
        (55, 8, 2)
    """
    if form == 1997:
        return _build_1997_adding_task(length)

    def sample_batch(key: Array, batch: int) -> Batch:
        value_key, position_key = jax.random.split(key)
        values = jax.random.uniform(value_key, (length, batch))
        half_boundaries = jnp.array([0, length // 2, length])
        positions = jax.random.randint(position_key, (batch, 2), half_boundaries[:2], half_boundaries[1:])
        cue_mask = (jnp.arange(length)[:, None, None] == positions).any(-1)
        inputs = jnp.stack([values, cue_mask], -1)
        targets = (values * cue_mask).sum(0)[:, None]
        return Batch(inputs, targets, cues=cue_mask)

    return Task(
        sample_batch,
        heads.regression(),
        baseline=1 / 6,
        solved=lambda score: score.loss < MSE_THRESHOLD_2016,
        horizon=length,
        output_bias=1.0,
        defaults={"hidden": 16, "steps": 2000, "lr": 0.01},
    )


@validate_arguments
def multiplication(length: Annotated[int, Meta(ge=MIN_LENGTH_1997, le=MAX_SEQUENCE_LENGTH)] = 100) -> Task:
    """Predict the product of the two marked values of a sequence.

    This is the multiplication problem of Hochreiter and Schmidhuber 1997. Sequence lengths and markers are those
    of `adding(form=1997)`, with `T = length + length // 10`. A marked first value is set to 1, which has
    probability `p = 0.1 + 0.9 / (length // 2 - 1)`. The loss is the mean squared error.

        inputs    [T, B, 2], pairs (value, marker) with values from U(0, 1)
        target    [B, 1], the product a·b of the marked values
        baseline  Var(a·b) = (1 + 2p) / 9 - ((1 + p) / 4)²
        solved    |error| < 0.04 for more than 99% of the sequences

    Args:
        length: The minimum sequence length.

    Returns:
        The task.

    Raises:
        InputError: If `length` is not from 20 to 10,000,000.

    Examples:
        >>> import rnnlab as rl
        >>> round(rl.tasks.multiplication(length=100).baseline, 3)
        0.059
    """
    p = _compute_marked_start_probability(length)
    mean = (1 - p) / 4 + p / 2
    second_moment = (1 - p) / 9 + p / 3
    return _build_1997_task(
        length,
        jnp.multiply,
        min_value=0,
        neutral_value=1,
        target_mean=mean,
        target_variance=second_moment - mean**2,
    )


def _compute_marked_start_probability(length: int) -> float:
    """Compute the probability that either marker is at the first time step."""
    first_marker_probability = 1 / FIRST_MARKER_POSITION_COUNT
    return first_marker_probability + (1 - first_marker_probability) / (length // 2 - 1)


def _build_1997_adding_task(length: int) -> Task:
    if length < MIN_LENGTH_1997:
        raise InputError(f"length must be at least {MIN_LENGTH_1997} with form=1997, got {length}.")
    return _build_1997_task(
        length,
        lambda a, b: 0.5 + (a + b) / 4,
        min_value=-1,
        neutral_value=0,
        target_mean=0.5,
        target_variance=(2 - _compute_marked_start_probability(length)) / 3 / 16,
    )


def _build_1997_task(
    min_length: int,
    compute_target: Callable[[Array, Array], Array],
    min_value: int,
    neutral_value: int,
    target_mean: float,
    target_variance: float,
) -> Task:
    """Build a task in the layout of Hochreiter and Schmidhuber. `neutral_value` replaces a marked first value."""
    max_length = min_length + min_length // 10

    def sample_batch(key: Array, batch: int) -> Batch:
        value_key, position_key = jax.random.split(key)
        upper_bounds = jnp.array(
            [[FIRST_MARKER_POSITION_COUNT], [min_length // 2 - 1], [max_length - min_length + 1]]
        )
        first_position, unmarked_index, extra_lengths = jax.random.randint(
            position_key, (3, batch), 0, upper_bounds
        )
        second_position = unmarked_index + (unmarked_index >= first_position)  # skips the first marker
        lengths = min_length + extra_lengths
        t = jnp.arange(max_length)[:, None]
        row_indices = jnp.arange(batch)
        cue_mask = (t == first_position) | (t == second_position)
        values = jax.random.uniform(value_key, (max_length, batch), minval=min_value)
        values = jnp.where(cue_mask & (t == 0), neutral_value, values)
        boundary_markers = jnp.where((t == 0) | (t == lengths - 1), -1, 0)
        markers = jnp.where(cue_mask, 1, boundary_markers)
        a = values[first_position, row_indices]
        b = values[second_position, row_indices]
        targets = compute_target(a, b)[:, None]
        return Batch(jnp.stack([values, markers], -1), targets, lengths, cues=cue_mask)

    return Task(
        sample_batch,
        heads.regression(tolerance=TOLERANCE_1997),
        baseline=target_variance,
        solved=meets_accuracy_threshold,
        horizon=max_length,
        output_bias=target_mean,
        defaults={"hidden": 16, "steps": 4000, "lr": 0.01, "schedule": "inverse"},
    )
