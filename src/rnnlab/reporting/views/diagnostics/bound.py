"""The measured gradient norm against the upper bound of Pascanu, Mikolov and Bengio (2013)."""

import numpy as np
from matplotlib.axes import Axes

from rnnlab.diagnostics import Jacobians
from rnnlab.diagnostics.curves import classify_curve, compute_percentiles, subtract_first_finite
from rnnlab.diagnostics.jacobian_spectra import Spectrum
from rnnlab.diagnostics.results import Columns
from rnnlab.reporting.figures.curves import RELATIVE_NORM_LABEL, LagCurve, draw_lag_curves
from rnnlab.reporting.figures.line_styles import REFERENCE_STYLE, LineStyle
from rnnlab.reporting.section import Section
from rnnlab.reporting.subjects.labeled_results import LabeledResults
from rnnlab.reporting.views.diagnostics.common import (
    describe_omitted_panels,
    draw_result_grid,
    make_one_based_indices,
)

LOG10_GAIN_TOLERANCE = 1e-6  # A gain within rounding error of 1 does not prove a contraction.
CAPTION = (
    "One time step multiplies the gradient norm by at most the largest singular value ‖J‖₂ of its Jacobian. If γ "
    "bounds ‖J‖₂ at every time step, the norm at lag k relative to lag 1 is at most γ^(k-1), the dashed line "
    "(Pascanu, Mikolov and Bengio 2013). γ < 1 is sufficient for the gradient to vanish, and γ > 1 is necessary "
    "but not sufficient for it to explode."
)


def build_bound_section(models: LabeledResults[Jacobians]) -> Section:
    """Draw one panel for each layer to which the bound applies."""
    spectra = models.expand_layers(lambda jacobians: jacobians.layers)
    bounded_spectra = spectra.filter_results(lambda spectrum: spectrum.log10_bound is not None)
    return Section(
        heading="Pascanu's bound",
        caption=CAPTION,
        summary_lines=spectra.build_summary_lines(_describe_bound),
        figure=draw_result_grid(bounded_spectra, _draw_bound, legend={"bound": REFERENCE_STYLE}),
        data=bounded_spectra.build_data(_build_columns),
        notes=describe_omitted_panels(bounded_spectra),
    )


def _draw_bound(ax: Axes, spectrum: Spectrum, model_style: LineStyle) -> None:
    assert spectrum.log10_bound is not None
    log10_bound = compute_percentiles(subtract_first_finite(spectrum.log10_bound)).median
    lag_count = max(int((~np.isnan(log10_bound)).sum()), 1)
    lags = make_one_based_indices(lag_count)
    curves = {
        "measured": LagCurve(lags, subtract_first_finite(spectrum.log10_flow)[:lag_count]),
        "bound": LagCurve(lags, log10_bound[:lag_count]),
    }
    draw_lag_curves(ax, curves, {"measured": model_style, "bound": REFERENCE_STYLE}, RELATIVE_NORM_LABEL)


def _describe_bound(spectrum: Spectrum) -> str:
    if np.isnan(spectrum.log10_gain):
        return "no bound was computed, because the Jacobians are too large or not finite"
    if spectrum.log10_bound is None:
        return (
            "the bound does not apply, because the gradient enters this layer at more than its last time step"
        )

    if spectrum.max_activation_derivative is None:
        definition = "the largest observed ‖J‖₂"
    else:
        definition = f"max|φ′| ‖W‖₂ with max|φ′| = {spectrum.max_activation_derivative:.3g}"
    if spectrum.log10_gain < -LOG10_GAIN_TOLERANCE:
        consequence = "so the gradient norm decreases at every time step"
    else:
        consequence = "which does not imply that the gradient norm decreases"
    description = f"γ = {10**spectrum.log10_gain:.4g} ({definition}), {consequence}"

    log10_medians = compute_percentiles(spectrum.log10_flow).median
    log10_rate = classify_curve(np.arange(len(log10_medians)), log10_medians).rate
    if np.isfinite(log10_rate):
        description += f"; the measured factor per time step is {10**log10_rate:.4g}"
    return description


def _build_columns(spectrum: Spectrum) -> Columns:
    assert spectrum.log10_bound is not None
    return {
        "lag": make_one_based_indices(len(spectrum.log10_bound)),
        "log10_median": compute_percentiles(spectrum.log10_flow).median,
        "log10_bound": compute_percentiles(spectrum.log10_bound).median,
    }
