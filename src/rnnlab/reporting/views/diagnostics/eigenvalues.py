"""The eigenvalues of the recurrent weight matrices and of the step Jacobian, in the complex plane."""

import numpy as np
from matplotlib.axes import Axes

from rnnlab.diagnostics import Jacobians
from rnnlab.diagnostics.jacobian_spectra import STEP_JACOBIAN, Spectrum
from rnnlab.diagnostics.results import Columns, concatenate_columns
from rnnlab.reporting.figures.annotations import add_inset_legend
from rnnlab.reporting.figures.line_styles import DARK_GRAY, REFERENCE_STYLE, UNRESERVED_COLORS, LineStyle
from rnnlab.reporting.section import Section
from rnnlab.reporting.subjects.labeled_results import LabeledResults
from rnnlab.reporting.views.diagnostics.common import describe_omitted_panels, draw_result_grid

MATRIX_MARKERS = ("o", "s", "^", "v", "D")  # Weight matrices beyond these are not drawn.
JACOBIAN_STYLE = LineStyle(marker="+", color=DARK_GRAY, markersize=4, markeredgewidth=0.7, linestyle="none")
CAPTION = (
    "The eigenvalues of each recurrent weight matrix, and of the state-to-state Jacobian of the last time step. "
    "Repeated multiplication by a matrix contracts the directions whose eigenvalues lie inside the unit circle "
    "(dashed) and expands those outside it. Gates can keep the Jacobian's eigenvalues near 1 regardless of the weights."
)


def build_eigenvalues_section(models: LabeledResults[Jacobians]) -> Section:
    """Draw one panel for each layer whose eigenvalues were computed."""
    spectra = models.expand_layers(lambda jacobians: jacobians.layers)
    plotted_spectra = spectra.filter_results(lambda spectrum: bool(spectrum.eigenvalues))
    return Section(
        heading="Eigenvalues and the unit circle",
        caption=CAPTION,
        summary_lines=spectra.build_summary_lines(_describe_spectral_radii),
        figure=draw_result_grid(plotted_spectra, _draw_eigenvalues),
        data=plotted_spectra.build_data(_build_columns),
        notes=describe_omitted_panels(plotted_spectra),
    )


def _assign_marker_styles(spectrum: Spectrum) -> dict[str, LineStyle]:
    matrix_names = [name for name in spectrum.eigenvalues if name != STEP_JACOBIAN]
    marker_styles = {}
    for name, marker, color in zip(matrix_names, MATRIX_MARKERS, UNRESERVED_COLORS, strict=False):
        marker_styles[name] = LineStyle(marker=marker, color=color, markersize=3, linestyle="none")
    if STEP_JACOBIAN in spectrum.eigenvalues:
        marker_styles[STEP_JACOBIAN] = JACOBIAN_STYLE
    return marker_styles


def _draw_eigenvalues(ax: Axes, spectrum: Spectrum, _model_style: LineStyle) -> None:
    unit_circle = np.exp(1j * np.linspace(0, 2 * np.pi, 200))
    ax.plot(unit_circle.real, unit_circle.imag, **REFERENCE_STYLE)
    marker_styles = _assign_marker_styles(spectrum)
    max_modulus = 1.0
    for name, marker_style in marker_styles.items():
        eigenvalues = spectrum.eigenvalues[name]
        ax.plot(eigenvalues.real, eigenvalues.imag, **marker_style)
        max_modulus = max(max_modulus, np.abs(eigenvalues).max())
    ax.set(ylim=(-1.1 * max_modulus, 1.1 * max_modulus), xlabel="real part", ylabel="imaginary part")
    add_inset_legend(ax, marker_styles)

    # The legend has extended the y range. Give both axes the same scale, so that the circle is not distorted.
    x_limit = np.ptp(ax.get_ylim()) / 2 * ax.bbox.width / ax.bbox.height
    ax.set_xlim(-x_limit, x_limit)


def _describe_spectral_radii(spectrum: Spectrum) -> str:
    if not spectrum.eigenvalues:
        return "no eigenvalues were computed, because every matrix is too large or not finite"
    radii = [f"{name} {np.abs(eigenvalues).max():.3g}" for name, eigenvalues in spectrum.eigenvalues.items()]
    description = f"the spectral radius (largest modulus) by matrix is: {', '.join(radii)}"
    if set(spectrum.eigenvalues) == {STEP_JACOBIAN}:
        return f"no square weight matrix multiplies the state; {description}"
    return description


def _build_columns(spectrum: Spectrum) -> Columns:
    blocks: list[Columns] = []
    for name, eigenvalues in spectrum.eigenvalues.items():
        blocks.append({"matrix": name, "real": eigenvalues.real, "imaginary": eigenvalues.imag})
    return concatenate_columns(blocks)
