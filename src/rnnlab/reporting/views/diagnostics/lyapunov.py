"""The Lyapunov spectrum of each layer."""

import numpy as np
from matplotlib.axes import Axes

from rnnlab.diagnostics import Jacobians
from rnnlab.diagnostics.results import Columns
from rnnlab.reporting.figures.line_styles import REFERENCE_STYLE
from rnnlab.reporting.section import Section
from rnnlab.reporting.subjects.labeled_results import LabeledResults
from rnnlab.reporting.views.diagnostics.common import draw_ranked_values, make_one_based_indices

CAPTION = (
    "A Lyapunov exponent is the long-term exponential rate at which one direction of the state space expands "
    "(positive) or contracts (negative). Over k time steps the gradient norm scales by about exp(k λ), where λ is "
    "the largest exponent. Each exponent near 0 is one more direction in which the gradient propagates over long lags."
)
INFINITE_EXPONENT_NOTE = "Directions that a time step maps to zero have an exponent of -∞ and are not drawn."


def build_lyapunov_section(models: LabeledResults[Jacobians]) -> Section:
    """Draw the median exponents of all layers in one panel."""
    spectra = models.expand_layers(lambda jacobians: jacobians.layers)
    stateless_models = models.filter_results(lambda jacobians: not jacobians.layers)
    median_exponents = spectra.map_results(lambda spectrum: spectrum.median_exponents)
    has_infinite_exponent = any(
        np.isneginf(spectrum.exponents).any() for spectrum in spectra.results.values()
    )
    return Section(
        heading="Lyapunov spectrum",
        caption=CAPTION,
        summary_lines=stateless_models.build_summary_lines() + spectra.build_summary_lines(),
        figure=draw_ranked_values(median_exponents, _configure_axes),
        table=spectra.build_table(lambda spectrum: [spectrum.summarize()]),
        data=median_exponents.build_data(_build_columns),
        notes=[INFINITE_EXPONENT_NOTE] if has_infinite_exponent else [],
    )


def _configure_axes(ax: Axes) -> None:
    ax.axhline(0, **REFERENCE_STYLE)
    ax.set(xlabel="rank of the exponent", ylabel="exponent (nats per time step)")


def _build_columns(exponents: np.ndarray) -> Columns:
    return {"rank": make_one_based_indices(len(exponents)), "exponent": exponents}
