"""Truncation error: each lag's contribution to the parameter gradient, and the error of each window."""

from dataclasses import dataclass

import jax
import numpy as np

from rnnlab.config.validation import NonNegativeFloat, convert_value
from rnnlab.diagnostics.extended_range.arithmetic import (
    Scaled,
    combine_log10_norms,
    compute_log10,
    convert_to_float64,
)
from rnnlab.diagnostics.lag_contributions import decompose_gradient, unflatten_params
from rnnlab.diagnostics.number_formatting import format_power_of_ten
from rnnlab.diagnostics.probes import Probe
from rnnlab.diagnostics.results import Columns, DiagnosticResult, Result, SummaryRow
from rnnlab.nn.network import unkey_by_layer
from rnnlab.utils.errors import InputError
from rnnlab.utils.pytrees import PyTree, get_inexact_leaves

SUMMARY_TOLERANCES = (0.1, 0.01, 0.001)


@dataclass(frozen=True, eq=False, repr=False)
class Truncation(Result):
    """The gradient of the model's parameters, summed over the batch and decomposed by lag.

    Attributes:
        lags: The integers from 1 to T, which are also the window lengths.
        log10_share: `[T]`, the norm of each lag's contribution over the norm of the full gradient.
        log10_error: `[T]`, the same for the sum of the contributions of all longer lags. With a loss on the
            last time step, this is the relative error of `unroll(..., window=lag)`.
        log10_gradient_norm: The norm of the full gradient.
        gradient: The sum of the contributions in float64, with the structure of the parameters.
        shares: The contributions themselves, with the lag as the first axis, if `shares=True` was passed.
        tolerance: The relative error that `window` allows.
        max_lag: The largest number of lags that an example has.

    Examples:
        >>> import jax.numpy as jnp, rnnlab as rl
        >>> start = lambda w, batch_size: jnp.ones((batch_size, 1))
        >>> cell = rl.Cell(None, start, lambda w, h, x: (w * h + x, w * h + x))
        >>> probe = rl.diagnostics.probe(cell, jnp.array(0.5), jnp.full((50, 1, 1), 0.5))
        >>> truncation = rl.diagnostics.truncation(probe)
        >>> truncation.window, truncation.window_for(0.001)
        (7, 10)
    """

    lags: np.ndarray
    log10_share: np.ndarray
    log10_error: np.ndarray
    log10_gradient_norm: float
    gradient: PyTree
    shares: PyTree | None
    tolerance: float
    max_lag: int

    def window_for(self, tolerance: float) -> int | None:
        """Find the shortest window from which the relative error stays within `tolerance`.

        Args:
            tolerance: The maximum relative error.

        Returns:
            The window length, or None if the gradient is zero or not finite.
        """
        if not np.isfinite(self.log10_gradient_norm):
            return None
        with np.errstate(divide="ignore"):
            insufficient_windows = self.lags[self.log10_error > np.log10(tolerance)]
        return int(insufficient_windows.max(initial=0)) + 1

    @property
    def window(self) -> int | None:
        """The shortest window whose error is within `tolerance`, or None without a finite nonzero gradient."""
        return self.window_for(self.tolerance)

    def to_columns(self) -> Columns:
        """Return the contribution and the truncation error of each lag."""
        return {"lag": self.lags, "log10_share": self.log10_share, "log10_error": self.log10_error}

    def summarize(self) -> list[SummaryRow]:
        """Return the gradient norm, and the window for each of several tolerances."""
        row: SummaryRow = {"gradient norm": format_power_of_ten(self.log10_gradient_norm)}
        for tolerance in sorted({*SUMMARY_TOLERANCES, self.tolerance}, reverse=True):
            row[f"window for {100 * tolerance:g}% error"] = self.window_for(tolerance)
        return [row]

    def __str__(self) -> str:
        if self.window is None:
            reason = "is exactly 0" if self.log10_gradient_norm < 0 else "is not finite"
            return f"the parameter gradient {reason}, so the truncation error is undefined."
        predicate = f"keeps the gradient error within {100 * self.tolerance:g}%"
        if self.window == self.max_lag:
            return f"no window shorter than the full sequence ({self.window:,} time steps) {predicate}."
        return f"a window of {self.window:,} out of {self.max_lag:,} time steps {predicate}."


def _combine_layer_norms(norms: list[Scaled]) -> np.ndarray:
    return combine_log10_norms([compute_log10(norm) for norm in norms])


def _convert_to_params(probe: Probe, vectors: dict[str, Scaled]) -> PyTree:
    """Convert each layer's flat vectors to float64 arrays with the structure of the model's parameters."""
    layer_params = {
        name: unflatten_params(probe.params[name], convert_to_float64(vector))
        for name, vector in vectors.items()
    }
    return unkey_by_layer(probe.model, layer_params)


def truncation(probe: Probe, tolerance: float = 0.01, *, shares: bool = False) -> Truncation:
    """Compute each lag's contribution to the parameter gradient, and the error of each truncation window.

    Args:
        probe: The result of `probe` or `probe_task`.
        tolerance: The relative error that the recommended window allows.
        shares: Whether to return every contribution in full, which takes T times the memory of the parameters.

    Returns:
        A `Truncation`, whose `window` is the shortest with an error within `tolerance`.

    Raises:
        InputError: If `tolerance` is negative, or the model has no floating-point parameters.

    Examples:
        >>> import jax, numpy as np, rnnlab as rl
        >>> cell = rl.cells.srn(2)
        >>> probe = rl.diagnostics.probe(cell, cell.init(jax.random.key(0), 1), np.ones((5, 2, 1)))
        >>> rl.diagnostics.truncation(probe).log10_error.shape
        (5,)
    """
    tolerance = convert_value("tolerance", tolerance, NonNegativeFloat)
    if not get_inexact_leaves(probe.params):
        raise InputError("truncation requires a model with floating-point parameters, got none.")
    decomposition = decompose_gradient(probe, keep_contributions=shares)
    contributions = jax.tree.map(
        lambda leaf: np.asarray(leaf)[::-1], decomposition.terms_by_lag.contributions
    )

    log10_gradient_norm = float(_combine_layer_norms(decomposition.gradient_norms))
    if log10_gradient_norm == -np.inf and np.any(probe.overflowed):
        log10_gradient_norm = np.nan
    with np.errstate(invalid="ignore"):
        log10_share = (
            _combine_layer_norms(decomposition.terms_by_lag.contribution_norms) - log10_gradient_norm
        )
        log10_error = _combine_layer_norms(decomposition.terms_by_lag.tail_norms) - log10_gradient_norm
    return Truncation(
        lags=np.arange(1, probe.sequence_length + 1),
        log10_share=log10_share[::-1],
        log10_error=log10_error[::-1],
        log10_gradient_norm=log10_gradient_norm,
        gradient=_convert_to_params(probe, decomposition.gradients),
        shares=None if contributions is None else _convert_to_params(probe, contributions),
        tolerance=tolerance,
        max_lag=int(probe.dense_lag_mask.sum(0).max()),
    )


def run_bounded_truncation(probe: Probe) -> DiagnosticResult[Truncation]:
    """Run `truncation` without storing the contributions, which bounds its memory."""
    return DiagnosticResult(truncation(probe))
