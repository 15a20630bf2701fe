"""Interleaved timing of benchmarks, and measurement of the machine's peak matmul throughput."""

import functools
import time
from collections.abc import Callable, Mapping

import jax
import numpy as np

from rnnlab.utils.system import count_available_cores

Benchmark = Callable[[int], object]  # runs the given number of iterations, and blocks until they are complete

ROUND_COUNT = 4
TARGET_SECONDS_PER_ROUND = 0.08
PEAK_MATMUL_SIZE = 1536


def measure_seconds(function: Callable[[], object]) -> float:
    """Time one call: in CPU time on one core, which other processes affect less, and otherwise in wall time."""
    clock = time.process_time if count_available_cores() == 1 else time.perf_counter
    start_time = clock()
    function()
    return clock() - start_time


def time_benchmarks(benchmarks: Mapping[str, Benchmark]) -> dict[str, float]:
    """Return each benchmark's minimum seconds per iteration over interleaved rounds, after one warm-up call."""
    min_seconds = {}
    for name, benchmark in benchmarks.items():
        benchmark(1)
        min_seconds[name] = measure_seconds(functools.partial(benchmark, 1))
    for _ in range(ROUND_COUNT):
        for name, benchmark in benchmarks.items():
            iteration_count = max(round(TARGET_SECONDS_PER_ROUND / min_seconds[name]), 2)
            total_seconds = measure_seconds(functools.partial(benchmark, iteration_count))
            min_seconds[name] = min(min_seconds[name], total_seconds / iteration_count)
    return min_seconds


def make_benchmark(function: Callable[[], object]) -> Benchmark:
    """Make a benchmark that calls `function`, which must block, once per iteration."""

    def run_iterations(iteration_count: int) -> None:
        for _ in range(iteration_count):
            function()

    return run_iterations


@functools.cache
def measure_peak_flops() -> float:
    """Measure the FLOP/s of the faster of NumPy's and XLA's float32 matmul, on the cores of this process."""
    host_matrix = np.ones((PEAK_MATMUL_SIZE, PEAK_MATMUL_SIZE), np.float32)
    device_matrix = jax.device_put(host_matrix)
    square_matrix = jax.jit(lambda matrix: matrix @ matrix)
    seconds = time_benchmarks(
        {
            "numpy": make_benchmark(lambda: host_matrix @ host_matrix),
            "xla": make_benchmark(lambda: square_matrix(device_matrix).block_until_ready()),
        }
    )
    return 2 * PEAK_MATMUL_SIZE**3 / min(seconds.values())
