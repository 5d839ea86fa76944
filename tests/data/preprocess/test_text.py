"""Text is typed once, over the whole table, and replayed in prediction."""

import pytest

from tests.data.preprocess.support import (
    categories,
    column,
    features,
    in_order,
    noted,
    numbers,
    parquet,
    read,
    replayed,
    with_column,
)
from tests.support import refusal, write


def test_a_text_column_keeps_its_spellings_apart():
    dataset = read(with_column(["250.0", "250.00", "250", "V45", "E11", "V10"] * 2))
    assert categories(dataset)["a"][:3] == ["250", "250.0", "250.00"]


@pytest.mark.parametrize("other", [["1.0", "0.0"], ["1", "0"], ["t", "F"]])
def test_booleans_may_be_spelled_differently_from_file_to_file(other):
    files = [write(with_column(["True", "False"]), "1.csv"), write(with_column(other), "2.csv")]
    assert features(in_order(files)) == [[1], [0], [1], [0]]
    assert replayed(in_order("1.csv"), "2.csv")[0] == [[1], [0]]


@pytest.mark.parametrize(
    ("first", "second", "classes"),
    [
        (["True", "False"], ["1.0", "0.0"], ["False", "True"]),
        (["1", "0"], ["yes", "no"], ["0", "1"]),
        (["1", "0"], ["1.0", "0.00"], [0, 1]),
        (["Won", "Lost"], ["WON", "lost"], ["Lost", "Won"]),
    ],
)
def test_labels_may_be_spelled_differently_from_file_to_file(first, second, classes):
    files = [
        write("y,a\n{},5\n{},7\n".format(*each), f"{n}.csv")
        for n, each in enumerate([first, second])
    ]
    dataset = in_order(files)
    assert (dataset.classes, [row[0] for row in numbers(dataset)]) == (classes, [1, 0, 1, 0])
    assert numbers(in_order(files[0], validation=files[1]), "validation") == [[1, 5], [0, 7]]


def test_a_code_in_another_spelling_matches_only_where_one_category_fits():
    dataset = read(with_column(["01", "02", "002", "10"] * 2), categorical=["a"])
    found, notices = replayed(dataset, write("a\n1\n2\n10.0\n002\n", "new.csv"))
    assert found == [[0], [None], [3], [1]]
    assert any("2 cells spelled unlike" in notice for notice in notices)
    assert replayed(dataset, parquet({"a": [1.0, 10.0]}))[0] == [[0], [3]]


def test_bytes_are_the_same_categories_as_text():
    dataset = in_order(parquet({"a": [b"red", b"blue"]}))
    assert replayed(dataset, write("a\nred\nblue\n"))[0] == [[1], [0]]


@pytest.mark.parametrize("marker", ["\\N", "\\\\N", "NULL", '"\\N"', "(null)"])
@pytest.mark.parametrize("options", [{}, {"escape": "\\"}])
def test_the_null_markers_of_warehouses_are_known(marker, options):
    assert column(["1.5", marker], **options) == [1.5, None]
    assert column(["u", marker], **options) == [0, None]


@pytest.mark.parametrize("rows", [["1.5", ".", "2.5", "."], ["1.5"] * 99 + ["."]])
def test_an_unknown_marker_leads_to_the_option_that_reads_it(rows):
    if len(rows) < 10:
        assert noted(read(with_column(rows)), "--missing .")
    else:
        assert "--missing" in refusal(read, with_column(rows)).remedy
    dataset = read(with_column(rows), missing=".")
    assert features(dataset)[-1] == [None]
    assert replayed(dataset, "data.csv")[0][-1] == [None]


def test_a_number_as_a_marker_holds_in_any_spelling_and_source():
    assert column(["-999", "5", "-999.0"], missing="-999") == [None, 5, None]
    assert features(in_order(parquet({"a": [-999.0, 5]}), missing="-999")) == [[None], [5]]


def test_a_usual_marker_can_be_a_word():
    dataset = read(with_column(["NA", "EU", "null"]), not_missing="NA")
    assert features(dataset) == replayed(dataset, "data.csv")[0] == [[1], [0], [None]]


@pytest.mark.parametrize("cell", ['"tv 40\\""', 'tv 40\\"'])
def test_an_escape_is_read_on_request(cell):
    text = f"y,item,n\n1,{cell},3\n0,a\\,b,4\n1,C:\\temp\\\\,5\n"
    assert "--escape" in refusal(read, text).remedy
    assert categories(read(text, escape="\\")) == {"item": ["C:\\temp\\", "a,b", 'tv 40"']}


@pytest.mark.parametrize("options", [{}, {"delimiter": "\x01"}])
def test_hive_separates_cells_by_ctrl_a(options):
    assert features(read("1\x0134\x01red\n0\x01\\N\x01blue\n", **options)) == [[34, 1], [None, 0]]


@pytest.mark.parametrize(
    "text",
    [
        '"y";"a"\n"r1";0;3\n"r2";1;7\n',
        '"y" "a"\n"9" 0 3\n"4" 1 7\n',
        "rownames,y,a\n1,0,3\n2,1,7\n",
    ],
)
def test_the_row_names_of_r_are_left_out(text):
    assert numbers(read(text)) == [[0, 3], [1, 7]]


def test_a_title_may_have_more_commas_than_the_table():
    dataset = read(
        "New data,Sample 2 on Friday, May 3 2017\r\nwave,pct\r\n4.5,9.1\r\n3.5,9.2\r\n", label="pct"
    )
    assert features(dataset) == [[4.5], [3.5]]


@pytest.mark.parametrize("quote", ["", '"'])
def test_the_printed_vectors_of_spark_are_refused(quote):
    text = f"0,{quote}(8,[1,5],[1.0,3.0]){quote}\n1,{quote}(8,[2,6],[1.0,4.0]){quote}\n"
    assert "Spark's printed vectors" in refusal(read, text).cause


def test_small_files_that_are_read_together_keep_their_own_spellings():
    cells = {
        "1.csv": ("25/12/2020", '"1,5"', "03/04/2024", "1.200"),
        "2.csv": ("12/25/2020", "1.5", "03/04/2024", "1.200"),
    }
    files = [write("y,on,n\n0,{},{}\n1,{},{}\n".format(*row), name) for name, row in cells.items()]
    assert features(in_order(files)) == [[18621, 1.5], [19816, 1200], [18621, 1.5], [19786, 1.2]]


def test_the_title_of_a_second_table_is_no_row(small_splits):
    text = "Travel,\n,\nitem,cost\nRail,5\nAir,7\n,\nPaper,\n,\nitem,cost\nPens,9\n"
    assert refusal(read, text).place == "data.csv, line 7"
    assert features(read(text, bad_rows="skip")) == [[5], [7], [9]]


def test_notes_above_a_table_of_words_are_not_taken_for_its_header():
    text = "Audit,,,\nTable 1:,a note,more,\nTable 2:,other,words,\n,,,\ny,a,,\nu,v,,\nw,v,,\n"
    assert "--skip-lines" in refusal(read, text).remedy
    assert read(text, skip_lines=4).features == ["a"]
