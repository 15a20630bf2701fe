"""Timing of one forward and backward pass with parameter gradients, against flax and cuDNN."""

import contextlib
import math
from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import rnnlab as rl
from experiments.bench._flax_training import FLAX_CELLS
from experiments.bench._markdown import (
    format_milliseconds,
    format_target_status,
    print_row,
    print_table_header,
)
from experiments.bench._rnnlab_training import get_equivalent_model_spec
from experiments.bench._timing import Benchmark, time_benchmarks
from experiments.bench._torch_training import is_torch_installed
from rnnlab.config.settings import EngineName
from rnnlab.execution.options import UnrollOptions
from rnnlab.execution.step_transforms import build_scan_arguments
from rnnlab.models.specification import ModelSpec
from rnnlab.utils.pytrees import PyTree

ENGINES: tuple[EngineName, ...] = ("fused", "deferred", "associative")
INPUT_SIZE = 8
UNROLL_FACTORS = (1, 10, 20)
CUSTOM_MODEL = "custom leaky RNN"


class TimingCase(NamedTuple):
    """A model and its sizes. `target_speedups` has the minimum speedup over "flax" or "cuDNN"."""

    model: str
    target_speedups: dict[str, float]
    hidden_size: int = 64
    run_count: int = 1
    sequence_length: int = 1000
    batch_size: int = 32


CASES = [
    TimingCase("lstm", {"flax": 5, "cuDNN": 5}, hidden_size=64, run_count=64, sequence_length=500),
    TimingCase("lstm", {"flax": 5, "cuDNN": 5}, hidden_size=128, run_count=32, sequence_length=500),
    *(TimingCase("lstm", {"cuDNN": 1}, hidden_size) for hidden_size in (32, 64, 128)),
    *(TimingCase("gru", {"cuDNN": 1}, hidden_size) for hidden_size in (32, 64, 128)),
    TimingCase("lstm:peepholes=true", {"flax": 5}),
    TimingCase("gru:reset=before", {"flax": 5}),
    TimingCase("mingru", {"flax": 5}),
    TimingCase("clockwork", {"flax": 5}),
    TimingCase(CUSTOM_MODEL, {"flax": 5}),
    *(
        TimingCase("lstm", {"flax": 1.5, "cuDNN": 2}, hidden_size, batch_size=64)
        for hidden_size in (256, 512)
    ),
]
SMOKE_TEST_SIZES = {"hidden_size": 8, "sequence_length": 4, "batch_size": 2}
SMOKE_TEST_CASES = [
    TimingCase("lstm", {"flax": 5, "cuDNN": 5}, run_count=2, **SMOKE_TEST_SIZES),
    TimingCase("gru", {"cuDNN": 1}, **SMOKE_TEST_SIZES),
    TimingCase("mingru", {"flax": 5}, **SMOKE_TEST_SIZES),
    TimingCase(CUSTOM_MODEL, {"flax": 5}, **SMOKE_TEST_SIZES),
]


def run_section(is_smoke_test: bool) -> bool:
    description = (
        f"Milliseconds for all runs. flax uses the fastest `unroll` of {UNROLL_FACTORS}; for a cell that flax lacks, "
        "its column is `lax.scan` over rnnlab's step function. cuDNN processes the runs sequentially. Targets apply "
        "to the fastest engine."
    )
    column_names = ["model", "runs, T, batch, hidden", *ENGINES, "flax", "cuDNN", "targets"]
    print_table_header("Forward and backward pass", description, column_names)
    for case in SMOKE_TEST_CASES if is_smoke_test else CASES:
        _print_case_row(case, _time_case(case, is_smoke_test))
    return True  # a missed target is a measurement and not a failure


def _time_case(case: TimingCase, is_smoke_test: bool) -> dict[str, float]:
    """Return the seconds of "flax", of each engine that supports the model, and of "cuDNN" if it is available."""
    input_shape = (case.run_count, case.sequence_length, case.batch_size, INPUT_SIZE)
    xs = np.random.default_rng(0).normal(size=input_shape).astype(np.float32)
    cell = _build_cell(case)
    flax_benchmarks = {
        f"flax {unroll}": _build_flax_benchmark(case, cell, xs, unroll) for unroll in UNROLL_FACTORS
    }
    benchmarks = dict(flax_benchmarks)
    for engine in ENGINES:
        with contextlib.suppress(rl.InputError):  # the engine does not support this model
            benchmarks[engine] = _build_engine_benchmark(cell, xs, engine)
    cudnn_benchmark = _build_cudnn_benchmark(case, xs, allow_cpu=is_smoke_test)
    if cudnn_benchmark is not None:
        benchmarks["cuDNN"] = cudnn_benchmark
    seconds = time_benchmarks(benchmarks)
    seconds["flax"] = min(seconds[name] for name in flax_benchmarks)
    return seconds


def _print_case_row(case: TimingCase, seconds: dict[str, float]) -> None:
    fastest_engine_seconds = min(seconds.get(engine, math.inf) for engine in ENGINES)
    target_statuses = []
    for reference_name, target_speedup in case.target_speedups.items():
        if reference_name in seconds:
            speedup = seconds[reference_name] / fastest_engine_seconds
            target = f"{speedup:.1f}× {reference_name}, target {target_speedup}×"
            target_statuses.append(format_target_status(target, speedup >= target_speedup))
        else:
            target_statuses.append(f"{reference_name}: requires torch with CUDA")
    print_row(
        case.model,
        f"{case.run_count}, {case.sequence_length}, {case.batch_size}, {case.hidden_size}",
        *(format_milliseconds(seconds[engine]) if engine in seconds else "unsupported" for engine in ENGINES),
        format_milliseconds(seconds["flax"]),
        format_milliseconds(seconds.get("cuDNN")),
        "; ".join(target_statuses),
    )


def _build_cell(case: TimingCase) -> rl.Cell:
    if case.model == CUSTOM_MODEL:
        return _build_leaky_cell(case.hidden_size)
    model_spec = ModelSpec.parse(get_equivalent_model_spec(case.model))
    cell = model_spec.replace_options({"hidden": case.hidden_size}).build_model()
    assert isinstance(cell, rl.Cell), "every case has a single layer"
    return cell


def _build_leaky_cell(hidden_size: int) -> rl.Cell:
    def init_params(key: Array, input_size: int) -> PyTree:
        return {"x": jnp.zeros((input_size, hidden_size)), "h": jnp.zeros((hidden_size, hidden_size))}

    def step(params: PyTree, h: Array, x: Array) -> tuple[Array, Array]:
        h = 0.9 * h + 0.1 * jnp.tanh(x @ params["x"] + h @ params["h"])
        return h, h

    return rl.Cell(
        init_params, start=lambda params, batch_size: jnp.zeros((batch_size, hidden_size)), step=step
    )


def _infer_param_shapes(cell: rl.Cell) -> PyTree:
    return jax.eval_shape(lambda: cell.init(jax.random.key(0), INPUT_SIZE))


def _build_engine_benchmark(cell: rl.Cell, xs: np.ndarray, engine: EngineName) -> Benchmark:
    def compute_outputs(params: PyTree, xs: Array) -> Array:
        _, ys = rl.unroll(cell, params, xs, engine=engine)
        return ys

    return _build_gradient_benchmark(compute_outputs, _infer_param_shapes(cell), xs)


def _build_flax_benchmark(case: TimingCase, cell: rl.Cell, xs: np.ndarray, unroll: int) -> Benchmark:
    """Benchmark flax's implementation of the model, or `lax.scan` over the step of `cell` if flax has none."""
    if case.model in FLAX_CELLS:
        layer = nn.RNN(FLAX_CELLS[case.model](case.hidden_size), time_major=True, unroll=unroll)
        return _build_gradient_benchmark(
            layer.apply, jax.eval_shape(layer.init, jax.random.key(0), xs[0]), xs
        )

    def compute_outputs(params: PyTree, xs: Array) -> Array:
        scan_arguments = build_scan_arguments(cell, params, xs, None, UnrollOptions())
        _, layer_output = jax.lax.scan(*scan_arguments, unroll=unroll)
        return layer_output.y

    return _build_gradient_benchmark(compute_outputs, _infer_param_shapes(cell), xs)


def _build_gradient_benchmark(
    compute_outputs: Callable[..., PyTree], param_shapes: PyTree, xs: np.ndarray
) -> Benchmark:
    """Compile the gradient of the last output. Each run has its own parameters and its own slice of `xs`."""
    run_count = len(xs)
    rng = np.random.default_rng(0)

    def sample_parameter(template: jax.ShapeDtypeStruct) -> np.ndarray:
        return (rng.normal(size=(run_count, *template.shape)) / 32).astype(np.float32)

    arguments = (jax.tree.map(sample_parameter, param_shapes), xs)
    compute_gradient = jax.grad(lambda params, xs: compute_outputs(params, xs)[-1].sum())
    if run_count > 1:
        compute_gradient = jax.vmap(compute_gradient)
    else:
        arguments = jax.tree.map(lambda leaf: leaf[0], arguments)
    arguments = jax.device_put(arguments)
    executable = jax.jit(compute_gradient).lower(*arguments).compile()
    return lambda iteration_count: jax.block_until_ready(
        [executable(*arguments) for _ in range(iteration_count)]
    )


def _build_cudnn_benchmark(case: TimingCase, xs: np.ndarray, allow_cpu: bool) -> Benchmark | None:
    """Benchmark torch's layer, or return None if torch, its CUDA support or the model is unavailable."""
    if case.model not in FLAX_CELLS or not is_torch_installed():
        return None
    import torch

    if not torch.cuda.is_available() and not allow_cpu:
        return None
    device = "cuda" if torch.cuda.is_available() else "cpu"
    layer_class = getattr(torch.nn, case.model.upper())
    layer = layer_class(INPUT_SIZE, case.hidden_size).to(device)  # uses TF32 by default, as JAX does
    xs_by_run = torch.tensor(xs, device=device)

    def run_iterations(iteration_count: int) -> None:
        for _ in range(iteration_count):
            for run_xs in xs_by_run:
                ys, _ = layer(run_xs)
                torch.autograd.grad(ys[-1].sum(), list(layer.parameters()))
        torch.get_device_module(device).synchronize()

    return run_iterations
