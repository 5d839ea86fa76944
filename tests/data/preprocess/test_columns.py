import pytest

from tests.data.preprocess.support import (
    categories,
    column,
    in_order,
    noted,
    numbers,
    read,
    with_column,
)
from tests.support import refusal, write


@pytest.mark.parametrize(
    ("labels", "options", "classes", "codes"),
    [
        (["1", "2", "5"], {}, [1, 2, 5], [0, 1, 2]),
        (["yes", "no"], {}, ["no", "yes"], [1, 0]),
        (["yes", "no"], {"positive": "no"}, ["yes", "no"], [0, 1]),
        (["b", "None", "a"], {}, ["None", "a", "b"], [2, 0, 1]),
        (["10", "9", "09"], {"categorical": ["y"]}, ["09", "9", "10"], [2, 1, 0]),
    ],
)
def test_classes_are_numbered_in_sorted_order(labels, options, classes, codes):
    dataset = read("a,y,b\n" + "".join(f"7,{label},u\n" for label in labels), **options)
    assert dataset.classes == classes
    assert numbers(dataset) == [[code, 7, 0] for code in codes]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["TRUE", "false", "", "Yes", "n"], [1, 0, None, 1, 0]),
        (["True", "0", "1", "False"], [1, 0, 1, 0]),
        (["T", "F"], [1, 0]),
        (["F", "N", "F"], [0, 1, 0]),
        (["1970-01-02", "1969-12-31", "NaT"], [1, -1, None]),
        (["5", "NA", "?", "null", " ", "#N/A", "None"], [5, *[None] * 6]),
        (["b", "None", "NA", " b", "a"], [2, 0, None, 2, 1]),
        (["0", "1", "2", "3+", "3+", "3+", "0", "1"], [0, 1, 2, 3, 3, 3, 0, 1]),
    ],
)
def test_cells_become_numbers(cells, expected):
    assert column(cells) == expected


def test_the_time_of_day_gets_a_column_of_its_own():
    cells = ["2024-01-01 06:00:01.5", "2024-01-01T01:00:00+02:00", "1/13/2024 12:30 AM", ""]
    assert "--timezone" in refusal(read, with_column(cells)).remedy
    dataset = read(with_column(cells), timezone="UTC")
    assert dataset.features == ["a", "a_time", "a_weekday", "a_day", "a_yearday"]
    moments = [[19723, 21601.5], [19722, 82800], [19735, 1800], [None, None]]
    assert [row[1:] for row in numbers(dataset)] == moments


@pytest.mark.parametrize("options", [{}, {"drop": ["b"]}])
def test_integers_that_a_float32_cannot_tell_apart_get_a_notice(options):
    assert noted(read("y,a,b\n1,16777217,1\n0,5,1\n", **options), "as large as in 'a'")
    assert not noted(read("y,a,b\n1,16777216,1\n0,5,1\n", **options), "as large as")


@pytest.mark.parametrize("marker", ["?", " "])
@pytest.mark.parametrize("options", [{}, {"types": {"y": "number"}}])
def test_a_missing_marker_late_in_a_file_leaves_the_column_numeric(marker, options, small_splits):
    assert column(["2.5"] * 4998 + [marker, "3"], **options) == [2.5] * 4998 + [None, 3]


def test_one_stray_word_is_a_fault_and_common_words_make_text(small_splits):
    error = refusal(column, ["7"] * 4998 + ["seven", "8"])
    assert error.place == "data.csv, line 5000, column 1 ('a')"
    assert error.cause == "'seven' is not a number"
    dataset = read(with_column(["7", "8"] * 1500 + ["many"] * 1000))
    assert categories(dataset) == {"a": ["7", "8", "many"]}
    assert noted(dataset, "'a' is mostly numbers")
    assert [row[1] for row in numbers(dataset)] == [0, 1] * 1500 + [2] * 1000


@pytest.mark.parametrize(
    ("late", "value"),
    [("", None), ("NA", None), (" 4.5", 4.5), ('"1,200.5"', 1200.5), ("5%", 0.05)],
)
def test_a_column_that_starts_as_plain_decimals_is_still_read_to_its_end(late, value):
    dataset = read(with_column([*["2.5,u"] * 400, f"{late},v"], "a,b"))
    assert numbers(dataset)[-2:] == [[1, 2.5, 0], [0, value, 1]]
    assert noted(dataset, "1 empty or NA cell written") == (value is None)


@pytest.mark.parametrize("late", ["inf", "old", '"2,5"', '"1\n0,2"'])
def test_a_fault_below_plain_decimals_is_still_found(late):
    error = refusal(read, with_column([*["u,2.5"] * 400, f"v,{late}"], "a,b"))
    assert error.place == "data.csv, line 402, column 2 ('b')"


def test_words_below_plain_decimals_still_make_text():
    assert categories(read(with_column(["2.5"] * 400 + ["big"] * 400))) == {"a": ["2.5", "big"]}


def test_lines_that_are_no_rows_are_told_by_all_of_their_cells():
    dataset = read(
        "y,a,b\n" + "1,2.5,u\n0,3.5,v\n" * 200 + ",,\ny,a,b\n,4.5,\n", label="a", task="regression"
    )
    assert numbers(dataset)[400:] == [[4.5, None, None]]
    assert "line 4," in refusal(read, "y,a\nno,2.5\nyes,3.5\n,4.5\n").place


@pytest.mark.parametrize("twin", ["OSLO", "Oslo.", "\uff2fslo"])
def test_words_that_look_alike_are_kept_apart_with_a_notice(twin):
    dataset = read(f"y,a\nOslo,Oslo\n{twin},{twin}\n")
    assert len(dataset.classes) == len(categories(dataset)["a"]) == 2
    assert sum("look alike" in notice for notice in dataset.notices) == 2


def test_a_row_of_totals_that_passes_for_a_class_gets_a_notice():
    assert noted(read("y,a\nu,2\nv,3\nTotal,5\n"), "Class 'Total' has one row")


def test_an_option_finds_a_column_in_another_case_unless_two_fit():
    assert read("a,PAID\n5,1\n6,0\n", label="Paid").label == "PAID"
    assert "no column" in refusal(read, "paid,PAID\n5,1\n6,0\n", label="Paid").cause


def test_one_dictionary_serves_training_and_validation():
    dataset = read("y,a\n1,pear\n0,apple\n", validation=write("a,y\nfig,1\npear,0\n", "v.csv"))
    assert categories(dataset) == {"a": ["apple", "pear"]}
    assert numbers(dataset) == [[1, 1], [0, 0]]
    assert numbers(dataset, "validation") == [[1, None], [0, 1]]


def beside_a_feature(name, cells):
    return with_column([f"{cell},{row % 3}" for row, cell in enumerate(cells)], f"{name},x")


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("customer", [f"C-{row:x}z" for row in range(50)]),
        ("review", [f"it broke after {row} days" for row in range(50)]),
        ("id", range(1, 51)),
        ("RowNumber", range(100, 150)),
        ("Unnamed: 0", [*range(30), *range(20)]),
    ],
)
def test_ids_and_free_text_are_left_out_with_a_notice_unless_kept(name, cells):
    dataset = read(beside_a_feature(name, cells))
    assert dataset.features == ["x"]
    assert noted(dataset, f"Column {name!r}")
    assert read(beside_a_feature(name, cells), keep=[name]).features == [name, "x"]


@pytest.mark.parametrize(
    ("name", "cells"),
    [("year", range(1970, 2020)), ("user_id", range(0, 350, 7)), ("visit_number", [1, 2, 3] * 20)],
)
@pytest.mark.parametrize("options", [{}, {"keep": ["x"]}])
def test_other_numeric_suspects_stay_with_a_notice(name, cells, options):
    dataset = read(beside_a_feature(name, cells), **options)
    assert dataset.features == [name, "x"]
    assert noted(dataset, repr(name))


def test_an_id_may_start_anywhere_in_each_file():
    files = [write(beside_a_feature("id", range(n, n + 5)), f"{n}.csv") for n in (100, 20)]
    assert in_order(files).features == ["x"]


def test_a_config_gives_names_and_types():
    config = write("data:\n  names: [zip, y, n]\n  types: {zip: text}\n", "config.yaml")
    dataset = read("10115,1,5\n02134,0,6\n", config=config)
    assert (dataset.features, categories(dataset)) == (["zip", "n"], {"zip": ["02134", "10115"]})
    assert numbers(dataset) == [[1, 1, 5], [0, 0, 6]]


def test_a_dropped_column_is_not_read():
    assert numbers(read("y,a,b\n1,inf,2\n0,03/04/2024,3\n", drop=["a"])) == [[1, 2], [0, 3]]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"keep": ["nope"]}, "no column 'nope'"),
        ({"drop": ["y"]}, "two roles"),
        ({"drop": ["a"]}, "no column is left"),
        ({"names": ["y"]}, "for 2 columns"),
    ],
)
def test_options_that_do_not_fit_the_table_are_refused(options, words):
    assert words in refusal(read, "y,a\n1,2\n0,3\n", **options).cause
