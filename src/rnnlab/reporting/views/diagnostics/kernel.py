"""The effective convolution kernel: the derivative of the last output with respect to each earlier input."""

import numpy as np
from matplotlib.axes import Axes

from rnnlab.diagnostics import Kernel
from rnnlab.reporting.figures.annotations import CUE_STYLE, add_inset_legend, mark_cues
from rnnlab.reporting.figures.curves import LAG_LABEL, LagCurve, draw_lag_curves
from rnnlab.reporting.figures.figure import ReportFigure
from rnnlab.reporting.figures.line_styles import UNRESERVED_COLORS, LineStyle
from rnnlab.reporting.figures.panels import create_panels
from rnnlab.reporting.figures.scales import set_integer_ticks
from rnnlab.reporting.formatting import prepend_label
from rnnlab.reporting.section import Section
from rnnlab.reporting.subjects.labeled_results import LabeledResults
from rnnlab.reporting.views.diagnostics.common import (
    choose_grid_layout,
    describe_omitted_panels,
    select_panel_results,
)

MAX_FEATURE_COUNT = 5
MIN_LAG_COUNT = 10
PLOTTED_QUANTILE = 0.999
MAX_PLOTTED_MAGNITUDE = 1e300  # matplotlib's axis limits overflow before float64 does.
CAPTION = (
    "The kernel is ∂y/∂x, the derivative of the last output with respect to the input at each lag. A linear network "
    "is exactly a convolution with this kernel; for a nonlinear network the kernel is the linearization at each "
    "input sequence. The first panel shows its norm. The others show its signed values for the first output and the "
    "input features with the largest magnitude, over the lags that contain nearly all of its squared norm."
)


def build_kernel_section(kernels: LabeledResults[Kernel]) -> Section:
    """Draw one panel with the norms of all models, and one panel of signed values for each model."""
    return Section(
        heading="Effective convolution kernel",
        caption=CAPTION,
        summary_lines=kernels.build_summary_lines(),
        figure=_draw_figure(kernels) if kernels.results else None,
        table=kernels.build_table(Kernel.summarize),
        data=kernels.build_data(Kernel.to_columns),
        notes=describe_omitted_panels(kernels),
    )


def _draw_figure(kernels: LabeledResults[Kernel]) -> ReportFigure:
    legend = kernels.legend
    if any(kernel.cues is not None for kernel in kernels.results.values()):
        legend["cue"] = CUE_STYLE
    plotted_kernels = select_panel_results(kernels)
    panel_count = len(plotted_kernels) + 1
    with create_panels(panel_count, choose_grid_layout(panel_count), legend) as (
        figure,
        (norm_ax, *value_axes),
    ):
        curves = kernels.map_results(lambda kernel: LagCurve(kernel.lags, kernel.log10_norm))
        draw_lag_curves(norm_ax, curves.results, kernels.line_styles, "kernel norm")
        norm_ax.set_title("all examples")
        for ax, (label, kernel) in zip(value_axes, plotted_kernels.items(), strict=True):
            _draw_signed_values(ax, kernel)
            ax.set_title(prepend_label(label, "first example"))
    return figure


def _count_plotted_lags(kernel: Kernel) -> int:
    quantile_lag = kernel.find_quantile_lag(PLOTTED_QUANTILE)
    if np.isnan(quantile_lag):
        return len(kernel.lags)
    return max(int(1.1 * quantile_lag), MIN_LAG_COUNT)


def _draw_signed_values(ax: Axes, kernel: Kernel) -> None:
    lag_count = _count_plotted_lags(kernel)
    lags = kernel.lags[:lag_count]
    legend = {}
    for feature, color in zip(kernel.select_top_features(MAX_FEATURE_COUNT), UNRESERVED_COLORS, strict=False):
        values = kernel.values[:lag_count, 0, 0, feature]
        line_style = LineStyle(color=color, linewidth=1)
        ax.plot(lags, np.where(np.abs(values) < MAX_PLOTTED_MAGNITUDE, values, np.nan), **line_style)
        legend[f"x{feature}"] = line_style
    if kernel.cues is not None:
        mark_cues(ax, lags[kernel.cues[:lag_count, 0]], height_fraction=0.025)
    ax.set(xlabel=LAG_LABEL, ylabel="∂y/∂x")
    ax.yaxis.set_major_formatter("{x:.3g}")
    set_integer_ticks(ax.xaxis)
    add_inset_legend(ax, legend)
