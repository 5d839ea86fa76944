"""Cutting text into records, against Python's csv module."""

import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gbdtlaunch.data.readers.formats.delimited.bits import Bits
from gbdtlaunch.data.readers.formats.delimited.records import Syntax, cut, record_start
from tests.data.preprocess.support import categories, numbers, read

COMMAS = Syntax(b",")
CELL = st.one_of(
    st.text('ab,"\n', max_size=70).map(lambda text: '"{}"'.format(text.replace('"', '""'))),
    st.text("ab", max_size=3),
    st.just('5"'),  # a quote inside a bare cell opens nothing
)
TEXT = st.lists(st.lists(CELL, min_size=1, max_size=4), min_size=1, max_size=8).map(
    lambda rows: "".join(",".join(row) + "\n" for row in rows)
)


def reference(text):
    """Each record's first line, from 0, and its cells."""
    reader, line = csv.reader(io.StringIO(text), strict=True), 0
    for cells in reader:
        yield line, cells or [""]
        line = reader.line_num


def records_of(block):
    assert not block.broken
    starts, widths = (
        np.append(0, block.ends),
        np.diff(block.separators().count_before(block.ends), prepend=0),
    )
    for start, end, line, width in zip(starts, block.ends, block.lines, widths, strict=False):
        [(_, cells)] = reference(block.data[start:end].decode())
        assert len(cells) == width
        yield line, cells


@settings(max_examples=200)
@given(TEXT, st.integers(0, 30))
def test_records_are_those_of_the_csv_module_and_a_cut_inside_one_shows(text, choice):
    data, expected = text.encode(), list(reference(text))
    assert list(records_of(cut(data, COMMAS))) == expected

    ends = [at + 1 for at, byte in enumerate(data) if byte == ord("\n")]
    lines = 1 + choice % len(ends)
    is_between_records = lines == len(ends) or lines in [line for line, _ in expected]
    broken = cut(data[: ends[lines - 1]], COMMAS).broken
    assert any(record.is_open for record in broken) != is_between_records


def test_a_quote_that_never_closes_costs_only_its_own_line():
    block = cut(b'1,a\n2,"b\n3,c\n', COMMAS)
    assert block.data == b"1,a\n3,c\n"
    assert [(record.line, record.cells) for record in block.broken] == [(1, [b"2"])]


@pytest.mark.parametrize(
    ("window", "start"), [(b'1,"a"\n2,"b"\n', 0), (b'more\nof it",5\n2,"b"\n', 14)]
)
def test_the_quotes_show_where_a_record_starts(window, start):
    assert record_start(window, COMMAS) == start


@given(st.lists(st.booleans(), min_size=1, max_size=300))
def test_a_separator_is_found_by_its_rank(flags):
    expected = np.flatnonzero(flags)
    assert (
        Bits.where(np.array(flags)).select(np.arange(len(expected))).tolist() == expected.tolist()
    )


def test_a_quoted_line_break_may_lie_across_blocks(monkeypatch):
    monkeypatch.setattr("gbdtlaunch.data.readers.base.SPLIT_BYTES", 1)
    dataset = read('y,a\n1,"x\n\ny"\n0,z\n1,"x\n\ny"\n')
    assert categories(dataset) == {"a": ["x\n\ny", "z"]}
    assert numbers(dataset) == [[1, 0], [0, 1], [1, 0]]
