"""Number formatting for the summaries and captions of diagnostics."""

import math


def format_power_of_ten(log10: float) -> str:
    """Format `10 ** log10` at any magnitude, as in 0.05 or 3.2e-3010."""
    if not math.isfinite(log10):
        return "0" if log10 < 0 else str(log10)
    if abs(log10) < 3:
        rounded_value = float(f"{10**log10:.3g}")
        return f"{rounded_value:g}"
    exponent = math.floor(log10 + 0.002)  # a mantissa that would round to 10.0 becomes 1.0
    return f"{10 ** (log10 - exponent):.1f}e{exponent:+d}"


def format_time_step_count(time_step_count: float) -> str:
    """Format `time_step_count`, which may be fractional, with at least two significant digits."""
    return f"{time_step_count:,.0f}" if time_step_count >= 9.95 else f"{time_step_count:#.2g}"
