"""A reference implementation of one recurrent layer, executed by onnxruntime."""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper


def run_onnx(operator, xs, w, r, b, lengths, peepholes=None, **attributes):
    """Return `ys` `[T, B, directions * H]` and the final h `[directions, B, H]`.

    `w`, `r`, `b` and `peepholes` are the operator's inputs W, R, B and P, in ONNX's layout.
    """
    float_inputs = {"X": xs, "W": w, "R": r, "B": b}
    input_names = ["X", "W", "R", "B", "lengths"]
    if peepholes is not None:
        float_inputs["P"] = peepholes
        input_names += ["", "", "P"]  # the empty names omit the initial h and c
    feeds = {name: np.asarray(array, np.float32) for name, array in float_inputs.items()}
    feeds["lengths"] = np.asarray(lengths, np.int32)
    node = helper.make_node(
        operator,
        input_names,
        ["Y", "Y_h"],
        hidden_size=feeds["R"].shape[-1],
        direction="bidirectional" if len(w) == 2 else "forward",
        **attributes,
    )
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in feeds.items()
    ]
    outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in node.output]
    graph = helper.make_graph([node], "layer", inputs, outputs)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 22)], ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    ys, final_h = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
    return np.concatenate(list(ys.swapaxes(0, 1)), axis=-1), final_h


def permute_gates(array, gate_order):
    """Permute the blocks along the first axis of `array`, which has one block for each gate."""
    blocks = np.split(array, len(gate_order))
    return np.concatenate([blocks[index] for index in gate_order])
