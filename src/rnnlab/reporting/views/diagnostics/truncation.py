"""The contribution of each lag to the parameter gradient, and the error of each truncation window."""

import numpy as np
from matplotlib.axes import Axes

from rnnlab.diagnostics import Truncation
from rnnlab.reporting.figures.curves import LagCurve, draw_lag_curves
from rnnlab.reporting.figures.figure import ReportFigure
from rnnlab.reporting.figures.line_styles import REFERENCE_STYLE
from rnnlab.reporting.figures.panels import create_panels
from rnnlab.reporting.figures.ratio_heat_map import MIN_LOG10_RATIO
from rnnlab.reporting.figures.scales import compute_log10_limits
from rnnlab.reporting.section import Section
from rnnlab.reporting.subjects.labeled_results import LabeledResults

CAPTION = (
    "The parameter gradient g is the sum of one contribution g(k) from each lag k, and truncated backpropagation "
    "with a window w omits the contributions with k > w. Left: ‖g(k)‖ / ‖g‖. Right: the relative error "
    "‖Σ g(k) over k > w‖ / ‖g‖. Points mark the smallest window from which the error stays within the tolerance "
    "(dashed). If the gradient vanishes, a short window suffices only because the full gradient does not depend on "
    "earlier time steps either."
)


def build_truncation_section(truncations: LabeledResults[Truncation]) -> Section:
    """Draw the contributions and the errors of all models in two panels."""
    return Section(
        heading="Gradient error against truncation window",
        caption=CAPTION,
        summary_lines=truncations.build_summary_lines(),
        figure=_draw_figure(truncations) if truncations.results else None,
        table=truncations.build_table(Truncation.summarize),
        data=truncations.build_data(Truncation.to_columns),
    )


def _draw_figure(truncations: LabeledResults[Truncation]) -> ReportFigure:
    with create_panels(2, legend=truncations.legend) as (figure, (contribution_ax, error_ax)):
        curves = truncations.map_results(lambda result: LagCurve(result.lags, result.log10_share))
        draw_lag_curves(
            contribution_ax, curves.results, curves.line_styles, "norm relative to the full gradient"
        )
        contribution_ax.set_title("contribution of each lag")
        _draw_errors(error_ax, truncations)
    return figure


def _draw_errors(ax: Axes, truncations: LabeledResults[Truncation]) -> None:
    # The last window spans the whole sequence, so its error is always 0.
    curves = truncations.map_results(
        lambda result: LagCurve(result.lags[:-1], result.log10_error[:-1])
    ).results
    _, max_log10_error = compute_log10_limits(*(curve.log10_values for curve in curves.values()))
    log10_limits = (MIN_LOG10_RATIO, np.clip(max_log10_error, 0, 2))
    draw_lag_curves(ax, curves, truncations.line_styles, "relative error", log10_limits)
    for label, result in truncations.results.items():
        if result.window is not None and result.tolerance > 0:
            log10_tolerance = np.log10(result.tolerance)
            ax.axhline(log10_tolerance, **REFERENCE_STYLE)
            ax.plot(result.window, log10_tolerance, "o", color=truncations.line_styles[label]["color"])
    ax.set(title="error of each window", xlabel="window (time steps)")
