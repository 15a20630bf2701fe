"""Tests of percentiles and curve classification."""

import numpy as np
import pytest
from hypothesis import given, strategies as st

from rnnlab.diagnostics.curves import classify_curve, compute_percentiles

LAGS = np.arange(1, 101)


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=30), st.integers(0, 3))
def test_percentiles_match_numpy_and_ignore_nan(values, nan_count):
    low, median, high = compute_percentiles([np.nan] * nan_count + values)
    assert median == pytest.approx(np.median(values))
    assert np.quantile(values, 0.1, method="lower") <= low <= np.quantile(values, 0.1, method="higher")
    assert np.quantile(values, 0.9, method="lower") <= high <= np.quantile(values, 0.9, method="higher")


def test_percentiles_preserve_negative_infinity():
    low, median, high = compute_percentiles([[-np.inf, -np.inf, 1], [-np.inf, 0, 1], [np.nan] * 3])
    np.testing.assert_array_equal(low, [-np.inf, -np.inf, np.nan])
    np.testing.assert_array_equal(median, [-np.inf, 0, np.nan])
    np.testing.assert_array_equal(high, [1, 1, np.nan])


@pytest.mark.parametrize(
    ("curve", "expected_sentence"),
    [
        (
            -0.5 * LAGS,
            "vanishing at a factor of 0.316 per time step, 1,000-fold decrease by lag 7, "
            "norm ratio 3.2e-50 at lag 100.",
        ),
        (
            20.0 * LAGS,
            "exploding at a factor of 1.0e+20 per time step, 1,000-fold increase by lag 2, "
            "norm ratio 1.0e+1980 at lag 100.",
        ),
        (-0.001 * LAGS, "steady at a factor of 0.9977 per time step, norm ratio 0.796 at lag 100."),
        (
            np.where(LAGS < 6, -0.25 * LAGS, np.nan),
            "vanishing at a factor of 0.562 per time step, norm ratio 0.1 at lag 5 "
            "(a 1,000-fold change would take about 12 time steps).",
        ),
        (
            np.where(LAGS < 9, 0, -np.inf),
            "vanishing at a factor of 1.0000 per time step, 1,000-fold decrease by lag 9, exactly 0 from lag 9.",
        ),
        (
            np.where(LAGS % 2, -np.inf, 0),
            "steady at a factor of 1.0000 per time step, norm ratio 1 at lag 100.",
        ),
        (np.full(100, -np.inf), "zero at every lag."),
        (np.full(100, np.nan), "undefined, because no finite gradient was computed."),
    ],
)
def test_verdict_describes_curve(curve, expected_sentence):
    assert str(classify_curve(LAGS, curve)) == expected_sentence
