"""The diagnostics of networks with pointwise layers and additive merges."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rnnlab as rl
from rnnlab import diagnostics
from rnnlab.nn.layer import IDENTITY, Pointwise
from tests.diagnostics.oracle import (
    LINEAR_CELL,
    compute_log10_norms,
    make_linear_params,
    sample_normal,
    sample_params,
)
from tests.nn.residual_network import RESIDUAL_NETWORK, make_state_taps, run_reference

PARAMS = sample_params(RESIDUAL_NETWORK, 2)
XS = sample_normal(5, 2, 2)
LENGTHS = [5, 3]
SCALE_CELL = Pointwise.from_function(None, lambda scale, x: scale * x)


@pytest.fixture(scope="module")
def residual_probe():
    return diagnostics.probe(RESIDUAL_NETWORK, PARAMS, XS, lengths=LENGTHS)


@pytest.fixture(scope="module")
def reference_jacobians():
    """The Jacobians of the second example's last output with respect to its inputs and states, by lag."""
    xs = XS[:3, 1:]
    compute_jacobians = jax.jit(jax.jacrev(lambda xs, taps: run_reference(PARAMS, xs, taps)[-1, 0], (0, 1)))
    jacobians = compute_jacobians(xs, make_state_taps(xs))
    return jax.tree.map(lambda leaf: np.moveaxis(np.asarray(leaf), 1, 0)[::-1, :, 0], jacobians)


@pytest.mark.parametrize("per_leaf_exponent", [False, True])
def test_flow_of_residual_network_matches_reference(residual_probe, reference_jacobians, per_leaf_exponent):
    input_jacobians, state_jacobians = reference_jacobians
    # Under `jit`, only the per-leaf pass runs.
    compute_flow = jax.jit(diagnostics.flow) if per_leaf_exponent else diagnostics.flow
    flow = jax.device_get(compute_flow(residual_probe))
    assert list(flow.layers) == ["bottom", "top"]
    assert_allclose(flow.inputs[:3, 1], compute_log10_norms(input_jacobians.sum(1)), atol=1e-5)
    for name, jacobians in state_jacobians.items():
        assert_allclose(flow.layers[name][:3, 1], compute_log10_norms(jacobians.sum(1)), atol=1e-5)


def test_kernel_of_residual_network_matches_reference(residual_probe, reference_jacobians):
    input_jacobians, _ = reference_jacobians
    assert_allclose(diagnostics.kernel(residual_probe).values[:3, 1], input_jacobians, atol=1e-6)


def test_pascanu_bound_applies_below_pointwise_layer(residual_probe):
    spectra = diagnostics.jacobians(residual_probe).layers
    assert list(spectra) == ["bottom", "top"]
    assert spectra["bottom"].log10_bound is None
    assert 10 ** spectra["top"].log10_gain == pytest.approx(np.linalg.norm(PARAMS["top"]["w"], 2))
    assert (spectra["top"].log10_flow[:3] <= spectra["top"].log10_bound[:3] + 1e-6).all()


def test_gates_are_measured_through_pointwise_layer():
    cell = rl.cells.mingru(2)
    params = sample_params(cell, 2)
    expected = diagnostics.gates(diagnostics.probe(cell, params, XS)).layers["cell"]
    probe = diagnostics.probe(rl.stack(cell, SCALE_CELL), {"layer1": params, "layer2": np.float32(10)}, XS)
    (actual,) = diagnostics.gates(probe).layers.values()
    assert_allclose(actual.values["forget"], expected.values["forget"], atol=1e-6)
    assert_allclose(actual.log10_cell_path, expected.log10_cell_path + 1, atol=1e-5)


def test_floss_updates_recurrent_layers_of_residual_network():
    params = diagnostics.floss(RESIDUAL_NETWORK, PARAMS, XS, jax.random.key(0), steps=1)
    for name in ("bottom", "dense", "top"):
        assert_allclose(abs(params[name]["w"] - PARAMS[name]["w"]).max(), 0.003, rtol=1e-2)


def test_pointwise_layers_preserve_extended_range():
    network = rl.stack(LINEAR_CELL, SCALE_CELL, SCALE_CELL, LINEAR_CELL)
    scale = jnp.float32(1e-30)
    params = {
        "layer1": make_linear_params(0.5),
        "layer2": scale,
        "layer3": scale,
        "layer4": make_linear_params(0.5),
    }
    flow = rl.gradient_flow(network, params, np.zeros((1000, 1, 1)))
    expected = np.log10(flow.lags) + flow.lags * np.log10(0.5) - 60
    assert_allclose(flow.layers["layer1"][:, 0], expected, atol=1e-5, rtol=0)


def test_two_way_excludes_source_of_pointwise_layer():
    layers = (
        rl.Layer("bottom", LINEAR_CELL, reverse=True),
        rl.Layer("identity", IDENTITY, ("bottom",)),
        rl.Layer("top", LINEAR_CELL, ("identity",), reverse=True),
    )
    params = {"bottom": make_linear_params(0.5), "identity": {}, "top": make_linear_params(0.5)}
    flow = jax.eval_shape(lambda: rl.gradient_flow(rl.Network(layers, ("top",)), params, np.zeros((3, 1, 1))))
    assert flow.two_way == ("x",)
