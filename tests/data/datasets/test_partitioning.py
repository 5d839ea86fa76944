from collections import Counter
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from gbdtlaunch import shard
from gbdtlaunch.data.datasets.shards import writing
from tests.support import all_lines, refusal, shard_lines, write


def numbered(labels, name="data.csv"):
    """A table whose lines all differ, in content and in length."""
    lines = [f"{label},{row},0.{'5' * (1 + row * 7 % 50)}" for row, label in enumerate(labels)]
    write("y,row,pad\n" + "".join(f"{line}\n" for line in lines), name)
    return lines


def spread(numbers):
    return max(numbers) - min(numbers)


def label_counts(lines):
    return Counter(line.split(",")[0] for line in lines)


LABELS = st.lists(st.integers(0, 3), max_size=200).map(lambda labels: [0, 1, 2, 3, *labels])


@given(
    LABELS, st.booleans(), st.integers(1, 12), st.sampled_from([30, 500, 2**20]), st.integers(0, 9)
)
def test_mixed_shards_are_even_in_rows_and_in_every_class(labels, sort, shards, block_bytes, seed):
    assume(shards <= len(labels))
    lines = numbered(sorted(labels) if sort else labels)
    with patch("gbdtlaunch.data.readers.base.SPLIT_BYTES", block_bytes):
        dealt = shard_lines(shard("data.csv", shards=shards, seed=seed))
    assert len(dealt) == shards
    assert sorted(line for part in dealt for line in part) == sorted(lines)
    assert spread([len(part) for part in dealt]) <= 1
    for label in "0123":
        assert spread([label_counts(part)[label] for part in dealt]) <= 1


@pytest.mark.slow
@given(LABELS, st.integers(1, 4), st.sampled_from([30, 2**20]))
def test_kept_shards_are_even_contiguous_blocks(labels, shards, block_bytes):
    lines = numbered(labels)
    with patch("gbdtlaunch.data.readers.base.SPLIT_BYTES", block_bytes):
        dataset = shard("data.csv", shards=shards, order="keep")
    assert all_lines(dataset) == lines
    assert spread([len(part) for part in shard_lines(dataset)]) <= 1


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_alternating_labels_do_not_fall_into_alternate_shards(task):
    numbered([0, 1] * 2000)
    for part in shard_lines(shard("data.csv", shards=8, task=task)):
        assert 200 < label_counts(part)["1"] < 300


def test_shards_do_not_depend_on_the_size_of_blocks_or_buffers(monkeypatch):
    numbered(np.random.default_rng(0).integers(0, 3, 900))
    usual = shard("data.csv", shards=6, validation=0.3, to="usual")
    monkeypatch.setattr("gbdtlaunch.data.readers.base.SPLIT_BYTES", 90)
    monkeypatch.setattr(writing, "_BUFFER_BYTES", 2000)
    small = shard("data.csv", shards=6, validation=0.3, to="small")
    assert small.id == usual.id
    for channel in ("train", "validation"):
        assert shard_lines(small, channel) == shard_lines(usual, channel)
    small.verify()


@settings(max_examples=40)
@given(LABELS, st.floats(0.1, 0.6), st.sampled_from(["mixed", "keep"]))
def test_a_fraction_is_stratified_and_the_same_rows_at_any_shard_count(labels, fraction, order):
    lines = numbered(labels * 3)
    one, four = (shard("data.csv", shards=n, validation=fraction, order=order) for n in (1, 4))
    held = all_lines(four, "validation")
    assert sorted(held) == sorted(all_lines(one, "validation"))
    assert sorted(held + all_lines(four)) == sorted(lines)
    assert len(held) == round(fraction * len(lines))
    for label, rows in label_counts(lines).items():
        assert abs(label_counts(held)[label] - fraction * rows) <= 1
    for channel in ("train", "validation"):
        sizes = [len(part) for part in shard_lines(four, channel)]
        assert spread(sizes) <= 1 <= min(sizes)


def test_the_seed_picks_the_validation_rows_with_no_regard_for_their_position():
    numbered([0.5] * 20_000)
    first, second = (
        set(
            all_lines(shard("data.csv", task="regression", validation=0.3, seed=seed), "validation")
        )
        for seed in (0, 1)
    )
    assert 0.25 < len(first & second) / len(first) < 0.35
    by_place = Counter(int(line.split(",")[1]) % 10 for line in first)
    assert all(520 < by_place[place] < 680 for place in range(10))


def test_a_class_of_one_row_is_trained_on():
    numbered([0] * 10 + [1] * 10 + [2])
    assert label_counts(all_lines(shard("data.csv", shards=1, validation=0.9)))["2"] == 1


def test_a_fraction_that_holds_out_nothing_is_refused():
    numbered([0, 1] * 5)
    assert "none of 10 rows" in refusal(shard, "data.csv", validation=0.01).cause


@pytest.mark.parametrize(
    ("rows", "instances", "shards"),
    [(99, None, 24), (99, "1,2,4,8", 24), (99, [5], 25), (99, [16], 32), (99, [7, 4], 28),
     (20, None, 16), (6, None, 4), (20, [3], 12), (7, [5], 5)],
)  # fmt: skip
def test_the_default_shard_count_suits_the_instances_and_the_rows(rows, instances, shards):
    numbered([row % 2 for row in range(rows)])
    assert len(shard_lines(shard("data.csv", instances=instances))) == shards


def test_a_count_that_does_not_divide_is_refused_with_the_nearest_that_do():
    numbered([0, 1] * 50)
    error = refusal(shard, "data.csv", shards=10, instances=[1, 2, 4, 8])
    assert error.cause == "10 shards cannot be divided evenly among 4 or 8 instances"
    assert error.remedy == "Use --shards 8 or --shards 16."


@pytest.mark.parametrize(
    "options", [{"shards": 7}, {"instances": 8}, {"shards": 6, "validation": 0.3}]
)
def test_fewer_rows_than_shards_is_refused(options):
    numbered([0, 1] * 3)
    assert "cannot fill" in refusal(shard, "data.csv", **options).cause
