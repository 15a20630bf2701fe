"""Markers, messages, legends and color bars that are added to a panel."""

import math
from collections.abc import Collection, Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable

from rnnlab.reporting.figures.line_styles import GRAY, PALETTE, Legend, LineStyle
from rnnlab.reporting.figures.panels import make_legend_handles
from rnnlab.reporting.formatting import truncate_middle
from rnnlab.reporting.subsampling import subsample_indices

CUE_STYLE = LineStyle(marker="v", color=PALETTE[0], markersize=5, linestyle="none")
MAX_CUE_COUNT = 60

# Lengths are in inches.
INSET_LEGEND_HANDLE_WIDTH = 0.33
INSET_LEGEND_CHARACTER_WIDTH = 0.056
INSET_LEGEND_ROW_HEIGHT = 0.125
INSET_LEGEND_PADDING = 0.06
COLOR_BAR_RESERVED_WIDTH = 0.45
COLOR_BAR_GAP = 0.07
COLOR_BAR_WIDTH = 0.09


def mark_divergence(ax: Axes, x_positions: Collection[float], color: str) -> None:
    """Draw a cross at the top of `ax` at each of `x_positions`."""
    if len(x_positions) == 0:
        return
    ax.update_datalim([(x, 1) for x in x_positions], updatey=False)
    heights = [0.97] * len(x_positions)
    ax.scatter(
        list(x_positions), heights, marker="x", c=color, transform=ax.get_xaxis_transform(), clip_on=False
    )


def mark_cues(ax: Axes, x_positions: np.ndarray, height_fraction: float) -> None:
    """Draw a triangle at each of `x_positions`, at a fraction of the height of `ax`."""
    x_positions = x_positions[subsample_indices(len(x_positions), MAX_CUE_COUNT)]
    heights = np.full(len(x_positions), height_fraction)
    ax.plot(x_positions, heights, transform=ax.get_xaxis_transform(), clip_on=False, **CUE_STYLE)


def draw_placeholder(ax: Axes, message: str) -> None:
    """Write `message` at the center of a panel that has no data."""
    ax.text(0.5, 0.5, message, ha="center", color=GRAY, transform=ax.transAxes)


def add_inset_legend(ax: Axes, legend: Legend) -> None:
    """Add a legend at the top of `ax`, and extend its linear y range so that the legend covers no data."""
    labels = [truncate_middle(label, 24) for label in legend]
    axes_width = ax.bbox.width / ax.figure.dpi
    axes_height = ax.bbox.height / ax.figure.dpi
    max_label_length = max(map(len, labels), default=0)
    entry_width = INSET_LEGEND_HANDLE_WIDTH + INSET_LEGEND_CHARACTER_WIDTH * max_label_length
    column_count = max(1, int(axes_width / entry_width))
    legend_height = INSET_LEGEND_PADDING + INSET_LEGEND_ROW_HEIGHT * math.ceil(len(labels) / column_count)
    height_fraction = min(legend_height / axes_height, 0.5)

    low, high = ax.get_ylim()
    ax.set_ylim(low, low + (high - low) / (1 - height_fraction))
    ax.legend(
        make_legend_handles(legend),
        labels,
        loc="upper center",
        ncols=column_count,
        fontsize=7.5,
        borderaxespad=0,
        handlelength=1.3,
        handletextpad=0.4,
        labelspacing=0.2,
        columnspacing=0.9,
    )


def add_color_bar(
    ax: Axes, image: ScalarMappable, tick_labels: Mapping[float, str], label: str, *, shrink_axes: bool
) -> None:
    """Add a color bar to the right of `ax`: inside its bounds if `shrink_axes`, and otherwise in its margin."""
    box = ax.get_position()
    fraction_per_inch = ax.figure.dpi / ax.figure.bbox.width
    right_edge = box.x1
    if shrink_axes:
        right_edge -= COLOR_BAR_RESERVED_WIDTH * fraction_per_inch
    ax.set_position((box.x0, box.y0, right_edge - box.x0, box.height))

    bar_left = right_edge + COLOR_BAR_GAP * fraction_per_inch
    bar_ax = ax.figure.add_axes((bar_left, box.y0, COLOR_BAR_WIDTH * fraction_per_inch, box.height))
    color_bar = ax.figure.colorbar(image, cax=bar_ax)
    color_bar.set_ticks(list(tick_labels), labels=list(tick_labels.values()))
    # The empty first line moves the label below the tick labels of the x axis.
    bar_ax.text(0, -0.03, f"\n{label}", transform=bar_ax.transAxes, va="top", size=7.5, color=GRAY)
