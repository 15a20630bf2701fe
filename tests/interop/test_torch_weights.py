"""Import of torch state dicts, against onnxruntime and, if it is installed, torch."""

import jax
import numpy as np
import pytest

import rnnlab as rl
from rnnlab.interop import from_torch
from tests.cells.helpers import assert_close, sample_inputs
from tests.cells.onnx_oracle import permute_gates, run_onnx
from tests.interop.state_dicts import PARAMETER_NAMES, make_state_dict

XS = sample_inputs(5, 3, 3, dtype=np.float32)
LENGTHS = [5, 3, 1]
DIRECTION_SUFFIXES = ("", "_reverse")
ONNX_GATE_ORDERS = {"RNN": [0], "GRU": [1, 0, 2], "LSTM": [0, 3, 1, 2]}
ONNX_ATTRIBUTES = {"RNN": {"activations": ["Relu", "Relu"]}, "GRU": {"linear_before_reset": 1}, "LSTM": {}}
LSTM_STATE_DICT = make_state_dict("LSTM", layer_count=2)


def run_bidirectional_onnx_layer(cell_type, state_dict, layer_index, xs):
    def stack_directions(name):
        arrays = [state_dict[f"rnn.{name}_l{layer_index}{suffix}"] for suffix in DIRECTION_SUFFIXES]
        return np.stack([permute_gates(array, ONNX_GATE_ORDERS[cell_type]) for array in arrays])

    w, r, b_w, b_r = map(stack_directions, PARAMETER_NAMES)
    ys, _ = run_onnx(cell_type, xs, w, r, np.hstack([b_w, b_r]), LENGTHS, **ONNX_ATTRIBUTES[cell_type])
    return ys


def omit_key(state_dict, omitted_key):
    return {key: array for key, array in state_dict.items() if key != omitted_key}


@pytest.mark.parametrize("cell_type", ONNX_GATE_ORDERS)
def test_two_bidirectional_layers_equal_onnxruntime(cell_type):
    state_dict = make_state_dict(cell_type, 2, DIRECTION_SUFFIXES, prefix="rnn.")
    expected = XS
    for layer_index in range(2):
        expected = run_bidirectional_onnx_layer(cell_type, state_dict, layer_index, expected)
    unrelated_entries = {"fc.weight": np.ones(2), "steps": 7}
    model, params = from_torch(state_dict | unrelated_entries, "relu" if cell_type == "RNN" else None)
    _, ys = rl.unroll(model, params, XS, LENGTHS)
    assert_close(ys, expected, 1e-5)


@pytest.mark.parametrize("cell_type", ONNX_GATE_ORDERS)
def test_missing_biases_equal_zeros_and_are_not_counted(cell_type):
    state_dict = make_state_dict(cell_type)
    matrices = {key: array for key, array in state_dict.items() if "bias" not in key}
    zero_biases = {key: np.zeros_like(array) for key, array in state_dict.items() if "bias" in key}
    model, params = from_torch(matrices, "tanh")
    expected = rl.unroll(*from_torch(matrices | zero_biases, "tanh"), XS)
    assert_close(rl.unroll(model, params, XS), expected, 1e-6)
    assert rl.count_params(model, params) == sum(array.size for array in matrices.values())


@pytest.mark.parametrize(
    ("cell_type", "options"),
    [
        ("LSTM", {"num_layers": 2, "bidirectional": True}),
        ("GRU", {"num_layers": 2}),
        ("RNN", {"bias": False}),
    ],
)
def test_outputs_and_input_gradients_equal_torch(cell_type, options):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    module = getattr(torch.nn, cell_type)(3, 4, **options)
    torch_xs = torch.tensor(XS, requires_grad=True)
    torch_ys, _ = module(torch_xs)
    torch_ys.sum().backward()
    model, params = from_torch(module.state_dict(keep_vars=True), "tanh")
    ys, pullback = jax.vjp(lambda xs: rl.unroll(model, params, xs)[1], XS)
    (input_gradient,) = pullback(np.ones_like(ys))
    assert_close((ys, input_gradient), (torch_ys.detach().numpy(), torch_xs.grad.numpy()), 1e-5)
    _, bfloat16_params = from_torch(module.bfloat16().state_dict(), "tanh")
    assert_close(bfloat16_params, params, 0.01)


def test_prefix_selects_module_with_keys_without_layer_index():
    decoder = make_state_dict("GRU", prefix="dec.cell.")
    decoder = {key.removesuffix("_l0"): array for key, array in decoder.items()}
    state_dict = make_state_dict("LSTM", prefix="enc.") | decoder
    _, params = from_torch(state_dict, prefix="dec.cell")
    _, expected = from_torch(make_state_dict("GRU"))
    assert_close(params, expected, 0)
    with pytest.raises(rl.InputError, match="several recurrent modules.*'enc', 'dec.cell'"):
        from_torch(state_dict)


@pytest.mark.parametrize(
    ("state_dict", "nonlinearity", "message"),
    [
        (LSTM_STATE_DICT | {"weight_hr_l0": np.ones((2, 4))}, None, "'weight_hr_l0'.*proj_size"),
        (make_state_dict("RNN"), None, "Pass tanh or relu"),
        (make_state_dict("RNN"), "gelu", "Unknown nonlinearity"),
        (LSTM_STATE_DICT, "relu", "only to an nn.RNN.*nn.LSTM"),
        ({"fc.weight": np.ones(2)}, None, "has no weights"),
        ([1], None, "state_dict must be a mapping.*got list"),
        (omit_key(LSTM_STATE_DICT, "bias_hh_l1"), None, "missing the key 'bias_hh_l1'"),
        (LSTM_STATE_DICT | {"weight_ih_l1": np.ones((16, 5))}, None, r"'weight_ih_l1'.*expected \(16, 4\)"),
        (LSTM_STATE_DICT | {"weight_hh_l0": np.ones((8, 4))}, None, r"shape \(8, 4\), expected \(H, H\)"),
        (LSTM_STATE_DICT | {"bias_ih_l0": np.full(16, np.nan)}, None, "NaN"),
        (LSTM_STATE_DICT | {"bias_ih_l0": np.ones(16, np.int8)}, None, "int8"),
    ],
)
def test_from_torch_rejects_invalid_state_dict(state_dict, nonlinearity, message):
    with pytest.raises(rl.InputError, match=message):
        from_torch(state_dict, nonlinearity)
