"""A saved config trains on its Dataset, and says how the sources have moved on since."""

from pathlib import Path

import pytest

import gbdtlaunch
from gbdtlaunch.common.aws import Account
from gbdtlaunch.data.datasets.staleness import source_changes
from gbdtlaunch.store import open_storage
from tests.support import learnable, write_table


def day(name, rows=100):
    return write_table(*learnable(rows=rows), name=name)


@pytest.mark.parametrize("source", ["days", "days/*.csv"])
def test_a_saved_config_says_that_its_folder_has_grown(source):
    Path("days").mkdir()
    day("days/1.csv")
    config = gbdtlaunch.train(source, rounds=1, shards=1).to_dict()["config"]
    assert not [each for each in gbdtlaunch.plan(config=config).notices if "days" in each]
    day("days/2.csv")
    [notice] = [each for each in gbdtlaunch.plan(config=config).notices if "days" in each]
    assert "has grown by 1 file" in notice
    assert "2.csv" in notice


def test_new_and_changed_objects_in_s3_are_found(aws):
    tables = open_storage(aws.root, Account()).within("tables/days")
    tables.write("1.csv", Path(day("1.csv")).read_bytes())
    manifest = gbdtlaunch.shard(f"{tables.location}/", shards=1).manifest
    assert not list(source_changes(manifest, Account()))
    for name in ("1.csv", "2.csv"):
        tables.write(name, Path(day(name, rows=150)).read_bytes())
    grown, changed = source_changes(manifest, Account())
    assert "has grown by 1 file" in grown
    assert changed == f"{tables.uri('1.csv')} has changed."


def test_a_libsvm_files_side_files_are_checked_too():
    Path("rank.libsvm").write_text("".join(f"{row % 2} 1:{row}\n" for row in range(20)))
    (weights := Path("rank.libsvm.weight")).write_text("1\n" * 20)
    manifest = gbdtlaunch.shard("rank.libsvm", shards=1).manifest
    assert not list(source_changes(manifest, Account()))
    weights.write_text("2\n" * 20)
    Path("rank.libsvm.query").write_text("10\n10\n")
    changed, added = source_changes(manifest, Account())
    assert ".weight file" in changed
    assert ".query file" in added
