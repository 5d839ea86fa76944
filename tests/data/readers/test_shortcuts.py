"""The shortcuts for delimited text give what the general reader does."""

from dataclasses import replace

import numpy as np
import pytest

import gbdtlaunch
from gbdtlaunch.data.preprocess.encoder import Encoder
from gbdtlaunch.data.readers.formats.delimited import reader
from gbdtlaunch.data.readers.formats.delimited.bits import Bits
from gbdtlaunch.data.readers.formats.delimited.cells import Cells
from gbdtlaunch.data.readers.formats.delimited.records import Syntax
from tests.data.preprocess.support import manifest
from tests.support import write

NUMBERS = ["0", "7", "255", "-1.5", "1e-3", "123456789"]
ODD_CELLS = ["", "NA", " 3", '"4"', "word", '"two\nlines"']
ODD_LINES = ["", "1", "1,2,3,4,5,6,7,8", ",,,,,", "a,b,c,d,e,f"]


def random_table(random):
    """Numbers, with so few oddities that many ranges have none."""
    rows = random.choice(NUMBERS[: random.integers(3, 7)], (300, 6)).tolist()
    for row in random.integers(300, size=5):
        rows[row][random.integers(6)] = random.choice(ODD_CELLS)
    lines = list(map(",".join, rows))
    for place in random.integers(40, 300, size=3):
        lines.insert(place, random.choice(ODD_LINES))
    return random.choice(["\n", "\r\n"]).join(["a,b,c,d,e,f", *lines])


@pytest.mark.parametrize("seed", range(8))
def test_hints_and_runs_of_numbers_change_no_shard(seed, monkeypatch):
    monkeypatch.setattr("gbdtlaunch.data.readers.base.SPLIT_BYTES", 60)
    random = np.random.default_rng(seed)
    path = write(random_table(random))
    label, dropped = random.permutation(list("abcdef"))[:2].tolist()
    options = {"label": label, "drop": [dropped], "task": "regression", "bad_rows": "skip"}
    options |= {"shards": 2, "shard_format": ["csv", "binary"][seed % 2]}
    quick = gbdtlaunch.shard(path, to="quick", **options)

    hint = reader.Hint
    unknown = {"every_line_fits": False, "is_verbatim": False}
    monkeypatch.setattr(reader, "Hint", lambda *a, **k: replace(hint(*a, **k), **unknown))
    monkeypatch.setattr(reader, "is_ascii_lines", lambda data: False)
    monkeypatch.setattr(Encoder, "_inputs", lambda self, decoder: self.schema.inputs)
    assert manifest(gbdtlaunch.shard(path, to="general", **options)) == manifest(quick)


@pytest.mark.parametrize("seed", range(8))
def test_the_first_column_is_cut_as_any_other(seed):
    random = np.random.default_rng(seed)
    width, delimiter = int(random.integers(1, 5)), random.choice(list(",;|\t"))
    rows = random.choice(["", "0", "12.5", "é", "x" * 70], (50, width)).tolist()
    data = "".join(delimiter.join(row) + "\n" for row in rows).encode()
    cells = Cells.of(data, width, Syntax(delimiter.encode()))
    columns = [cells.column(position).to_pylist() for position in range(width)]
    assert columns == np.transpose(rows).tolist()


@pytest.mark.parametrize("stretch", [1, 10, 64, 10**6])
def test_numbers_are_parsed_alike_in_stretches_of_any_length(stretch, monkeypatch):
    monkeypatch.setattr("gbdtlaunch.data.readers.formats.delimited.cells._CAST_CELLS", stretch)
    rows = np.random.default_rng(0).choice([*NUMBERS, "NA"], (101, 5))
    rows[:, 2] = '"a,b"'
    cells = Cells.of("".join(",".join(row) + "\n" for row in rows).encode(), 5, Syntax(b","))
    cells.plain_columns(["NA"])
    expected = np.where(rows == "NA", "nan", rows)[:, [4, 0, 1]].astype(np.float32)
    np.testing.assert_array_equal(cells.floats([4, 0, 1]), expected)


@pytest.mark.parametrize("cost", [0, 10**6])
def test_odd_cells_are_found_alike_among_few_and_among_many(cost, monkeypatch):
    monkeypatch.setattr("gbdtlaunch.data.readers.formats.delimited.cells._SELECT_COST", cost)
    cells = Cells.of(b',1,2,3\n4,"a,b",5,NA\n' * 9 + b"6,7,8x,\n", 4, Syntax(b","))
    assert cells.plain_columns(["", "NA"]).plain.tolist() == [True, False, False, True]


@pytest.mark.parametrize("share", [0, 0.001, 0.02, 0.05, 0.5, 1])
def test_positions_are_the_same_however_dense(share):
    mask = np.random.default_rng(0).random(10_001) < share
    assert Bits.where(mask).positions().tolist() == np.flatnonzero(mask).tolist()
