"""Each lag's contribution to the parameter gradient, and the error of truncation windows."""

import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose

import rnnlab as rl
from rnnlab import diagnostics
from tests.diagnostics.oracle import (
    COMPLEX_CELL,
    LEARNED_START_CELL,
    LINEAR_CELL,
    make_linear_params,
    sample_normal,
    sample_params,
)
from tests.nn.residual_network import RESIDUAL_NETWORK

SRN = rl.cells.srn(2)
MODEL_FACTORIES = {
    "learned start": lambda: LEARNED_START_CELL,
    "tied layers": lambda: rl.Network((rl.Layer("a", SRN), rl.Layer("b", SRN, ("a",), tied_to="a")), ("b",)),
    "weights from prepare": lambda: rl.cells.clockwork(4, modules=2),
    "noise": lambda: rl.cells.vrnn(4),
    "bidirectional": lambda: rl.bidirectional(SRN),
    "complex state": lambda: COMPLEX_CELL,
    "residual": lambda: RESIDUAL_NETWORK,
}


@pytest.mark.parametrize("model_name", MODEL_FACTORIES)
def test_contributions_sum_to_full_and_truncated_gradients(model_name, float64):
    model = MODEL_FACTORIES[model_name]()
    key = jax.random.key(0) if model_name == "noise" else None
    params = sample_params(model, 2)
    xs = sample_normal(6, 3, 2)
    # Both directions share the window boundaries, so their lags agree only if the window divides the length.
    lengths = np.array([6, 3 if model_name == "bidirectional" else 4, 0])
    xs[np.arange(6)[:, None] >= lengths] = np.nan
    probe = diagnostics.probe(model, params, xs, lengths=lengths, key=key)
    truncation = diagnostics.truncation(probe, shares=True)

    def compute_loss(params, window):
        _, ys = rl.unroll(model, params, xs, lengths, "scan", window=window, key=key)
        return (ys * probe.output_cotangents).sum()

    @jax.jit
    def compute_flat_gradients():
        return [ravel_pytree(jax.grad(compute_loss)(params, window))[0] for window in (None, 3)]

    full_gradient, truncated_gradient = compute_flat_gradients()
    contributions = np.concatenate(
        [leaf.reshape(6, -1) for leaf in jax.tree.leaves(truncation.shares)], axis=1
    )
    assert_allclose(contributions.sum(0), full_gradient, atol=1e-12)
    assert_allclose(contributions[:3].sum(0), truncated_gradient, atol=1e-12)
    reported_gradient = np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(truncation.gradient)])
    assert_allclose(reported_gradient, full_gradient, atol=1e-12)
    gradient_norm = np.linalg.norm(full_gradient)
    assert gradient_norm > 0.01
    assert 10**truncation.log10_gradient_norm == pytest.approx(gradient_norm)
    relative_norms = np.linalg.norm(contributions, axis=1) / gradient_norm
    assert_allclose(10**truncation.log10_share, relative_norms, atol=1e-12)
    relative_error = np.linalg.norm(full_gradient - truncated_gradient) / gradient_norm
    assert 10 ** truncation.log10_error[2] == pytest.approx(relative_error)
    assert truncation.log10_error[-1] == -np.inf


def make_fixed_point_probe(w):
    """Keep h at 1, so that the contribution of lag k is w^(k-1) times that of lag 1."""
    xs = np.full((10_000, 1, 1), 1 - w)
    return diagnostics.probe(LINEAR_CELL, make_linear_params(w), xs, state=np.ones((1, 1)))


def test_contributions_are_exact_below_float64_range():
    truncation = diagnostics.truncation(make_fixed_point_probe(0.5))
    expected = truncation.lags * np.log10(0.5)
    assert_allclose(truncation.log10_share, expected, atol=1e-5, rtol=0)
    assert_allclose(truncation.log10_error[:9000], expected[:9000], atol=1e-5, rtol=0)
    assert truncation.window == 7
    assert truncation.window_for(0.001) == 10
    assert "a window of 7 out of 10,000" in str(truncation)


def test_exploding_gradient_requires_full_window():
    truncation = diagnostics.truncation(make_fixed_point_probe(2.0))
    assert truncation.log10_gradient_norm == pytest.approx(10_000.5 * np.log10(2), abs=1e-5)
    assert truncation.window == 10_000
    assert "no window shorter" in str(truncation)


def test_zero_gradient_has_no_window():
    probe = make_fixed_point_probe(0.5)
    assert diagnostics.truncation(probe.replace(output_cotangents=0 * probe.output_cotangents)).window is None


def test_truncation_rejects_model_without_params():
    with pytest.raises(rl.InputError, match="floating-point parameters, got none"):
        diagnostics.truncation(make_fixed_point_probe(0.5).replace(params={"cell": {}}))
