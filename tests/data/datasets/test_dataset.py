import errno
import hashlib
import json
import os
import subprocess
import zlib
from pathlib import Path

import pytest

from gbdtlaunch import Dataset, plan, shard
from gbdtlaunch.data.datasets.builder import DatasetBuilder
from gbdtlaunch.data.datasets.shards import writing
from tests.support import COMMAND, dataset_for, learnable, refusal, write, write_table


def paths(dataset):
    return [Path(entry["uri"]) for entry in dataset.to_dict()["train"]]


def test_the_manifest_describes_the_source_and_every_shard():
    folder = Path(dataset_for(validation=0.25).location)
    manifest = json.loads((folder / "manifest.json").read_text())
    assert (
        manifest["sources"][0]["sha256"]
        == hashlib.sha256(Path("data.csv").read_bytes()).hexdigest()
    )
    assert manifest["steps"] == [
        {"name": "hold out", "channel": "train", "rows_in": 2000, "rows_out": 1500}
    ]
    for channel in ("train", "validation"):
        assert sorted((folder / channel).iterdir()) == [
            folder / s["path"] for s in manifest[channel]
        ]
        for entry in manifest[channel]:
            content = (folder / entry["path"]).read_bytes()
            found = (content.count(b"\n"), len(content), zlib.crc32(content))
            assert found == (entry["rows"], entry["bytes"], entry["crc32"])


def test_equal_work_is_done_once_whatever_the_file_is_called():
    first = dataset_for()
    written = [path.stat().st_mtime_ns for path in paths(first)]
    Path("data.csv").rename("moved.csv")
    assert shard("moved.csv", shards=8, label="label").location == first.location
    assert [path.stat().st_mtime_ns for path in paths(first)] == written


def test_other_content_or_options_give_another_dataset():
    changes = [{}, {"shards": 4}, {"seed": 1}, {"order": "keep"}, {"validation": 0.1},
               {"task": "regression"}, {"label": "x0"}, {"rows": 2001}]  # fmt: skip
    assert len(
        {
            dataset_for(**change).id
            if "task" not in change
            else shard("data.csv", shards=8, **change).id
            for change in changes
        }
    ) == len(changes)


def test_an_edit_that_keeps_size_and_time_is_still_seen():
    first = shard(write("1,5\n0,6\n"))
    before = Path("data.csv").stat()
    os.utime(write("1,5\n0,7\n"), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert shard("data.csv").id != first.id


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (Path.unlink, "missing"),
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "bytes, not"),
        (lambda path: path.write_bytes(path.read_bytes().replace(b"3", b"4", 1)), "checksum"),
    ],
)
def test_a_damaged_shard_is_refused_before_training_and_mended_by_sharding_again(damage, words):
    dataset = dataset_for()
    damage(paths(dataset)[3])
    error = refusal(plan, dataset)
    assert words in error.cause
    assert error.place == str(paths(dataset)[3])
    assert plan(dataset_for(), preset="xgboost").dataset.id == dataset.id


def test_a_dataset_can_be_moved():
    Path(dataset_for(to="shared").location).rename("elsewhere")
    assert (
        paths(plan("elsewhere", preset="xgboost").dataset)[0]
        == Path("elsewhere/train/part-00000.csv").absolute()
    )


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda text: text[:100], "damaged"),
        (lambda text: text.replace('"version": 3', '"version": 99'), "newer gbdtlaunch"),
        (lambda text: text.replace("train/part-00000", "../../secret"), "damaged (train.0.path"),
    ],
)
def test_a_manifest_that_cannot_be_trusted_is_refused(edit, words):
    manifest = Path(dataset_for().location, "manifest.json")
    manifest.write_text(edit(manifest.read_text()))
    assert words in refusal(Dataset, manifest.parent).cause


def test_a_failed_write_leaves_nothing_like_a_dataset(workspace, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(writing._ShardFile, "flush", full)
    assert "No space left" in refusal(dataset_for).cause
    assert not [path for path in (workspace / "datasets").iterdir() if path.is_dir()]


def test_a_file_that_changes_between_the_passes_is_refused(monkeypatch):
    write_shards = DatasetBuilder.write

    def meddle(*arguments):
        write("1,5\n0,oops\n")
        return write_shards(*arguments)

    monkeypatch.setattr(DatasetBuilder, "write", meddle)
    assert "changed while" in refusal(shard, write("1,5\n0,6\n")).cause


@pytest.mark.slow
def test_commands_that_make_one_dataset_at_once_all_succeed(workspace):
    write_table(*learnable(rows=50_000))
    commands = [subprocess.Popen([*COMMAND, "shard", "data.csv"]) for _ in range(3)]
    assert [command.wait() for command in commands] == [0, 0, 0]
    [folder] = (workspace / "datasets").glob("[!.]*")
    Dataset(folder).verify()
