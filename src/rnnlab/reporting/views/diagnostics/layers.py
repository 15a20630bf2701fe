"""A heat map of the gradient norm over layers and lags."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from rnnlab.diagnostics import Flow
from rnnlab.diagnostics.curves import compute_percentiles
from rnnlab.diagnostics.results import concatenate_columns
from rnnlab.reporting.figures.curves import LAG_LABEL
from rnnlab.reporting.figures.line_styles import LineStyle
from rnnlab.reporting.figures.panels import PanelLayout, choose_figure_width
from rnnlab.reporting.figures.ratio_heat_map import draw_ratio_heat_map
from rnnlab.reporting.formatting import truncate_middle
from rnnlab.reporting.section import Section
from rnnlab.reporting.subjects.labeled_results import LabeledResults
from rnnlab.reporting.subsampling import subsample_indices
from rnnlab.reporting.views.diagnostics.common import (
    describe_omitted_panels,
    draw_result_grid,
    make_one_based_indices,
    select_panel_results,
)

MAX_LAYER_TICKS = 8
CAPTION = (
    "The median norm of ∂loss/∂state in each layer, divided by that of the last layer at lag 1. Gray is exactly 0. "
    "Lags are counted in each layer's own direction. A dark bottom row means that the gradient vanishes over depth "
    "before it reaches the first layer, regardless of its decay rate over time within each layer."
)


class _LayerRatios(NamedTuple):
    layer_names: list[str]
    lags: np.ndarray
    log10_ratios: np.ndarray  # [layers, lags]


def build_layers_section(flows: LabeledResults[Flow]) -> Section | None:
    """Draw one heat map for each network with several layers, or return None if there is none."""
    networks = flows.filter_results(lambda flow: len(flow.layers) > 1).map_results(_compute_layer_ratios)
    if not networks.results:
        return None
    blocks = []
    for label, ratios in select_panel_results(networks).items():
        for layer_name, log10_ratios in zip(ratios.layer_names, ratios.log10_ratios, strict=True):
            blocks.append(
                {"model": label, "layer": layer_name, "lag": ratios.lags, "log10_median": log10_ratios}
            )
    return Section(
        heading="Gradient norm by layer and lag",
        caption=CAPTION,
        figure=draw_result_grid(networks, _draw_layer_ratios, choose_layout=_choose_layout),
        data=concatenate_columns(blocks),
        notes=describe_omitted_panels(networks),
    )


def _compute_layer_ratios(flow: Flow) -> _LayerRatios:
    """Normalize the median norms by the first nonzero one of the last layer."""
    lag_indices = subsample_indices(len(flow.lags))
    medians = np.array([compute_percentiles(norms[lag_indices]).median for norms in flow.layers.values()])
    finite_references = medians[-1][np.isfinite(medians[-1])]
    log10_reference = finite_references[0] if len(finite_references) > 0 else 0
    return _LayerRatios(list(flow.layers), flow.lags[lag_indices], medians - log10_reference)


def _choose_layout(panel_count: int) -> PanelLayout:
    return PanelLayout(
        max_columns=2,
        figure_width=choose_figure_width(panel_count),
        panel_height=1.8,
        left_margin=1.15,
        right_margin=0.4,
    )


def _draw_layer_ratios(ax: Axes, ratios: _LayerRatios, _model_style: LineStyle) -> None:
    y_positions = make_one_based_indices(len(ratios.layer_names))
    draw_ratio_heat_map(ax, ratios.lags, y_positions, ratios.log10_ratios, max_log10_ratio=2)
    ax.set_xlabel(LAG_LABEL)
    tick_indices = subsample_indices(len(y_positions), MAX_LAYER_TICKS)
    tick_labels = [truncate_middle(ratios.layer_names[index], 16) for index in tick_indices]
    ax.set_yticks(y_positions[tick_indices], tick_labels)
