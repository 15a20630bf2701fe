"""The figure layouts that several diagnostic views share."""

from collections.abc import Callable, Mapping
from typing import TypeVar

import numpy as np
from matplotlib.axes import Axes

from rnnlab.reporting.figures.figure import ReportFigure
from rnnlab.reporting.figures.line_styles import Legend, LineStyle
from rnnlab.reporting.figures.panels import (
    SINGLE_PANEL_WIDTH,
    PanelLayout,
    choose_column_count,
    choose_figure_width,
    create_panels,
)
from rnnlab.reporting.figures.scales import set_integer_ticks
from rnnlab.reporting.subjects.labeled_results import LabeledResults

ResultT = TypeVar("ResultT")

MAX_PANEL_COUNT = 12


def choose_grid_layout(panel_count: int) -> PanelLayout:
    """Return the layout of a diagnostic view with `panel_count` panels."""
    return PanelLayout(
        max_columns=choose_column_count(panel_count),
        figure_width=choose_figure_width(panel_count),
        panel_height=2.1,
    )


def select_panel_results(labeled_results: LabeledResults[ResultT]) -> Mapping[str, ResultT]:
    """Return the first `MAX_PANEL_COUNT` results, by label."""
    return dict(list(labeled_results.results.items())[:MAX_PANEL_COUNT])


def describe_omitted_panels(labeled_results: LabeledResults[ResultT]) -> list[str]:
    """Return a note if `select_panel_results` omits a result, and otherwise an empty list."""
    result_count = len(labeled_results.results)
    if result_count <= MAX_PANEL_COUNT:
        return []
    return [f"The first {MAX_PANEL_COUNT} of {result_count} panels are shown."]


def draw_result_grid(
    labeled_results: LabeledResults[ResultT],
    draw_result: Callable[[Axes, ResultT, LineStyle], None],
    legend: Legend | None = None,
    choose_layout: Callable[[int], PanelLayout] = choose_grid_layout,
) -> ReportFigure | None:
    """Draw each result in a separate panel, titled with its label. Return None if there are no results."""
    results = select_panel_results(labeled_results)
    if not results:
        return None
    with create_panels(len(results), choose_layout(len(results)), legend) as (figure, axes):
        for ax, (label, result) in zip(axes, results.items(), strict=True):
            ax.set_title(label)
            draw_result(ax, result, labeled_results.line_styles[label])
    return figure


def draw_ranked_values(
    labeled_values: LabeledResults[np.ndarray], configure_axes: Callable[[Axes], None]
) -> ReportFigure | None:
    """Draw each sorted array against its rank, in one shared panel. Return None if there are no arrays."""
    if not labeled_values.results:
        return None
    layout = PanelLayout(figure_width=SINGLE_PANEL_WIDTH)
    with create_panels(1, layout, labeled_values.legend) as (figure, (ax,)):
        for label, values in labeled_values.results.items():
            line_style = labeled_values.line_styles[label] | {"marker": ".", "markersize": 4}
            ax.plot(make_one_based_indices(len(values)), values, **line_style)
        configure_axes(ax)
        set_integer_ticks(ax.xaxis, 8)
    return figure


def make_one_based_indices(count: int) -> np.ndarray:
    """Return the lags or ranks from 1 to `count`."""
    return np.arange(1, count + 1)
