"""--dedup never drops a row that differs from the others, however slightly."""

from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from gbdtlaunch import shard
from tests.support import refusal, write

LONG = "0.1234567890123456789"
PAIRS = {
    "nanoseconds": pa.array([1, 2], pa.timestamp("ns")),
    "lists of words": pa.array([["a"], ["b"]]),
    "lists of different lengths": pa.array([[1.0], [1.0, 2.0]]),
    "lists of long integers": pa.array([[2**60], [2**60 + 1]]),
    "bytes": pa.array([b"\xff\x00", b"\xff\x01"]),
    "long decimals": pa.array([Decimal(f"{LONG}1"), Decimal(f"{LONG}2")]),
    "long durations": pa.array([2**60, 2**60 + 1], pa.duration("ns")),
}


def twice_each(pair):
    """Four distinct rows, and a true duplicate of each."""
    return pa.table({"label": [0, 0, 1, 1] * 2, "c": pa.concat_arrays([pair] * 4), "x": [1] * 8})


@pytest.mark.parametrize("kind", PAIRS)
def test_rows_that_differ_only_in_what_no_feature_holds_are_kept(kind):
    assert shard(twice_each(PAIRS[kind]), dedup=True, shards=1).rows == 4


@pytest.mark.parametrize(
    "cells",
    [(f"{LONG}1", f"{LONG}2"), ("2024-01-31 10:00:00.000000001", "2024-01-31 10:00:00.000000002")],
)
def test_text_is_compared_to_its_last_digit(cells):
    lines = [f"{label},{cell},1\n" for label in (0, 1) for cell in cells]
    assert shard(write("label,c,x\n" + "".join(lines * 2)), dedup=True, shards=1).rows == 4


def test_a_dropped_or_rewritten_column_is_not_compared_as_it_was():
    def by_day(batch):
        return batch.with_columns(pl.col("c").dt.date())

    assert shard(twice_each(PAIRS["bytes"]), dedup=True, drop="c", shards=1).rows == 2
    assert shard(twice_each(PAIRS["nanoseconds"]), dedup=True, steps=[by_day], shards=1).rows == 2


def test_what_cannot_be_compared_is_refused():
    steps = [lambda batch: batch.head(7)]
    assert "'c'" in refusal(shard, twice_each(PAIRS["bytes"]), dedup=True, steps=steps).cause
    objects = pd.DataFrame({"label": [0, 1] * 2, "c": [1j, 2j, 3j, 4j], "x": 1})
    assert "'c'" in refusal(shard, objects, dedup=True).place
