"""The predictor's inputs, readout, loss masking and sampling."""

from dataclasses import replace

import jax
import numpy as np
import pytest

import rnnlab as rl
from rnnlab.execution.options import UnrollOptions
from rnnlab.models.predictor import Predictor
from tests.cells.helpers import assert_close, build_model, make_rbg_key, sample_inputs
from tests.models.helpers import compute_batch_loss, make_next_step_task, sample_predictor_params


@pytest.mark.parametrize("spec", ["srn", "vrnn"])
def test_loss_ignores_masked_nan_targets_and_propagates_unmasked_ones(spec):
    predictor = Predictor.for_task(build_model(spec), make_next_step_task(rl.heads.bernoulli(2)))
    params = sample_predictor_params(predictor)
    frames = (sample_inputs(5, 2, 2) > 0).astype(float)
    lengths = np.array([4, 2])
    scored = np.array([[1, 1], [0, 0], [1, 1], [1, 1]], bool)
    valid_mask = np.arange(4)[:, None] < lengths

    @jax.jit
    @jax.value_and_grad
    def compute_loss_and_gradients(params, batch):
        return compute_batch_loss(predictor, params, batch)

    finite_batch = rl.Batch(frames[:-1], frames[1:], lengths, scored)
    nan_batch = finite_batch.replace(
        inputs=np.where(valid_mask[..., None], finite_batch.inputs, np.nan),
        targets=np.where((valid_mask & scored)[..., None], finite_batch.targets, np.nan),
    )
    expected = compute_loss_and_gradients(params, finite_batch)
    assert_close(compute_loss_and_gradients(params, nan_batch), expected, 0)

    unscored_result = compute_loss_and_gradients(params, nan_batch.replace(scored=np.zeros_like(scored)))
    assert not any(np.any(leaf) for leaf in jax.tree.leaves(unscored_result))

    loss, _ = compute_loss_and_gradients(params, nan_batch.replace(scored=np.ones_like(scored)))
    assert np.isnan(loss)


def test_end_readout_uses_the_last_valid_step_of_each_direction():
    predictor = Predictor(rl.bidirectional(build_model("srn")), rl.heads.regression(2), 3)
    params = sample_predictor_params(predictor)
    batch = rl.Batch(sample_inputs(5, 3, 3), None)
    options = UnrollOptions(mask=np.array([[1, 0, 0], [1, 1, 0], [1, 0, 1], [0, 1, 0], [1, 0, 0]], bool))
    state, outputs, _ = jax.jit(predictor.apply)(params, batch, None, options)
    assert_close(outputs, params["readout"](np.hstack([state["forward"].h, state["backward"].h])), 1e-6)


def test_latent_model_reads_embedded_targets_of_a_large_vocabulary():
    task = make_next_step_task(rl.heads.categorical(200), vocabulary_size=200)
    predictor = Predictor.for_task(build_model("vrnn"), task)
    params = sample_predictor_params(predictor)
    tokens = np.array([[5], [199], [0], [7]])
    model_inputs = predictor.build_model_inputs(params, rl.Batch(tokens[:-1], tokens[1:]))
    assert_close(model_inputs, params["embedding"][tokens[1:]], 0)
    assert predictor.count_params(params) == sum(leaf.size for leaf in jax.tree.leaves(params))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (rl.bidirectional(build_model("srn")), "bidirectional network .* inputs would include its targets"),
        (rl.stack(build_model("vrnn"), build_model("srn"), skip=True), "must pass through a latent cell"),
    ],
    ids=["bidirectional", "latent cell bypassed"],
)
def test_for_task_rejects_networks_that_leak_targets(model, message):
    with pytest.raises(rl.InputError, match=message):
        Predictor.for_task(model, make_next_step_task(rl.heads.bernoulli(2)))


def test_greedy_sampling_matches_apply_on_the_generated_sequence():
    task = make_next_step_task(rl.heads.regression(2))
    predictor = Predictor.for_task(build_model("clockwork:layers=2"), task)
    params = sample_predictor_params(predictor)
    frames = list(sample_inputs(3, 2, 2, dtype=np.float32))
    state = jax.jit(predictor.prefill_state)(params, np.stack(frames), make_rbg_key())
    sample_step = jax.jit(predictor.sample_step)
    for _ in range(4):
        state, next_inputs, _ = sample_step(params, state, frames[-1], make_rbg_key(), 0.0)
        frames.append(next_inputs)
    batch = rl.Batch(np.stack(frames[:-1]), None)
    outputs = jax.jit(predictor.apply)(params, batch, None, UnrollOptions()).outputs
    assert_close(np.asarray(outputs)[2:], np.stack(frames[3:]), 1e-5)


def test_sample_step_requires_a_prior_step_and_task_feedback():
    cell = replace(build_model("vrnn"), prior_step=None)
    predictor = Predictor.for_task(cell, make_next_step_task(rl.heads.bernoulli(2)))
    with pytest.raises(rl.InputError, match="requires a prior_step"):
        predictor.sample_step(None, None, np.zeros((1, 2)), make_rbg_key())
    with pytest.raises(rl.InputError, match="requires a next-step prediction task"):
        replace(predictor, feedback=None).sample_step(None, None, np.zeros((1, 2)), make_rbg_key())


def test_repr_shows_the_model_and_its_sizes():
    cell = rl.cells.gru(4)
    predictor = Predictor.for_task(cell, rl.tasks.adding(6))
    assert repr(predictor) == f"Predictor({cell!r}, input_size=2, output_size=1, target_at='end')"
