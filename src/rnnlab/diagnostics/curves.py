"""Curves of log10 gradient norm against lag: percentiles over examples, and classification."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rnnlab.diagnostics.number_formatting import format_power_of_ten

VERDICT_DECADES = 3  # a curve that changes 1,000-fold is vanishing or exploding
VERDICT_RATE = 0.04  # the same threshold for the slope of log10 (10% per time step), at any curve length

VerdictKind = Literal["vanishing", "steady", "exploding", "zero", "undefined"]


class Percentiles(NamedTuple):
    """The 10th, 50th and 90th percentiles."""

    low: np.ndarray
    median: np.ndarray
    high: np.ndarray

    def to_columns(self, prefix: str = "log10_") -> dict[str, np.ndarray]:
        """Return the percentiles under their column names in tables and CSV files."""
        return {f"{prefix}median": self.median, f"{prefix}p10": self.low, f"{prefix}p90": self.high}


def compute_percentiles(values: ArrayLike) -> Percentiles:
    """Compute percentiles over the last axis, ignoring NaN. Unlike `np.nanquantile`, this preserves -inf."""
    sorted_values = np.sort(np.asarray(values, float), axis=-1)
    last_rank = np.maximum((~np.isnan(sorted_values)).sum(-1, keepdims=True) - 1, 0)

    def take_rank(rank: np.ndarray) -> np.ndarray:
        return np.take_along_axis(sorted_values, rank, -1)[..., 0]

    decile_rank = np.rint(last_rank / 10).astype(int)
    with np.errstate(invalid="ignore"):
        median = (take_rank(last_rank // 2) + take_rank((last_rank + 1) // 2)) / 2
    return Percentiles(take_rank(decile_rank), median, take_rank(last_rank - decile_rank))


def subtract_first_finite(log10_norms: ArrayLike) -> np.ndarray:
    """Subtract the first finite value along the first axis, which gives norms relative to that lag."""
    values = np.asarray(log10_norms, float)
    first_finite_value = np.take_along_axis(values, np.isfinite(values).argmax(0)[None], 0)
    return values - np.where(np.isfinite(first_finite_value), first_finite_value, 0)


@dataclass(frozen=True)
class Verdict:
    """The classification of a curve of median gradient norm against lag. Its `str` is a sentence.

    Attributes:
        kind: "vanishing", "steady" or "exploding"; "zero" if the gradient is 0 at every lag, and "undefined"
            if it could not be computed.
        rate: The least-squares slope of the nonzero values, in log10 per time step.
        lag_1000: The first lag at which the norm has decreased 1,000-fold, or increased if it is exploding.
        first_zero_lag: The lag from which the norm is exactly 0.
        last_lag: The longest lag that was measured.
        change: log10 of the norm ratio: the norm at `last_lag` over the first nonzero norm.

    Examples:
        >>> import rnnlab as rl
        >>> print(rl.diagnostics.Verdict("steady", rate=0.0, last_lag=50, change=0.0))
        steady at a factor of 1.0000 per time step, norm ratio 1 at lag 50.
    """

    kind: VerdictKind
    rate: float = math.nan
    lag_1000: int | None = None
    first_zero_lag: int | None = None
    last_lag: int = 0
    change: float = math.nan

    def __str__(self) -> str:
        if self.kind == "undefined":
            return "undefined, because no finite gradient was computed."
        if self.kind == "zero":
            return "zero at every lag."
        sentence: str = self.kind
        if math.isfinite(self.rate):
            factor = f"{10**self.rate:.4f}" if abs(self.rate) < 0.01 else format_power_of_ten(self.rate)
            sentence += f" at a factor of {factor} per time step"
        if self.lag_1000 is not None:
            direction = "increase" if self.kind == "exploding" else "decrease"
            sentence += f", 1,000-fold {direction} by lag {self.lag_1000:,}"
        if self.first_zero_lag is not None:
            sentence += f", exactly 0 from lag {self.first_zero_lag:,}"
        else:
            sentence += f", norm ratio {format_power_of_ten(self.change)} at lag {self.last_lag:,}"
        if self.lag_1000 is None and abs(self.rate) * self.last_lag > 1:
            extrapolated_lag = float(f"{VERDICT_DECADES / abs(self.rate):.2g}")
            sentence += f" (a 1,000-fold change would take about {extrapolated_lag:,.0f} time steps)"
        return f"{sentence}."


def classify_curve(lags: ArrayLike, log10_median: ArrayLike) -> Verdict:
    """Classify `log10_median` over `lags`, relative to its first nonzero norm and ignoring NaN."""
    curve = np.asarray(log10_median, float)
    measured_lags = np.asarray(lags)[~np.isnan(curve)]
    curve = curve[~np.isnan(curve)]
    finite_indices = np.flatnonzero(np.isfinite(curve))
    if len(finite_indices) == 0:
        return Verdict("zero" if len(curve) > 0 and (curve < 0).all() else "undefined")
    rate = math.nan
    if len(finite_indices) > 1:
        rate = float(np.polyfit(measured_lags[finite_indices], curve[finite_indices], 1)[0])

    # Only a trailing run of zeros is a decrease: a clockwork cell's gradient is also 0 between its updates.
    first_zero_lag = None
    if curve[-1] == -np.inf:
        first_zero_lag = int(measured_lags[finite_indices[-1] + 1])
    indices = finite_indices
    if first_zero_lag:
        indices = np.append(finite_indices, finite_indices[-1] + 1)
    changes = curve[indices] - curve[finite_indices[0]]
    decreased_lags = measured_lags[indices][changes <= -VERDICT_DECADES]
    increased_lags = measured_lags[indices][changes >= VERDICT_DECADES]

    has_exploded = len(increased_lags) > 0 and changes[-1] > -VERDICT_DECADES
    has_vanished = len(decreased_lags) > 0
    kind: VerdictKind
    if has_exploded or (not has_vanished and rate > VERDICT_RATE):
        kind = "exploding"
    elif has_vanished or rate < -VERDICT_RATE:
        kind = "vanishing"
    else:
        kind = "steady"
    crossing_lags = increased_lags if kind == "exploding" else decreased_lags
    lag_1000 = int(crossing_lags[0]) if len(crossing_lags) > 0 else None
    return Verdict(kind, rate, lag_1000, first_zero_lag, int(measured_lags[-1]), float(changes[-1]))
