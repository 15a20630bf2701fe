"""The update schedule of the clockwork models."""

import pytest

from rnnlab.cells.clockwork_rnn import ClockSchedule
from tests.cells.helpers import assert_close, build_model, compute_outputs, sample_inputs, sample_params


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize(("clockwork_name", "base_name"), [("clockwork", "srn"), ("clockwork_lstm", "lstm")])
def test_clockwork_with_unit_periods_equals_base_model(clockwork_name, base_name):
    base_model = build_model(base_name)
    params = sample_params(base_model)
    xs = sample_inputs(9, 2, 3)
    actual = compute_outputs(build_model(f"{clockwork_name}:base=1"), params, xs)
    assert_close(actual, compute_outputs(base_model, params, xs))


def test_clock_schedule_balances_module_sizes():
    assert ClockSchedule(hidden_size=7, module_count=3, base=2).periods.tolist() == [1, 1, 1, 2, 2, 4, 4]
    assert ClockSchedule(hidden_size=2, module_count=5, base=2).periods.tolist() == [1, 2]
