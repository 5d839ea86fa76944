import gzip

import pytest

from gbdtlaunch.data.preprocess.fitting.profile import MAX_CATEGORIES
from gbdtlaunch.data.readers.formats.delimited import reader as delimited
from gbdtlaunch.data.readers.unpacking import MAX_LINE_BYTES
from tests.data.preprocess.support import noted, read, with_column
from tests.support import refusal


def test_too_many_categories_are_left_out_or_refused_if_asked_for():
    text = with_column((f"w{row},5" for row in range(MAX_CATEGORIES + 1)), "a,b")
    assert noted(read(text), "'a' has too many distinct values")
    error = refusal(read, text, keep=["a"])
    assert error.place == "column 'a'"
    assert "limit of 100,000 distinct values" in error.cause


def test_a_small_archive_of_one_endless_line_is_refused():
    archive = gzip.compress(b"7" * 2**20) * (8 * MAX_LINE_BYTES // 2**20)
    assert "longer than the limit of 16 MiB" in refusal(read, archive).cause


def test_an_open_quote_does_not_hold_the_rest_of_the_file_in_memory(small_splits, monkeypatch):
    sizes, cut = [], delimited.cut
    monkeypatch.setattr(delimited, "MAX_LINE_BYTES", 10_000)
    monkeypatch.setattr(delimited, "cut", lambda *given: sizes.append(len(given[0])) or cut(*given))
    error = refusal(read, with_column(["u", '"v', *["w"] * 10_000]))
    assert error.place == "data.csv, line 3, column 1 ('a')"
    assert max(sizes) < 20_000


@pytest.mark.parametrize("content", [bytes(range(256)) * 9, b"\0" * 999], ids=["noise", "zeros"])
def test_a_file_that_is_not_text_is_refused(content):
    assert "text" in refusal(read, content).cause
