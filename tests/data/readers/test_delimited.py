import gzip
from pathlib import Path

import pytest

from gbdtlaunch import shard
from gbdtlaunch.data.readers.base import MAX_COLUMNS
from tests.support import all_lines, refusal, write


def kept(content, **options):
    return shard(write(content), shards=1, order="keep", **options)


@pytest.mark.parametrize(
    ("content", "options", "features", "lines"),
    [
        ("1,5\n0,6\n", {}, ["f0"], ["1,5", "0,6"]),
        ("1,1e-10,3\n0,2E+3,4", {}, ["f0", "f1"], ["1,1e-10,3", "0,2E+3,4"]),
        ("a,b,Target\n5,6,1\n7,8,0\n", {}, ["a", "b"], ["1,5,6", "0,7,8"]),
        ("a,b,c\n5,1,6\n7,0,8\n", {"label": "b"}, ["a", "c"], ["1,5,6", "0,7,8"]),
        ("5,1,6\n7,0,8\n", {"label": "1"}, ["f0", "f1"], ["1,5,6", "0,7,8"]),
        ('\ufeff\r\n"y","a, b"\r\n1,5\r\n\r\n0,6\r\n', {}, ["a, b"], ["1,5", "0,6"]),
        ("\ufeff1,5\n0,6\n", {}, ["f0"], ["1,5", "0,6"]),
        ("y,2019,2020\n1,5,6\n0,7,8\n", {}, ["2019", "2020"], ["1,5,6", "0,7,8"]),
        ("1,,NA\n0, 6 ,\n", {}, ["f0", "f1"], ["1,nan,nan", "0,6,nan"]),
        ("0,1,2\n1,5,6\n0,7,8\n", {"header": True}, ["1", "2"], ["1,5,6", "0,7,8"]),
        ("0,1,2\n1,5,6\n", {"header": False}, ["f0", "f1"], ["0,1,2", "1,5,6"]),
        ("1,12345678901234567890123\n0,+4\n", {}, ["f0"], ["1,1.2345678901234568e+22", "0,4"]),
        ("1;2,5\n0;3,5\n", {}, ["f0"], ["1,2.5", "0,3.5"]),
        ("y\ta\n1\t2\n0\t3\n", {}, ["a"], ["1,2", "0,3"]),
        ("y,a\r1,2\r0,3\r", {}, ["a"], ["1,2", "0,3"]),
        ("y,é\n1,2\n0,3\n".encode("latin-1"), {}, ["é"], ["1,2", "0,3"]),
        ("y,a\n1,2\n0,3\n".encode("utf-16"), {}, ["a"], ["1,2", "0,3"]),
        (gzip.compress(b"1,2\n0,3\n", mtime=0), {}, ["f0"], ["1,2", "0,3"]),
    ],
)
def test_a_table_becomes_plain_lines_with_the_label_first(content, options, features, lines):
    dataset = kept(content, **options)
    assert (dataset.features, all_lines(dataset)) == (features, lines)


def test_every_change_to_a_row_has_a_notice():
    notices = " ".join(kept("y,a,b\n1,,NA\n\n0, 6,nan\n").notices)
    assert "1 blank line skipped" in notices
    assert "3 empty or NA cells written as nan" in notices


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("0,1,2\n1,5,6\n0,7,8\n", "--header if the line names the columns, or --no-header"),
        (",0,1\n0,1,5\n1,0,6\n", "pandas"),
        ("1,abc,3\n0,5,6\n", "'abc', column 1"),
        ("", "empty"),
        ("\n \n", "empty"),
        ("y,a\n", "no rows"),
        ("1\n0\n", "only one column"),
        ("y,label,a\n1,0,2\n", "could each be the label"),
        ("y,a\n1,2\n1,3\n", "nothing to learn"),
    ],
)
def test_a_file_that_could_be_misread_is_refused(content, words):
    assert words in str(refusal(shard, write(content)))


def test_a_path_that_is_no_file_is_refused():
    assert "No such file" in refusal(shard, "absent.csv").cause
    assert "No such file" in refusal(shard, "~nobody-here/data.csv").cause
    assert "no table and no Dataset" in refusal(shard, ".").cause


def test_a_misspelled_label_gets_a_suggestion():
    assert "'price'" in refusal(kept, "size,price\n1,2\n", label="prize").remedy
    assert "from 0 to 1" in refusal(kept, "size,price\n1,2\n", label=2).remedy


def test_faults_far_into_a_file_are_listed_together_and_nothing_is_written(workspace, small_splits):
    lines = ["y,age,size", *["1,2,3", "0,4,5"] * 3000]
    for number, line in {70: "1,old,3", 2000: "1,2", 3000: ",2,3", 6001: "0,inf,1e39"}.items():
        lines[number - 1] = line
    content = "\n".join(lines)
    error = refusal(shard, write(content))
    assert error.cause.splitlines() == [
        "5 faults:",
        "  data.csv, line 70, column 1 ('age'): 'old' is not a number",
        "  data.csv, line 2000, column 2 ('size'): the row has 2 cells, not 3",
        "  data.csv, line 3000, column 0 ('y'): the label is missing",
        "  data.csv, line 6001, column 1 ('age'): 'inf' is infinite",
        "  data.csv, line 6001, column 2 ('size'): '1e39' is too large for XGBoost's 32-bit floats",
    ]
    assert not workspace.exists()
    assert Path("data.csv").read_text() == content


def test_a_long_row_and_a_short_one_do_not_cancel_out():
    assert "2 faults" in refusal(shard, write("1,2,3\n0,1,2,3\n1,2\n")).cause


def test_a_file_full_of_faults_shows_the_first_twenty():
    error = refusal(shard, write("y,a\n" + "1,inf\n" * 500))
    assert "more than 20 faults" in error.cause
    assert error.to_dict()["problems"][-1]["place"] == "data.csv, line 21, column 1 ('a')"


def test_input_past_a_limit_is_refused():
    assert "100,000 columns" in refusal(shard, write("1," * MAX_COLUMNS + "1\n")).cause
    assert "longer than" in refusal(shard, write("1,2\n0," + "3" * 19 * 2**20)).cause
    assert "longer than" in refusal(shard, write("3" * 17 * 2**20)).cause
    many = "y,a\n" + "".join(f"{row},1\n" for row in range(1001))
    assert "at most 1,000" in refusal(shard, write(many), task="multiclass").cause


@pytest.mark.parametrize("content", ["y,a\n1\n", "y,a,b\n1,2\n1,2,3,4\n"])
def test_a_table_in_which_no_row_has_the_right_width_is_refused(content):
    assert "the row has" in refusal(kept, content, header=True).cause


def test_an_escaped_delimiter_in_the_first_line_names_its_option():
    content = "0|2|x\\|z\n1|3|x\n0|5|x\n1|4|x\n"
    assert "--escape" in refusal(kept, content).remedy
    assert kept(content, escape="\\").rows == 4


def test_a_title_of_several_cells_is_no_header():
    dataset = kept("Table 7,Cases,Provisional,,,\ny,a,b,c,d,e\n1,2,3,4,5,6\n0,7,8,9,5,4\n")
    assert (dataset.features, dataset.rows) == (["a", "b", "c", "d", "e"], 2)
