"""The public functions, at a typical size and at ten times that size."""

import functools
import itertools
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from flax import nnx

import rnnlab as rl
from experiments.bench._markdown import format_milliseconds, print_row, print_table_header
from experiments.bench._timing import measure_seconds
from rnnlab import diagnostics, interop

Calls = dict[str, Callable[[], object]]  # by row label, in the order of execution

SEQUENCE_LENGTH = 100
BATCH_SIZE = 16
INPUT_SIZE = 8
HIDDEN_SIZE = 32
DATASET_TASK_NAMES = ("images", "text", "music", "series", "arrays")
SYNTHETIC_TASK_NAMES = [name for name in rl.tasks.TASKS if name not in DATASET_TASK_NAMES]
SETUP_LABEL = "setup"  # this call fills caches for the calls after it, and is not printed


def build_sequence_calls(scale: int, directory: Path) -> Calls:
    """Build the calls whose size is the sequence length."""
    sequence_length = scale * SEQUENCE_LENGTH
    key = jax.random.key(0)
    cell = rl.cells.lstm(HIDDEN_SIZE)
    params = cell.init(key, INPUT_SIZE)
    input_shape = (sequence_length, BATCH_SIZE, INPUT_SIZE)
    xs = jax.device_put(np.random.default_rng(0).standard_normal(input_shape, np.float32))
    imported_cell = interop.from_flax(
        lambda input_size, rngs: nnx.LSTMCell(input_size, HIDDEN_SIZE, rngs=rngs)
    )
    imported_params = imported_cell.init(key, INPUT_SIZE)
    exported_rnn = nnx.RNN(interop.to_flax(cell, INPUT_SIZE, params=params), time_major=True)
    apply_flax_rnn = nnx.jit(lambda rnn, xs: rnn(xs))

    @functools.cache
    def get_probe() -> diagnostics.Probe:
        return diagnostics.probe(cell, params, xs)

    @jax.grad
    def compute_gradient(params: object) -> jax.Array:
        _, ys = rl.unroll(cell, params, xs)
        return ys[-1].sum()

    def check_synthetic_tasks() -> None:
        for name in SYNTHETIC_TASK_NAMES:
            rl.tasks.check(rl.tasks.TASKS[name](sequence_length))

    return {
        "unroll": lambda: rl.unroll(cell, params, xs),
        "jax.grad of unroll, not jitted": lambda: compute_gradient(params),
        "unroll of from_flax": lambda: rl.unroll(imported_cell, imported_params, xs),
        "to_flax, in a jitted nnx.RNN": lambda: apply_flax_rnn(exported_rnn, xs),
        "watch": lambda: rl.watch(cell, params, xs),
        "gradient_flow": lambda: rl.gradient_flow(cell, params, xs),
        "diagnostics.probe": lambda: diagnostics.probe(cell, params, xs),
        "diagnostics.flow": lambda: diagnostics.flow(get_probe()),
        "diagnostics.truncation": lambda: diagnostics.truncation(get_probe()),
        "diagnostics.jacobians": lambda: diagnostics.jacobians(get_probe()),
        "diagnostics.gates": lambda: diagnostics.gates(get_probe()),
        "diagnostics.kernel": lambda: diagnostics.kernel(get_probe()),
        "diagnostics.floss, 20 updates": lambda: diagnostics.floss(cell, params, xs, key, steps=20),
        "plot and save a flow": lambda: rl.plot(diagnostics.flow(get_probe())).savefig(
            directory / "flow.png"
        ),
        f"build and check all {len(SYNTHETIC_TASK_NAMES)} synthetic tasks": check_synthetic_tasks,
    }


def build_weight_calls(scale: int, directory: Path) -> Calls:
    """Build the calls whose size is the hidden size."""
    hidden_size = scale * HIDDEN_SIZE
    network = rl.stack(*[rl.bidirectional(rl.cells.lstm(hidden_size))] * 2)
    rng = np.random.default_rng(0)
    state_dict: dict[str, Any] = {
        "weight_ih_l0": rng.standard_normal((4 * hidden_size, INPUT_SIZE), np.float32),
        "weight_hh_l0": rng.standard_normal((4 * hidden_size, hidden_size), np.float32),
    }
    weights_path = directory / "weights.npz"
    np.savez(weights_path, **state_dict)

    def init_params() -> object:
        return network.init(jax.random.key(0), INPUT_SIZE)

    get_params = functools.cache(init_params)
    return {
        "init of two bidirectional layers": init_params,
        "count_params": lambda: rl.count_params(network, get_params()),
        "from_torch": lambda: interop.from_torch(state_dict),
        "load_weights": lambda: interop.load_weights(weights_path),
    }


def build_training_calls(scale: int, directory: Path) -> Calls:
    """Build the calls whose size is the number of updates, runs, rows or time steps."""
    new_directories = (directory / str(index) for index in itertools.count())
    settings: dict[str, Any] = {"length": 20, "hidden": HIDDEN_SIZE, "stop_early": False}
    series_values = np.sin(np.arange(scale * 10_000) / 9)
    batch = next(rl.tasks.temporal_order(scale * SEQUENCE_LENGTH).source.split("valid"))

    def run_comparison() -> pd.DataFrame:
        return rl.compare("lstm", seeds=scale, widen=0, steps=100, out=next(new_directories), **settings)

    def search_horizon() -> pd.DataFrame:
        return rl.horizon(
            "lstm", seeds=scale, max_length=40, out=next(new_directories), steps=200, **settings
        )

    get_comparison = functools.cache(run_comparison)

    def load_best_model() -> rl.Trained:
        return rl.load(get_comparison().attrs["folder"])

    get_best_model = functools.cache(load_best_model)

    @functools.cache
    def get_series_model() -> rl.Trained:
        return rl.train(task="series", data=series_values, steps=100, out=next(new_directories), **settings)

    def probe_best_model() -> diagnostics.Probe:
        return diagnostics.probe_task(get_best_model().predictor, get_best_model().params, batch)

    def write_comparison_report() -> Path:
        return rl.write_report(next(new_directories), "", {"Comparison": rl.plot(get_comparison())})

    return {
        "train, 100 updates": lambda: rl.train(out=next(new_directories), steps=scale * 100, **settings),
        "sweep, 3 runs": lambda: rl.sweep(seeds=3 * scale, steps=100, out=next(new_directories), **settings),
        "compare, 3 runs": run_comparison,
        "horizon, 3 runs at 2 lengths": search_horizon,
        SETUP_LABEL: lambda: (get_comparison(), get_series_model()),
        "load, the best of 3 runs": load_best_model,
        "summary of 3 runs": lambda: rl.summary(get_comparison()),
        "plot of 3 runs, in write_report": write_comparison_report,
        "diagnostics.probe_task, 125 rows": probe_best_model,
        "predict, 10,000 rows": lambda: get_series_model().predict(series_values),
        "generate, 100 steps": lambda: get_series_model().generate(steps=scale * 100),
    }


CALL_BUILDERS = {
    f"Sequence lengths {SEQUENCE_LENGTH} and {10 * SEQUENCE_LENGTH:,}, batch size {BATCH_SIZE}": build_sequence_calls,
    f"Hidden sizes {HIDDEN_SIZE} and {10 * HIDDEN_SIZE}": build_weight_calls,
    "The size in the row label, and ten times that size": build_training_calls,
}


def time_first_and_repeated_call(call: Callable[[], object]) -> tuple[float, float]:
    """Return the seconds of the first call, and the minimum of the next two."""
    first_seconds, *repeat_seconds = (
        measure_seconds(lambda: jax.block_until_ready(call())) for _ in range(3)
    )
    return first_seconds, min(repeat_seconds)


def main() -> None:
    print_table_header(
        "Functions",
        f"Milliseconds for an LSTM with {HIDDEN_SIZE} units. A first call includes compilation, without JAX's "
        "persistent cache, unless an earlier row compiled the same program. Training includes writing the report.",
        ["function", "first call", "repeated", "10×, first call", "10×, repeated"],
    )
    for title, build_calls in CALL_BUILDERS.items():
        print_row(f"**{title}**", "", "", "", "")
        with (
            tempfile.TemporaryDirectory() as typical_directory,
            tempfile.TemporaryDirectory() as large_directory,
        ):
            typical_calls = build_calls(1, Path(typical_directory))
            large_calls = build_calls(10, Path(large_directory))
            for label in typical_calls:
                typical_seconds = time_first_and_repeated_call(typical_calls[label])
                large_seconds = time_first_and_repeated_call(large_calls[label])
                if label != SETUP_LABEL:
                    print_row(label, *map(format_milliseconds, typical_seconds + large_seconds))
