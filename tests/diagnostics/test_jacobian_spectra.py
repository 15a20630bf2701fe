"""Lyapunov exponents, singular values, eigenvalues and Pascanu's bound."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rnnlab as rl
from rnnlab import diagnostics
from rnnlab.diagnostics.jacobian_spectra import STEP_JACOBIAN
from tests.diagnostics.oracle import (
    COMPLEX_CELL,
    LEARNED_START_CELL,
    LINEAR_CELL,
    make_linear_params,
    sample_normal,
    sample_params,
)


def compute_spectrum(cell, params, xs, **options):
    (spectrum,) = diagnostics.jacobians(diagnostics.probe(cell, params, xs), **options).layers.values()
    return spectrum


def assert_eigenvalues_match(eigenvalues, matrix):
    assert_allclose(np.poly(eigenvalues), np.poly(np.asarray(matrix)), atol=1e-5)


def test_exponents_of_linear_cell_are_log_eigenvalues():
    eigenvalues = np.array([1.5, 0.9, 0.2])
    basis = sample_normal(3, 3) + 2 * np.eye(3)
    w = basis * eigenvalues @ np.linalg.inv(basis)
    spectrum = compute_spectrum(LINEAR_CELL, make_linear_params(w), np.zeros((300, 1, 3)))
    assert_allclose(spectrum.exponents[:, 0], np.log(eigenvalues), atol=1e-5)
    log10_determinants = spectrum.log10_singular.sum(1)[:, 0]
    assert_allclose(log10_determinants, spectrum.lags * np.log10(eigenvalues.prod()), atol=1e-3)
    assert_eigenvalues_match(spectrum.eigenvalues["recurrent matrix"], w)
    assert "doubles every 1.7 time steps" in str(spectrum)
    leading_spectrum = compute_spectrum(LINEAR_CELL, make_linear_params(w), np.zeros((300, 1, 3)), count=2)
    assert_allclose(leading_spectrum.exponents[:, 0], np.log(eigenvalues[:2]), atol=1e-5)


def test_null_direction_has_exponent_minus_infinity():
    spectrum = compute_spectrum(
        LINEAR_CELL, make_linear_params(np.diag([0, 0.5, 0.9])), np.zeros((300, 1, 3))
    )
    assert_allclose(spectrum.exponents[:, 0], [np.log(0.9), np.log(0.5), -np.inf], atol=1e-5)
    expected = [300 * np.log10(0.9), 300 * np.log10(0.5), -np.inf]
    assert_allclose(spectrum.log10_singular[-1, :, 0], expected, atol=1e-4)


def test_complex_unit_has_two_exponents():
    params = {"eigenvalues": np.array([0.9j, 0.3 + 0.4j, -0.1]), "u": np.ones((1, 3))}
    spectrum = compute_spectrum(COMPLEX_CELL, params, np.ones((200, 1, 1)))
    assert_allclose(spectrum.exponents[:, 0], np.log([0.9, 0.5, 0.1]).repeat(2), atol=1e-5)


def test_spectrum_of_reversed_lstm_with_padding_matches_explicit_jacobians(float64):
    cell = rl.cells.lstm(2, peepholes=True)
    model = rl.bidirectional(rl.cells.srn(1), cell)
    params = sample_params(model, 2)
    xs = sample_normal(5, 2, 2)
    lengths = [5, 3]
    probe = diagnostics.probe(model, params, xs, lengths=lengths)
    spectrum = diagnostics.jacobians(probe, layers=["backward"]).layers["backward"]
    state_type = type(cell.start(params["backward"], 1))

    def run_step_on_vector(state_vector, x):
        next_state, _ = cell.step(params["backward"], state_type(*state_vector.reshape(2, 1, 2)), x[None])
        return jnp.concatenate(next_state, 1)[0]

    @jax.jit
    def linearize_step(state_vector, x):
        return run_step_on_vector(state_vector, x), jax.jacfwd(run_step_on_vector)(state_vector, x)

    gains = []
    for row, length in enumerate(lengths):
        state_vector = np.zeros(4)
        jacobians = []  # by lag
        for x in xs[:length, row][::-1]:
            state_vector, jacobian = linearize_step(state_vector, x)
            jacobians.insert(0, np.asarray(jacobian))
        gains.extend(np.linalg.norm(jacobian, 2) for jacobian in jacobians)
        for lag in range(1, length + 1):
            expected = np.linalg.svd(np.linalg.multi_dot([np.eye(4), *jacobians[:lag]]), compute_uv=False)
            assert_allclose(10 ** spectrum.log10_singular[lag - 1, :, row], expected, rtol=1e-6, atol=1e-15)
        log_determinants = [np.linalg.slogdet(jacobian).logabsdet for jacobian in jacobians[length // 5 :]]
        assert spectrum.exponents[:, row].sum() == pytest.approx(np.mean(log_determinants))
        if row == 0:
            assert_eigenvalues_match(spectrum.eigenvalues[STEP_JACOBIAN], jacobians[0])
    assert np.isnan(spectrum.log10_singular[3:, :, 1]).all()
    assert spectrum.max_activation_derivative is None
    assert 10**spectrum.log10_gain == pytest.approx(max(gains))
    valid_mask = np.arange(5)[:, None] < lengths
    assert (spectrum.log10_flow <= spectrum.log10_bound + 1e-9)[valid_mask].all()
    gate_blocks = np.split(params["backward"]["gates"].w[1], 4, 1)
    for name, block in zip(("input", "forget", "candidate", "output"), gate_blocks, strict=True):
        assert_eigenvalues_match(spectrum.eigenvalues[name], block)


@pytest.mark.parametrize(("activation", "max_derivative"), [("sigmoid", 0.25), ("relu", 1), ("custom", 1)])
def test_pascanu_bound_of_elman_network_uses_spectral_norm(activation, max_derivative):
    cell = LEARNED_START_CELL if activation == "custom" else rl.cells.srn(3, activation=activation)
    params = sample_params(cell, 2, seed=1)
    w = params["w"][2:] if activation == "custom" else params["affine"].w[1]
    spectrum = compute_spectrum(cell, params, sample_normal(30, 2, 2), steps=5)
    assert spectrum.max_activation_derivative == pytest.approx(max_derivative)
    expected_log10_gain = np.log10(max_derivative * np.linalg.norm(w, 2))
    assert_allclose(np.diff(spectrum.log10_bound[:, 0]), expected_log10_gain, atol=1e-6)
    assert (spectrum.log10_flow <= spectrum.log10_bound + 1e-6).all()


def test_stack_has_exponents_of_all_layers_and_bound_on_top_layer():
    params = {"layer1": make_linear_params(0.5), "layer2": make_linear_params(0.8)}
    probe = diagnostics.probe(rl.stack(LINEAR_CELL, LINEAR_CELL), params, np.zeros((20, 1, 1)))
    jacobians = diagnostics.jacobians(probe)
    assert_allclose(jacobians.exponents, np.log([0.8, 0.5]), atol=1e-6)
    assert jacobians.layers["layer1"].log10_bound is None
    assert_allclose(jacobians.layers["layer2"].log10_bound, jacobians.layers["layer2"].log10_flow, atol=1e-5)
    per_step_loss_probe = probe.replace(output_cotangents=np.ones_like(probe.output_cotangents))
    assert diagnostics.jacobians(per_step_loss_probe).layers["layer2"].log10_bound is None
    with pytest.raises(rl.InputError, match="Did you mean 'layer"):
        diagnostics.jacobians(probe, layers=["layer3"])
