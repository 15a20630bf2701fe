"""The singular values of the product of Jacobians, against the number of factors."""

import numpy as np
from matplotlib.axes import Axes

from rnnlab.diagnostics import Jacobians
from rnnlab.diagnostics.curves import VERDICT_DECADES, compute_percentiles
from rnnlab.diagnostics.jacobian_spectra import Spectrum
from rnnlab.diagnostics.number_formatting import format_power_of_ten
from rnnlab.diagnostics.results import Columns, concatenate_columns
from rnnlab.reporting.figures.curves import LagCurve, draw_lag_curves
from rnnlab.reporting.figures.line_styles import LineStyle
from rnnlab.reporting.section import Section
from rnnlab.reporting.subjects.labeled_results import LabeledResults
from rnnlab.reporting.subsampling import subsample_indices
from rnnlab.reporting.views.diagnostics.common import (
    describe_omitted_panels,
    draw_result_grid,
    make_one_based_indices,
)

MAX_CURVE_COUNT = 8
CAPTION = (
    "The product of the last k state-to-state Jacobians propagates the gradient back by k time steps. The lines are "
    f"at most {MAX_CURVE_COUNT} of its singular values, from the largest (thick) to the smallest. The wider their "
    "spread, the fewer independent features at long lags the network can learn simultaneously."
)


def build_singular_values_section(models: LabeledResults[Jacobians]) -> Section:
    """Draw one panel for each layer."""
    spectra = models.expand_layers(lambda jacobians: jacobians.layers)
    return Section(
        heading="Singular values of the Jacobian product",
        caption=CAPTION,
        summary_lines=spectra.build_summary_lines(_describe_singular_values),
        figure=draw_result_grid(spectra, _draw_singular_values),
        data=spectra.build_data(_build_columns),
        notes=describe_omitted_panels(spectra),
    )


def _compute_log10_medians(spectrum: Spectrum) -> np.ndarray:
    """Return the median over examples, of shape `[lags, ranks]`."""
    return compute_percentiles(spectrum.log10_singular).median


def _draw_singular_values(ax: Axes, spectrum: Spectrum, model_style: LineStyle) -> None:
    log10_medians = _compute_log10_medians(spectrum)
    curves = {}
    line_styles = {}
    for rank in subsample_indices(log10_medians.shape[1], MAX_CURVE_COUNT):
        curves[str(rank)] = LagCurve(spectrum.lags, log10_medians[:, rank])
        line_styles[str(rank)] = LineStyle(color=model_style["color"], linewidth=2 if rank == 0 else 0.7)
    draw_lag_curves(ax, curves, line_styles, "singular value")
    ax.set_xlabel("k (Jacobians in the product)")


def _describe_singular_values(spectrum: Spectrum) -> str:
    log10_values = _compute_log10_medians(spectrum)[-1]
    log10_largest = log10_values[0]
    if log10_largest == -np.inf:
        return "the product is exactly 0"
    if not np.isfinite(log10_largest):
        return "the product is not finite"
    comparable_count = int((log10_values > log10_largest - VERDICT_DECADES).sum())
    verb = "is" if comparable_count == 1 else "are"
    return (
        f"over {spectrum.lags[-1]:,} time steps the largest singular value is {format_power_of_ten(log10_largest)}, "
        f"and {comparable_count} of {len(log10_values)} {verb} within a factor of 1,000 of it"
    )


def _build_columns(spectrum: Spectrum) -> Columns:
    blocks = []
    for lag, log10_values in zip(spectrum.lags, _compute_log10_medians(spectrum), strict=True):
        ranks = make_one_based_indices(len(log10_values))
        blocks.append({"steps": lag, "rank": ranks, "log10_median": log10_values})
    return concatenate_columns(blocks)
