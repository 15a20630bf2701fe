"""Tests of the table reader."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

import rnnlab as rl
from rnnlab.tasks.readers.table import ReadOptions, read_columns

EXPECTED_VALUES = [[1200.5, -3], [np.nan, 4], [980, 5]]
PLAIN_CSV = "date,shop,sales,temp\n2024-01-30,A,1200.5,-3\n2024-01-31,A,,4\n2024-02-01,A,980,5\n"
CSV_VARIANTS = {
    "plain": PLAIN_CSV,
    "windows": "\ufeff" + PLAIN_CSV.replace("\n", "\r\n"),
    "tabs": PLAIN_CSV.replace(",", "\t"),
    "german": "Umsatz, täglich;;\n;;\nDatum;Sales;temp\n30.01.2024;1.200,5;-3\n31.01.2024;;4\n;;\n01.02.2024;980;5\n",
    "title equal to the target": "Sales\nStation,1234\n\n" + PLAIN_CSV,
    "delimiter declaration": "sep=;\n" + PLAIN_CSV.replace(",", ";"),
    "currency and percent signs": 'date, Sales ,temp\n1/30/24,"$1,200.50",(3)\n1/31/24,#N/A,4%\n2/1/24,$980,+5\n',
    "french": "t;sales;temp\n1;1\u202f200,5 €;\u22123\n2;-;4\n3;980 €;5\n",
    "full-width digits and trailing minus": "sales,temp\n１２００．５,3-\nNA,4\n9.8e2,5\n",
    "newest first": "date,sales,temp\n01/02/2024,980,5\n31/01/2024,,4\n30/01/2024,1200.5,-3\n",
    "descending years": "Year,sales,temp\n2020,980,5\n2015,,4\n2010,1200.5,-3\n",
    "quarters": "when,sales,temp\nQ1 2024,980,5\nQ4 2023,,4\nQ3 2023,1200.5,-3\n",
    "weeks": "when,sales,temp\n2024-W10,980,5\n2024-W9,,4\n2023-W52,1200.5,-3\n",
    "shuffled": "date,sales,temp\n31 Jan 2024,,4\n1 Feb 2024,980,5\n30 Jan 2024,1200.5,-3\n",
    "hour column": "day,hour,sales,temp\n2024-01-01,9:30,980,5\n2024-01-01,9:00,,4\n2024-01-01,8:00,1200.5,-3\n",
    "units and total": PLAIN_CSV.replace("temp\n", "temp\n,,EUR,°C\n")
    + "Total,,2180.5,6\nSource: us, 2024\n",
    "total without dates": "shop,sales,temp\nA,1200.5,-3\nA,,4\nA,980,5\nTotal,2180.5,6\n",
    "repeated header": PLAIN_CSV.replace("4\n2024", "4\n# page 2\ndate,shop,sales,temp\n2024"),
    "pandas index": ",sales,temp\n0,1200.5,-3\n1,,4\n2,980,5\n",
}


def read_csv_text(tmp_path, content, target="sales", **options):
    path = tmp_path / "table.csv"
    path.write_bytes(content.encode())
    return read_columns(path, target, options=ReadOptions(**options))


@pytest.mark.parametrize("name", CSV_VARIANTS)
def test_read_columns_returns_same_values_for_every_export_format(tmp_path, name):
    np.testing.assert_array_equal(read_csv_text(tmp_path, CSV_VARIANTS[name]).values, EXPECTED_VALUES)


@pytest.mark.parametrize(
    "content", ['v\n1.5\n""\n2\n', "v\n1,5\nNA\n\n2\n", "1.5\nnan\n2\n", "day,v\nMon,1.5\nTue,\nWed,2"]
)
def test_read_columns_infers_target_from_single_numeric_column(tmp_path, content):
    np.testing.assert_array_equal(read_csv_text(tmp_path, content, None).values, [[1.5], [np.nan], [2]])


@given(
    st.lists(st.floats(-1e12, 1e12).map(lambda x: round(x, 2)), min_size=2, max_size=6),
    st.sampled_from([",.", ".,", " ,", "'."]),
)
def test_read_columns_parses_numbers_in_any_locale(tmp_path_factory, values, separators):
    cells = [f"{value:,.2f}".translate(str.maketrans(",.", separators)) for value in values]
    content = "name;sales\n" + "".join(f"x;{cell}\n" for cell in cells)
    assert read_csv_text(tmp_path_factory.getbasetemp(), content).values[:, 0].tolist() == values


def test_ambiguous_decimal_mark_requires_option_or_unambiguous_column(tmp_path):
    content = "sales;temp\n1.200;3\n1.300;4\n"
    with pytest.raises(rl.InputError, match=r"line 2, column 'sales': '1.200' .*decimal=point"):
        read_csv_text(tmp_path, content)
    assert read_csv_text(tmp_path, content, decimal_mark="point").values[0, 0] == 1.2
    assert read_csv_text(tmp_path, content.replace(";4", ";4,5")).values[0, 0] == 1200


def test_ambiguous_date_order_requires_option_if_it_affects_row_order(tmp_path):
    content = "date,sales\n02/01/2024,1\n01/03/2024,2\n03/02/2024,3\n"
    with pytest.raises(rl.InputError, match="dates=dmy"):
        read_csv_text(tmp_path, content)
    assert read_csv_text(tmp_path, content, date_order="dmy").values.ravel().tolist() == [1, 3, 2]
    assert read_csv_text(tmp_path, content, date_order="mdy").values.ravel().tolist() == [2, 1, 3]


def test_duplicate_dates_require_time_option_or_time_of_day_column(tmp_path):
    content = "date,shop,sales\n2024-01-01,A,1\n2024-01-01,B,90\n2024-01-02,A,2\n2024-01-02,B,80\n"
    with pytest.raises(rl.InputError, match="several series.*time=date"):
        read_csv_text(tmp_path, content)
    assert read_csv_text(tmp_path, content, time_column="date").values.ravel().tolist() == [1, 90, 2, 80]
    hourly_content = content.replace("shop", "hour").replace("A", "0").replace("B", "12")
    assert len(read_csv_text(tmp_path, hourly_content).values) == 4
    with pytest.raises(rl.InputError, match="repeat and are unsorted"):
        read_csv_text(tmp_path, content + content, time_column="date")


def test_read_columns_accepts_dataframes_and_arrays():
    frame = pd.DataFrame(
        {"v": [0.1, np.nan, 1 / 3]}, pd.to_datetime(["2024-03-01", "2024-02-01", "2024-01-01"])
    )
    np.testing.assert_array_equal(read_columns(frame, None).values.ravel(), [1 / 3, np.nan, 0.1])
    np.testing.assert_array_equal(read_columns(np.array(EXPECTED_VALUES), "column1").values, EXPECTED_VALUES)
    np.testing.assert_array_equal(read_columns(np.arange(4), None).values.ravel(), range(4))


@pytest.mark.parametrize(
    ("content", "target", "message"),
    [
        (PLAIN_CSV, "sale", "Did you mean 'sales'"),
        (PLAIN_CSV, None, "Choose from: sales, temp"),
        (PLAIN_CSV, "shop", "line 2, column 'shop': 'A' is not a number"),
        (
            PLAIN_CSV.replace("1200.5", "about 1200"),
            "sales",
            "line 2, column 'sales': 'about 1200' is not a number",
        ),
        (PLAIN_CSV.replace(",4", ",inf"), "sales", "line 3, column 'temp'"),
        (PLAIN_CSV.replace("980", "1e999"), "sales", "too large"),
        (PLAIN_CSV.replace("1200.5", "1200,5"), "sales", "line 2: 5 cells, but the header has 4"),
        (PLAIN_CSV.replace("temp", "sales"), "sales", "2 columns named 'sales'"),
        (
            PLAIN_CSV.replace("2024-01-31", "Subtotal"),
            "sales",
            "'Subtotal' is not a date, a time or a number",
        ),
        (PLAIN_CSV + PLAIN_CSV.replace(",A", ",B"), "sales", "stacked"),
        (PLAIN_CSV.replace(",A", ',"A', 1) + "x,y\n" * 300, "sales", "line 2: .* quote is not closed"),
        ("date,sales\n", "sales", "no rows"),
        ("\n\n", "sales", "empty"),
    ],
    ids=range(13),
)
def test_read_columns_rejects_invalid_tables(tmp_path, content, target, message):
    with pytest.raises(rl.InputError, match=message):
        read_csv_text(tmp_path, content, target)
