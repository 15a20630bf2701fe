"""Tests of the GPU kernel's loads, stores, copies and barriers in Pallas's interpreter."""

import jax
import numpy as np
import pytest

import rnnlab as rl
from rnnlab.compiler.mosaic.backend import MosaicBackend
from rnnlab.compiler.pipeline import compile_adjoint
from rnnlab.execution.options import UnrollOptions
from rnnlab.execution.step_transforms import build_scan_arguments
from rnnlab.tracing.program import trace_step
from tests.cells.helpers import sample_params

SEQUENCE_LENGTH = 3
TF32_SPACING = 2**-10


@pytest.mark.skipif(
    jax.__version_info__ < (0, 11), reason="the interpreter supports plgpu.load from jax 0.11"
)
@pytest.mark.parametrize(
    ("make_cell", "hidden_size", "run_count"),
    [(rl.cells.lstm, 100, 1), (rl.cells.gru, 5, 2)],
    ids=["multiplexed_slots", "vmap_over_runs"],
)
def test_interpreted_kernels_match_scan_without_races(make_cell, hidden_size, run_count, sample_normal):
    from jax._src.pallas.mosaic_gpu.interpret import gpu_callbacks, params as interpreter_params

    cell = make_cell(hidden_size)
    xs = sample_normal(SEQUENCE_LENGTH, 9, 4)
    params = sample_params(cell, 4, dtype="f", scale=hidden_size**-0.5)
    loop = build_scan_arguments(
        cell, params, xs, None, UnrollOptions(mask=sample_normal(SEQUENCE_LENGTH, 9) > -1)
    )
    program, invariants = trace_step(*loop)
    stacked_state = [sample_normal(run_count, *leaf.shape) for leaf in jax.tree.leaves(loop.state)]
    stacked_invariants = [
        np.stack([value * (1 - run_index / 2) for run_index in range(run_count)]) for value in invariants
    ]
    stacked_inputs = stacked_invariants + stacked_state
    step_inputs = jax.tree.leaves(loop.step_inputs)
    cotangents = [sample_normal(*result.shape) for result in program.infer_scan_results(SEQUENCE_LENGTH)]
    requires_grad = [True] * len(stacked_inputs) + [False] * len(step_inputs)
    adjoint = compile_adjoint(program, MosaicBackend(), SEQUENCE_LENGTH, requires_grad)

    def run_kernels(*inputs):
        outputs = adjoint.forward(*inputs, *step_inputs)
        results = outputs[: len(cotangents)]
        residuals = outputs[len(cotangents) :]
        return results, adjoint.backward([*inputs, *step_inputs], residuals, cotangents)

    def run_scan(*inputs):
        results, pullback = jax.vjp(lambda *inputs: program.scan(*inputs, *step_inputs), *inputs)
        return results, pullback(cotangents)

    with interpreter_params.force_gpu_interpret_mode(
        interpreter_params.InterpretGPUParams(detect_races=True)
    ):
        actual = jax.block_until_ready(jax.jit(jax.vmap(run_kernels))(*stacked_inputs))
    assert not gpu_callbacks.get_races().races_found
    expected = jax.jit(jax.vmap(run_scan))(*stacked_inputs)
    for actual_leaf, expected_leaf in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert np.linalg.norm(actual_leaf - expected_leaf) <= TF32_SPACING * np.linalg.norm(expected_leaf)
