"""The `rnnlab sweep` command against flax and torch scripts, and its scaling with the number of runs."""

import pstats
import tempfile
from pathlib import Path

from experiments.bench._markdown import format_target_status, print_row, print_table_header
from experiments.bench._subprocesses import (
    CACHE_DIRECTORY_NAME,
    measure_python_process,
    measure_rnnlab_command,
)
from experiments.bench._torch_training import is_torch_installed
from rnnlab.sweeps.scheduler import RunScheduler

RUN_COUNT = 16
UPDATE_COUNT = 300
LEARNING_RATES = [0.001, 0.003, 0.01, 0.03]
CACHE_STATES = ("cold", "warm")

SWEEP_DEFINITION = f"""
model = "lstm"
task = "temporal_order"
length = 100
hidden = 32
batch = 32
lr = {LEARNING_RATES}
seeds = {RUN_COUNT // len(LEARNING_RATES)}
steps = {UPDATE_COUNT}
stop_early = false
"""
TINY_SWEEP_TEMPLATE = """
model = "gru"
task = "adding"
length = 5
hidden = 2
steps = 10
lr = {learning_rates}
seeds = {seed_count}
"""

# Trains the same runs with the flax or torch benchmark that its argument names.
REFERENCE_SCRIPT = f"""
import sys
import jax
from experiments.bench._flax_training import build_flax_benchmarks
from experiments.bench._torch_training import build_torch_benchmarks
from experiments.bench._workload import Workload

jax.config.update("jax_compilation_cache_dir", "{CACHE_DIRECTORY_NAME}")
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
benchmark_name = sys.argv[1]
build_benchmarks = build_flax_benchmarks if benchmark_name.startswith("flax") else build_torch_benchmarks
benchmarks = build_benchmarks(Workload("lstm", 32), {RUN_COUNT})
benchmarks[benchmark_name]({UPDATE_COUNT})
"""

PROFILE_FILENAME = "profile"
PROFILING_SCRIPT = f"""
import cProfile
import rnnlab.cli
from rnnlab.sweeps.scheduler import RunScheduler

profiler = cProfile.Profile()
train_runs = RunScheduler.train_runs
RunScheduler.train_runs = lambda *args, **kwargs: profiler.runcall(train_runs, *args, **kwargs)
rnnlab.cli.main()
profiler.dump_stats("{PROFILE_FILENAME}")
"""
# All of the scheduler thread's work for a run, apart from waiting.
STORAGE_METHODS = (RunScheduler._reuse_saved_result, RunScheduler._create_job, RunScheduler._save_batch)


def benchmark_against_reference_scripts(directory: Path) -> None:
    print_table_header(
        "A complete sweep",
        f"Seconds for a process that trains {RUN_COUNT} LSTMs with 32 units for {UPDATE_COUNT} updates at T 100, "
        "batch size 32. rnnlab also validates, probes, tests, saves and writes its report; the scripts only train.",
        ["process", "cold cache", "warm cache"],
    )
    rnnlab_seconds = [
        measure_rnnlab_command(directory, f"sweep sweep.toml --out {cache_state}").seconds
        for cache_state in CACHE_STATES
    ]
    print_row("rnnlab sweep", *(f"{seconds:.1f}" for seconds in rnnlab_seconds))

    labels_by_benchmark = {"flax": "flax script", "flax vmap": "flax vmap script"}
    if is_torch_installed():
        labels_by_benchmark["torch 2"] = "torch script"
    seconds_by_script = []
    for benchmark_name, label in labels_by_benchmark.items():
        script_seconds = [
            measure_python_process(directory, REFERENCE_SCRIPT, benchmark_name).seconds for _ in CACHE_STATES
        ]
        seconds_by_script.append(script_seconds)
        print_row(label, *(f"{seconds:.1f}" for seconds in script_seconds))

    speedup_cells = []
    for index in range(len(CACHE_STATES)):
        speedup = min(script_seconds[index] for script_seconds in seconds_by_script) / rnnlab_seconds[index]
        speedup_cells.append(f"{speedup:.1f}× ({format_target_status('2×', speedup >= 2)})")
    print_row("speedup", *speedup_cells)


def profile_storage_overhead(directory: Path) -> None:
    usage = measure_python_process(directory, PROFILING_SCRIPT, "sweep", "sweep.toml", "--out", "profiled")
    function_profiles = pstats.Stats(str(directory / PROFILE_FILENAME)).get_stats_profile().func_profiles
    storage_seconds = sum(function_profiles[method.__name__].cumtime for method in STORAGE_METHODS)
    storage_fraction = storage_seconds / usage.seconds
    status = format_target_status("5%", storage_fraction < 0.05)
    print(f"\nReading and writing run directories takes {storage_fraction:.1%} of the warm time ({status}).")


def benchmark_run_count_scaling(directory: Path) -> None:
    print_table_header(
        "Many tiny runs",
        "Seconds and peak megabytes, with a warm cache.",
        ["runs", "sweep", "MB", "resume", "MB", "report", "MB"],
    )
    measure_sweep_overhead(directory, run_count=4)  # fills the compilation cache
    for run_count in (200, 2000):
        print_row(f"{run_count:,}", *measure_sweep_overhead(directory, run_count))


def measure_sweep_overhead(directory: Path, run_count: int) -> list[str]:
    """Run, resume and report a sweep, and return the seconds and peak megabytes of each as table cells."""
    seed_count = run_count // len(LEARNING_RATES)
    (directory / "tiny.toml").write_text(
        TINY_SWEEP_TEMPLATE.format(learning_rates=LEARNING_RATES, seed_count=seed_count)
    )
    sweep_command = f"sweep tiny.toml --out {run_count}"
    cells = []
    for command in (sweep_command, sweep_command, f"report {run_count}"):
        usage = measure_rnnlab_command(directory, command)
        cells += [f"{usage.seconds:.1f}", f"{usage.peak_megabytes:.0f}"]
    return cells


def main() -> None:
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        (directory / "sweep.toml").write_text(SWEEP_DEFINITION)
        benchmark_against_reference_scripts(directory)
        profile_storage_overhead(directory)
        benchmark_run_count_scaling(directory)
