"""The norm of the state gradient against lag: over its full range, and relative to lag 1."""

import numpy as np
from matplotlib.axes import Axes

from rnnlab.diagnostics import Flow
from rnnlab.diagnostics.curves import VERDICT_DECADES, compute_percentiles, subtract_first_finite
from rnnlab.diagnostics.results import Columns
from rnnlab.nn.network import INPUT_NAME
from rnnlab.reporting.figures.curves import RELATIVE_NORM_LABEL, LagCurve, draw_lag_curves
from rnnlab.reporting.figures.line_styles import REFERENCE_STYLE
from rnnlab.reporting.figures.panels import create_panels
from rnnlab.reporting.figures.ratio_heat_map import MIN_LOG10_RATIO
from rnnlab.reporting.figures.scales import compute_log10_limits
from rnnlab.reporting.section import Section
from rnnlab.reporting.subjects.labeled_results import LabeledResults

CAPTION = (
    "The norm of ∂loss/∂state against the lag, which is the number of time steps between the state and the loss. A "
    "network can learn only from inputs to which the gradient propagates. Lines are medians over examples, and "
    "bands span the 10th to the 90th percentile."
)
BIDIRECTIONAL_NOTE = (
    "In a stack with both directions, the gradient enters a lower layer at both ends of the sequence, so its norm "
    "increases again at long lags. The verdict is computed from the other layers."
)


def build_flow_section(flows: LabeledResults[Flow]) -> Section:
    """Draw the absolute and the relative norms of all models in two panels."""
    with create_panels(2, legend=flows.legend) as (figure, (absolute_ax, relative_ax)):
        curves = flows.map_results(lambda flow: LagCurve(flow.lags, flow.log10_norm))
        draw_lag_curves(absolute_ax, curves.results, flows.line_styles)
        absolute_ax.set_title("full range")
        _draw_relative_norms(relative_ax, flows)

    has_bidirectional_layer = any(set(flow.two_way) - {INPUT_NAME} for flow in flows.results.values())
    return Section(
        heading="Gradient norm against lag",
        caption=CAPTION,
        summary_lines=flows.build_summary_lines(),
        figure=figure,
        data=flows.build_data(_build_columns),
        notes=[BIDIRECTIONAL_NOTE] if has_bidirectional_layer else [],
    )


def _draw_relative_norms(ax: Axes, flows: LabeledResults[Flow]) -> None:
    curves = flows.map_results(
        lambda flow: LagCurve(flow.lags, subtract_first_finite(flow.log10_norm))
    ).results
    _, max_log10_ratio = compute_log10_limits(*(curve.log10_values for curve in curves.values()))
    upper_limit = np.clip(max_log10_ratio, 0.3, VERDICT_DECADES + 1)
    draw_lag_curves(ax, curves, flows.line_styles, RELATIVE_NORM_LABEL, (MIN_LOG10_RATIO, upper_limit))
    ax.axhline(-VERDICT_DECADES, **REFERENCE_STYLE)
    ax.set_title("relative to lag 1 (dashed: 1,000-fold decrease)")


def _build_columns(flow: Flow) -> Columns:
    return {
        "lag": flow.lags,
        **compute_percentiles(flow.log10_norm).to_columns(),
        "examples": (~np.isnan(flow.log10_norm)).sum(axis=1),
        "zeros": (flow.log10_norm == -np.inf).sum(axis=1),
    }
