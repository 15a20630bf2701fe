"""Forward and backward traversal through pointwise layers and additive merges."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rnnlab as rl
from rnnlab.execution.traversal import gather_layer_input, traverse_backward, traverse_forward
from rnnlab.nn.layer import IDENTITY
from tests.cells.helpers import assert_close, sample_inputs, sample_params
from tests.nn.residual_network import DENSE_CELL, ELMAN_CELL, RESIDUAL_NETWORK, run_reference

PARAMS = sample_params(RESIDUAL_NETWORK, 2)
XS = sample_inputs(4, 2, 2)


def compute_ys_and_gradients(run_model):
    def compute_loss(params, xs):
        ys = run_model(params, xs)
        return jnp.sin(ys).sum(), ys

    return jax.jit(jax.grad(compute_loss, (0, 1), has_aux=True))(PARAMS, XS)


@pytest.mark.parametrize("engine", ["scan", "deferred", "fused"])
def test_residual_network_matches_reference_values_and_gradients(engine):
    actual = compute_ys_and_gradients(
        lambda params, xs: rl.unroll(RESIDUAL_NETWORK, params, xs, engine=engine)[1]
    )
    assert_close(actual, compute_ys_and_gradients(run_reference), 1e-5)


def test_residual_network_ignores_nan_padding():
    valid_mask = (np.arange(4)[:, None] < [4, 2])[..., None]

    def run_padded_model(params, xs):
        return rl.unroll(RESIDUAL_NETWORK, params, jnp.where(valid_mask, xs, np.nan), [4, 2], "scan")[1]

    expected = compute_ys_and_gradients(lambda params, xs: run_reference(params, xs) * valid_mask)
    assert_close(compute_ys_and_gradients(run_padded_model), expected, 1e-5)


def test_pointwise_layer_runs_without_time_loop():
    jaxpr = jax.make_jaxpr(lambda: rl.unroll(DENSE_CELL, PARAMS["dense"], XS, [4, 2], recompute=2))()
    assert "scan" not in str(jaxpr)
    assert "while" not in str(jaxpr)


def test_pointwise_layer_is_unaffected_by_recurrent_dropout():
    _, ys = rl.unroll(DENSE_CELL, PARAMS["dense"], XS, dropout=0.5, key=jax.random.key(0))
    assert_close(ys, np.tanh(XS @ PARAMS["dense"]["w"] + PARAMS["dense"]["b"]), 1e-6)


def test_pointwise_layer_without_params_keeps_input_dtype():
    _, ys = jax.eval_shape(lambda: rl.unroll(IDENTITY, {}, XS.astype(jnp.bfloat16)))
    assert ys.dtype == jnp.bfloat16


def test_watch_records_values_of_pointwise_layer():
    recording = jax.device_get(rl.watch(RESIDUAL_NETWORK, PARAMS, XS))
    expected = (XS + recording.states["bottom"]) @ PARAMS["dense"]["w"] + PARAMS["dense"]["b"]
    assert_close(recording.values["dense"]["preactivation"], expected, 1e-6)
    assert recording.states["dense"] == ()


def test_additive_merge_rejects_unequal_shapes():
    network = rl.Network(
        (rl.Layer("a", ELMAN_CELL), rl.Layer("b", IDENTITY, ("x", "a"), merge="add")), ("b",)
    )
    params = {"a": sample_params(ELMAN_CELL, 1), "b": {}}
    with pytest.raises(rl.InputError, match=r"'b' has merge='add'.*'x': \(4, 2, 1\), 'a': \(4, 2, 2\)"):
        rl.unroll(network, params, XS[..., :1], engine="scan")


def test_traverse_backward_equals_vjp_of_traverse_forward():
    layers = (
        rl.Layer("a", IDENTITY),
        rl.Layer("b", IDENTITY, ("x", "a"), merge="add"),
        rl.Layer("c", IDENTITY, ("b", "x", "a")),
    )
    network = rl.Network(layers, outputs=("c", "a"))
    output_cotangent = sample_inputs(4, 2, 8, seed=2)

    def compute_ys(xs):
        return traverse_forward(network, xs, lambda layer, layer_xs: jnp.sin(layer_xs))

    @jax.jit
    def compute_input_cotangents(xs):
        ys = compute_ys(xs)

        def backpropagate_layer(layer, terms):
            return sum(terms) * jnp.cos(gather_layer_input(layer, ys))

        _, pullback = jax.vjp(lambda xs: jnp.concatenate([compute_ys(xs)[name] for name in "ca"], -1), xs)
        terms = traverse_backward(network, ys, output_cotangent, backpropagate_layer)
        return sum(terms), pullback(output_cotangent)[0]

    assert_close(*compute_input_cotangents(XS), 1e-5)


def test_residual_network_trains_pointwise_params():
    trained_model = rl.train(model=RESIDUAL_NETWORK, task="adding", length=6, batch=8, steps=10)
    assert np.isfinite(trained_model.history["valid_loss"]).all()
    assert np.any(trained_model.params["model"]["dense"]["b"])  # initialized to zero
