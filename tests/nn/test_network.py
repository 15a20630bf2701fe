"""Construction, composition and validation of networks."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rnnlab as rl
from rnnlab.nn.layer import IDENTITY, Layer
from rnnlab.nn.model_size import infer_output_size
from rnnlab.nn.network import Network, as_network
from tests.cells.helpers import assert_close, build_model, make_rbg_key, sample_inputs, sample_params
from tests.nn.residual_network import RESIDUAL_NETWORK, run_reference

XS = sample_inputs(4, 2, 3)
CELL = build_model("srn")


def run_cell(params, xs):
    _, ys = rl.unroll(CELL, params, xs)
    return np.asarray(ys)


def test_bidirectional_reverses_every_layer_of_backward_stack():
    model = rl.bidirectional(CELL, rl.stack(CELL, CELL))
    params = sample_params(model)
    forward_ys = run_cell(params["forward"], XS)
    backward_ys = run_cell(params["backward/layer2"], run_cell(params["backward/layer1"], XS[::-1]))[::-1]
    assert_close(rl.unroll(model, params, XS)[1], np.concatenate([forward_ys, backward_ys], -1), 1e-6)
    assert not model.causal
    assert infer_output_size(model, params, 3) == 8


def test_init_uses_different_key_for_each_layer():
    params = jax.jit(lambda key: rl.bidirectional(CELL).init(key, 3))(make_rbg_key())
    assert not np.allclose(params["forward"]["affine"].w[1], params["backward"]["affine"].w[1])


def test_tied_layers_share_params_in_nested_network():
    tied_network = Network((Layer("a", CELL), Layer("b", CELL, ("a",), tied_to="a")), ("b",))
    model = rl.stack(CELL, tied_network)
    params = sample_params(model)
    assert set(params) == {"layer1", "layer2/a"}
    assert rl.count_params(model, params) == 4 * (3 + 4 + 1) + 4 * (4 + 4 + 1)
    expected = run_cell(params["layer2/a"], run_cell(params["layer2/a"], run_cell(params["layer1"], XS)))
    assert_close(rl.unroll(model, params, XS)[1], expected, 1e-6)


def test_count_params_doubles_complex_and_ignores_integer_leaves():
    params = {"eigenvalues": jnp.ones(3, complex), "order": np.arange(5), "gain": 1.0}
    assert rl.count_params(CELL, params) == 7


def test_persisted_layer_names_are_unchanged():
    model = rl.stack(rl.bidirectional(CELL), CELL)
    assert [layer.name for layer in model.layers] == ["layer1/forward", "layer1/backward", "layer2"]
    assert model.layers[0].sources == ("x",)
    assert as_network(CELL).outputs == ("cell",)


def test_additive_merge_keeps_feature_size():
    params = sample_params(RESIDUAL_NETWORK, 2)
    assert params["top"]["u"].shape == (2, 2)
    assert infer_output_size(RESIDUAL_NETWORK, params, 2) == 2
    assert rl.count_params(RESIDUAL_NETWORK, params) == 8 + 6 + 8


def test_init_rejects_additive_merge_of_unequal_sizes():
    with pytest.raises(rl.InputError, match="'dense' has merge='add'.*'x': 3, 'bottom': 2"):
        sample_params(RESIDUAL_NETWORK, 3)


def test_nested_additive_merge_adds_concatenated_input():
    bottom_model = rl.bidirectional(IDENTITY)  # duplicates the input feature
    model = rl.stack(bottom_model, rl.bidirectional(RESIDUAL_NETWORK))
    params = sample_params(model, 1)

    def get_direction_params(direction):
        return {name: params[f"layer2/{direction}/{name}"] for name in ("bottom", "dense", "top")}

    @jax.jit
    def compute_expected_ys(xs):
        forward_ys = run_reference(get_direction_params("forward"), xs)
        backward_ys = run_reference(get_direction_params("backward"), xs[::-1])[::-1]
        return jnp.concatenate([forward_ys, backward_ys], -1)

    _, ys = rl.unroll(model, params, XS[..., :1], engine="scan")
    assert_close(ys, compute_expected_ys(XS[..., [0, 0]]), 1e-5)


def test_initialization_label_ignores_pointwise_layers():
    assert rl.stack(CELL, IDENTITY).initialisation == str(CELL.initialisation)


def test_network_repr_is_one_short_line():
    cell = rl.cells.gru(4)
    assert (
        repr(rl.stack(cell, IDENTITY))
        == "Network(layer1=gru(hidden=4), layer2=pointwise(), outputs=('layer2',))"
    )
    assert repr(rl.stack(*[cell] * 9)) == (
        "Network(layer1=gru(hidden=4), ... 7 more layers ..., layer9=gru(hidden=4), outputs=('layer9',))"
    )


def test_layer_repr_omits_default_fields():
    cell = rl.cells.gru(4)
    assert repr(Layer("a", cell)) == "Layer('a', gru(hidden=4))"
    assert repr(Layer("b", cell, ("x", "a"), True, "a", "add")) == (
        "Layer('b', gru(hidden=4), sources=('x', 'a'), reverse=True, tied_to='a', merge='add')"
    )


@pytest.mark.parametrize(
    ("layers", "outputs", "message"),
    [
        ([Layer("a", CELL), Layer("a", CELL)], ("a",), "got a duplicate 'a'"),
        ([Layer("a", CELL, ("b",)), Layer("b", CELL)], ("b",), "Unknown source of layer a 'b'"),
        ([Layer("a", CELL, tied_to="a")], ("a",), "Unknown tied_to of layer a 'a'"),
        ([Layer("a", CELL, merge="ad")], ("a",), "Unknown merge of layer a 'ad'. Did you mean 'add'"),
        ([Layer("a", CELL)], ("b",), "Unknown output layer 'b'"),
        ([Layer("a", CELL)], "a", "in a non-empty tuple, got 'a'"),
    ],
)
def test_network_rejects_invalid_connections(layers, outputs, message):
    with pytest.raises(rl.InputError, match=message):
        Network(tuple(layers), outputs)
