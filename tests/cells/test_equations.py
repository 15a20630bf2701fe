"""Every built-in model against its equations in NumPy."""

from functools import partial

import numpy as np
import pytest

from rnnlab.cells import MODELS
from rnnlab.cells.lstm_variants import GREFF_VARIANTS
from tests.cells import numpy_models as reference
from tests.cells.helpers import assert_close, build_model, compute_outputs, sample_inputs, sample_params

XS = sample_inputs(9, 2, 3)
REFERENCE_LOOPS = {
    "srn:activation=sigmoid": partial(reference.run_srn, activation=reference.sigmoid),
    "irnn": partial(reference.run_srn, activation=reference.relu),
    "jordan:outputs=2,decay=0.3,output_activation=linear": partial(
        reference.run_jordan, outputs=2, decay=0.3
    ),
    "gated:rung=0": reference.run_srn,
    "gated:rung=1,drivers=input": partial(reference.run_gate_ladder, rung=1, drivers="x"),
    "gated:rung=2,drivers=state+output": partial(reference.run_gate_ladder, rung=2, drivers="yh"),
    "gated": partial(reference.run_gate_ladder, rung=3),
    "gated:rung=edge": partial(reference.run_gate_ladder, rung="edge", drivers="xh"),
    "lstm": partial(reference.run_greff, variant="np"),
    "lstm1997:block=2": reference.run_lstm1997,
    **{f"greff:variant={name}": partial(reference.run_greff, variant=name) for name in GREFF_VARIANTS},
    "dt:activation=sigmoid": partial(reference.run_deep_transition, name="dt"),
    "dts:activation=sigmoid": partial(reference.run_deep_transition, name="dts"),
    "dots:activation=sigmoid": partial(reference.run_deep_transition, name="dots"),
    "graves": partial(reference.run_graves, layers=3),
    "depth_gated:layers=3": partial(reference.run_depth_gated, layers=3),
    "grid:dimensions=1": partial(reference.run_grid, dimensions=1),
    "grid": reference.run_grid,
    "grid:tied=false,priority=time": partial(reference.run_grid, tied=False, priority="time"),
    "grid:dimensions=3,width=3,alternate=true": partial(
        reference.run_grid, dimensions=3, width=3, alternate=True
    ),
    "grid:dimensions=3,width=1,priority=none": partial(
        reference.run_grid, dimensions=3, width=1, priority=None
    ),
    "vrnn": reference.run_vrnn,
    "clockwork:modules=3": partial(reference.run_clockwork, periods=[1, 1, 2, 4]),
    "clockwork_lstm:modules=2,base=3": partial(reference.run_clockwork, periods=[1, 1, 3, 3], is_lstm=True),
    "exprnn": reference.run_exprnn,
    "lru": reference.run_lru,
    "lru:block=false": reference.run_lru,
    "mingru": reference.run_mingru,
    "lem:dt=0.4": partial(reference.run_lem, dt=0.4),
    "slstm:heads=2": reference.run_slstm,
}


def test_every_model_has_reference_implementation():
    model_names = {spec.partition(":")[0] for spec in REFERENCE_LOOPS}
    assert model_names | {"gru"} == set(MODELS)  # test_external_references.py covers the GRU


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("spec", REFERENCE_LOOPS)
def test_outputs_equal_numpy_loop(spec):
    model = build_model(spec)
    params = sample_params(model)
    expected = np.stack(list(REFERENCE_LOOPS[spec](params, XS)))
    assert expected.std(0).max() > 0.01
    assert_close(compute_outputs(model, params, XS), expected)
