"""The losses, predictions, samples and reprs of the built-in heads."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, softmax

from rnnlab import InputError, heads
from tests.cells.helpers import assert_close, make_rbg_key, sample_inputs

SAMPLE_COUNT = 20_000


def sample_targets(head, outputs, temperature):
    repeated_outputs = np.tile(np.float32(outputs), (SAMPLE_COUNT, 1))
    return np.asarray(jax.jit(head.sample)(make_rbg_key(), repeated_outputs, temperature))


def test_categorical_loss_equals_scipy():
    logits = sample_inputs(4)
    expected = -np.log(softmax(logits)[2])
    assert jax.jit(heads.categorical(4).loss)(logits, np.array(2)) == pytest.approx(expected)


def test_bernoulli_loss_equals_scipy():
    logits = sample_inputs(4)
    targets = np.array([1.0, 0, 0, 1])
    expected = -stats.bernoulli.logpmf(targets, expit(logits)).sum()
    assert jax.jit(heads.bernoulli(4).loss)(logits, targets) == pytest.approx(expected)


@pytest.mark.parametrize(("has_pen", "dimension", "output_size"), [(False, 3, 7 * 2), (True, 2, 6 * 2 + 1)])
def test_mixture_loss_equals_scipy(has_pen, dimension, output_size):
    head = heads.mixture(3, 2, has_pen)
    assert head.size == output_size
    target = np.array([0.3, -0.8, 1.0])
    outputs = sample_inputs(head.size)
    components = (outputs[:-1] if has_pen else outputs).reshape(2, -1)
    density = 0
    for weight, component in zip(softmax(components[:, 0]), components, strict=True):
        means = component[1 : 1 + dimension]
        scales = np.exp(component[1 + dimension : 1 + 2 * dimension]) + 1e-4
        correlation = np.tanh(component[-1]) if has_pen else 0
        covariance = np.where(np.eye(dimension), 1, correlation) * np.outer(scales, scales)
        density += weight * stats.multivariate_normal(means, covariance).pdf(target[:dimension])
    if has_pen:
        density *= expit(outputs[-1])
    assert jax.jit(head.loss)(outputs, target) == pytest.approx(-np.log(density), rel=1e-5)


def test_mixture_loss_is_finite_at_unit_correlation_and_zero_scale():
    value_and_grad = jax.jit(jax.value_and_grad(heads.mixture(3, 1, pen=True).loss))
    loss, gradient = value_and_grad(np.float32([0, 0, 0, -200, -200, 12, 0]), np.float32([0.1, 0.2, 0]))
    assert np.isfinite([loss, *gradient]).all()


@pytest.mark.parametrize("temperature", [1.0, 0.5])
def test_pen_samples_match_weights_and_moments_at_temperature(temperature):
    first_component = [1, 50, 0, 0.5, -0.5, 1]
    second_component = [0, -50, 0, 0, 0, 0]
    pen_logit = -1
    outputs = [*first_component, *second_component, pen_logit]
    samples = sample_targets(heads.mixture(3, 2, pen=True), outputs, temperature)
    sampling_bias = 1 / temperature - 1
    first_offsets = samples[samples[:, 0] > 0, :2]
    assert len(first_offsets) / len(samples) == pytest.approx(expit(1 + sampling_bias), abs=0.01)
    assert first_offsets.std(0) == pytest.approx(np.exp(np.array([0.5, -0.5]) - sampling_bias), rel=0.03)
    assert np.corrcoef(first_offsets.T)[0, 1] == pytest.approx(np.tanh(1), abs=0.02)
    assert samples[:, 2].mean() == pytest.approx(expit(pen_logit / temperature), abs=0.01)


def test_categorical_temperature_divides_logits():
    logits = np.array([0.5, 1.0, -1.0])
    frequencies = np.bincount(sample_targets(heads.categorical(3), logits, 0.5)) / SAMPLE_COUNT
    assert frequencies == pytest.approx(softmax(2 * logits), abs=0.01)


def test_zero_temperature_samples_most_likely_value():
    logits = np.array([0.5, 1.0, -1.0])
    assert (sample_targets(heads.categorical(3), logits, 0.0) == 1).all()
    assert (sample_targets(heads.bernoulli(3), logits, 0.0) == [1, 1, 0]).all()
    assert (sample_targets(heads.mixture(1, 2), [0, 5, 0, 1, 7, 0], 0.0) == 7).all()


def test_mixture_predicts_mean():
    assert jax.jit(heads.mixture(1, 2).predict)(np.array([0, 4, 0, np.log(3), 8, 0])) == pytest.approx(7)


def test_mixture_bias_gives_requested_prediction():
    head = heads.mixture(2, 3)
    expected = np.array([2.0, -1])
    actual = jax.jit(lambda prediction: head.predict(head.bias(prediction)))(expected)
    assert_close(actual, expected, 1e-6)


def test_mixture_rejects_invalid_sizes():
    with pytest.raises(InputError, match="size must be 3.*got 2"):
        heads.mixture(2, 5, pen=True)
    with pytest.raises(InputError, match="components must be at least 1"):
        heads.mixture(2, 0)


@pytest.mark.parametrize(
    ("head", "expected"),
    [
        (heads.categorical(4), "categorical(classes=4)"),
        (heads.regression(tolerance=0.04), "regression(size=1, tolerance=0.04)"),
        (heads.mixture(2, 5), "mixture(size=2, components=5)"),
        (replace(heads.bernoulli(3), correct=None), "Head(size=3, unit='nats')"),
    ],
)
def test_head_repr_shows_factory_call_unless_modified(head, expected):
    assert repr(head) == expected
