"""The `auto` engine against `scan` at unfavorable sizes, with compilation times from an empty cache."""

import functools
import os
import tempfile

from experiments.bench._markdown import (
    format_milliseconds,
    format_target_status,
    print_row,
    print_table_header,
)
from experiments.bench._rnnlab_training import build_rnnlab_benchmark, resolve_workload_run
from experiments.bench._timing import measure_seconds, time_benchmarks
from experiments.bench._workload import Workload
from rnnlab.config.settings import EngineName
from rnnlab.training.trainer import get_trainer

CORE_COUNT = 1
MAX_SLOWDOWN = 1.05  # allows for timing noise

COMPARED_ENGINES: tuple[EngineName, ...] = ("auto", "scan")
WORKLOADS = [
    Workload("srn", 4, sequence_length=10, batch_size=2),
    Workload("srn", 2, batch_size=1024),
    Workload("srn", 5, batch_size=1024),
    Workload("lstm", 64, sequence_length=2),
    Workload("lstm", 256, sequence_length=4, batch_size=1),
    Workload("lstm", 256, sequence_length=16, batch_size=1),
    Workload("lstm", 1024, sequence_length=8, batch_size=32),
    Workload("gru", 16, sequence_length=50, vocabulary_size=128, has_time_step_targets=True),
]

LINEAR_RECURRENCE_ENGINES: tuple[EngineName, ...] = ("fused", "deferred", "associative", "scan")
LINEAR_RECURRENCE_WORKLOADS = [
    Workload("mingru", 64),
    Workload("mingru", 16, sequence_length=1024, batch_size=1),
]


def print_auto_row(workload: Workload) -> None:
    benchmarks = {str(engine): build_rnnlab_benchmark(workload, engine) for engine in COMPARED_ENGINES}
    first_update_seconds = [
        measure_seconds(functools.partial(benchmark, 1)) for benchmark in benchmarks.values()
    ]
    seconds = time_benchmarks(benchmarks)
    selected_engine = get_trainer(resolve_workload_run(workload)).metadata.engine_names
    is_target_met = selected_engine == "scan" or seconds["auto"] <= MAX_SLOWDOWN * seconds["scan"]
    print_row(
        workload,
        selected_engine,
        *map(format_milliseconds, seconds.values()),
        f"{seconds['scan'] / seconds['auto']:.1f}×",
        format_target_status("1×", is_target_met),
        *(f"{duration:.1f}" for duration in first_update_seconds),
    )


def benchmark_auto_engine() -> None:
    print_table_header(
        "auto against scan, on one core",
        "Milliseconds for one update, and seconds for the first update including compilation.",
        ["workload", "selected engine", "auto", "scan", "speedup", "target", "first, auto", "first, scan"],
    )
    with tempfile.TemporaryDirectory() as cache_directory:
        os.environ["RNNLAB_CACHE"] = cache_directory
        for engine in COMPARED_ENGINES:  # excludes imports and one-time compilations from the measurements
            run_warmup = build_rnnlab_benchmark(Workload("gru", 7, sequence_length=3), engine)
            run_warmup(1)
        for workload in WORKLOADS:
            print_auto_row(workload)


def benchmark_linear_recurrences() -> None:
    print_table_header(
        "Linear recurrences, on one core",
        "Milliseconds for one update.",
        ["workload", *LINEAR_RECURRENCE_ENGINES],
    )
    for workload in LINEAR_RECURRENCE_WORKLOADS:
        seconds = time_benchmarks(
            {engine: build_rnnlab_benchmark(workload, engine) for engine in LINEAR_RECURRENCE_ENGINES}
        )
        print_row(workload, *map(format_milliseconds, seconds.values()))


def main() -> None:
    benchmark_auto_engine()
    benchmark_linear_recurrences()
