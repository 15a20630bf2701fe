"""Inference of gates from a traced step."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rnnlab as rl
from rnnlab.diagnostics.step_analysis import SIGMOID_FUNCTION_NAME, StepAnalysis


def make_custom_jvp_function(name):
    def compute_logistic(a):
        return 1 / (1 + jnp.exp(-a))

    compute_logistic.__name__ = name
    compute_logistic.__qualname__ = name
    function = jax.custom_jvp(compute_logistic)
    function.defjvps(lambda tangent, value, a: tangent * value * (1 - value))
    return function


def infer_gate_names(activation):
    def run_step(h, x):
        h = activation(x) * h
        return h, h

    ones = np.ones((1, 2), np.float32)
    return list(StepAnalysis(run_step, ones, ones).compute_named_values(ones, ones))


def test_sigmoid_function_name_matches_builtin_activation():
    assert rl.activations.sigmoid.__name__ == SIGMOID_FUNCTION_NAME == "sigmoid"
    assert infer_gate_names(rl.activations.sigmoid) == ["gate 1"]


@pytest.mark.parametrize(("function_name", "expected_gates"), [("sigmoid", ["gate 1"]), ("softsign", [])])
def test_custom_jvp_function_is_gate_if_named_sigmoid(function_name, expected_gates):
    assert infer_gate_names(make_custom_jvp_function(function_name)) == expected_gates
