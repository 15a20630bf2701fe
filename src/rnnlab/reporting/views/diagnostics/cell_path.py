"""The gradient along the direct path of a gated cell, against the total gradient."""

from matplotlib.axes import Axes

from rnnlab.diagnostics import Gates
from rnnlab.diagnostics.curves import compute_percentiles
from rnnlab.diagnostics.gate_statistics import LayerGates
from rnnlab.diagnostics.results import Columns
from rnnlab.reporting.figures.curves import LagCurve, draw_lag_curves
from rnnlab.reporting.figures.line_styles import DARK_GRAY, LineStyle
from rnnlab.reporting.formatting import truncate_middle
from rnnlab.reporting.section import Section
from rnnlab.reporting.subjects.labeled_results import LabeledResults
from rnnlab.reporting.views.diagnostics.common import (
    describe_omitted_panels,
    draw_result_grid,
    make_one_based_indices,
)

DIRECT_PATH_STYLE = LineStyle(color=DARK_GRAY, linestyle=":")
CAPTION = (
    "The direct path is the term of the recurrence that multiplies the state by the forget gate and by no weight "
    "matrix, as f ⊙ c does in an LSTM; a GRU has a similar term. The dotted line is the norm of the gradient that "
    "propagates along this path only. Where it coincides with the solid line, the path accounts for the whole gradient."
)


def build_cell_path_section(models: LabeledResults[Gates]) -> Section:
    """Draw one panel for each layer that has a direct path."""
    layers = models.expand_layers(lambda gates: gates.layers)
    plotted_layers = layers.filter_results(lambda layer: bool(layer.direct_path_leaf_names))
    ungated_models = models.filter_results(lambda gates: not gates.layers)
    summary_lines = ungated_models.build_summary_lines(lambda _: "the model has no direct path")
    summary_lines += layers.build_summary_lines(LayerGates.describe_cell_path)
    return Section(
        heading="Gradient along the direct path",
        caption=CAPTION,
        summary_lines=summary_lines,
        figure=draw_result_grid(plotted_layers, _draw_paths, legend={"direct path only": DIRECT_PATH_STYLE}),
        data=plotted_layers.build_data(_build_columns),
        notes=describe_omitted_panels(plotted_layers),
    )


def _draw_paths(ax: Axes, layer: LayerGates, model_style: LineStyle) -> None:
    assert layer.log10_norm is not None and layer.log10_cell_path is not None
    lags = make_one_based_indices(len(layer.log10_norm))
    curves = {
        "total": LagCurve(lags, layer.log10_norm),
        "direct": LagCurve(lags, compute_percentiles(layer.log10_cell_path).median),
    }
    line_styles = {"total": LineStyle(color=model_style["color"]), "direct": DIRECT_PATH_STYLE}
    component_names = truncate_middle(", ".join(layer.direct_path_leaf_names), 14)
    draw_lag_curves(ax, curves, line_styles, f"gradient norm of {component_names}")


def _build_columns(layer: LayerGates) -> Columns:
    assert layer.log10_norm is not None and layer.log10_cell_path is not None
    return {
        "lag": make_one_based_indices(len(layer.log10_norm)),
        "log10_median": compute_percentiles(layer.log10_norm).median,
        "log10_cell_path": compute_percentiles(layer.log10_cell_path).median,
    }
