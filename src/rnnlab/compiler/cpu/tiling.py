"""The division of a batch into tiles of rows, and of the tiles among tasks that threads can run."""

from typing import NamedTuple

from rnnlab.compiler.cpu.targets import FLOAT_BYTES

MAX_CACHED_WEIGHT_BYTES = 2**19
MIN_ROW_STEPS_PER_TASK = 512  # rows times time steps
MAX_TASK_COUNT = 16
MAX_PARTIAL_SUM_BYTES = 2**28


class Tiling(NamedTuple):
    """A division of the batch. It depends on shapes only, so the rounding does not depend on the number of cores.

    Attributes:
        batch_size: The number of rows, one for each example.
        tile_rows: The number of rows in each tile but the last.
        tile_count: The number of tiles.
        task_count: The number of tasks. Task i runs the tiles i, i + task_count, and so on.
        streams_weights: Whether the weights are too large to stay in a core's private cache.
    """

    batch_size: int
    tile_rows: int
    tile_count: int
    task_count: int
    streams_weights: bool


def choose_tiling(sequence_length: int, batch_size: int, weight_count: int) -> Tiling:
    """Return the tiling for a step whose matmuls read `weight_count` matrix elements."""
    weight_bytes = FLOAT_BYTES * weight_count
    streams_weights = weight_bytes > MAX_CACHED_WEIGHT_BYTES

    # Small tiles keep more cores busy, but each tile reads all weights at every time step.
    if not streams_weights or batch_size < 32:
        tile_rows = min(batch_size, 8)
    elif batch_size < 64:
        tile_rows = 16
    else:
        tile_rows = 32
    tile_count = divide_rounding_up(batch_size, tile_rows)

    # Each task has a private copy of every weight gradient, which must be cleared and then added to the others.
    memory_limit = MAX_PARTIAL_SUM_BYTES // (weight_bytes + 1)
    work_limit = sequence_length * batch_size // MIN_ROW_STEPS_PER_TASK
    useful_task_count = round_down_to_power_of_two(max(min(work_limit, memory_limit), 2))
    task_count = min(tile_count, MAX_TASK_COUNT, useful_task_count)
    return Tiling(batch_size, tile_rows, tile_count, task_count, streams_weights)


def divide_rounding_up(dividend: int, divisor: int) -> int:
    """Return `ceil(dividend / divisor)`."""
    return -(-dividend // divisor)


def round_up_to_multiple(number: int, factor: int) -> int:
    """Return the smallest multiple of `factor` that is at least `number`."""
    return divide_rounding_up(number, factor) * factor


def round_down_to_power_of_two(number: int) -> int:
    """Return the largest power of two that is at most `number`."""
    return 1 << (number.bit_length() - 1)


def round_up_to_power_of_two(number: int) -> int:
    """Return the smallest power of two that is at least `number`."""
    return 1 << (number - 1).bit_length()
