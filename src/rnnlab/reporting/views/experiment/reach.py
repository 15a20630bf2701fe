"""A scatter plot of each model's memory horizon against its gradient reach before training."""

from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib.axes import Axes

from rnnlab.reporting.figures.line_styles import REFERENCE_STYLE, LineStyle
from rnnlab.reporting.figures.panels import PanelLayout, create_panels
from rnnlab.reporting.formatting import TableRow, format_model_with_initialization, truncate_middle
from rnnlab.reporting.section import Section
from rnnlab.reporting.subjects.result_sets import ResultSets
from rnnlab.sweeps.horizon import build_horizon_table

ARROW_LENGTH_POINTS = 22
LAYOUT = PanelLayout(figure_width=7.0, panel_height=3.6)
CAPTION = (
    "The longest learned length against the reach, which shows whether the gradient before training predicts the "
    "memory horizon. The reach is measured at max_length for every model. An arrow marks a bound and points "
    "toward the true value."
)


def build_reach_section(result_sets: ResultSets) -> Section | None:
    """Draw one point for each model, or return None unless a horizon search has measured the reach."""
    if not result_sets.is_horizon:
        return None
    rows = build_horizon_table(result_sets.get_single_case()).dropna(subset="reach").to_dict("records")
    if not rows:
        return None

    legend = {}
    for row in rows:
        marker_style = result_sets.line_styles[row["model"]] | {"linestyle": "none", "marker": "o"}
        legend[format_model_with_initialization(row)] = marker_style
    legend["horizon = reach"] = REFERENCE_STYLE
    with create_panels(1, LAYOUT, legend) as (figure, (ax,)):
        _draw_scatter_plot(ax, rows, result_sets.line_styles)
    return Section(
        heading="Memory horizon against gradient reach",
        caption=CAPTION,
        figure=figure,
        data=pd.DataFrame(rows),
    )


def _draw_scatter_plot(ax: Axes, rows: Sequence[TableRow], line_styles: Mapping[str, LineStyle]) -> None:
    labels_by_point: dict[tuple[float, float], list[str]] = {}
    for row in rows:
        # A horizon of 0 has no position on a logarithmic axis, so its upper bound is drawn.
        length = row["horizon"] if row["horizon"] > 0 else row["not_learned"]
        point = (row["reach"], length)
        color = line_styles[row["model"]]["color"]
        ax.plot(*point, "o", color=color, markersize=7)
        for offset in _list_arrow_offsets(row):
            arrow_properties = {"arrowstyle": "<-", "color": color}
            ax.annotate("", point, offset, textcoords="offset points", arrowprops=arrow_properties)
        labels_by_point.setdefault(point, []).append(truncate_middle(row["model"], 24))
    for point, labels in labels_by_point.items():
        ax.annotate("\n".join(labels), point, (-7, 5), textcoords="offset points", size=8, ha="right")

    limits = (min(map(min, labels_by_point)) / 2, max(map(max, labels_by_point)) * 2)
    ax.plot(limits, limits, **REFERENCE_STYLE)
    ax.set(xscale="log", yscale="log", xlim=limits, ylim=limits)
    ax.set_xlabel("reach: lag of a 1,000-fold decrease of the untrained gradient norm (time steps)")
    ax.set_ylabel("horizon: longest learned length (time steps)")


def _list_arrow_offsets(row: TableRow) -> list[tuple[int, int]]:
    """Return the offset of an arrow for each coordinate of `row` that is only a bound."""
    offsets = []
    if row["reach_is_bound"]:
        offsets.append((ARROW_LENGTH_POINTS, 0))
    if row["horizon"] == 0:
        offsets.append((0, -ARROW_LENGTH_POINTS))
    elif pd.isna(row["not_learned"]):
        offsets.append((0, ARROW_LENGTH_POINTS))
    return offsets
