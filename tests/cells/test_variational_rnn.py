"""The noise and the KL term of the VRNN."""

import jax
import numpy as np
import pytest
import scipy.stats

import rnnlab as rl
from tests.cells.helpers import assert_close, build_model, sample_inputs, sample_params
from tests.cells.numpy_models import iterate_vrnn_steps


def integrate_kl(posterior, prior):
    """Compute the KL divergence by Gauss-Hermite quadrature, which is exact for a quadratic log ratio."""
    posterior_mean, posterior_scale = posterior
    nodes, weights = np.polynomial.hermite_e.hermegauss(5)
    z = posterior_mean + posterior_scale * nodes[:, None, None]
    log_ratio = scipy.stats.norm.logpdf(z, *posterior) - scipy.stats.norm.logpdf(z, *prior)
    return np.tensordot(weights / weights.sum(), log_ratio, 1)


@pytest.mark.usefixtures("float64")
def test_vrnn_samples_standard_normal_noise_and_records_kl():
    sequence_length = 4
    batch_size = 500
    model = build_model("vrnn:latent=2")
    params = sample_params(model)
    xs = sample_inputs(sequence_length, batch_size, 3)
    ts = np.tile(np.arange(sequence_length)[:, None], batch_size)
    _, (_, noise) = jax.device_get(jax.jit(model.prepare)(params, xs, ts, jax.random.key(0)))
    assert scipy.stats.kstest(noise.ravel(), "norm").pvalue > 0.001
    assert len(np.unique(noise.sum(-1))) == sequence_length * batch_size

    def prepare_fixed_noise(params, xs, ts, key):
        return params, (xs, noise)

    recording = rl.watch(rl.Cell(model.init, model.start, model.step, prepare_fixed_noise), params, xs)
    expected_steps = list(iterate_vrnn_steps(params, xs, noise))
    assert_close(recording.ys, np.stack([step.y for step in expected_steps]))
    assert_close(recording.values["z"], np.stack([step.z for step in expected_steps]))
    expected_kl = np.stack([integrate_kl(step.posterior, step.prior) for step in expected_steps])
    assert_close(recording.values["kl"], expected_kl)
