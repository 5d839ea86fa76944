"""Months of a year, dates written as digits, and amounts as spreadsheets format them."""

import json

import pyarrow as pa
import pytest

from tests.data.preprocess.support import (
    categories,
    column,
    features,
    in_order,
    numbers,
    parquet,
    read,
    replayed,
    with_column,
)
from tests.support import refusal, write

JANUARY_2016, DECEMBER_2015 = 16801, 16770


@pytest.mark.parametrize(
    "cells",
    [
        ["Jan-2016", "Dec-2015"],
        ["January 2016", "DECEMBER 2015"],
        ["Jan. 2016", '"Dec, 2015"'],
        ["JAN2016", "DEC2015"],
        ["Jan-16", "Dec '15"],
        ["2016-01", "2015/12"],
        ["2016M01", "2015-Dec"],
        ["1/2016", "12-2015"],
        ["2016-01-01", "Dec-2015"],
    ],
)
def test_a_month_of_a_year_is_its_first_day(cells):
    assert column(cells) == [JANUARY_2016, DECEMBER_2015]


@pytest.mark.parametrize(
    "cells",
    [
        [f"{year}-{(year + 1) % 100:02}" for year in range(2000, 2013)] * 3,  # seasons
        ["Jan-14", "Jan-15", "Feb-1"],
        ["1/2000", "1/2000", "1/250"],
        ["Market 2014", "Decade 2010"],
        ["1234-05", "4321-06"],
    ],
)
def test_what_only_looks_like_a_month_stays_a_category(cells):
    assert {*categories(read(with_column(cells)))["a"]} == {*cells}


def test_months_may_be_classes_and_may_name_columns():
    dataset = read("month,2016-01,2016-02\nJan-2016,1,2\nDec-2015,3,4\n")
    assert (dataset.features, dataset.classes) == (["2016-01", "2016-02"], ["Dec-2015", "Jan-2016"])


def test_months_are_dates_in_json_lines_and_in_the_names_of_folders():
    months = ["2016-01", "2015-12"]
    lines = [json.dumps({"y": label, "a": month}) for label, month in enumerate(months)]
    assert features(in_order(write("\n".join(lines)))) == [[JANUARY_2016], [DECEMBER_2015]]
    for label, month in enumerate(months):
        write(f"y,b\n{label},5\n", f"table/month={month}/part.csv")
    assert features(in_order("table")) == [[5, DECEMBER_2015], [5, JANUARY_2016]]


COMPACT = {
    "text": lambda: write(with_column(["20160101", "20151201", ""])),
    "text with gaps": lambda: write(with_column(["20160101.0", "20151201.0", ""])),
    "months with a point": lambda: write(with_column(["01.2016", "12.2015", ""])),
    "integers": lambda: parquet({"a": [20160101, 20151201, None]}),
    "floats": lambda: parquet({"a": [20160101.0, 20151201.0, float("nan")]}),
    "strings": lambda: parquet({"a": ["20160101", "20151201", None]}),
}


@pytest.mark.parametrize("steps", [{}, {"where": "a IS NULL OR a > '2015-01-01'"}])
@pytest.mark.parametrize("form", COMPACT)
def test_digits_are_dates_if_the_type_says_so(form, steps):
    expected = [[JANUARY_2016], [DECEMBER_2015], [None]]
    dataset = in_order(COMPACT[form](), types={"a": "date"}, **steps)
    assert features(dataset) == replayed(dataset, COMPACT[form]())[0] == expected


def test_digits_stay_numbers_otherwise():
    assert column(["20160101", "20151201"]) == [20160101, 20151201]


def test_digits_may_have_a_time_of_day():
    dataset = read(with_column(["20160101063000", "20160101T0630"]), types={"a": "date"})
    assert features(dataset) == [[JANUARY_2016, 23400]] * 2


@pytest.mark.parametrize(
    "cells", [[20160101, 20160230], [20160101, 42370], pa.array([20160102.0] * 2, "float32")]
)
def test_digits_that_are_no_date_are_refused(cells):
    assert "not a date" in str(refusal(in_order, parquet({"a": cells}), types={"a": "date"}))


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["Jan-2016", "Dec-2015", "Feb-2015", "Nov-2015"], {}),
        (["20160101", "20151201", "20150201", "20151101"], {"types": {"a": "date"}}),
    ],
)
@pytest.mark.parametrize("dropped", [[], ["a"]])
def test_they_choose_the_latest_rows(cells, options, dropped):
    text = with_column([f"{cell},{10 * n * n}" for n, cell in enumerate(cells)], "a,b")
    dataset = read(text, split_by="a", validation=0.25, drop=dropped, **options)
    assert [row[-1] for row in numbers(dataset, "validation")] == [0]
    assert "2016-01-01" in str(dataset.manifest.hold_out.cut)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([" $-   ", " $681.11 ", '" $(1,376.38)"', "$   7.50"], [0, 681.11, -1376.38, 7.5]),
        (["-   €", '"(1.234,50\u00a0€)"', "£ -"], [0, -1234.5, 0]),
        ([" -   ", '" 1,376.38 "'], [0, 1376.38]),
        (['"£6,755"', "£120"], [6755, 120]),
        (['"-$6,755"', '"US$12,100"'], [-6755, 12100]),
        (['"₹6,755"', '"€6,755"', '"¥6,755"'], [6755] * 3),
        (["6.755 €", "12.100 €"], [6755, 12100]),
        (["$3.459", "$3.599"], [3.459, 3.599]),
    ],
)
def test_amounts_are_numbers(cells, expected):
    assert column(cells) == expected


@pytest.mark.parametrize("cell", ['"1,459 €"', '"€ 1,459"', '"R$ 5,499"'])
def test_a_price_that_may_have_three_decimals_is_still_refused(cell):
    assert "--decimal" in refusal(read, with_column([cell, cell])).remedy


def test_a_bare_dash_is_no_zero():
    assert "'-' is not a number" in refusal(read, with_column(["-", "5", "7"])).cause
    assert column([" -   ", "5", "7"], missing=["-"]) == [None, 5, 7]
