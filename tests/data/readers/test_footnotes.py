"""Notes under a table are skipped with a notice. A row that could be data never is."""

import random

import pytest

from gbdtlaunch import Refused
from tests.data.preprocess.support import content, in_order, noted, numbers, read, replayed
from tests.support import refusal, write

NUMBERS = "x,name,y\n" + "".join(f"{n * n},{'ab'[n % 3 > 0]},{n % 2}\n" for n in range(12))
WORDS = "name,x,y\n" + "".join(f"{'ab'[n % 3 > 0]},{n * n},{n % 2}\n" for n in range(12))
NOTES = [
    "Source: Office for Statistics\n",
    "Source: Office for Statistics, 2024\n",
    "Note: provisional, rounded, and late\n",
    "* provisional,,\n",
    ",,\nFigures are provisional,,\nExported by the shop,,\n,,\n",
    "\nConfidential",
    '\n"Figures are provisional,\nand rounded"\n\n',
    "(12 rows)\n",
    "# end\n",
    "数据来源\uff1a统计局\n",
]


@pytest.mark.parametrize("table", [NUMBERS, WORDS])
@pytest.mark.parametrize("note", NOTES)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_footnote_is_skipped_with_a_notice(table, note, line_end):
    dataset = read((table + note).replace("\n", line_end))
    assert content(dataset) == content(read(table))
    assert noted(dataset, "The footnote of data.csv")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1251", "utf-16"])
def test_a_footnote_is_found_in_a_long_file_of_any_encoding(monkeypatch, small_splits, encoding):
    monkeypatch.setattr("gbdtlaunch.data.readers.formats.delimited.reader._HEAD_BYTES", 300)
    table = "город,x,y\n" + '"Москва,\nцентр",5,0\nКазань,7,1\n' * 400  # noqa: RUF001
    dataset = read((table + "\nИсточник: перепись\n").encode(encoding))  # noqa: RUF001
    assert content(dataset) == content(read(table))
    assert noted(dataset, "'Источник: перепись'")


def test_predict_skips_it_and_each_file_may_have_one():
    files = [write(NUMBERS + f"Source: shop {n}\n", f"{n}.csv") for n in range(3)]
    dataset = in_order(files)
    assert len(numbers(dataset)) == 36
    assert noted(dataset, "So is that of 2 other files")
    rows, notices = replayed(dataset, files[0])
    assert len(rows) == 12
    assert any("footnote" in notice for notice in notices)


@pytest.mark.parametrize(
    ("table", "last"),
    [(WORDS, "New York\n"), (WORDS, "New York,,\n"), (WORDS, "\nb,4\n"), (NUMBERS, "7\n"),
     (NUMBERS, "\n7,a\n"), (NUMBERS, "seven,,\n"), (WORDS, "\nb,,\n"),
     (NUMBERS, "Source: shop\n5,a,1\n"), (WORDS.replace("\n", "\n\n"), "New York\n")],
)  # fmt: skip
def test_a_last_row_that_may_be_data_is_a_bad_row(table, last):
    assert (
        f"line {table.count(chr(10)) + 1 + last.startswith(chr(10))}"
        in refusal(read, table + last).place
    )


@pytest.mark.parametrize("rows", [12, 3000])
@pytest.mark.parametrize("note", ["", "\nSource: the shop\n"])
def test_a_row_of_totals_is_skipped_and_a_company_called_total_is_not(rows, note):
    table = "name,x,y\n" + "".join(f"{'ab'[n % 3 > 0]},{n % 7}.5,{n % 5}\n" for n in range(rows))
    total = sum(n % 7 + 0.5 for n in range(rows))
    dataset = read(f'{table}Total,"{total:,}",\n{note}')
    assert content(dataset) == content(read(table))
    assert noted(dataset, "'Total,")
    assert len(numbers(read(f"{table}Total,9.5,4\n{note}"))) == rows + 1


def test_rows_that_only_resemble_notes_are_scored():
    dataset = read(WORDS)
    for last in ("New York,,\n", "Note: late,3,1\n", "*b,,\n*c,,\n"):
        rows, _ = replayed(dataset, write(WORDS.replace("a,", "*a,") + last, "new.csv"))
        assert len(rows) == 12 + last.count("\n")
    rows, _ = replayed(dataset, write(WORDS + "a,,\nb,4,1\n*b,,\na,,\n", "new.csv"))
    assert len(rows) == 16


@pytest.mark.parametrize("seed", range(20))
def test_a_file_that_is_cut_short_never_loses_its_last_row_unnoticed(seed):
    draw = random.Random(seed)
    cities = ["New York", "Rome", '"Source: a\nb, c"', '"x\n\nNote: y"']
    lines = [f"{draw.choice(cities)},{n},{n % 2}\n" for n in range(draw.choice([9, 900]))]
    cut = "city,x,y\n" + "".join(lines[:-1]) + lines[-1][: draw.randrange(1, len(lines[-1]))]
    try:
        dataset = read(cut)
    except Refused:
        return
    assert len(numbers(dataset)) == len(lines)
