"""Helpers for the training tests: small runs, and a NumPy reference for the gradient of a tanh RNN."""

import math
from typing import NamedTuple

import jax
import numpy as np

import rnnlab as rl
from rnnlab.execution.options import UnrollOptions
from rnnlab.models.predictor import Predictor
from rnnlab.training import resolve_run
from rnnlab.training.checkpoint import RunCheckpoint
from rnnlab.training.loop import TrainingJob, train_jobs
from tests.small_configs import SMALL_RUN

SCAN_OPTIONS = UnrollOptions(engine="scan")
HIDDEN_SIZE = 3
TANH_RNN = rl.cells.srn(HIDDEN_SIZE, gain=2.0)


class LossTerm(NamedTuple):
    """The squared error at time `step`, backpropagated through the time steps from `first_step` on."""

    step: int
    target: np.ndarray
    first_step: int


def train_small_run(**overrides):
    """Train `SMALL_RUN` with `overrides` to completion, and return the run and its checkpoint."""
    run = resolve_run(**SMALL_RUN | overrides)
    (checkpoint,) = train_jobs([TrainingJob(run, RunCheckpoint())], math.inf)
    return run, checkpoint


def get_valid_losses(checkpoint):
    return [record.valid_score.loss for record in checkpoint.history.records]


def make_regression_problem(target_at, sequence_length, batch_size=3, model=TANH_RNN):
    """Return a predictor with random parameters, inputs and targets."""
    predictor = Predictor(model, rl.heads.regression(), 2, target_at=target_at)
    rng = np.random.default_rng(0)
    params = jax.tree.map(lambda leaf: 0.7 * rng.normal(size=leaf.shape), predictor.infer_param_shapes())
    target_shape = (sequence_length, batch_size, 1) if target_at == "steps" else (batch_size, 1)
    targets = rng.normal(size=target_shape)
    xs = rng.normal(size=(sequence_length, batch_size, 2))
    return predictor, params, xs, targets


def compute_reference_gradient(params, xs, loss_terms):
    """Return the summed loss of one sequence under `TANH_RNN`, and its gradient for the recurrent matrix."""
    affine_params = params["model"]["affine"]
    readout = params["readout"]
    wx, wh = affine_params.w
    hs = [np.zeros(HIDDEN_SIZE)]
    for x in xs:
        hs.append(np.tanh(x @ wx + hs[-1] @ wh + affine_params.b))
    loss = 0.0
    gradient = np.zeros((HIDDEN_SIZE, HIDDEN_SIZE))
    for term in loss_terms:
        error = hs[term.step + 1] @ readout.w + readout.b - term.target
        loss += error[0] ** 2
        dh = readout.w @ (2 * error)
        for t in range(term.step, max(term.first_step, 0) - 1, -1):
            da = dh * (1 - hs[t + 1] ** 2)
            gradient += np.outer(hs[t], da)
            dh = wh @ da
    return loss, gradient


def assert_matches_reference(loss, gradient, row_references, divisor=1):
    """Compare with the sum over rows of `compute_reference_gradient`, divided by `divisor`."""
    row_losses, row_gradients = zip(*row_references, strict=True)
    np.testing.assert_allclose(loss, sum(row_losses) / divisor, rtol=1e-12)
    np.testing.assert_allclose(gradient, sum(row_gradients) / divisor, rtol=1e-10)
