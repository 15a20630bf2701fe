"""The recurrence as a convolution: dy/dx at each lag k, which for a linear network is W_x W_h^(k-1) W_y."""

from dataclasses import dataclass

import numpy as np

from rnnlab.config.validation import PositiveInt, convert_value
from rnnlab.diagnostics.curves import compute_percentiles
from rnnlab.diagnostics.extended_range.arithmetic import combine_log10_norms, convert_to_float64
from rnnlab.diagnostics.extended_range.network_backward import backpropagate_network
from rnnlab.diagnostics.gradient_flow import compute_log10_by_lag
from rnnlab.diagnostics.probes import Probe
from rnnlab.diagnostics.results import Columns, DiagnosticResult, Result, SummaryRow
from rnnlab.nn.layer import INPUT_NAME
from rnnlab.utils.errors import InputError
from rnnlab.utils.pytrees import is_inexact

MAX_TABLE_FEATURES = 8

# The limits of `run_bounded_kernel`.
MAX_STORED_ELEMENTS = 4e6
MAX_OUTPUT_COUNT = 4


@dataclass(frozen=True, eq=False, repr=False)
class Kernel(Result):
    """The derivative of the last output with respect to each input.

    Lag 1 is the last input. Lags past an example's length are NaN.

    Attributes:
        lags: The integers from 1 to T.
        values: `[T, B, outputs, D]` derivatives in float64, whose range is 1e-308 to 1e+308.
        log10_norm: `[T, B]`, log10 of the Frobenius norm of each `[outputs, D]` matrix, at any magnitude.
        cues: `[T, B]` by lag, if the probe has cues.
        output_count: The number of outputs of the model. `values` may cover only the first `outputs` of them.

    Examples:
        >>> import jax.numpy as jnp, rnnlab as rl
        >>> start = lambda params, batch_size: jnp.zeros((batch_size, 1))
        >>> cell = rl.Cell(None, start, lambda params, h, x: (0.5 * h + x, 0.5 * h + x))
        >>> kernel = rl.diagnostics.kernel(rl.diagnostics.probe(cell, {}, jnp.ones((9, 1, 1))))
        >>> kernel.values[:3, 0, 0, 0].tolist(), kernel.find_quantile_lag(0.99)
        ([1.0, 0.5, 0.25], 4.0)
    """

    lags: np.ndarray
    values: np.ndarray
    log10_norm: np.ndarray
    cues: np.ndarray | None
    output_count: int

    def find_quantile_lag(self, fraction: float) -> float:
        """Return the lag within which `fraction` of the squared norm lies in the median example, or NaN."""
        is_finite = np.isfinite(self.log10_norm)
        log10_norms = np.where(is_finite, self.log10_norm, -np.inf)[:, is_finite.any(0)]
        if log10_norms.size == 0:
            return np.nan
        cumulative_squares = np.cumsum(100 ** (log10_norms - log10_norms.max(0)), axis=0)
        lag_indices = (cumulative_squares >= fraction * cumulative_squares[-1]).argmax(0)
        return float(np.ceil(np.median(self.lags[lag_indices])))

    def select_top_features(self, count: int) -> np.ndarray:
        """Return the sorted indices of the `count` input features that most affect the first example's y[0]."""
        max_magnitudes = np.nan_to_num(np.abs(self.values[:, 0, 0])).max(0)
        return np.sort(np.argsort(-max_magnitudes, kind="stable")[:count])

    def to_columns(self) -> Columns:
        """Return the percentiles of the norm, and the first example's signed values, at each lag."""
        columns = {"lag": self.lags, **compute_percentiles(self.log10_norm).to_columns()}
        for feature in self.select_top_features(MAX_TABLE_FEATURES):
            columns[f"first_example_dy0_dx{feature}"] = self.values[:, 0, 0, feature]
        return columns

    def summarize(self) -> list[SummaryRow]:
        """Return the lags within which 50%, 90% and 99% of the squared norm lie."""
        fractions = (0.5, 0.9, 0.99)
        return [{f"{fraction:.0%} quantile lag": self.find_quantile_lag(fraction) for fraction in fractions}]

    def __str__(self) -> str:
        median_lag = self.find_quantile_lag(0.5)
        if not np.isnan(median_lag):
            return (
                f"half of the kernel's squared norm lies within lag {median_lag:,.0f}, "
                f"and 99% within lag {self.find_quantile_lag(0.99):,.0f}."
            )
        if (self.log10_norm == -np.inf).any():
            return "the output does not depend on the inputs."
        return "the kernel is not finite."


def kernel(probe: Probe, outputs: int = 16) -> Kernel:
    """Compute the derivative of the last output with respect to the input at each lag.

    The outputs are those of the readout if the probe has a task, and otherwise the model's last `y`. The loss
    is not used.

    Args:
        probe: The result of `probe` or `probe_task`.
        outputs: The maximum number of outputs to differentiate. Each costs one backward pass.

    Returns:
        A `Kernel` with `values` of shape `[T, B, outputs, D]`.

    Raises:
        InputError: If the inputs are integers, or `outputs` is not a positive integer.

    Examples:
        >>> import jax, numpy as np, rnnlab as rl
        >>> cell = rl.cells.srn(2)
        >>> probe = rl.diagnostics.probe(cell, cell.init(jax.random.key(0), 3), np.ones((5, 1, 3)))
        >>> rl.diagnostics.kernel(probe).values.shape
        (5, 1, 2, 3)
    """
    max_output_count = convert_value("outputs", outputs, PositiveInt)
    xs = probe.ys[INPUT_NAME]
    if not is_inexact(xs):
        raise InputError(
            f"kernel requires floating-point xs, got integers ({xs.dtype}). Pass their embeddings as xs."
        )
    if probe.readout is None:
        output_count = probe.output_cotangents.shape[-1]
        directions = np.eye(min(max_output_count, output_count), output_count)
    else:
        directions = np.asarray(probe.readout.w).T
        output_count = len(directions)
    if probe.kl_cotangents is not None:
        probe = probe.replace(kl_cotangents=np.zeros_like(probe.kl_cotangents))

    derivatives = []
    log10_norms = []
    for direction in directions[:max_output_count]:
        result = backpropagate_network(
            probe.replace(output_cotangents=probe.make_last_step_cotangents(direction))
        )
        assert result.input_cotangents is not None and result.input_norms is not None
        derivatives.append(probe.order_by_lag(convert_to_float64(result.input_cotangents)))
        log10_norms.append(compute_log10_by_lag(probe, result.input_norms))
    return Kernel(
        lags=np.arange(1, probe.sequence_length + 1),
        values=np.stack(derivatives, 2),
        log10_norm=combine_log10_norms(log10_norms),
        cues=None if probe.cues is None else probe.order_by_lag(np.asarray(probe.cues, float)) == 1,
        output_count=output_count,
    )


def run_bounded_kernel(probe: Probe) -> DiagnosticResult[Kernel]:
    """Run `kernel` on `probe`, with the output count bounded by `MAX_STORED_ELEMENTS`."""
    result = kernel(probe, int(np.clip(MAX_STORED_ELEMENTS / probe.ys[INPUT_NAME].size, 1, MAX_OUTPUT_COUNT)))
    computed_output_count = result.values.shape[2]
    if computed_output_count == result.output_count:
        return DiagnosticResult(result)
    note = f"The kernel covers the first {computed_output_count} of {result.output_count} outputs."
    return DiagnosticResult(result, notes=(note,))
