"""Predictors with latent cells: the KL term and the variational bound."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree

import rnnlab as rl
from rnnlab.models.predictor import Predictor
from tests.cells.helpers import build_model
from tests.models.helpers import compute_batch_loss, make_next_step_task, sample_predictor_params


def test_latent_model_does_not_read_targets_under_squared_error():
    predictor = Predictor.for_task(build_model("vrnn"), make_next_step_task(rl.heads.regression(2)))
    assert not predictor.reads_targets


def test_apply_rejects_a_latent_cell_that_records_no_kl():
    predictor = Predictor(replace(build_model("srn"), latent=True), rl.heads.regression(), 2)
    batch = rl.Batch(jnp.ones((3, 1, 2)), None)
    params = sample_predictor_params(predictor)
    with pytest.raises(rl.InputError, match="must record its KL"):
        jax.eval_shape(lambda params: compute_batch_loss(predictor, params, batch), params)


def test_trained_vrnn_bounds_the_entropy_and_samples_correlated_outputs():
    """Train on six copies of one random bit, which is resampled at even time steps and repeated at odd ones.

    The entropy is ln(2) / 2 per time step. Independent Bernoulli outputs have six times that loss.
    """
    predictor = Predictor(
        build_model("vrnn:latent=1", 16),
        rl.heads.bernoulli(6),
        input_size=6,
        target_at="steps",
        feedback=lambda targets, inputs: targets,
    )
    update_count = 1200

    def compute_loss(params, key, batch_size):
        data_key, noise_key = jax.random.split(key)
        frames = jnp.repeat(jax.random.bernoulli(data_key, shape=(2, batch_size, 1)), 2, 0) * jnp.ones(6)
        return compute_batch_loss(predictor, params, rl.Batch(jnp.zeros_like(frames), frames), noise_key)

    def train_params(init_key, train_key):
        flat_params, unravel = ravel_pytree(predictor.init(init_key))
        optimizer = optax.chain(optax.clip(1.0), optax.adam(optax.cosine_decay_schedule(0.01, update_count)))

        def apply_update(carry, key):
            flat_params, optimizer_state = carry
            gradient = jax.grad(lambda flat_params: compute_loss(unravel(flat_params), key, 32))(flat_params)
            updates, optimizer_state = optimizer.update(gradient, optimizer_state)
            return (flat_params + updates, optimizer_state), None

        carry = (flat_params, optimizer.init(flat_params))
        (flat_params, _), _ = jax.lax.scan(apply_update, carry, jax.random.split(train_key, update_count))
        return unravel(flat_params)

    def sample_frames(params, sample_key):
        def sample_frame(carry, key):
            state, inputs = carry
            state, next_inputs, frame = predictor.sample_step(params, state, inputs, key)
            return (state, next_inputs), frame

        carry = (predictor.start(params, 500), jnp.zeros((500, 6)))
        _, frames = jax.lax.scan(sample_frame, carry, jax.random.split(sample_key, 4))
        return frames

    @jax.jit
    def train_and_sample(key):
        init_key, test_key, train_key, sample_key = jax.random.split(key, 4)
        params = train_params(init_key, train_key)
        return compute_loss(params, test_key, 2000), sample_frames(params, sample_key)

    bound, frames = jax.device_get(train_and_sample(jax.random.key(0)))
    entropy = np.log(2) / 2
    assert entropy < bound < 2 * entropy
    assert (frames.std(-1) == 0).mean() > 0.85
    assert (frames[0::2] == frames[1::2]).mean() > 0.9
    assert frames.mean() == pytest.approx(0.5, abs=0.1)
    assert (frames[1] == frames[2]).mean() == pytest.approx(0.5, abs=0.1)
