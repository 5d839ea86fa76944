import random

import pytest

from gbdtlaunch import shard
from tests.data.preprocess.support import noted, numbers, read
from tests.support import refusal, shard_lines, write


def queries(sizes):
    """The last feature repeats the query, and the rows of a query lie apart."""
    rows = [f"q{q},{row % 3},{q}\n" for q, size in enumerate(sizes) for row in range(size)]
    random.Random(0).shuffle(rows)
    return write("query,y,a\n" + "".join(rows))


def test_a_shard_has_the_label_the_weight_the_group_and_then_the_features():
    text = "a,w,q,y\n5,0.5,k,1\n6,2,j,0\n"
    assert numbers(read(text, weight="w", drop=["q"])) == [[1, 0.5, 5], [0, 2, 6]]
    dataset = read(text, weight="w", group="q")
    assert (dataset.task, dataset.features) == ("ranking", ["a"])
    assert numbers(dataset) == [[0, 2, 0, 6], [1, 0.5, 1, 5]]


@pytest.mark.parametrize(
    ("weight", "cause"),
    [("-1", "'-1' is below 0"), ("", "the weight is missing"), ("x", "'x' is not a number")],
)
def test_a_weight_that_cannot_be_used_is_refused(weight, cause):
    error = refusal(read, f"y,w,a\n1,1,5\n0,{weight},6\n", weight="w")
    assert (error.place, error.cause) == ("data.csv, line 3, column 1 ('w')", cause)


@pytest.mark.parametrize("order", ["mixed", "keep"])
def test_no_group_is_split_over_shards_or_channels(order):
    sizes = [1 + q * 7 % 12 for q in range(80)]
    dataset = shard(queries(sizes), group="query", shards=4, validation=0.25, order=order)
    dataset.verify()
    train, validation = shard_lines(dataset), shard_lines(dataset, "validation")
    found = {}
    for lines in train + validation:
        groups = [int(line.split(",")[1]) for line in lines]
        assert groups == sorted(groups)
        for group in set(groups):
            [query] = {int(line.split(",")[2]) for line in lines if f",{group}," in line}
            assert query not in found
            found[query] = groups.count(group)
    assert found == dict(enumerate(sizes))
    assert abs(sum(map(len, validation)) - sum(sizes) / 4) <= max(sizes) / 2
    rows = list(map(len, train))
    assert max(rows) - min(rows) <= (1 if order == "mixed" else 2 * max(sizes))


def test_shards_are_as_even_as_whole_groups_allow():
    dataset = shard(queries([20, 5, 5, 4, 3, 3]), group="query", shards=2)
    assert list(map(len, shard_lines(dataset))) == [20, 20]


def test_numbers_name_groups_exactly_however_long():
    dataset = read("y,q,a\n1,9007199254740993,5\n0,9007199254740992,6\n", group="q")
    assert numbers(dataset) == [[0, 0, 6], [1, 1, 5]]


def test_a_group_in_both_files_gets_a_notice():
    other = write("query,y,a\nq0,1,9\nnew,0,9\n", "other.csv")
    assert noted(shard(queries([3, 3]), group="query", validation=other), "1 group of the valid")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"group": "query", "shards": 3}, "2 training groups cannot fill 3 shards"),
        ({"group": "query", "task": "regression"}, "require each other"),
        ({"task": "ranking"}, "require each other"),
    ],
)
def test_ranking_that_cannot_work_is_refused(options, words):
    assert words in refusal(shard, queries([3, 3]), **options).cause


def test_the_rows_of_a_group_must_share_a_weight():
    error = refusal(read, "y,w,q,a\n1,1,k,5\n0,2,k,6\n", weight="w", group="q")
    assert "differ in weight" in error.cause
