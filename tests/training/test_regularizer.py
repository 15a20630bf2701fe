"""The penalty of Pascanu, Mikolov and Bengio (2013)."""

import jax
import jax.numpy as jnp
import numpy as np

import rnnlab as rl
from rnnlab.execution.options import UnrollOptions
from rnnlab.models.predictor import Predictor
from rnnlab.training.regularizer import compute_pascanu_penalty
from tests.nn.residual_network import RESIDUAL_NETWORK, make_state_taps, run_reference


def evaluate_penalty(model, batch):
    """Return the initial parameters, the penalty and its gradient."""
    predictor = Predictor(model, rl.heads.regression(), 2)
    params = jax.jit(predictor.init)(jax.random.key(0))

    def compute_penalty(params):
        state = predictor.start(params, len(batch.targets))
        return compute_pascanu_penalty(predictor, params, batch, state, UnrollOptions())

    penalty, gradients = jax.jit(jax.value_and_grad(compute_penalty))(params)
    return params, penalty, gradients


def test_penalty_of_tanh_network_matches_paper_formula():
    rng = np.random.default_rng(0)
    xs = rng.normal(size=(7, 2, 2))
    targets = rng.normal(size=(2, 1))
    lengths = [7, 4]
    with jax.enable_x64():
        batch = rl.Batch(jnp.asarray(xs), jnp.asarray(targets), jnp.asarray(lengths))
        params, penalty, gradients = evaluate_penalty(rl.cells.srn(4, gain=1.5), batch)

    w_x, w_h = map(np.asarray, params["model"]["affine"].w)
    terms = []
    term_gradients = []
    for row, length in enumerate(lengths):
        hs = [np.zeros(4)]
        for x in xs[:length, row]:
            hs.append(np.tanh(x @ w_x + hs[-1] @ w_h))
        delta = w_h @ (np.asarray(params["readout"].w)[:, 0] * (1 - hs[-1] ** 2))  # its scale cancels
        for h in hs[-2:0:-1]:
            preactivation_gradient = delta * (1 - h**2)
            previous_delta = w_h @ preactivation_gradient
            delta_norm = np.linalg.norm(delta)
            ratio = np.linalg.norm(previous_delta) / delta_norm
            terms.append((ratio - 1) ** 2)
            ratio_gradient = np.outer(previous_delta, preactivation_gradient) / (ratio * delta_norm**2)
            term_gradients.append(2 * (ratio - 1) * ratio_gradient)
            delta = previous_delta

    affine_gradients = gradients["model"]["affine"]
    np.testing.assert_allclose(penalty, np.mean(terms), rtol=1e-10)
    np.testing.assert_allclose(affine_gradients.w[1], np.mean(term_gradients, axis=0), rtol=1e-8)
    other_gradients = (affine_gradients.w[0], affine_gradients.b, gradients["readout"])
    assert not any(np.any(leaf) for leaf in jax.tree.leaves(other_gradients))


def test_penalty_of_bidirectional_rotation_survives_gradient_underflow():
    batch = rl.Batch(jnp.ones((300, 1, 2)), jnp.ones((1, 1)))
    model = rl.bidirectional(rl.cells.srn(4, activation="linear", init="orthogonal", gain=0.5))
    _, penalty, gradients = evaluate_penalty(model, batch)
    np.testing.assert_allclose(penalty, (0.5 - 1) ** 2, rtol=1e-5)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradients))


def test_penalty_of_residual_network_matches_reference_state_gradients():
    xs = jnp.asarray(np.random.default_rng(0).normal(size=(4, 1, 2)))
    params, penalty, gradients = evaluate_penalty(RESIDUAL_NETWORK, rl.Batch(xs, jnp.ones((1, 1))))
    model_params = params["model"]

    def compute_prediction(taps):  # the derivative of the loss only rescales δ, which cancels
        return params["readout"](run_reference(model_params, xs, taps)[-1]).sum()

    state_gradients = jax.device_get(jax.jit(jax.grad(compute_prediction))(make_state_taps(xs)))
    states = jax.device_get(rl.watch(RESIDUAL_NETWORK, model_params, xs).states)
    terms = []
    for name in ("bottom", "top"):
        deltas = state_gradients[name][1:, 0]
        mapped_deltas = (deltas * (1 - states[name][:-1, 0] ** 2)) @ np.asarray(model_params[name]["w"]).T
        terms.extend((np.linalg.norm(mapped_deltas, axis=1) / np.linalg.norm(deltas, axis=1) - 1) ** 2)
    np.testing.assert_allclose(penalty, np.mean(terms), rtol=1e-4)
    assert np.any(gradients["model"]["top"]["w"])
    assert not np.any(gradients["model"]["dense"]["w"])
