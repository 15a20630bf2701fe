"""Heat maps of ratios of gradient norms, on a logarithmic color scale."""

import numpy as np
from matplotlib.axes import Axes

from rnnlab.diagnostics.curves import VERDICT_DECADES
from rnnlab.reporting.figures.annotations import add_color_bar
from rnnlab.reporting.figures.scales import format_log10_tick, set_integer_ticks

# The smallest ratio that the figures resolve is 1e-6, so that the threshold of the verdict is at mid-scale.
MIN_LOG10_RATIO = -2 * VERDICT_DECADES


def draw_ratio_heat_map(
    ax: Axes, x: np.ndarray, y: np.ndarray, log10_ratios: np.ndarray, max_log10_ratio: float
) -> None:
    """Draw `log10_ratios`, of shape `[len(y), len(x)]`, with a color bar. Exact zeros are gray."""
    x_edges = _compute_cell_edges(x)
    y_edges = _compute_cell_edges(y)
    clipped_ratios = log10_ratios.clip(MIN_LOG10_RATIO, max_log10_ratio)
    finite_cells = np.ma.masked_array(clipped_ratios, ~np.isfinite(log10_ratios))
    ax.grid(False)
    mesh = ax.pcolormesh(
        x_edges, y_edges, finite_cells, vmin=MIN_LOG10_RATIO, vmax=max_log10_ratio, rasterized=True
    )
    is_zero = log10_ratios == -np.inf
    if is_zero.any():
        zero_cells = np.ma.masked_array(np.ones(is_zero.shape), ~is_zero)
        ax.pcolormesh(x_edges, y_edges, zero_cells, cmap="gray", vmin=0, vmax=1.4, rasterized=True)

    ax.set(xlim=(x_edges[0], x_edges[-1]), ylim=(y_edges[0], y_edges[-1]))
    set_integer_ticks(ax.xaxis)
    set_integer_ticks(ax.yaxis)
    ticks: list[float] = [MIN_LOG10_RATIO, -VERDICT_DECADES, 0]
    add_color_bar(ax, mesh, {tick: format_log10_tick(tick) for tick in ticks}, "ratio", shrink_axes=True)


def _compute_cell_edges(centers: np.ndarray) -> np.ndarray:
    midpoints = (centers[1:] + centers[:-1]) / 2
    return np.concatenate([centers[:1] - 0.5, midpoints, centers[-1:] + 0.5])
