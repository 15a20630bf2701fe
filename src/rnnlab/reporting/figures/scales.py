"""Axis scales and tick labels."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FixedLocator, FuncFormatter, LogLocator, MaxNLocator, NullLocator
from numpy.typing import ArrayLike

from rnnlab.diagnostics.number_formatting import format_power_of_ten

TICK_STEPS = (1, 2, 2.5, 5, 10)
LOG_SCALE_MIN_RATIO = 8


def needs_log_scale(values: ArrayLike, min_ratio: float = LOG_SCALE_MIN_RATIO) -> bool:
    """Return whether the finite values are positive and their maximum is at least `min_ratio` times their minimum."""
    array = np.asarray(values, float)
    finite_values = array[np.isfinite(array)]
    if len(finite_values) == 0:
        return False
    return bool(finite_values.min() > 0 and finite_values.max() >= min_ratio * finite_values.min())


def autoscale_y_axes(*axes: Axes, min_ratio: float = LOG_SCALE_MIN_RATIO) -> None:
    """Give `axes` one shared y scale, which is logarithmic if the lines already drawn on them need it."""
    y_values = [np.zeros(0)]
    for ax in axes:
        y_values += [np.asarray(line.get_ydata(), float) for line in ax.lines]
    first_ax, *other_axes = axes
    for ax in other_axes:
        ax.sharey(first_ax)
    if needs_log_scale(np.concatenate(y_values), min_ratio):
        first_ax.set_yscale("log")
    first_ax.autoscale(axis="y")


def set_integer_ticks(axis: Axis, max_intervals: int = 4) -> None:
    """Put ticks at integers only, and label them with thousands separators."""
    axis.set_major_locator(MaxNLocator(max_intervals, integer=True, min_n_ticks=1, steps=TICK_STEPS))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))


def set_plain_log_ticks(axis: Axis) -> None:
    """Label a logarithmic axis without mathtext, which is slow and is disabled in `RC_PARAMS`."""
    low, high = sorted(axis.get_view_interval())
    if high < 5 * low:
        axis.set_major_locator(MaxNLocator(4))
    elif high < 100 * low:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5), numticks=6))
    else:
        axis.set_major_locator(LogLocator(subs=(1,), numticks=6))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))


def set_log10_ticks(axis: Axis) -> None:
    """Label a linear axis whose coordinates are base-10 logarithms with the corresponding powers of ten."""
    low, high = axis.get_view_interval()
    if high - low < 2.2:  # Integer exponents alone would give too few ticks.
        exponents = np.arange(np.floor(low), high)[:, None]
        axis.set_major_locator(FixedLocator((exponents + np.log10([1, 2, 5])).ravel()))
    else:
        axis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 3, 5, 10]))
    axis.set_major_formatter(FuncFormatter(lambda log10_value, _: format_log10_tick(log10_value)))


def format_log10_tick(log10_value: float) -> str:
    """Format `10 ** log10_value` as a tick label, even outside the range of float64."""
    return format_power_of_ten(log10_value).replace("1.0e", "1e")


def compute_log10_limits(*log10_arrays: ArrayLike) -> tuple[float, float]:
    """Return the range of the finite values, extended symmetrically to at least one decade."""
    values = np.concatenate([np.zeros(0), *map(np.ravel, log10_arrays)])
    finite_values = values[np.isfinite(values)]
    if len(finite_values) == 0:
        finite_values = np.zeros(1)
    low = finite_values.min()
    high = finite_values.max()
    extension = max(0.0, 1 - (high - low)) / 2
    return float(low - extension), float(high + extension)
