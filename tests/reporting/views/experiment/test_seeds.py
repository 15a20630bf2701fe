import math

import pytest

import rnnlab as rl


def test_seeds_view_draws_selected_rows_and_marks_divergence(comparison_table):
    figure = rl.plot(comparison_table.query("model == 'srn' and window == 20"), "seeds")
    assert list(figure.data["test_loss"]) == pytest.approx([0.0015, 0.003, math.inf])
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == ["srn ×"]


def test_seeds_view_includes_every_condition(forget_bias_results):
    assert len(rl.plot(forget_bias_results.directory.path, "seeds").data) == 9
