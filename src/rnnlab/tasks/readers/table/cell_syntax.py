"""The syntax of numbers and of missing values in a table cell."""

import re
from typing import Literal

DecimalMark = Literal["point", "comma"]

CELL_SEPARATOR = "\0"  # Joins the cells of a column into one string.
CURRENCY_SYMBOLS = "$€£¥₹₽₩₺"
SPACE_CHARACTERS = " \u00a0\u202f\u2009"
GROUP_SEPARATORS = SPACE_CHARACTERS + "'’"  # Thousands separators that are never a decimal mark.
UNICODE_MINUS_SIGNS = "\u2212\u2013\uff0d"
DECIMAL_POINTS = ".\uff0e\u066b"
MISSING_VALUE_PATTERN = re.compile(
    r"|n/?a|n\.a\.|nan|<na>|null|none|missing|[-–—?.]+|#(n/a|div/0!|value!|ref!|num!|null!|name\?)", re.I
)


def _compile_number_pattern(decimal_marks: str, thousands_separator: str) -> re.Pattern[str]:
    """Compile the pattern of a number with an optional sign, digit grouping, currency symbol or percent sign."""
    western_grouping = rf"\d{{1,3}}(?:[{GROUP_SEPARATORS}{thousands_separator}]\d{{3}})+"  # 1,234,567
    indian_grouping = rf"\d\d?(?:[{thousands_separator}]\d\d)+[{thousands_separator}]\d{{3}}"  # 12,34,567
    integer = rf"(?:\d+|(?!0)(?:{western_grouping}|{indian_grouping}))"
    magnitude = rf"(?:{integer}(?:[{decimal_marks}]\d*)?|[{decimal_marks}]\d+)(?:[eE][-+]?\d+)?"
    sign = f"[-+{UNICODE_MINUS_SIGNS}]"
    currency = f"(?:[{CURRENCY_SYMBOLS}][{SPACE_CHARACTERS}]*)?"
    amount = f"{magnitude}(?:[{SPACE_CHARACTERS}]*[%{CURRENCY_SYMBOLS}])?"
    signed_amount = f"(?:{sign}?{currency}|{currency}{sign}){amount}"
    accounting_negative = rf"{currency}(?:\({currency}{amount}\)|{amount}-)"  # (12) or 12-
    return re.compile(f"'?(?:{signed_amount}|{accounting_negative})")


NUMBER_PATTERNS: dict[DecimalMark, re.Pattern[str]] = {
    "point": _compile_number_pattern(DECIMAL_POINTS, ","),
    "comma": _compile_number_pattern(",", "."),
}


def is_missing(cell: str) -> bool:
    """Return whether `cell` is empty or a missing-value marker such as `NA` or `#N/A`."""
    return bool(MISSING_VALUE_PATTERN.fullmatch(cell))


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number with either decimal mark."""
    return any(pattern.fullmatch(cell) for pattern in NUMBER_PATTERNS.values())


def contains_digit(text: str) -> bool:
    """Return whether any character of `text` is a digit."""
    return any(map(str.isdigit, text))
