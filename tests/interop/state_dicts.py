"""Random state dicts with the keys and shapes of torch's recurrent modules."""

import numpy as np

GATE_COUNTS = {"RNN": 1, "GRU": 3, "LSTM": 4}
PARAMETER_NAMES = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
INPUT_SIZE = 3
HIDDEN_SIZE = 4


def make_state_dict(cell_type, layer_count=1, direction_suffixes=("",), prefix=""):
    rng = np.random.default_rng(0)
    row_count = HIDDEN_SIZE * GATE_COUNTS[cell_type]
    state_dict = {}
    for layer_index in range(layer_count):
        input_size = INPUT_SIZE if layer_index == 0 else HIDDEN_SIZE * len(direction_suffixes)
        shapes = [(row_count, input_size), (row_count, HIDDEN_SIZE), row_count, row_count]
        for suffix in direction_suffixes:
            for name, shape in zip(PARAMETER_NAMES, shapes, strict=True):
                key = f"{prefix}{name}_l{layer_index}{suffix}"
                state_dict[key] = rng.normal(0, 0.5, shape).astype(np.float32)
    return state_dict
