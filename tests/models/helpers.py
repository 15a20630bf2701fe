"""Helpers for the predictor tests."""

import jax.numpy as jnp
import numpy as np

import rnnlab as rl
from rnnlab.execution.options import UnrollOptions, make_valid_mask
from rnnlab.training.objective import compute_mean_loss
from tests.cells.helpers import sample_like


def make_next_step_task(head, vocabulary_size=None):
    sequences = jnp.zeros((4, 1, 2)) if vocabulary_size is None else jnp.zeros((4, 1), int)
    return rl.Task(
        lambda key, batch_size: rl.Batch(sequences, sequences),
        head,
        baseline=1.0,
        target_at="steps",
        symbols=vocabulary_size,
        feedback=lambda targets, inputs: targets,
    )


def sample_predictor_params(predictor):
    return sample_like(predictor.infer_param_shapes(), dtype=np.float32)


def compute_batch_loss(predictor, params, batch, key=None):
    valid_mask = make_valid_mask(batch.inputs, batch.lengths)
    _, outputs, kl = predictor.apply(params, batch, None, UnrollOptions(valid_mask, key=key, engine="scan"))
    loss_mask = predictor.make_loss_mask(batch, valid_mask)
    return compute_mean_loss(predictor.compute_loss_totals(outputs, kl, batch, loss_mask))
