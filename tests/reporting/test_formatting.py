import numpy as np
import pytest
from hypothesis import given, strategies as st

from rnnlab.reporting.formatting import format_value, truncate_middle


@pytest.mark.parametrize(
    ("value", "expected_text"),
    [
        (None, "–"),
        (np.nan, "–"),
        (12345, "12,345"),
        (16.0, "16"),
        (0.123456, "0.1235"),
        (-np.inf, "-∞"),
        (np.inf, "∞"),
        (1e20, "1e+20"),
        (True, "yes"),
    ],
)
def test_format_value_formats_table_cells(value, expected_text):
    assert format_value(value) == expected_text


@given(st.text(), st.integers(5, 40))
def test_truncate_middle_returns_one_line_within_max_length(text, max_length):
    truncated_text = truncate_middle(text, max_length)
    assert len(truncated_text) <= max_length
    assert "\n" not in truncated_text


def test_truncate_middle_keeps_both_ends():
    assert truncate_middle("lstm:hidden=128", 8) == "lstm…128"
