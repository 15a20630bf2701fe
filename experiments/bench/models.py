"""Every built-in model against its own `scan`, and against the LSTM in time per FLOP."""

import math

import jax
from jax.extend.core import Jaxpr, jaxprs_in_params

import rnnlab as rl
from experiments.bench._markdown import (
    format_milliseconds,
    format_target_status,
    print_row,
    print_table_header,
)
from experiments.bench._rnnlab_training import build_rnnlab_benchmark, resolve_workload_run
from experiments.bench._timing import time_benchmarks
from experiments.bench._workload import Workload
from rnnlab.tracing.equations import get_aval

CORE_COUNT = 1
HIDDEN_SIZE = 64
MIN_SPEEDUP = 2
MAX_RELATIVE_TIME_PER_FLOP = 2


def count_matmul_flops(jaxpr: Jaxpr) -> int:
    total_flops = 0
    for eqn in jaxpr.eqns:
        if eqn.primitive.name == "dot_general":
            (lhs_contracting_axes, _), _ = eqn.params["dimension_numbers"]
            lhs_shape = get_aval(eqn.invars[0]).shape
            contracted_size = math.prod(lhs_shape[axis] for axis in lhs_contracting_axes)
            total_flops += 2 * contracted_size * get_aval(eqn.outvars[0]).size
        iteration_count = eqn.params["length"] if eqn.primitive.name == "scan" else 1
        total_flops += iteration_count * sum(map(count_matmul_flops, jaxprs_in_params(eqn.params)))
    return total_flops


def count_forward_flops(workload: Workload) -> int:
    model = resolve_workload_run(workload).model_spec.build_model()
    xs = jax.ShapeDtypeStruct(
        (workload.sequence_length, workload.batch_size, workload.vocabulary_size), "float32"
    )
    params = jax.eval_shape(lambda: model.init(jax.random.key(0), workload.vocabulary_size))
    closed_jaxpr = jax.make_jaxpr(lambda params, xs: rl.unroll(model, params, xs, engine="scan"))(params, xs)
    return count_matmul_flops(closed_jaxpr.jaxpr)


def main() -> None:
    lstm_workload = Workload("lstm", HIDDEN_SIZE)
    print_table_header(
        "Every model on one core",
        f"Milliseconds for one update at the sizes of {lstm_workload}. FLOPs count the matmuls of the forward pass.",
        ["model", "auto", "scan", "speedup", "target", "MFLOP", "time per FLOP, LSTM = 1", "target"],
    )
    lstm_benchmark = build_rnnlab_benchmark(lstm_workload)
    lstm_flops = count_forward_flops(lstm_workload)
    for model_name in rl.cells.MODELS:
        workload = Workload(model_name, HIDDEN_SIZE)
        seconds = time_benchmarks(
            {
                "lstm": lstm_benchmark,
                "auto": build_rnnlab_benchmark(workload, "auto"),
                "scan": build_rnnlab_benchmark(workload, "scan"),
            }
        )
        speedup = seconds["scan"] / seconds["auto"]
        flops = count_forward_flops(workload)
        relative_time_per_flop = (seconds["auto"] / flops) / (seconds["lstm"] / lstm_flops)
        print_row(
            model_name,
            format_milliseconds(seconds["auto"]),
            format_milliseconds(seconds["scan"]),
            f"{speedup:.1f}×",
            format_target_status(f"{MIN_SPEEDUP}×", speedup >= MIN_SPEEDUP),
            f"{flops / 1e6:.0f}",
            f"{relative_time_per_flop:.2f}",
            format_target_status(
                str(MAX_RELATIVE_TIME_PER_FLOP), relative_time_per_flop <= MAX_RELATIVE_TIME_PER_FLOP
            ),
        )
    print(
        "\nThe minGRU has no recurrent matmul, so with few inputs its time is dominated by element-wise operations."
    )
