"""The cost of gradient-flow analysis: against one gradient, against sequence length, and during training."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

import rnnlab as rl
from experiments.bench._markdown import (
    format_milliseconds,
    format_target_status,
    print_row,
    print_table_header,
)
from experiments.bench._subprocesses import measure_rnnlab_command
from experiments.bench._timing import Benchmark, make_benchmark, time_benchmarks
from rnnlab.config.settings import EngineName
from rnnlab.training import Run, resolve_run
from rnnlab.training.evaluation import RunWeights
from rnnlab.training.trainer import get_trainer
from rnnlab.utils.pytrees import PyTree


class FlowCase(NamedTuple):
    model: str
    sequence_length: int
    batch_size: int
    hidden_size: int


INPUT_SIZE = 8
FLOW_CASES = [
    FlowCase("srn", 1000, 32, 64),
    FlowCase("gru", 1000, 32, 64),
    FlowCase("lstm", 1000, 32, 32),
    FlowCase("lstm", 1000, 32, 128),
]
SEQUENCE_LENGTHS = (1000, 10_000, 100_000)
PROBED_RUNS = [("srn", "temporal_order", 100), ("lstm", "temporal_order", 100), ("gru", "adding", 1000)]
FLOW_COMMAND = "flow --models srn lstm gru --task adding --length 1000"


def sum_last_output(ys: Array) -> Array:
    return ys[-1].sum()


def build_flow_benchmarks(
    case: FlowCase, gradient_engines: tuple[EngineName, ...] = ()
) -> dict[str, Benchmark]:
    """Build the benchmark "flow", and one benchmark of the parameter gradient for each of `gradient_engines`."""
    cell = rl.cells.MODELS[case.model](case.hidden_size)
    params = cell.init(jax.random.key(0), INPUT_SIZE)
    input_shape = (case.sequence_length, case.batch_size, INPUT_SIZE)
    xs = jax.device_put(np.random.default_rng(0).standard_normal(input_shape, np.float32))

    def build_gradient_benchmark(engine: EngineName) -> Benchmark:
        def compute_loss(params: PyTree, xs: Array) -> Array:
            _, ys = rl.unroll(cell, params, xs, engine=engine)
            return sum_last_output(ys)

        compute_gradient = jax.jit(jax.grad(compute_loss))
        return make_benchmark(lambda: jax.block_until_ready(compute_gradient(params, xs)))

    benchmarks = {"flow": make_benchmark(lambda: rl.gradient_flow(cell, params, xs, loss=sum_last_output))}
    for engine in gradient_engines:
        benchmarks[engine] = build_gradient_benchmark(engine)
    return benchmarks


def build_probe_benchmarks(run: Run) -> dict[str, Benchmark]:
    """Build the benchmarks "probe" and "updates", whose iteration is one evaluation interval."""
    trainer = get_trainer(run)
    hyperparameters = jax.device_put(run.hyperparameters)
    (state,) = trainer.init_states([hyperparameters])
    weights = RunWeights(hyperparameters, state.params)

    def run_updates(interval_count: int) -> None:
        target_update_count = interval_count * run.config.eval_every
        jax.block_until_ready(trainer.advance_states([hyperparameters], [state], [target_update_count]))

    return {
        "probe": make_benchmark(lambda: trainer.evaluator.compute_flows([weights])),
        "updates": run_updates,
    }


def benchmark_against_gradient() -> None:
    print_table_header(
        "Gradient flow against one gradient",
        "Milliseconds for `gradient_flow` over every layer, state component and input, and for `jax.grad` with the "
        "`scan` and `auto` engines. The ratio is relative to `scan`.",
        ["model", "T, batch, hidden", "flow", "gradient, scan", "ratio", "gradient, auto"],
    )
    ratios = []
    for case in FLOW_CASES:
        seconds = time_benchmarks(build_flow_benchmarks(case, ("scan", "auto")))
        ratio = seconds["flow"] / seconds["scan"]
        ratios.append(ratio)
        print_row(
            case.model,
            f"{case.sequence_length}, {case.batch_size}, {case.hidden_size}",
            format_milliseconds(seconds["flow"]),
            format_milliseconds(seconds["scan"]),
            f"{ratio:.2f}",
            format_milliseconds(seconds["auto"]),
        )
    print("\n" + format_target_status("At most the time of one gradient with scan", max(ratios) <= 1))


def benchmark_length_scaling() -> None:
    print_table_header(
        "Gradient flow against sequence length",
        "An LSTM with 32 units, at batch size 4.",
        ["T", "ms", "µs per step"],
    )
    seconds_per_time_step = []
    for length in SEQUENCE_LENGTHS:
        case = FlowCase("lstm", length, batch_size=4, hidden_size=32)
        seconds = time_benchmarks(build_flow_benchmarks(case))["flow"]
        seconds_per_time_step.append(seconds / length)
        print_row(f"{length:,}", format_milliseconds(seconds), f"{1e6 * seconds / length:.1f}")
    is_linear = seconds_per_time_step[-1] <= 1.5 * seconds_per_time_step[0]
    print("\n" + format_target_status("Linear in T (the time per step grows at most 1.5-fold)", is_linear))


def benchmark_probe_overhead() -> None:
    print_table_header(
        "Gradient flow during training",
        "Milliseconds for one probe and for the updates between two evaluations, at each task's default settings.",
        ["run", "probe", "updates", "probe fraction"],
    )
    probe_fractions = []
    for model, task, length in PROBED_RUNS:
        run = resolve_run(model=model, task=task, length=length, lr=1e-3)
        seconds = time_benchmarks(build_probe_benchmarks(run))
        probe_fraction = seconds["probe"] / sum(seconds.values())
        probe_fractions.append(probe_fraction)
        print_row(
            f"{model}, {task}, T {length:,}",
            format_milliseconds(seconds["probe"]),
            format_milliseconds(seconds["updates"]),
            f"{probe_fraction:.1%}",
        )
    print("\n" + format_target_status("At most 10% of the training time", max(probe_fractions) <= 0.1))


def benchmark_flow_command() -> None:
    print_table_header(
        "The flow command",
        f"`rnnlab {FLOW_COMMAND}`, including its figures.",
        ["compilation cache", "seconds"],
    )
    seconds = {}
    with tempfile.TemporaryDirectory() as directory_name:
        for cache_state in ("cold", "warm"):
            seconds[cache_state] = measure_rnnlab_command(Path(directory_name), FLOW_COMMAND).seconds
            print_row(cache_state, f"{seconds[cache_state]:.1f}")
    print("\n" + format_target_status("Under 10 s with a cold cache", seconds["cold"] < 10))


def main() -> None:
    benchmark_against_gradient()
    benchmark_length_scaling()
    benchmark_probe_overhead()
    benchmark_flow_command()
