from typing import Literal

import numpy as np
import pytest
from hypothesis import given, strategies as st

from rnnlab.config.validation import HiddenSize, NonNegativeFloat, PositiveInt, convert_value
from rnnlab.utils.errors import InputError


@pytest.mark.parametrize(
    ("value", "annotation", "expected"),
    [
        ("1e3", int, 1000),
        (np.float32(2), int, 2),
        (".5", float, 0.5),
        (1, NonNegativeFloat, 1.0),
        ("TRUE", bool, True),
        ("None", PositiveInt | None, None),
        (True, PositiveInt | bool, True),
        ("1997", Literal[2016, 1997], 1997),
        (3, tuple[PositiveInt, ...], (3,)),
    ],
)
def test_convert_value_returns_the_annotated_type(value, annotation, expected):
    actual = convert_value("option", value, annotation)
    assert actual == expected
    assert type(actual) is type(expected)  # Run ids distinguish 1 from 1.0.


@pytest.mark.parametrize(
    ("value", "annotation", "expected_message"),
    [
        (1, bool, "option must be true or false, got 1."),
        (True, int, "option must be an integer, got True."),
        ("inf", float, "option must be a finite number, got 'inf'."),
        (-0.5, NonNegativeFloat, "option must be at least 0, got -0.5."),
        ({}, str, "option must be a string, got {}."),
    ],
)
def test_convert_value_error_names_option_and_value(value, annotation, expected_message):
    with pytest.raises(InputError) as error_info:
        convert_value("option", value, annotation)
    assert str(error_info.value) == expected_message


@given(st.integers(-5, 20_000))
def test_convert_value_accepts_exactly_the_declared_range(value):
    if 1 <= value <= 16_384:
        assert convert_value("hidden", str(value), HiddenSize) == value
    else:
        with pytest.raises(InputError, match="from 1 to 16,384"):
            convert_value("hidden", str(value), HiddenSize)
