"""An ordinary CSV file gives the shards that the release wrote, byte for byte."""

import gzip
import hashlib
import random
from datetime import date, timedelta
from pathlib import Path

import pytest

import gbdtlaunch
from tests.release.support import assert_kept
from tests.support import write


def pick(draw, choices):
    """`random()` is the one method whose sequence Python keeps from version to version."""
    return choices[int(draw() * len(choices))]


def floats(draw, rows=3000):
    for _ in range(rows):
        yield [int(draw() < 0.3), *(f"{draw() * 20 - 10:.6f}" for _ in range(8))]


def many_floats(draw):
    """About 20 MB, which is read in several blocks."""
    block = list(floats(draw, 2500))
    for repeat in range(100):
        for row in block:
            yield [*row, repeat]


def pixels(draw):
    yield ["label", *(f"pixel{number}" for number in range(50))]
    for row in range(1000):  # sorted by class
        yield [row // 100, *(max(0, int(draw() * 510) - 255) for _ in range(50))]


def measurements(draw):
    yield ["height", "count", "target"]
    for _ in range(2000):
        height = pick(draw, ["", "NA", f"{draw():.3e}", f"{draw() * 100:.2f}"])
        yield [height, int(draw() * 1000), f"{draw() * 50:.3f}"]


def customers(draw):
    yield ["plan", "active", "joined", "spend", "discount", "age", "query", "weight", "label"]
    for _ in range(2000):
        query = int(draw() * 40)
        yield [
            pick(draw, ["basic", "pro", '"family, large"', "étudiant", ""]),
            pick(draw, ["true", "false"]),
            date(2020, 1, 1) + timedelta(int(draw() * 1500)),
            f'"${draw() * 5000:,.2f}"',
            f"{draw() * 40:.1f}%",
            pick(draw, [*range(18, 80), ""]),
            query,
            1 + query % 3,
            int(draw() * 3),
        ]


PLAIN_DATE = {"types": {"joined": "date"}}  # the upgrade step that leaves out calendar features
CASES = {
    "floats": (floats, {}),
    "floats, held out": (floats, {"shards": 8, "validation": 0.2, "seed": 7}),
    "floats, in order": (floats, {"shards": 7, "order": "keep"}),
    "many floats": (many_floats, {"shards": 4, "validation": 0.1}),
    "pixels": (pixels, {"instances": [1, 2, 4], "validation": 0.1}),
    "measurements": (measurements, {"shards": 3, "validation": 0.25}),
    "customers": (customers, {"shards": 4, "validation": 0.2}),
    "customers, weighted": (customers, {"shards": 2, "weight": "weight", "drop": ["query"]}),
    "customers, ranked": (customers, {"shards": 3, "group": "query", "validation": 0.2}),
    "customers, filtered": (customers, {"shards": 2, "where": "age > 30", "sample": 0.5}),
}


def digest(data):
    return hashlib.sha256(data).hexdigest()[:16]


def content(table):
    rows = table(random.Random(0).random)
    return "".join(",".join(map(str, row)) + "\n" for row in rows).encode()


def shard_digests(dataset):
    document = dataset.to_dict()
    return {
        channel: " ".join(digest(Path(shard["uri"]).read_bytes()) for shard in document[channel])
        for channel in ("train", "validation")
    }


@pytest.mark.parametrize("case", CASES)
def test_a_file_gives_the_same_shards(case):
    table, options = CASES[case]
    data = content(table)
    dataset = gbdtlaunch.shard(write(data), **options, **(PLAIN_DATE if table is customers else {}))
    assert_kept("shards", case, {"input": digest(data)} | shard_digests(dataset))


def test_a_compressed_file_gives_the_same_shards():
    data = content(customers)
    dataset = gbdtlaunch.shard(
        write(gzip.compress(data), "data.csv.gz"), shards=4, validation=0.2, **PLAIN_DATE
    )
    assert_kept("shards", "customers, compressed", {"input": digest(data)} | shard_digests(dataset))
