import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from rnnlab.reporting.figures.curves import LagCurve, draw_lag_curves
from rnnlab.reporting.figures.line_styles import assign_line_styles
from rnnlab.reporting.figures.panels import create_panels

LAGS = np.arange(1, 10_001)


def draw_panel(log10_norms_by_label):
    curves = {label: LagCurve(LAGS, log10_norms) for label, log10_norms in log10_norms_by_label.items()}
    with create_panels(1) as (_, (ax,)):
        draw_lag_curves(ax, curves, assign_line_styles(curves))
    return ax


def get_y_tick_positions(ax):
    return {tick.get_text(): tick.get_position()[1] for tick in ax.get_yticklabels()}


def test_lag_curves_label_norms_outside_float64_range():
    ax = draw_panel({"vanishing": -0.3 * LAGS, "exploding": 0.1 * LAGS})
    tick_positions = get_y_tick_positions(ax)
    assert tick_positions["1e-3000"] == -3000
    assert tick_positions["1"] == 0
    assert tick_positions["1e+1000"] == 1000
    assert "exactly 0" not in tick_positions
    assert ax.lines[0].get_ydata()[-1] == -3000


def test_lag_curves_mark_exact_zeros_below_the_smallest_norm():
    ax = draw_panel({"truncated": np.where(LAGS <= 5, -1.0 * LAGS, -np.inf)})
    zero_position = get_y_tick_positions(ax)["exactly 0"]
    line, zero_markers = ax.lines
    assert_array_equal(line.get_ydata()[:5], [-1, -2, -3, -4, -5])
    assert zero_markers.get_xdata().min() > 5
    assert_allclose(zero_markers.get_ydata(), zero_position)
    assert zero_position < -5
