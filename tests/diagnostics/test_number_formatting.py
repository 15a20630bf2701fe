"""Tests of number formatting at any magnitude."""

import numpy as np
import pytest
from hypothesis import given, strategies as st

from rnnlab.diagnostics.number_formatting import format_power_of_ten


@given(st.floats(-1e5, 1e5))
def test_format_power_of_ten_round_trips(log10):
    mantissa, _, exponent = format_power_of_ten(log10).partition("e")
    assert np.log10(float(mantissa)) + int(exponent or 0) == pytest.approx(log10, abs=0.022)
    assert not exponent or 1 <= float(mantissa) < 10
