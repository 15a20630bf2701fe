"""The SRN, LSTM and GRU against flax linen and onnxruntime, with random nonzero biases."""

import jax
import numpy as np
import pytest
from flax import linen

import rnnlab as rl
from tests.cells.helpers import assert_close, build_model, sample_inputs, sample_params
from tests.cells.onnx_oracle import permute_gates, run_onnx

HIDDEN_SIZE = 4
XS = sample_inputs(5, 3, 3)
LENGTHS = np.array([5, 3, 1])


def convert_srn_to_linen(params):
    w_x, w_h = params["affine"].w
    return {"i": {"kernel": w_x, "bias": params["affine"].b}, "h": {"kernel": w_h}}


def convert_gates_to_linen(linear, gate_names, bias_prefix):
    """Convert `linear` to dense layers "iGATE" and "hGATE" per gate, with the bias in the `bias_prefix` one."""
    w_x, w_h = linear.w
    linen_params = {}
    for index, name in enumerate(gate_names):
        columns = slice(HIDDEN_SIZE * index, HIDDEN_SIZE * (index + 1))
        linen_params[f"i{name}"] = {"kernel": w_x[:, columns]}
        linen_params[f"h{name}"] = {"kernel": w_h[:, columns]}
        linen_params[bias_prefix + name]["bias"] = linear.b[columns]
    return linen_params


def convert_lstm_to_linen(params):
    return convert_gates_to_linen(params["gates"], "ifgo", bias_prefix="h")


def convert_gru_to_linen(params):
    return convert_gates_to_linen(params["gates"], "rz", bias_prefix="i") | {
        "in": {"kernel": params["candidate_x"].w, "bias": params["candidate_x"].b},
        "hn": {"kernel": params["candidate_h"].w, "bias": params["candidate_h"].b},
    }


@pytest.mark.parametrize(
    ("spec", "linen_class", "convert_params"),
    [
        ("srn", linen.SimpleCell, convert_srn_to_linen),
        ("lstm", linen.LSTMCell, convert_lstm_to_linen),
        ("gru:reset=after", linen.GRUCell, convert_gru_to_linen),
    ],
)
def test_outputs_and_gradients_equal_linen(spec, linen_class, convert_params):
    model = build_model(spec)
    loss_weights = sample_inputs(5, 3, HIDDEN_SIZE, seed=2)
    rnn = linen.RNN(linen_class(HIDDEN_SIZE, param_dtype=np.float64), time_major=True)

    def compute_gradients_and_outputs(run_model):
        def compute_loss(params, xs):
            ys = run_model(params, xs)
            return (ys * loss_weights).sum(), ys

        compute_gradients = jax.jit(jax.grad(compute_loss, argnums=(0, 1), has_aux=True))
        with jax.enable_x64():
            return jax.device_get(compute_gradients(sample_params(model), XS))

    def run_rnnlab(params, xs):
        _, ys = rl.unroll(model, params, xs)
        return ys

    def run_linen(params, xs):
        return rnn.apply({"params": {"cell": convert_params(params)}}, xs)

    assert_close(compute_gradients_and_outputs(run_rnnlab), compute_gradients_and_outputs(run_linen))


def convert_affine_to_onnx(linear, gate_order):
    """Return ONNX's W, its R and the input half of its B."""
    return [permute_gates(array.T, gate_order) for array in (*linear.w, linear.b)]


def convert_srn_to_onnx(params):
    w, r, b = convert_affine_to_onnx(params["affine"], [0])
    return {"w": w, "r": r, "b": np.hstack([b, np.zeros_like(b)])}


def convert_lstm_to_onnx(params):
    w, r, b = convert_affine_to_onnx(params["gates"], [0, 3, 1, 2])
    peepholes = np.hstack([params["peepholes"][name] for name in ("input", "output", "forget")])
    return {"w": w, "r": r, "b": np.hstack([b, np.zeros_like(b)]), "peepholes": peepholes}


def convert_gru_to_onnx(params):
    w, r, b = convert_affine_to_onnx(params["gates"], [1, 0])
    candidate_x = params["candidate_x"]
    candidate_h = params["candidate_h"]
    recurrent_bias = np.zeros(HIDDEN_SIZE) if candidate_h.b is None else candidate_h.b
    return {
        "w": np.vstack([w, candidate_x.w.T]),
        "r": np.vstack([r, candidate_h.w.T]),
        "b": np.hstack([b, candidate_x.b, np.zeros_like(b), recurrent_bias]),
    }


@pytest.mark.parametrize(
    ("spec", "operator", "convert_params", "attributes"),
    [
        ("srn:activation=relu", "RNN", convert_srn_to_onnx, {"activations": ["Relu", "Relu"]}),
        ("lstm:peepholes=true", "LSTM", convert_lstm_to_onnx, {}),
        ("gru:reset=before", "GRU", convert_gru_to_onnx, {"linear_before_reset": 0}),
        ("gru:reset=after", "GRU", convert_gru_to_onnx, {"linear_before_reset": 1}),
    ],
)
def test_ragged_bidirectional_layer_equals_onnxruntime(spec, operator, convert_params, attributes):
    model = rl.bidirectional(build_model(spec))
    params = sample_params(model, dtype=np.float32)
    forward_weights = convert_params(params["forward"])
    backward_weights = convert_params(params["backward"])
    onnx_weights = jax.tree.map(lambda *arrays: np.stack(arrays), forward_weights, backward_weights)
    state, ys = rl.unroll(model, params, XS.astype(np.float32), LENGTHS)
    final_h = np.stack([state["forward"].h, state["backward"].h])
    expected = run_onnx(operator, XS, lengths=LENGTHS, **onnx_weights, **attributes)
    assert_close((ys, final_h), expected, 1e-5)
