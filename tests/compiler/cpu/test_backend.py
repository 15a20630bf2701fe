"""Tests of CPU kernels on other targets, on several threads, and with non-finite inputs."""

import platform
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import llvmlite.binding as llvm
import numpy as np
import pytest

import rnnlab as rl
from rnnlab.compiler.cpu import backend, ffi_handler, native, targets
from tests.cells.helpers import sample_params
from tests.engines.helpers import assert_close_to_scale


def make_lstm_case(sample_normal, hidden_size, sequence_length, batch_size):
    cell = rl.cells.lstm(hidden_size, peepholes=True)
    params = sample_params(cell, 5, seed=1, dtype="f", scale=hidden_size**-0.5)
    return cell, params, sample_normal(sequence_length, batch_size, 5)


def make_gradient_function(cell, engine):
    def compute_loss(params, xs):
        _, ys = rl.unroll(cell, params, xs, jnp.arange(xs.shape[1]) + 3, engine)
        return (ys**2).sum()

    return jax.jit(jax.value_and_grad(compute_loss))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="runs x86 code")
@pytest.mark.parametrize(("cpu", "features"), [("haswell", ["+avx", "+avx2", "+fma"]), ("x86-64", [])])
def test_kernels_for_narrower_vectors_match_scan(cpu, features, sample_normal, monkeypatch):
    host = targets.detect_host_target()
    if not set(features) <= set(host.features.split(",")):
        pytest.skip("this processor lacks AVX2")
    monkeypatch.setattr(
        targets, "detect_host_target", lambda: host._replace(cpu=cpu, features=",".join(features))
    )
    cell, params, xs = make_lstm_case(sample_normal, 21, 7, 11)
    actual = make_gradient_function(cell, "fused")(params, xs)
    assert_close_to_scale(actual, make_gradient_function(cell, "scan")(params, xs))


def test_neon_microkernels_do_not_spill_accumulators(sample_normal, monkeypatch):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = targets.Target("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon")
    sources = []

    def capture_source(module, *_):
        sources.append(str(module))
        return "unregistered"

    monkeypatch.setattr(targets, "detect_host_target", lambda: target)
    monkeypatch.setattr(ffi_handler, "register_handler", capture_source)
    cell, params, xs = make_lstm_case(sample_normal, 24, 7, 8)
    make_gradient_function(cell, "fused").lower(params, xs)

    assert len(sources) == 2
    for source in sources:
        assembly = native.create_target_machine(target).emit_assembly(llvm.parse_assembly(source))
        microkernels = [text.split(".Lfunc_end")[0] for text in assembly.split("\nmicrokernel")[1:]]
        assert microkernels
        for microkernel in microkernels:
            assert "fmla" in microkernel
            assert not any("str\tq" in line and "[sp" in line for line in microkernel.splitlines())


def test_results_are_identical_for_any_thread_count_and_concurrent_calls(sample_normal, monkeypatch):
    cell, params, xs = make_lstm_case(
        sample_normal, 192, 9, 70
    )  # large enough for the weights to be streamed
    run_multithreaded_gradient = make_gradient_function(cell, "fused").lower(params, xs).compile()
    assert_close_to_scale(
        run_multithreaded_gradient(params, xs), make_gradient_function(cell, "scan")(params, xs)
    )

    monkeypatch.setattr(backend, "MIN_MULTIPLY_ADDS_PER_THREAD", 10**18)
    uncached_cell = rl.cells.lstm(192, peepholes=True)
    single_threaded_result = make_gradient_function(uncached_cell, "fused")(params, xs)
    results = [run_multithreaded_gradient(params, xs)]
    with ThreadPoolExecutor(4) as pool:
        results += pool.map(
            lambda _: jax.block_until_ready(run_multithreaded_gradient(params, xs)), range(12)
        )
    for result in results:
        jax.tree.map(np.testing.assert_array_equal, result, single_threaded_result)


@pytest.mark.parametrize("non_finite_value", [np.nan, np.inf])
def test_non_finite_input_affects_only_its_example(non_finite_value, sample_normal):
    cell = rl.cells.srn(5, activation="relu")
    params = jax.tree.map(abs, sample_params(cell, dtype="f", scale=1))
    xs = sample_normal(6, 9, 3)
    xs[2, 4, 0] = non_finite_value
    ys, pullback = jax.vjp(lambda params: rl.unroll(cell, params, xs, engine="fused")[1], params)
    expected_non_finite = np.zeros(ys.shape, bool)
    expected_non_finite[2:, 4] = True
    np.testing.assert_array_equal(~np.isfinite(ys), expected_non_finite)
    assert not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(pullback(jnp.ones_like(ys))))
