"""Files of numbers, against a parser written the obvious way."""

import math
import re
from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import gbdtlaunch
from gbdtlaunch.data.preprocess.cells import values
from gbdtlaunch.data.preprocess.cells.decoder import Decoder
from gbdtlaunch.data.readers.formats.delimited.bits import Bits
from gbdtlaunch.data.readers.formats.delimited.grammar import irregular_cells
from tests.data.preprocess.support import floats, in_order
from tests.support import all_lines, write

MISSING = {"", "nan", "-nan", "na", "n/a", "#n/a", "<na>", "null", "none", "?", "\\n", "nat"}
PLAIN = re.compile(f"nan|{values.PLAIN}", re.ASCII)


def reference_cell(cell):
    """The cell's value, or None if it is a fault."""
    text = cell.strip(" \t")
    if len(text) >= 2 and text.startswith('"') and text.endswith('"'):
        text = text[1:-1].strip(" \t")
    if text.lower() in MISSING:
        return math.nan
    if set(text) - set("0123456789+-.eE"):
        return None
    try:
        value = float(text)
    except ValueError:
        return None
    with np.errstate(over="ignore"):
        return value if np.isfinite(np.float32(value)) else None


def reference_parse(body, width, label):
    """The rows, label first, or None if any has a fault."""
    rows = []
    for line in body.split("\n"):
        line = line.removesuffix("\r")
        if not line.strip(" \t,"):
            continue
        cells = [reference_cell(cell) for cell in line.split(",")]
        if len(cells) != width or None in cells or math.isnan(cells[label]):
            return None
        rows.append([cells.pop(label), *cells])
    return rows


GOOD = st.one_of(
    st.integers(-(10**20), 10**20).map(str),
    st.floats(width=32, allow_infinity=False, allow_nan=False).map(repr),
    st.from_regex(r'\A[ "]?[+-]?[0-9]{1,3}\.[0-9]{0,90}([eE][+-]?[0-2]?[0-9])?\Z').map(
        lambda cell: cell + '"' * cell.count('"')
    ),
)
NEAR_MISSES = st.one_of(
    st.text("0123456789.+eEna\t_:é٣", max_size=6),
    st.from_regex(r"\A-?[0-9]{0,45}\.?[0-9]{0,3}([eE][+-]?[0-9]{0,4})?\Z"),
    st.sampled_from(["inf", "-Infinity", "1e39", "3.4028235e38", "3.4028236e38", "-nan", "0x1A"]),
    st.sampled_from(sorted(MISSING)).flatmap(lambda m: st.sampled_from([m, m.upper()])),
)


@st.composite
def tables(draw):
    width = draw(st.integers(2, 5))
    row = st.lists(GOOD, min_size=width, max_size=width)
    rows = draw(st.lists(row, min_size=1, max_size=12))
    for cell in draw(st.lists(NEAR_MISSES, max_size=3)):
        draw(st.sampled_from(rows))[draw(st.integers(0, width - 1))] = cell
    lines = [",".join(row) for row in rows]
    for extra in draw(
        st.lists(st.sampled_from(["", " ", "", "1", "1," * width + "1"]), max_size=2)
    ):
        lines.insert(draw(st.integers(0, len(lines))), extra)
    ending = draw(st.sampled_from(["\n", "\r\n"]))
    body = ending.join(lines) + draw(st.sampled_from([ending, ""]))
    return body, width, draw(st.integers(0, width - 1))


@settings(max_examples=80)
@given(tables(), st.sampled_from(["csv", "binary"]))
@example(("1,2\r", 2, 0), "csv")
@example(("\n\n1,\n\n", 2, 0), "csv")
def test_it_accepts_and_passes_on_exactly_what_the_reference_parser_does(table, shard_format):
    body, width, label = table
    names = list("abcde"[:width])
    options = {"label": names[label], "header": True, "delimiter": ",", "skip_lines": 0}
    # Below so many numbers, a word is a fault.
    path = write(",".join(names) + "\n" + (",".join("2" * width) + "\n") * 70 + body)
    shard = partial(in_order, path, task="regression", shard_format=shard_format, **options)
    if (expected := reference_parse(body, width, label)) is None:
        with pytest.raises(gbdtlaunch.Refused, match="line"):
            shard()
    else:
        np.testing.assert_array_equal(floats(shard())[70:], np.float32(expected).reshape(-1, width))


@pytest.mark.slow
@settings(max_examples=300)
@given(st.lists(st.one_of(GOOD, NEAR_MISSES), min_size=1, max_size=40))
def test_the_scan_passes_the_documented_grammar_and_nothing_else(cells):
    text = np.frombuffer(("\n".join(cells) + "\n").encode(), np.uint8)
    ends = Bits.where(text == ord("\n"))
    irregular = set(ends.count_before(irregular_cells(text, ends)[0].positions()))
    for number, cell in enumerate(cells):
        if not PLAIN.fullmatch(cell):
            assert number in irregular, cell
        elif len(cell) < 64:
            assert number not in irregular, cell


def test_clean_cells_are_copied_as_bytes_and_never_parsed(monkeypatch):
    monkeypatch.delattr(Decoder, "number")
    lines = ["1,1.50,-0,007", "0,1e-10,2E+3,nan", "1,.5,1.000000000000000000e+00,3"]
    dataset = gbdtlaunch.shard(write("\n".join(lines) + "\n"), shards=1, order="keep")
    assert all_lines(dataset) == lines


@pytest.mark.slow
@settings(max_examples=50)
@given(st.lists(st.one_of(GOOD, NEAR_MISSES), min_size=30, max_size=60))
def test_checking_in_stretches_changes_nothing(cells):
    text = np.frombuffer(("\n".join(cells) + "\n").encode(), np.uint8)
    ends = Bits.where(text == ord("\n"))
    expected = irregular_cells(text, ends)[0].positions()
    with patch("gbdtlaunch.data.readers.formats.delimited.grammar._STRETCH_WORDS", 3):
        assert irregular_cells(text, ends)[0].positions().tolist() == expected.tolist()
