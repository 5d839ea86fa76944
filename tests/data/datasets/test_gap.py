"""--gap leaves out the rows just before the validation rows of --split-by."""

import datetime

import numpy as np
import pandas as pd
import pytest

import gbdtlaunch
from tests.support import all_lines, refusal

ROWS = np.random.default_rng(0).permutation(100)


def table(times, **columns):
    """Each row's label is its place in time, and a half."""
    return pd.DataFrame({"y": ROWS + 0.5, "x": ROWS % 3, "t": np.asarray(times)[ROWS], **columns})


def places(dataset, channel):
    return sorted(int(float(line.split(",")[0])) for line in all_lines(dataset, channel))


def shard(data, gap, **options):
    return gbdtlaunch.shard(data, validation=0.2, split_by="t", gap=gap, shards=2, **options)


DAYS = pd.date_range("1969-10-20", periods=100)


@pytest.mark.parametrize(
    ("times", "gap", "left_out"),
    [
        (DAYS.date, "7d", 7),
        (DAYS.date, "36h", 1),
        (DAYS, datetime.timedelta(days=2), 2),
        (pd.date_range("2024-03-07", periods=100, freq="h", tz="America/Denver"), "1d", 24),
        (np.arange(100) - 82, "5", 5),
        ((np.arange(100) - 76) / 10, 0.1, 1),
        (np.arange(100) + 1000 * (np.arange(100) >= 80), 1003, 3),
    ],
)
def test_training_ends_a_gap_before_the_first_validation_row(times, gap, left_out):
    dataset = shard(table(times), gap)
    assert places(dataset, "validation") == list(range(80, 100))
    assert places(dataset, "train") == list(range(80 - left_out))
    assert dataset.manifest.hold_out.gap_rows == left_out
    assert any(f"; {left_out} row" in n and "left out by the gap" in n for n in dataset.notices)
    steps = [(step.name, step.rows_in, step.rows_out) for step in dataset.manifest.steps]
    assert steps == [("gap", 100, 100 - left_out), ("hold out", 100 - left_out, 80 - left_out)]


def test_a_category_of_the_gap_is_not_learned():
    shops = np.where(ROWS == 78, "new", np.where(ROWS % 2, "a", "b"))
    dataset = shard(table(DAYS, shop=shops), "3d")
    assert dataset.manifest.encoding.inputs[-1].categories == ["a", "b"]


def test_a_ranking_group_that_reaches_into_the_gap_is_left_out_whole():
    frame = table(np.arange(100), q=ROWS // 6).assign(y=ROWS % 2)
    held = shard(frame, 8, group="q").manifest.hold_out
    assert (held.validation.first, held.train.last, held.gap_rows) == ("78", "65", 12)


@pytest.mark.parametrize(
    ("times", "gap", "cause"),
    [
        (DAYS, 7, "needs a unit"),
        (np.arange(100), "7d", "cannot be a duration"),
        (DAYS, "80d", "leaves no training row"),
        *((DAYS, gap, "such as 7d") for gap in ("-1", "nan", "inf", "7 days", "1mo", True)),
    ],
)
def test_a_gap_that_does_not_suit_the_column_is_refused(times, gap, cause):
    assert cause in str(refusal(shard, table(times), gap))


def test_a_gap_needs_split_by():
    assert "--split-by" in refusal(gbdtlaunch.shard, table(DAYS), validation=0.2, gap="1d").cause
