"""An unchanged source is not read again."""

import os
from pathlib import Path

import pytest

from gbdtlaunch import shard
from gbdtlaunch.data.datasets import reuse
from gbdtlaunch.data.sources.files import Content
from tests.data.preprocess.support import noted, numbers
from tests.support import write

ROWS = "y,a\n0,5\n1,7\n"


@pytest.fixture
def reads(monkeypatch):
    """The files that are opened. Any file counts as old enough to be known by its stamp."""
    opened, original = [], Content.open
    monkeypatch.setattr(Content, "open", lambda self: opened.append(self.name) or original(self))
    monkeypatch.setattr(reuse, "_TICK_NS", -(10**18))
    return opened


def test_the_same_command_reads_nothing_and_repeats_its_notices(reads):
    first = shard(write(ROWS))
    assert reads
    reads.clear()
    assert shard("data.csv").to_dict() == first.to_dict()
    assert not reads
    assert shard("data.csv", seed=1).id != first.id


@pytest.mark.usefixtures("reads")
def test_a_change_shows_even_with_the_same_size_and_time():
    shard(write(ROWS), shards=1)
    before = Path("data.csv").stat()
    while Path("data.csv").stat().st_ctime_ns == before.st_ctime_ns:
        os.utime(write(ROWS.replace("5", "6")), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert numbers(shard("data.csv", shards=1))[0] == [0, 6]


@pytest.mark.usefixtures("reads")
def test_a_damaged_shard_is_still_mended():
    dataset = shard(write(ROWS), shards=1)
    Path(dataset.to_dict()["train"][0]["uri"]).write_text("0,9\n")
    assert numbers(shard("data.csv", shards=1)) == [[0, 5], [1, 7]]


def test_a_file_that_was_just_written_is_not_known_by_its_stamp(reads, monkeypatch):
    monkeypatch.setattr(reuse, "_TICK_NS", 10**18)
    monkeypatch.setattr(reuse, "_COARSE_TICK_NS", 10**18)
    shard(write(ROWS))
    reads.clear()
    shard("data.csv")
    assert reads


@pytest.mark.parametrize("folders", [["one", "two"], ["two", "one"]])
def test_an_equal_table_gets_the_notices_of_its_own_folder(folders):
    for name in ("one/a.csv", "two/a.csv", "two/b.dat"):
        write(ROWS, name)
    datasets = {folder: shard(folder) for folder in folders}
    assert datasets["one"].id == datasets["two"].id
    assert [noted(datasets[folder], "b.dat") for folder in ("one", "two")] == [False, True]
