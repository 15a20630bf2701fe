"""The memory time scale of each unit, as implied by its forget gate."""

import numpy as np
from matplotlib.axes import Axes

from rnnlab.diagnostics import Gates
from rnnlab.diagnostics.gate_statistics import LayerGates
from rnnlab.diagnostics.results import Columns
from rnnlab.reporting.section import Section
from rnnlab.reporting.subjects.labeled_results import LabeledResults
from rnnlab.reporting.views.diagnostics.common import draw_ranked_values

CAPTION = (
    "A unit whose forget gate has the mean activation f retains the fraction f of its state at each time step, so "
    "its time scale is -1 / ln f time steps. To learn a dependency, some units need a time scale as long as its lag."
)


def build_time_scales_section(models: LabeledResults[Gates]) -> Section:
    """Draw the sorted time scales of all layers in one panel."""
    layers = models.expand_layers(lambda gates: gates.layers)
    gated_layers = layers.filter_results(lambda layer: layer.time_scales is not None)
    time_scales = gated_layers.map_results(lambda layer: np.asarray(layer.time_scales))
    sorted_scales = time_scales.map_results(_sort_positive_values)
    plotted_scales = sorted_scales.filter_results(lambda values: bool(np.isfinite(values).any()))

    ungated_models = models.filter_results(lambda gates: not gates.layers)
    summary_lines = ungated_models.build_summary_lines(lambda _: "the model has no forget gate")
    summary_lines += layers.build_summary_lines(LayerGates.describe_time_scales)
    return Section(
        heading="Time scales of the forget gates",
        caption=CAPTION,
        summary_lines=summary_lines,
        figure=draw_ranked_values(plotted_scales, _configure_axes),
        data=time_scales.build_data(_build_columns),
    )


def _sort_positive_values(time_scales: np.ndarray) -> np.ndarray:
    """Sort the time scales, with NaN in place of those that a logarithmic axis cannot show."""
    return np.sort(np.where(time_scales > 0, time_scales, np.nan))


def _configure_axes(ax: Axes) -> None:
    ax.set(yscale="log", xlabel="unit, sorted by time scale", ylabel="time scale (time steps)")


def _build_columns(time_scales: np.ndarray) -> Columns:
    return {"unit": np.arange(len(time_scales)), "time_scale": time_scales}
