"""Tests of engine selection: the rule of "auto", the reasons that it reports, and errors for a requested engine."""

import functools
from typing import get_args

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rnnlab import InputError, engines
from rnnlab.config.settings import EngineName
from rnnlab.engines.protocol import TimeLoop
from rnnlab.engines.selection import AUTO, ENGINES, select_engine
from tests.engines.helpers import run_tanh_loop, run_tanh_step


def make_tanh_loop(sequence_length, batch_size, hidden_size, dtype="float32"):
    step = functools.partial(run_tanh_step, jnp.zeros((hidden_size, hidden_size), dtype))
    xs = jnp.zeros((sequence_length, batch_size, hidden_size), dtype)
    return TimeLoop(step, xs[0], xs)


def test_engine_table_matches_engine_setting():
    assert {AUTO, *ENGINES} == set(get_args(EngineName))


def test_unknown_engine_error_suggests_closest_name():
    with pytest.raises(InputError, match="'fussed'.*'fused'"):
        engines.run_loop("fussed", None, None, None)


@pytest.mark.parametrize(
    ("sequence_length", "batch_size", "hidden_size", "dtype", "expected_engine"),
    [
        (100, 32, 64, "float32", "fused"),
        (1, 32, 64, "float32", "scan"),
        (100, 1024, 2, "float32", "scan"),
        (4, 1, 512, "float32", "scan"),
        (100, 4, 128, "bfloat16", "deferred"),
        (100, 32, 128, "bfloat16", "scan"),
    ],
)
def test_auto_selects_engine_by_shape_and_dtype(
    sequence_length, batch_size, hidden_size, dtype, expected_engine
):
    weight = jax.ShapeDtypeStruct((hidden_size, hidden_size), dtype)
    xs = jax.ShapeDtypeStruct((sequence_length, batch_size, hidden_size), dtype)
    with engines.noting_choices() as engine_names:
        jax.eval_shape(functools.partial(run_tanh_loop, "auto"), weight, xs)
    assert engine_names == {expected_engine}


@pytest.mark.parametrize(
    ("dtype", "expected_engine", "kernel_count"), [("float32", "fused", 2), ("float64", "scan", 0)]
)
def test_auto_uses_kernels_only_for_float32(dtype, expected_engine, kernel_count, sample_normal):
    compute_gradient = jax.jit(jax.grad(lambda weight, xs: run_tanh_loop("auto", weight, xs).sum()))
    weight = sample_normal(3, 3).astype(dtype)
    xs = sample_normal(4, 2, 3).astype(dtype)
    with jax.enable_x64(), engines.noting_choices() as engine_names:
        text = compute_gradient.lower(weight, xs).as_text()
    assert engine_names == {expected_engine}
    assert text.count("custom_call @rnnlab_") == kernel_count
    assert ("stablehlo.while" in text) == (expected_engine == "scan")


def test_auto_preserves_side_effects(sample_normal):
    received_inputs = []

    def run_step(h, x):
        return h + x, jax.debug.callback(received_inputs.append, x)

    state = sample_normal(2, 8)
    xs = sample_normal(5, 2, 8)
    engines.run_loop("auto", run_step, state, xs)
    jax.effects_barrier()
    np.testing.assert_array_equal(received_inputs, xs)


def test_auto_reports_reason_for_each_rejected_engine():
    selection = select_engine("auto", make_tanh_loop(20, 32, 8, "bfloat16"))
    assert selection.engine_name == "scan"
    assert selection.rejection_reasons == {
        "fused": "it does not support values of dtype bfloat16",
        "deferred": "the batch size 32 is above 16",
        "associative": "it runs only when requested by name",
    }


def test_auto_rejects_all_engines_but_scan_for_one_time_step():
    selection = select_engine("auto", make_tanh_loop(1, 2, 8))
    assert set(selection.rejection_reasons) == set(ENGINES) - {"scan"}
    assert set(selection.rejection_reasons.values()) == {"the loop has only one time step"}


@pytest.mark.parametrize(("platform", "expected_engine"), [("gpu", "deferred"), ("tpu", "scan")])
def test_auto_selects_engine_by_platform(platform, expected_engine, monkeypatch):
    loop = make_tanh_loop(20, 2, 8)
    monkeypatch.setattr(jax, "default_backend", lambda: platform)
    selection = select_engine("auto", loop)
    assert selection.engine_name == expected_engine
    assert repr(platform) in selection.rejection_reasons["fused"]


def test_requested_engine_error_names_engine_cause_and_remedy():
    with pytest.raises(
        InputError, match="'fused' does not support values of dtype bfloat16. Set engine to 'auto'"
    ):
        select_engine("fused", make_tanh_loop(4, 2, 8, "bfloat16"))


def test_scan_selection_does_not_trace_step():
    assert select_engine("scan", TimeLoop(step=None, state=None, step_inputs=None)).rejection_reasons == {}
