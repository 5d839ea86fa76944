"""An ordinary file gives the same Dataset as its clean twin; an ambiguous one, a question."""

import csv
import io

import pytest

from tests.data.preprocess.support import column, content, noted, numbers, read, with_column
from tests.support import refusal


@pytest.mark.parametrize(
    ("text", "features", "rows"),
    [
        ("1,True,3\n0,False,5\n", ["f0", "f1"], [[1, 1, 3], [0, 0, 5]]),
        (",y,a\n0,1,5\n1,0,6\n", ["a"], [[1, 5], [0, 6]]),
        ("1,1e-10,3\n0,2E+3,4\n", ["f0", "f1"], [[1, 1e-10, 3], [0, 2000, 4]]),
        ("y;a;b\n1;2,5;3,25\n0;4;1,5\n", ["a", "b"], [[1, 2.5, 3.25], [0, 4, 1.5]]),
        ('"y","a"\n"1","4.5"\n"0","1,200.5"\n', ["a"], [[1, 4.5], [0, 1200.5]]),
        ("y\ta\tb\n1\t\t3\n0\t4\t5\n", ["a", "b"], [[1, None, 3], [0, 4, 5]]),
        ("M,0.5,3\nF,0.25,4\nM,1,5\n", ["f0", "f1"], [[1, 0.5, 3], [0, 0.25, 4], [1, 1, 5]]),
        ("y,a,b\n1,2,\n0,3,\n", ["a", "b"], [[1, 2, None], [0, 3, None]]),
        ("1,2,\n0,3,\n", ["f0", "f1"], [[1, 2, None], [0, 3, None]]),
        ("y,a,\n1,2,\n0,3,\n", ["a"], [[1, 2], [0, 3]]),
        ("y,a\n1,2,\n0,3,\n", ["a"], [[1, 2], [0, 3]]),
        ("y,a,\n1,2\n0,3\n", ["a"], [[1, 2], [0, 3]]),
        ("y,a,a\n1,2,3\n0,4,5\n", ["a", "a.1"], [[1, 2, 3], [0, 4, 5]]),
        ("y,*,^a$\n1,2,u\n0,4,v\n", ["*", "^a$"], [[1, 2, 0], [0, 4, 1]]),
        ("# y,a\n1,2\n0,3\n", ["a"], [[1, 2], [0, 3]]),
        ("#f00,5\n#00f,6\n#f00,7\n", ["f0"], [[1, 5], [0, 6], [1, 7]]),
        ("Report,,\n,,\n1,2,3\n0,4,5\n", ["f0", "f1"], [[1, 2, 3], [0, 4, 5]]),
        ("M,,\nF,2,3\nM,4,5\n", ["f0", "f1"], [[1, None, None], [0, 2, 3], [1, 4, 5]]),
        ("sep=;\r\n1;2,5\r\n0;3,5\r\n", ["f0"], [[1, 2.5], [0, 3.5]]),
        ("1 2.5\n0 3.5\n", ["f0"], [[1, 2.5], [0, 3.5]]),
        ('y,a\n1,5" nail\n0,6" nail\n', ["a"], [[1, 0], [0, 1]]),
    ],
)
def test_small_tables_of_the_kinds_that_users_report(text, features, rows):
    dataset = read(text)
    assert (dataset.features, numbers(dataset)) == (features, rows)


def test_a_header_written_as_a_comment_costs_no_row_when_a_header_is_promised():
    assert numbers(read("# y,a\n1,2\n0,3\n", header=True)) == [[1, 2], [0, 3]]


ROWS = [
    ["size", "city", "paid", "since", "label"],
    ["1234.5", "Zürich", "true", "2024-01-31", "won"],
    ["-0.25", "Rome, Lazio", "false", "2023-12-25", "lost"],
    ["", 'The "Hub"', "true", "", "won"],
    ["1000000", "two\nlines", "", "1999-03-04", "open"],
]
CLEAN = (
    ["size", "city", "paid", "since"],
    ["lost", "open", "won"],
    {"city": ["Rome, Lazio", 'The "Hub"', "Zürich", "two\nlines"]},
    [[2, 1234.5, 2, 1, 19753], [0, -0.25, 0, 0, 19716], [2, None, 1, 1, None],
     [1, 1e6, 3, None, 10654]],
)  # fmt: skip


def written(changes=None, **format):
    rows = [[(changes or {}).get(cell, cell) for cell in row] for row in ROWS]
    csv.writer(text := io.StringIO(), **{"lineterminator": "\n"} | format).writerows(rows)
    return text.getvalue()


def joined(text):
    header = text.partition("\n")[0]
    return text.replace("\n-0.25", f"\n{header}\n-0.25").replace('\n"-0.25', f'\n{header}\n"-0.25')


def dates(*spelled):
    return written(dict(zip(["2024-01-31", "2023-12-25", "1999-03-04"], spelled, strict=True)))


TWINS = {
    "clean": written(),
    "tabs": written(delimiter="\t"),
    "bars": written(delimiter="|"),
    "decimal commas": written({"1234.5": "1.234,5", "-0.25": "-0,25"}, delimiter=";"),
    "quoted decimal commas": written({"1234.5": "1234,5", "-0.25": "-0,25"}),
    "thousands": written({"1234.5": "1,234.5", "1000000": "1,000,000"}),
    "spaces in numbers": written({"1234.5": "1\u00a0234.5", "1000000": "1 000 000"}),
    "accounts": written({"1234.5": "$1,234.50", "-0.25": "($0.25)", "1000000": "1E+06"}),
    "lakhs": written({"1000000": "10,00,000"}),
    "percent": written({"-0.25": "\u221225%"}),
    "all quoted": written(quoting=csv.QUOTE_ALL),
    "CRLF": written().replace("\n", "\r\n"),
    "CR": written().replace("\n", "\r"),
    "no last line end": written().rstrip(),
    "byte-order mark": written().encode("utf-8-sig"),
    "UTF-16": written(delimiter="\t").encode("utf-16"),
    "UTF-16 with no mark": written().encode("utf-16-be"),
    "Windows-1252": written().encode("cp1252"),
    "decomposed accents": written({"Zürich": "Zu\u0308rich"}),
    "spaces around cells": written({cell: f" {cell} " for row in ROWS for cell in row}),
    "padded with NUL": written({"Zürich": "Zürich\0"}),
    "spaces around quotes": written(quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "empty rows": "\n" + written().replace("won\n", "won\n\n,,,,\n"),
    "title": "Deals of 2024\n\n" + written(),
    "padded title": "Deals,,,,\nExported,2024-02-01,,,\n,,,,\n" + written(),
    "comments": "# exported, by hand\n#2024\n" + written(),
    "repeated header": joined(written()),
    "repeated header with its mark": joined("\ufeff" + written(quoting=csv.QUOTE_ALL)),
    "missing markers": written({"": "N/A"}),
    "yes and no": written({"true": "Yes", "false": "NO"}),
    "day first": dates("31.01.2024", "25.12.2023", "04.03.1999"),
    "month first": dates("1/31/24", "12/25/23", "3/4/99"),
    "month names": dates("31-Jan-2024", "December 25, 2023", "4 Mar 1999"),
    "weekdays": dates("Wed, 31 Jan 2024 00:00:00 GMT", "Monday, December 25, 2023", "1999-3-4"),
    "midnight": dates("2024-01-31 00:00:00", "2023-12-25T00:00:00Z", "1999/03/04"),
}


@pytest.mark.parametrize("twin", TWINS)
def test_every_spelling_gives_the_same_dataset(twin):
    assert content(read(TWINS[twin])) == CLEAN


@pytest.mark.parametrize(
    ("twin", "option"),
    [("tabs", "--delimiter"), ("Windows-1252", "--encoding"), ("title", "--skip-lines"),
     ("decimal commas", "--decimal"), ("day first", "--date-order"),
     ("repeated header", "1 repeated header skipped"), ("empty rows", "2 empty rows skipped")],
)  # fmt: skip
@pytest.mark.parametrize("steps", [{}, {"dedup": True}])
def test_what_was_detected_is_shown(twin, option, steps):
    dataset = read(TWINS[twin], **steps)
    assert noted(dataset, option)
    assert content(dataset) == CLEAN


def test_what_was_detected_can_be_overridden():
    assert read("y:a\n1:2\n0:3\n", delimiter=":").features == ["a"]
    assert read("y,цена\n1,2\n0,3\n".encode("cp1251"), encoding="cp1251").features == ["цена"]
    assert numbers(read("9,9\n1,2\n0,3\n", skip_lines=1)) == [[1, 2], [0, 3]]
    assert noted(read("a,x\nb,u\nc,v\n"), "--no-header")
    assert read("a,x\nb,u\nc,v\n", header=False).classes == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("cells", "option", "readings"),
    [
        (["03/04/2024", "05/06/2024"], "date_order", {"dmy": 19816, "mdy": 19786}),
        (['"1,200"', "7"], "decimal", {".": 1200, ",": 1.2}),
    ],
)
def test_an_ambiguous_cell_is_refused_with_the_option_that_settles_it(cells, option, readings):
    error = refusal(read, with_column(cells))
    assert error.place == "data.csv, line 2, column 1 ('a')"
    assert "--" + option.replace("_", "-") in error.remedy
    assert {choice: column(cells, **{option: choice})[0] for choice in readings} == readings


def test_whole_numbers_follow_the_decimal_mark_of_the_other_columns():
    rows = ["5,5"] * 400 + ['1.200,"2,5"']
    assert numbers(read(with_column(rows, "a,b")))[-1] == [0, 1200, 2.5]


def test_a_file_that_belies_its_byte_order_mark_is_refused():
    assert "not text in utf-8" in refusal(read, b"\xef\xbb\xbfy,a\n1,caf\xe9\n0,b\n").cause


def test_one_cell_late_in_the_file_settles_all_the_others(small_splits):
    assert column(["03/04/2024"] * 1000 + ["13/04/2024"])[0] == 19816
    assert column(['"1,200"'] * 1000 + ['"1,25"'])[0] == 1.2


@pytest.mark.parametrize("cells", [["13/04/2024", "04/13/2024"], ["2.5", '"2,5"']])
def test_a_column_that_is_spelled_both_ways_is_refused(cells):
    assert "line 3, column 1" in refusal(read, with_column(cells)).place


def test_padded_digits_among_bare_numbers_are_thousands_if_the_delimiter_agrees():
    def table(delimiter, mark):
        cells = ["1_102", "279", "5_130", "2_090", "3_460"]
        rows = [f'{n % 2}{delimiter}"{cell.replace("_", mark)}"' for n, cell in enumerate(cells)]
        return "\n".join([f"y{delimiter}a", *rows])

    for habit in (",,", ";."):
        assert sorted(row[1] for row in numbers(read(table(*habit)))) == [
            279,
            1102,
            2090,
            3460,
            5130,
        ]
    assert "--decimal" in refusal(read, table(";", ",")).remedy
