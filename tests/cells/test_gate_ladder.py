"""The rungs of the gate ladder against the LSTM variants that they generalize."""

import numpy as np
import pytest

import rnnlab as rl
from tests.cells.helpers import assert_close, build_model, compute_outputs, sample_inputs, sample_params


def convert_lstm_to_ladder(lstm_params, rung):
    """Return ladder parameters in which each peephole vector is a diagonal state-to-gate matrix."""
    affine = lstm_params["gates"]

    def unstack_gates(array):
        return dict(zip(affine.gates, np.split(array, len(affine.gates), axis=-1), strict=True))

    w_x, w_h = map(unstack_gates, affine.w)
    biases = unstack_gates(affine.b)
    w_c = {name: np.diag(peephole) for name, peephole in lstm_params["peepholes"].items()}

    def build_gates(*names):
        def concatenate_gates(arrays_by_gate):
            return np.hstack([arrays_by_gate[name] for name in names])

        return rl.Linear(tuple(map(concatenate_gates, (w_x, w_h, w_c))), concatenate_gates(biases), names)

    return {
        "candidate": rl.Linear((w_x["candidate"], w_h["candidate"]), biases["candidate"]),
        "gates": build_gates("forget") if rung == 1 else build_gates("forget", "input"),
        "output": build_gates("output") if rung == 3 else None,
    }


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize(
    ("rung", "lstm_spec"),
    [(3, "greff"), (2, "greff:variant=nog"), (1, "lstm:peepholes=true,input_gate=false,output_gate=false")],
)
def test_rung_with_diagonal_state_weights_equals_peephole_lstm(rung, lstm_spec):
    lstm_cell = build_model(lstm_spec)
    lstm_params = sample_params(lstm_cell)
    ladder_cell = build_model(f"gated:rung={rung},output_reads=new")
    xs = sample_inputs(9, 2, 3)
    actual = compute_outputs(ladder_cell, convert_lstm_to_ladder(lstm_params, rung), xs)
    assert_close(actual, compute_outputs(lstm_cell, lstm_params, xs))
