"""Curves with percentile bands, including log10 norms against lag.

Norms are plotted as logarithms on a linear axis, because they can lie outside the range of float64.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from rnnlab.diagnostics.curves import Percentiles, compute_percentiles
from rnnlab.reporting.figures.annotations import draw_placeholder
from rnnlab.reporting.figures.line_styles import BAND_OPACITY, LIGHT_GRAY, LineStyle
from rnnlab.reporting.figures.scales import (
    compute_log10_limits,
    format_log10_tick,
    set_integer_ticks,
    set_log10_ticks,
)
from rnnlab.reporting.subsampling import subsample_indices

LAG_LABEL = "lag (time steps)"
STATE_GRADIENT_LABEL = "norm of ∂loss/∂state"
RELATIVE_NORM_LABEL = "norm relative to lag 1"
ZERO_TICK_LABEL = "exactly 0"

# Fractions of the y range.
Y_MARGIN_FRACTION = 0.04
ZERO_ROW_FRACTION = 0.035


class LagCurve(NamedTuple):
    """Logarithms of a positive quantity by lag.

    Attributes:
        lags: Shape `[L]`.
        log10_values: Shape `[L]`, or `[L, N]` for N examples or seeds. An exact zero is -inf.
    """

    lags: np.ndarray
    log10_values: np.ndarray


class _Band(NamedTuple):
    lags: np.ndarray
    percentiles: Percentiles

    @property
    def zero_lags(self) -> np.ndarray:
        return self.lags[self.percentiles.median == -np.inf]


def replace_infinite_with_nan(values: ArrayLike) -> np.ndarray:
    """Replace infinite values with NaN, at which matplotlib interrupts a line."""
    return np.where(np.isfinite(values), values, np.nan)


def draw_percentile_band(ax: Axes, x: ArrayLike, percentiles: Percentiles, line_style: LineStyle) -> None:
    """Draw the median as a line, and the 10th to 90th percentile as a band."""
    low, median, high = map(replace_infinite_with_nan, percentiles)
    ax.plot(x, median, **line_style)
    ax.fill_between(x, low, high, color=line_style["color"], alpha=BAND_OPACITY, linewidth=0)


def compute_shared_limits(curves: Iterable[LagCurve]) -> tuple[float, float]:
    """Return log10 limits that contain the percentile bands of all `curves`, whose values have shape `[L, N]`."""
    return compute_log10_limits(*(compute_percentiles(curve.log10_values) for curve in curves))


def draw_lag_curves(
    ax: Axes,
    curves: Mapping[str, LagCurve],
    line_styles: Mapping[str, LineStyle],
    y_label: str = "gradient norm",
    log10_limits: tuple[float, float] | None = None,
) -> None:
    """Draw the median and the percentile band of each curve, in the line style with the same label.

    The lags at which a median is exactly 0 are marked in a shaded region below the y range, with one row for each
    curve. `log10_limits` defaults to the range of the data.
    """
    bands = {label: _compute_band(curve) for label, curve in curves.items()}
    if log10_limits is None:
        log10_limits = compute_log10_limits(*(band.percentiles for band in bands.values()))
    low, high = log10_limits
    y_min = low - Y_MARGIN_FRACTION * (high - low)
    y_max = high + Y_MARGIN_FRACTION * (high - low)
    zero_row_height = ZERO_ROW_FRACTION * (high - low)

    zero_row_count = 0
    for (label, band), line_width in zip(bands.items(), _choose_line_widths(len(bands)), strict=True):
        line_style = LineStyle(linewidth=line_width) | line_styles[label]
        _draw_clipped_band(ax, band, line_style, y_min, y_max)
        if len(band.zero_lags) > 0:
            zero_row_count += 1
            heights = np.full(len(band.zero_lags), y_min - zero_row_height * zero_row_count)
            ax.plot(band.zero_lags, heights, "s", markersize=2, color=line_style["color"])

    ax.set(ylim=(y_min, y_max), xlabel=LAG_LABEL, ylabel=y_label)
    if zero_row_count > 0:
        _add_zero_region(ax, zero_row_count, zero_row_height)
    else:
        set_log10_ticks(ax.yaxis)
    is_narrow = ax.bbox.width < 3.5 * ax.figure.dpi
    set_integer_ticks(ax.xaxis, 4 if is_narrow else 8)
    if all(np.isnan(band.percentiles.median).all() for band in bands.values()):
        draw_placeholder(ax, "all values are NaN")


def _compute_band(curve: LagCurve) -> _Band:
    values = np.asarray(curve.log10_values, float)
    if values.ndim == 1:
        values = values[:, None]
    # Subsample the finite lags separately, because there may be very few, as within a truncation window.
    finite_indices = np.flatnonzero(np.isfinite(values).any(axis=1))
    finite_indices = finite_indices[subsample_indices(len(finite_indices))]
    indices = np.union1d(subsample_indices(len(curve.lags)), finite_indices)
    return _Band(np.asarray(curve.lags)[indices], compute_percentiles(values[indices]))


def _choose_line_widths(curve_count: int) -> list[float]:
    """Return decreasing widths, so that a line remains visible under an identical later one."""
    if curve_count == 1:
        return [1.5]
    return list(np.linspace(2.4, 1.1, curve_count))


def _draw_clipped_band(ax: Axes, band: _Band, line_style: LineStyle, y_min: float, y_max: float) -> None:
    median = replace_infinite_with_nan(band.percentiles.median)
    ax.plot(band.lags, np.where(median < y_min, np.nan, median), **line_style)

    # A point without a finite neighbor belongs to no line segment, so it needs a marker.
    is_finite = np.pad(np.isfinite(median), 1)
    is_isolated = is_finite[1:-1] & ~is_finite[:-2] & ~is_finite[2:]
    if is_isolated.any():
        ax.plot(band.lags[is_isolated], median[is_isolated], ".", color=line_style["color"])

    if (band.percentiles.low < band.percentiles.high).any():
        low = np.clip(band.percentiles.low, y_min, y_max)
        high = np.clip(band.percentiles.high, y_min, y_max)
        ax.fill_between(band.lags, low, high, color=line_style["color"], alpha=BAND_OPACITY, linewidth=0)


def _add_zero_region(ax: Axes, row_count: int, row_height: float) -> None:
    """Extend the y axis downward with a shaded region for exact zeros, and set the ticks of the whole axis."""
    y_min, y_max = ax.get_ylim()
    region_bottom = y_min - row_height * (row_count + 1)
    ax.set_ylim(region_bottom, y_max)
    ax.axhspan(region_bottom, y_min, color=LIGHT_GRAY, linewidth=0, zorder=0)
    set_log10_ticks(ax.yaxis)
    ticks = [tick for tick in ax.get_yticks() if y_min + row_height <= tick <= y_max]
    ax.set_yticks([(region_bottom + y_min) / 2, *ticks], [ZERO_TICK_LABEL, *map(format_log10_tick, ticks)])
