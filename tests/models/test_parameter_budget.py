"""The hidden size that the `params` setting selects."""

import pytest

from rnnlab.training import resolve_run

# Of the default task, temporal_order.
INPUT_SIZE = 6
CLASS_COUNT = 4


@pytest.mark.parametrize(("model", "gate_count"), [("srn", 1), ("gru", 3), ("lstm", 4)])
@pytest.mark.parametrize("budget", [300, 20_000])
def test_budget_selects_the_hidden_size_with_the_nearest_param_count(model, gate_count, budget):
    def count_params(hidden_size):
        return gate_count * hidden_size * (INPUT_SIZE + hidden_size + 1) + CLASS_COUNT * (hidden_size + 1)

    expected = min(range(1, 200), key=lambda hidden_size: abs(count_params(hidden_size) - budget))
    assert resolve_run(model=model, params=budget).model_spec.options["hidden"] == expected
