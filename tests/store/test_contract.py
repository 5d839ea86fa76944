"""What every storage promises, shown on a folder and on an S3 server."""

import json
import zlib
from pathlib import Path
from unittest.mock import Mock

import pytest

from gbdtlaunch.common.aws import Account
from gbdtlaunch.runtime.util import retrying
from gbdtlaunch.store import leases, open_storage
from gbdtlaunch.store.locks import Busy, is_held
from tests.support import dataset_for, refusal

FILES = {"train/a.csv": b"1,2\n", "train/b.csv": b"3,4\n5,6\n"}
CRC32S = {name: zlib.crc32(content) for name, content in FILES.items()}


@pytest.fixture(params=["folder", "s3"])
def storage(request, workspace):
    root = request.getfixturevalue("aws").root if request.param == "s3" else str(workspace)
    return open_storage(root, Account()).within("datasets/one")


def fill(folder):
    (folder / "train").mkdir(parents=True)
    for name, content in FILES.items():
        (folder / name).write_bytes(content)
    return folder


def contents(storage):
    return {name: storage.read(name) for name in storage.listing("")}


def test_a_file_is_written_read_in_every_way_and_deleted(storage):
    storage.check_reachable()
    assert storage.region() == (None if storage.local_path else "us-east-1")
    name, content = "a b/é[1].csv", b"0123456789"
    assert (storage.read(name), storage.listing("")) == (None, {})
    storage.write(name, content)
    assert [storage.exists(each) for each in (name, "a b", "a b/é")] == [True, False, False]
    assert storage.read(name) == storage.within("a b").read("é[1].csv") == content
    assert storage.within("a b").uri("é[1].csv") == storage.uri(name)
    assert (storage.read_range(name, 2, 3), storage.read_range(name, 8, 9)) == (b"234", b"89")
    assert storage.crc32(name) == zlib.crc32(content)
    storage.download(name, Path("new/copy"))
    assert Path("new/copy").read_bytes() == content
    storage.delete([name, "never-there"])
    assert not storage.listing("")


def test_a_listing_matches_a_literal_prefix_at_any_depth(storage):
    names = ["a/.hidden", "a/b/c", "a[b]", "ab"]
    for name in names:
        storage.write(name, name.encode())
    assert {name: file.size for name, file in storage.listing("a").items()} == {
        name: len(name) for name in names
    }
    assert sorted(storage.listing("a/")) == names[:2]
    assert list(storage.listing("a[b]")) == ["a[b]"]
    assert not storage.listing("ab/")


def test_a_stamp_changes_with_the_content_and_not_with_reading(storage):
    storage.write("file", b"old")
    before = storage.listing("")
    storage.read("file")
    assert storage.listing("") == before
    storage.write("file", b"new")
    assert storage.listing("")["file"].stamp != before["file"].stamp


def test_staged_files_are_published_only_by_a_commit(storage, workspace):
    with storage.stage() as stage:
        fill(stage.folder)
        stage.grew("train/a.csv", 4)
    assert not storage.listing("")
    with storage.lock(), storage.stage() as stage:
        assert is_held(workspace / "datasets/.one.lock")
        fill(stage.folder)
        stage.commit(CRC32S, "manifest", b"all")
    assert contents(storage) == FILES | {"manifest": b"all"}
    assert not stage.folder.exists()


def test_publishing_from_a_folder_mends_what_differs_and_leaves_the_folder(storage):
    storage.write("train/a.csv", b"9,9\n")
    storage.write("manifest", b"old")
    source = fill(Path("source"))
    with storage.stage(source=source) as stage:
        stage.commit(CRC32S, "manifest", b"new")
    assert contents(storage) == FILES | {"manifest": b"new"}
    assert contents(open_storage("source", Account())) == FILES


def test_leftovers_of_a_killed_command_are_removed_unless_they_are_inputs(storage, workspace):
    leftover = fill(workspace / "datasets/.one.partial") / "train/a.csv"
    assert "an input" in refusal(storage.stage([leftover]).__enter__).cause
    assert leftover.exists()
    with storage.stage() as stage:
        assert not list(stage.folder.iterdir())


def test_sharding_again_mends_a_manifest_with_a_wrong_checksum(storage):
    root = storage.location.removesuffix("/datasets/one")
    stored = dataset_for(shards=1, to=root).storage
    manifest = json.loads(original := stored.read("manifest.json"))
    manifest["train"][0]["crc32"] ^= 1
    stored.write("manifest.json", json.dumps(manifest).encode())
    dataset_for(shards=1, to=root)
    assert stored.read("manifest.json") == original


@pytest.fixture
def quick_leases(monkeypatch):
    """Nothing is renewed in the background, so that a test decides who is alive."""
    monkeypatch.setattr(leases, "LAPSE_SECONDS", 0.01)
    monkeypatch.setattr(leases, "RENEW_SECONDS", 0.01)
    monkeypatch.setattr(leases._Lease, "keep_until", lambda *_: None)


def test_a_location_has_one_holder_while_that_one_is_alive(storage, quick_leases, monkeypatch):
    with storage.exclusive("_HELD") as check_hold, monkeypatch.context() as waiting:
        waiting.setattr(retrying, "time", Mock(monotonic=lambda: 0, sleep=lambda _: check_hold()))
        with pytest.raises(Busy), storage.exclusive("_HELD"):
            pass
        check_hold()
    assert not storage.listing("")


def test_the_hold_of_a_killed_process_is_taken_over(storage, quick_leases):
    storage.write("_HELD", b"another 7\n")
    with storage.exclusive("_HELD") as check_hold:
        check_hold()
    assert not storage.listing("")


def test_a_holder_that_was_frozen_learns_that_it_has_lost_its_lease(aws, quick_leases):
    storage = open_storage(aws.root, Account()).within("scores/june")
    with storage.exclusive("_HELD") as frozen, storage.exclusive("_HELD") as successor:
        with pytest.raises(Busy):
            frozen()
        successor()
