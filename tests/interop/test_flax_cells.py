"""Conversion of flax cells to rnnlab cells, and of rnnlab models to nnx cells."""

import jax
import numpy as np
import pytest
from flax import linen, nnx

import rnnlab as rl
from rnnlab.interop import from_flax, to_flax
from tests.cells.helpers import assert_close, build_model, make_rbg_key, sample_inputs, sample_params

XS = sample_inputs(5, 2, 3, dtype=np.float32)


def compute_loss_and_gradient(model, params):
    def compute_loss(params):
        _, ys = rl.unroll(model, params, XS)
        return ys.sum()

    return jax.jit(jax.value_and_grad(compute_loss))(params)


def test_from_flax_linen_cell_uses_flax_params():
    linen_cell = linen.MGUCell(4)
    cell = from_flax(linen_cell)
    params = sample_params(cell, dtype=np.float32)
    rnn = linen.RNN(linen_cell, time_major=True, return_carry=True)
    expected = jax.jit(rnn.apply)({"params": {"cell": params}}, XS)
    assert_close(rl.unroll(cell, params, XS), expected, 1e-6)


def test_from_flax_nnx_cell_preserves_weights_outputs_and_gradients():
    nnx_cell = nnx.GRUCell(3, 4, bias_init=nnx.initializers.normal(1), rngs=nnx.Rngs(make_rbg_key()))
    cell = from_flax(nnx_cell)

    def compute_nnx_loss(module):
        return nnx.RNN(module, time_major=True)(XS).sum()

    loss, gradient = compute_loss_and_gradient(cell, cell.init(make_rbg_key(), 3))
    expected_loss, expected_gradient = nnx.jit(nnx.value_and_grad(compute_nnx_loss))(nnx_cell)
    assert_close((loss, gradient.weights), (expected_loss, nnx.to_pure_dict(expected_gradient)), 1e-5)
    with pytest.raises(rl.InputError, match="expects 3 input features, got input_size=5"):
        cell.init(make_rbg_key(), 5)


def test_from_flax_nnx_factory_supports_any_input_size_under_jit_and_vmap():
    cell = from_flax(lambda input_size, rngs: nnx.GRUCell(input_size, 4, rngs=rngs))
    model = rl.stack(cell, cell)
    keys = jax.random.split(jax.random.key(0), 2)
    stacked_params = jax.jit(jax.vmap(lambda key: model.init(key, 3)))(keys)
    _, ys = jax.vmap(lambda params: rl.unroll(model, params, XS, [5, 2]))(stacked_params)
    assert ys.shape == (2, 5, 2, 4)
    assert not np.allclose(*np.asarray(ys))


def test_to_flax_preserves_outputs_and_gradients():
    model = rl.stack(build_model("clockwork"), build_model("lstm"))
    params = sample_params(model, dtype=np.float32)
    rnn = nnx.RNN(to_flax(model, 3, params=params))
    actual = nnx.jit(nnx.value_and_grad(lambda rnn: rnn(XS.swapaxes(0, 1)).sum()))(rnn)
    expected = compute_loss_and_gradient(model, params)
    assert_close(jax.tree.leaves(actual), jax.tree.leaves(expected), 1e-5)


def test_to_flax_accepts_sequence_without_batch_axis():
    model = build_model("srn")
    nnx_cell = to_flax(model, 3, rngs=nnx.Rngs(make_rbg_key()))
    _, expected_ys = rl.unroll(model, nnx_cell.params, XS)
    assert_close(nnx.RNN(nnx_cell)(XS[:, 0]), np.asarray(expected_ys)[:, 0], 1e-6)


@pytest.mark.parametrize(
    ("convert_model", "message"),
    [
        (lambda: from_flax(nnx.GRUCell), "a function"),
        (lambda: from_flax(linen.Dense(3)), "not a recurrent cell"),
        (lambda: from_flax(linen.ConvLSTMCell(3, (2, 2))), "3 feature axes"),
        (
            lambda: from_flax(lambda size, rngs: linen.GRUCell(3)).init(make_rbg_key(), 3),
            "from_flax directly",
        ),
        (lambda: to_flax(build_model("srn"), 3), "exactly one of rngs.* got neither"),
        (lambda: to_flax(rl.bidirectional(build_model("srn")), 3, params={}), "bidirectional"),
    ],
)
def test_flax_conversion_rejects_unsupported_arguments(convert_model, message):
    with pytest.raises(rl.InputError, match=message):
        convert_model()
