"""Ids that a float cannot hold keep every digit, however they are stored."""

import uuid
from decimal import Decimal

import pyarrow as pa
import pytest

from gbdtlaunch.data.preprocess.cells.words import Dictionary
from tests.data.preprocess.support import (
    categories,
    features,
    in_order,
    noted,
    parquet,
    replayed,
    with_column,
)
from tests.support import write

VISITS = [0, 0, 0, 1, 1, 2, 3, 3]
COUNTS = [[3], [3], [3], [2], [2], [1], [2], [2]]
DECIMAL = pa.decimal128(38, 0)  # Snowflake's integer
INTEGERS = [
    (17 * 10**17, "csv"),
    (10**19, "csv"),
    (10**19, "jsonl"),
    (17 * 10**17, pa.int64()),
    (2**64 - 9, pa.uint64()),
    (17 * 10**17, DECIMAL),
    (-(10**30), DECIMAL),
    (10**30, pa.decimal256(50, 0)),
]


def stored(first, kind):
    users = [first + each for each in VISITS]
    if kind == "csv":
        return write(with_column(users, "who"))
    if kind == "jsonl":
        lines = [f'{{"y": {row % 2}, "who": {user}}}\n' for row, user in enumerate(users)]
        return write("".join(lines), "data.jsonl")
    cells = list(map(Decimal, users)) if pa.types.is_decimal(kind) else users
    return parquet({"who": pa.array(cells, kind)})


@pytest.mark.parametrize(("first", "kind"), INTEGERS, ids=str)
def test_neighbouring_integers_stay_apart(first, kind):
    source = stored(first, kind)
    for steps in ({}, {"where": "y >= 0"}):
        dataset = in_order(source, types={"who": "count"}, **steps)
        assert features(dataset) == COUNTS
        assert in_order(source, validation=0.5, split_group="who", **steps).rows in (3, 4, 5)
    assert replayed(dataset, write(f"who\n{first}\n", "new.csv")) == ([[3]], [])
    words = categories(in_order(source, categorical=["who"]))["who"]
    assert sorted(map(int, words)) == [first + each for each in range(4)]
    assert in_order(source, dedup=True).rows == 7
    assert in_order(source, validation_where=f"who = {first + 1}").rows == 6
    assert features(in_order(source))[0] == [pytest.approx(first)]


def test_long_integers_in_strings_reach_a_condition():
    source = parquet({"who": [str(10**17 + each) for each in VISITS]})
    assert in_order(source, types={"who": "number"}, where="who % 2 = 1").rows == 4


@pytest.mark.parametrize("kind", [pa.binary(16), pa.uuid()], ids=str)
def test_raw_bytes_and_uuids_are_ids(kind):
    users = [uuid.UUID(int=2**128 - 1 - each) for each in VISITS]
    cells = pa.array([each.bytes for each in users], kind)
    source = parquet({"who": cells, "x": [0.5] * 8})
    for steps in ({}, {"where": "y >= 0"}):
        dataset = in_order(source, types={"who": "count"}, drop=["x"], **steps)
        assert features(dataset) == COUNTS
        held = in_order(source, validation=0.5, split_group="who", drop=["who"], **steps)
        assert held.rows in (3, 4, 5)
    if kind == pa.uuid():
        assert replayed(dataset, write(f"who\n{users[0]}\n", "new.csv"))[0] == [[3]]


def test_a_uuid_finds_its_category_in_a_model_of_the_first_release():
    old, new = uuid.UUID(int=2**127), uuid.UUID(int=1)
    dictionary = Dictionary(["other", str(old.bytes)], rules=1)
    assert [dictionary.code(str(each)) for each in (old, new)] == [1, None]


@pytest.mark.parametrize(("kind", "fate"), [("count", "0"), ("target", "the overall mean")])
def test_predict_counts_the_ids_that_training_did_not_see(kind, fate):
    dataset = in_order(stored(1, DECIMAL), types={"who": kind})
    assert noted(dataset, "'who' has 4 ids")
    _, notices = replayed(dataset, write("who\n1\n9\n9\n", "new.csv"))
    assert notices == [f"'who' has 2 cells of unseen ids, read as {fate}."]
