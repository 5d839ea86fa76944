import json
from pathlib import Path

import pytest

from tests.data.preprocess.support import manifest, noted, numbers, read
from tests.support import refusal, write

GOOD = "1,2,u\n0,3,v\n" * 10
FAULTS = {
    ",2,u": ("column 0 ('y')", "the label is missing"),
    "1,inf,u": ("column 1 ('a')", "'inf' is infinite"),
    "1,1e39,u": ("column 1 ('a')", "'1e39' is too large for XGBoost's 32-bit floats"),
    "1,two,u": ("column 1 ('a')", "'two' is not a number"),
    "1,2": ("column 2 ('b')", "the row has 2 cells, not 3"),
    "1,2,u,4": ("column 3 (counting from 0)", "the row has 4 cells, not 3"),
    '1,2,"u': ("column 2 ('b')", "a quote is never closed, or is followed by more text"),
}
STEPS = pytest.mark.parametrize("steps", [{}, {"where": "a > 0"}])


def rejected(dataset):
    lines = Path(dataset.location, "rejected.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


@STEPS
@pytest.mark.parametrize("row", FAULTS)
def test_a_bad_row_is_refused_with_its_line_and_column(row, steps):
    error = refusal(read, f"y,a,b\n{GOOD}{row}\n{GOOD}", **steps)
    assert (error.place, error.cause) == (f"data.csv, line 22, {FAULTS[row][0]}", FAULTS[row][1])
    assert "--bad-rows skip" in error.remedy


def test_lines_are_counted_as_an_editor_does():
    assert "line 7," in refusal(read, 'Title\n\ny,a,b\n1,2,"u\nv"\n\n0,inf,u\n').place


@STEPS
def test_skipped_rows_are_kept_with_line_and_reason_and_every_row_is_accounted_for(steps):
    text = f"y,a,b\n{GOOD}" + "".join(f"{row}\n" for row in FAULTS) + GOOD
    dataset = read(text, bad_rows="skip", validation=0.25, **steps)
    found = sorted((r["line"], r["column"], r["reason"]) for r in rejected(dataset))
    assert found == [(line, *fault) for line, fault in enumerate(FAULTS.values(), 22)]
    assert "1,2,u,4" in [entry["row"] for entry in rejected(dataset)]

    kept, held = numbers(dataset), numbers(dataset, "validation")
    assert sorted(kept + held) == [[0, 3, 1]] * 20 + [[1, 2, 0]] * 20
    rows = manifest(dataset)["sources"][0]["rows"]
    assert rows == 47
    for step in manifest(dataset)["steps"]:
        assert step["rows_in"] == rows
        rows = step["rows_out"]
    assert (rows, len(held)) == (len(kept), 10)
    assert noted(dataset, "rejected.jsonl")


def test_a_row_with_two_faults_is_one_rejected_row_of_the_file_it_is_in():
    other = write("y,a,b\n1,2,u\n,inf,u\n", "other.csv")
    dataset = read(f"y,a,b\n{GOOD}", validation=other, bad_rows="skip")
    assert [(r["source"], r["line"]) for r in rejected(dataset)] == [("other.csv", 3)]
    [step] = manifest(dataset)["steps"]
    assert step == {"name": "bad rows", "channel": "validation", "rows_in": 2, "rows_out": 1}


def test_a_table_of_only_bad_rows_is_refused():
    assert "every row" in refusal(read, "y,a\n,1\n,2\n", bad_rows="skip").cause
