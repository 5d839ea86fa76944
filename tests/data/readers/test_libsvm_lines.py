"""The quick parser and the one that names faults must agree on every line."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gbdtlaunch.data.readers.base import Expected, Request
from gbdtlaunch.data.readers.formats import libsvm
from gbdtlaunch.data.sources.files import Content

PIECES = ["1", "0", "+1", "-2.5", "1e3", ".5", "5.", "nan", "-inf", "1e99", "007", "0x1", "red"]
PIECES += [" ", " ", " 3:", " 4:1", ":", " qid:", "\t", ",", "\0", "\r", " # note", "99999999999"]


def read(folder, text):
    (path := folder / "rows.svm").write_text(text, newline="")
    reader = libsvm.open_libsvm(Content(path, "rows.svm"), {}, folder, Expected())
    request = Request({name: position for position, name in enumerate(reader.names)})
    batches = list(reader.read([(reader, each) for each in reader.ranges(0)], request))
    rows = {
        key: {name: cells[row].as_py() for name, cells in batch.columns.items()}
        for batch in batches
        for row, key in enumerate(batch.keys.tolist())
    }
    return rows, {fault.key: fault.cause for batch in batches for fault in batch.faults}


@settings(max_examples=150)
@given(
    first=st.sampled_from(["1 3:1", "1:2 3:1", "1 qid:2 3:1", "1:2 qid:2"]),
    pieces=st.lists(st.sampled_from(PIECES), max_size=5),
    cut=st.integers(0, 9),
)
def test_a_line_is_read_alike_whether_or_not_another_has_a_fault(tmp_path, first, pieces, cut):
    text = f"{first}\n{first[:cut]}{''.join(pieces)}\n"
    (alone, faults), (beside, more) = read(tmp_path, text), read(tmp_path, text + "oops\n")
    assert repr(alone) == repr(beside)
    assert more == faults | {2: "the label 'oops' is not a number"}


def test_spaces_comments_signs_and_line_ends_do_not_matter(tmp_path):
    rows, faults = read(tmp_path, "\ufeff# made by hand\n+1 2:0\t5:+1.5 \r\n\n -1  0:1e-3 # a:b\n0")
    assert not faults
    assert list(rows) == [1, 3, 4]
    found = [(r["label"], r["features"]["indices"], r["features"]["values"]) for r in rows.values()]
    assert found == [(1, [2, 5], [0, 1.5]), (-1, [0], [np.float32(1e-3)]), (0, [], [])]


@pytest.mark.parametrize(
    ("head", "is_libsvm"),
    [
        (b"1 3:1 7:0.5\n0\n0 2:1\n", True),
        (b"# a comment\n2 qid:1 1:0.5 #docid = 7\n", True),
        (b"1,2 3:1\n0 4:1\n", True),
        (b"1 3:red\n0 4:1\n1 5:1\n", True),
        (b"y at\n1 12:30\n0 13:45\n1 14:00\n", False),
        (b"1,2024-01-31 12:30\n0,2024-02-01 13:45\n", False),
        (b"1 12:30:05\n0 13:45:10\n", False),
        (b"1\n0\n", False),
        (b"", False),
    ],
)
def test_the_format_is_told_by_most_of_the_first_lines(head, is_libsvm):
    assert libsvm.recognises(head, "rows.txt", None) == is_libsvm
