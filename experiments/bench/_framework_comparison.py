"""The table that compares rnnlab with the faster of flax and torch."""

from collections.abc import Mapping
from typing import NamedTuple

from experiments.bench._flax_training import THREADED_BENCHMARK_NAME, build_flax_benchmarks
from experiments.bench._markdown import (
    format_milliseconds,
    format_target_status,
    print_row,
    print_table_header,
)
from experiments.bench._rnnlab_training import build_rnnlab_benchmark
from experiments.bench._timing import measure_peak_flops, time_benchmarks
from experiments.bench._torch_training import build_torch_benchmarks
from experiments.bench._workload import Workload
from rnnlab.utils.system import count_available_cores

MAX_ROOFLINE_RATIO = 1.25


class SpeedupTarget(NamedTuple):
    """A minimum speedup. With `accepts_roofline`, a time within `MAX_ROOFLINE_RATIO` of the roofline also meets it."""

    min_speedup: int
    accepts_roofline: bool = False

    def __str__(self) -> str:
        if self.accepts_roofline:
            return f"{self.min_speedup}× or {MAX_ROOFLINE_RATIO}× roofline"
        return f"{self.min_speedup}×"

    def is_met(self, speedup: float, roofline_ratio: float) -> bool:
        is_near_roofline = self.accepts_roofline and roofline_ratio <= MAX_ROOFLINE_RATIO
        return speedup >= self.min_speedup or is_near_roofline


def print_framework_comparison(
    title: str, targets: Mapping[Workload, SpeedupTarget], run_count: int = 1
) -> None:
    """Time each workload in all installed frameworks, and print a table with one row per workload."""
    iteration_description = "one update"
    column_names = ["workload", "rnnlab", "flax", "torch", "speedup", "roofline", "× roofline", "target"]
    if run_count > 1:
        iteration_description += f" of all {run_count} runs"
        column_names.append("flax, one thread per core")
    description = (
        f"Milliseconds for {iteration_description}, on {count_available_cores()} core(s). "
        f"The roofline is the time of the matmuls at {measure_peak_flops() / 1e9:.0f} GFLOP/s."
    )
    print_table_header(title, description, column_names)
    for workload, target in targets.items():
        _print_workload_row(workload, target, run_count)


def _print_workload_row(workload: Workload, target: SpeedupTarget, run_count: int) -> None:
    rnnlab_benchmark = build_rnnlab_benchmark(workload, run_count=run_count)
    flax_benchmarks = build_flax_benchmarks(workload, run_count)
    torch_benchmarks = build_torch_benchmarks(workload, run_count)
    seconds = time_benchmarks({"rnnlab": rnnlab_benchmark, **flax_benchmarks, **torch_benchmarks})

    flax_seconds = min(seconds[name] for name in flax_benchmarks if name != THREADED_BENCHMARK_NAME)
    torch_seconds = min((seconds[name] for name in torch_benchmarks), default=None)
    reference_seconds = flax_seconds if torch_seconds is None else min(flax_seconds, torch_seconds)
    speedup = reference_seconds / seconds["rnnlab"]
    roofline_seconds = run_count * workload.matmul_flops / measure_peak_flops()
    roofline_ratio = seconds["rnnlab"] / roofline_seconds
    cells = [
        format_milliseconds(seconds["rnnlab"]),
        format_milliseconds(flax_seconds),
        format_milliseconds(torch_seconds),
        f"{speedup:.1f}×",
        format_milliseconds(roofline_seconds),
        f"{roofline_ratio:.2f}",
        format_target_status(str(target), target.is_met(speedup, roofline_ratio)),
    ]
    if run_count > 1:
        cells.append(format_milliseconds(seconds[THREADED_BENCHMARK_NAME]))
    print_row(workload, *cells)
