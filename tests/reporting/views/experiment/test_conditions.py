import math

import pytest
from numpy.testing import assert_allclose

import rnnlab as rl


def test_conditions_view_draws_median_test_loss(comparison_table):
    figure = rl.plot(comparison_table, "conditions")
    gru_line, srn_line, baseline_line = figure.axes[0].lines
    assert_allclose(gru_line.get_xydata(), [[2, 0.01], [20, 0.001]])
    assert_allclose(srn_line.get_xydata(), [[2, 0.03], [20, 0.003]])
    assert_allclose(baseline_line.get_ydata(), 1 / 6)
    assert list(figure.data["test_loss_p90"]) == pytest.approx([0.015, 0.0015, math.inf, math.inf])
    assert "median" in figure.caption


def test_conditions_view_names_models_without_the_option(forget_bias_results):
    figure = rl.plot(forget_bias_results.directory.path, "conditions")
    assert "without the option forget_bias are omitted: srn." in figure.caption
