"""The layout of a figure as a grid of panels above a shared legend. All lengths are in inches.

Margins are fixed, because matplotlib's automatic layout draws every figure twice.
"""

import contextlib
import math
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from rnnlab.reporting.figures.figure import ReportFigure, apply_figure_settings
from rnnlab.reporting.figures.line_styles import Legend
from rnnlab.reporting.figures.scales import TICK_STEPS, set_plain_log_ticks
from rnnlab.reporting.formatting import truncate_middle

FULL_WIDTH = 9.6
SINGLE_PANEL_WIDTH = 6.4
TOP_MARGIN = 0.45
BOTTOM_MARGIN = 0.55
X_LABEL_OFFSET = 0.27  # From the bottom edge of the axes.
Y_LABEL_INSET = 0.21  # From the left edge of the grid cell.
MEAN_CHARACTER_WIDTH = 0.072
LEGEND_HANDLE_WIDTH = 0.7
LEGEND_ROW_HEIGHT = 0.19
LEGEND_PADDING = 0.12


@dataclass(frozen=True, kw_only=True)
class PanelLayout:
    """The geometry of a grid of panels.

    Attributes:
        max_columns: The number of columns, unless there are fewer panels.
        figure_width: The width of the whole figure.
        panel_height: The height of the axes of each panel, without margins.
        left_margin: The space to the left of each panel, for its tick labels and y label.
        right_margin: The space to the right of each panel.
    """

    max_columns: int = 3
    figure_width: float = FULL_WIDTH
    panel_height: float = 2.4
    left_margin: float = 0.85
    right_margin: float = 0.25


DEFAULT_LAYOUT = PanelLayout()


class TitledPanel(Protocol):
    """The data of one panel."""

    @property
    def title(self) -> str:
        """The title of the panel."""


PanelT = TypeVar("PanelT", bound=TitledPanel)


def choose_column_count(panel_count: int) -> int:
    """Return three columns, or two for exactly four panels, so that both rows are full."""
    return 2 if panel_count == 4 else 3


def choose_figure_width(panel_count: int) -> float:
    """Return a width that does not stretch a single panel."""
    return SINGLE_PANEL_WIDTH if panel_count == 1 else FULL_WIDTH


def draw_panels(
    panels: Sequence[PanelT],
    draw_panel: Callable[[Axes, PanelT], None],
    layout: PanelLayout = DEFAULT_LAYOUT,
    legend: Legend | None = None,
) -> ReportFigure:
    """Create a figure with one titled axes for each of `panels`, and call `draw_panel` on each."""
    with create_panels(len(panels), layout, legend) as (figure, axes):
        for ax, panel in zip(axes, panels, strict=True):
            ax.set_title(panel.title)
            draw_panel(ax, panel)
    return figure


@contextlib.contextmanager
def create_panels(
    panel_count: int, layout: PanelLayout = DEFAULT_LAYOUT, legend: Legend | None = None
) -> Iterator[tuple[ReportFigure, list[Axes]]]:
    """Yield a new figure and its axes in row-major order, to be drawn on inside the context.

    On exit, the titles are wrapped to the width of a panel and logarithmic axes get plain tick labels.
    """
    column_count = min(layout.max_columns, panel_count)
    row_count = math.ceil(panel_count / column_count)
    cell_width = layout.figure_width / column_count
    cell_height = TOP_MARGIN + layout.panel_height + BOTTOM_MARGIN

    max_label_length = int(layout.figure_width / MEAN_CHARACTER_WIDTH) - 12
    legend_labels = [truncate_middle(label, max_label_length) for label in legend or ()]
    legend_column_count = _count_legend_columns(legend_labels, layout.figure_width)
    figure_height = row_count * cell_height + _compute_legend_height(len(legend_labels), legend_column_count)

    with apply_figure_settings():
        figure = ReportFigure(figsize=(layout.figure_width, figure_height))
        FigureCanvasAgg(figure)
        axes = []
        for index in range(panel_count):
            row, column = divmod(index, column_count)
            cell_bottom = figure_height - (row + 1) * cell_height
            axes.append(_add_axes(figure, layout, column * cell_width, cell_bottom, cell_width))
        if legend:
            figure.legend(
                make_legend_handles(legend),
                legend_labels,
                loc="lower center",
                ncols=legend_column_count,
                borderaxespad=0.3,
            )
        yield figure, axes
        for ax in axes:
            _wrap_title(ax, cell_width)
            for axis in (ax.xaxis, ax.yaxis):
                if axis.get_scale() == "log":
                    set_plain_log_ticks(axis)


def make_legend_handles(legend: Legend) -> list[Line2D]:
    """Make an empty line in each style of `legend`."""
    return [Line2D([], [], **line_style) for line_style in legend.values()]


def _count_legend_columns(labels: Sequence[str], figure_width: float) -> int:
    max_label_length = max(map(len, labels), default=0)
    entry_width = LEGEND_HANDLE_WIDTH + MEAN_CHARACTER_WIDTH * max_label_length
    return max(1, int(figure_width / entry_width))


def _compute_legend_height(entry_count: int, column_count: int) -> float:
    if entry_count == 0:
        return 0.0
    return LEGEND_ROW_HEIGHT * math.ceil(entry_count / column_count) + LEGEND_PADDING


def _add_axes(
    figure: ReportFigure, layout: PanelLayout, cell_left: float, cell_bottom: float, cell_width: float
) -> Axes:
    figure_height = figure.get_figheight()
    axes_width = cell_width - layout.left_margin - layout.right_margin
    bounds = (
        (cell_left + layout.left_margin) / layout.figure_width,
        (cell_bottom + BOTTOM_MARGIN) / figure_height,
        axes_width / layout.figure_width,
        layout.panel_height / figure_height,
    )
    ax = figure.add_axes(bounds)
    ax.xaxis.set_major_locator(MaxNLocator(4 if cell_width < 4 else 7, steps=TICK_STEPS))
    ax.yaxis.set_major_locator(MaxNLocator(5, steps=TICK_STEPS))
    ax.xaxis.set_label_coords(0.5, -X_LABEL_OFFSET / layout.panel_height)
    ax.yaxis.set_label_coords(-(layout.left_margin - Y_LABEL_INSET) / axes_width, 0.5)
    return ax


def _wrap_title(ax: Axes, cell_width: float) -> None:
    """Wrap the title to about two lines."""
    line_length = int(cell_width / MEAN_CHARACTER_WIDTH) - 8
    title = truncate_middle(ax.get_title(), 2 * line_length - 8)
    ax.title.set_text("\n".join(textwrap.wrap(title, line_length)))
