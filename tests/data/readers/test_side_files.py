"""A libsvm file's groups and weights may be in files beside it."""

import gzip
import random
from collections import Counter
from pathlib import Path

import boto3
import pytest

from gbdtlaunch import predict, shard, train
from tests.data.preprocess.support import in_order, noted, read
from tests.sparse import stored
from tests.support import refusal, write

ROWS = "2 1:0.5\n0 1:0.1 2:1\n# a comment\n\n1 2:3\n0\n1 1:4\n"


def shards(dataset):
    channels = (dataset.to_dict()[channel] for channel in ("train", "validation"))
    return dataset.task, [Path(each["uri"]).read_bytes() for its in channels for each in its]


def ranked(name="rank.train", sizes="2\n3\n"):
    write(sizes, f"{name}.query")
    return write(ROWS, name)


def group_sizes(dataset, channel="train"):
    return sorted(Counter(row[-2] for row in stored(dataset, channel)).values())


@pytest.mark.parametrize("seed", range(6))
def test_side_files_give_the_shards_of_the_same_lines_written_in_full(small_splits, seed):
    draw = random.Random(seed)
    sizes = [draw.randint(1, 9) for _ in range(9)]
    weights = [draw.randint(1, 5) / 2 for _ in sizes]
    groups = [group for group, size in enumerate(sizes) for _ in range(size)]
    rows = [(draw.randrange(3), f"1:{draw.random():.3f} 4:2") for _ in groups]
    pairs = zip(rows, groups, strict=True)
    whole = "".join(f"{y}:{weights[g]} qid:{g} {cells}\n" for (y, cells), g in pairs)

    write("".join(f"{y} {cells}\n" for y, cells in rows), "rank")
    write("".join(f"{size:.3e}\r\n" for size in sizes), "rank" + (".query", ".group")[seed % 2])
    by_row = [weights[group] for group in groups]
    write("\n".join(map(str, weights if seed < 3 else by_row)), "rank.weight")
    dataset = in_order("rank")
    assert shards(dataset) == shards(read(whole))
    assert noted(dataset, "groups are read from")


def test_weights_reach_the_model():
    write("9\n1\n" * 50, "clicks.libsvm.weight")
    run = train(write("1 1:1\n0 1:1\n" * 50, "clicks.libsvm"), rounds=2)
    [row, *_] = predict(run, "clicks.libsvm").to_dicts()
    assert list(row.values())[-1] == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize("source", ["in", "in/*", "in/*.train", "shell"])
def test_groups_of_different_files_stay_apart(source):
    ranked("in/a.train"), ranked("in/b.train", "5\n")
    dataset = in_order(sorted(map(str, Path("in").iterdir())) if source == "shell" else source)
    assert group_sizes(dataset) == [2, 3, 5]
    assert not noted(dataset, "not read")


def test_validation_has_groups_of_its_own_and_needs_no_weights():
    write("1\n2\n", "rank.train.weight")
    dataset = in_order(ranked(), validation=ranked("rank.test", "1\n1\n3\n"))
    assert group_sizes(dataset, "validation") == [1, 1, 3]
    assert noted(dataset, "have the weight 1")
    assert not noted(dataset, "also occur in training")


@pytest.mark.parametrize("side", ["r.gz.query", "r.query", "r.query.gz"])
def test_side_files_are_found_beside_compressed_files_and_on_s3(aws, side):
    files = {"r.gz": gzip.compress(ROWS.encode())}
    files[side] = gzip.compress(b"2\n3\n") if side.endswith("gz") else b"2\n3\n"
    aws.beyond_the_stack = True
    s3 = boto3.client("s3")
    s3.create_bucket(Bucket="tables")
    for name, data in files.items():
        write(data, name)
        s3.put_object(Bucket="tables", Key=f"in/{name}", Body=data)
    for source in ("r.gz", "s3://tables/in/r.gz", "s3://tables/in/"):
        assert group_sizes(in_order(source)) == [2, 3]


def test_a_changed_side_file_gives_another_dataset(monkeypatch):
    monkeypatch.setattr("gbdtlaunch.data.datasets.reuse._is_settled", lambda *_: True)
    plain = in_order(write(ROWS, "rank.train"))
    ids = {plain.id}
    for sizes in ("2\n3\n", "4\n1\n\n"):
        write(sizes, "rank.train.query")
        ids.add(in_order("rank.train").id)
    assert len(ids) == 3


@pytest.mark.parametrize(
    ("suffix", "text", "place", "cause"),
    [("query", "2\n2\n", "", "have 4 rows in all, and rank has 5"),
     ("query", "2\n2.5\n", ", line 2", "cannot have 2.5 rows"),
     ("query", "", "", "have 0 rows"),
     ("weight", "1\n1\n", "", "it has 2 weights, and rank has 5 rows"),
     ("weight", "1\n1\n-1\n1\n1\n", ", line 3", "'-1' is not a number of 0 or more"),
     ("weight", "weight\n1\n", ", line 1", "'weight' is not a number")],
)  # fmt: skip
def test_a_side_file_that_does_not_fit_is_refused(suffix, text, place, cause):
    write(text, f"rank.{suffix}")
    refused = refusal(shard, write(ROWS, "rank"))
    assert refused.place == f"rank.{suffix}{place}"
    assert cause in refused.cause


def test_two_group_files_must_agree():
    write("3\n2\n", "rank.train.group")
    assert "differ" in refusal(shard, ranked()).cause


def test_a_bad_line_keeps_its_number_and_its_own_weight():
    write("1\n2\n3\n4\n5\n", "a.weight")
    assert "line 5" in refusal(in_order, write(ROWS.replace("2:3", "2:x"), "a")).place
    twin = read("2:1 1:0.5\n0:2 1:0.1 2:1\n0:4\n1:5 1:4\n")
    assert shards(in_order("a", bad_rows="skip")) == shards(twin)


def test_side_files_that_are_not_used_get_a_notice():
    write("7\n", "data.csv.query")
    assert noted(read("1 qid:1 1:2\n0 qid:1 1:3\n"), ".query file is not read")
    assert noted(read("y,a\n1,2\n0,3\n"), "only beside libsvm")
