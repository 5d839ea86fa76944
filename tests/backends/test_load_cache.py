"""A Dataset that was loaded before is loaded from the workspace's cache, to the same model."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost

import gbdtlaunch
from gbdtlaunch.advisor.probe import Probe
from gbdtlaunch.backends import load_cache
from gbdtlaunch.runtime.job import Job
from gbdtlaunch.runtime.objectives.defaults import with_defaults
from gbdtlaunch.runtime.run_directory import RunDirectory
from gbdtlaunch.runtime.shards.readers import CsvReader
from gbdtlaunch.runtime.shards.reading import DamagedShard
from gbdtlaunch.runtime.training.collective import joined
from gbdtlaunch.runtime.training.loading import sparse_spool
from gbdtlaunch.runtime.training.loading.matrices import load, new_summary
from gbdtlaunch.runtime.training.loading.summary import MergedSummary, Summary
from gbdtlaunch.runtime.training.loading.summary_cache import CachedSummary
from gbdtlaunch.runtime.training.trainers import Trainer
from tests.sparse import as_csr
from tests.support import cli, cli_json

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(1500, 4)).astype(np.float32)
X[X < -1] = np.nan
TABLE = pd.DataFrame({"y": np.nansum(X, axis=1), "w": RANDOM.integers(0, 4, len(X))})
TABLE[list("abcd")] = X
KINDS = {
    "csv": {"source": TABLE, "shard_format": "csv", "validation": 0.2},
    "weighted": {"source": TABLE, "shard_format": "csv", "weight": "w"},
    "binary": {"source": TABLE, "shard_format": "binary"},
    "sparse": {"source": (as_csr(X), TABLE["y"].to_numpy())},
}


@pytest.fixture(autouse=True)
def small_datasets_are_cached(monkeypatch):
    monkeypatch.setattr(load_cache, "FEWEST_BYTES", 0)
    monkeypatch.setattr("gbdtlaunch.runtime.shards.reading._BLOCK_BYTES", 4000)


def sharded(kind="csv", **options):
    options = KINDS[kind] | options
    label = {} if kind == "sparse" else {"label": "y"}
    return gbdtlaunch.shard(options.pop("source"), shards=2, **label, **options)


def job_on(dataset, **params):
    plan = gbdtlaunch.plan(dataset, rounds=2, threads=1, params=params)
    plan.upload()
    job = Job.from_dict(plan.request)
    return replace(job, storage=".", params=with_defaults(job.params))


def outcome(job):
    trainer = Trainer(job, load(job, 0))
    return [trainer.step() for _ in range(job.rounds)], trainer.final_model()


def entries(job):
    return sorted(Path(job.cache).iterdir())


def forbid_parsing_and_summarising(monkeypatch):
    for owner, name in [(CsvReader, "parse"), (Summary, "add"), (sparse_spool, "find_edges")]:
        monkeypatch.setattr(owner, name, lambda *_, name=name: pytest.fail(f"{name} was called"))


@pytest.mark.parametrize("fill", [outcome, load_cache.warm])
@pytest.mark.parametrize("kind", KINDS)
def test_a_later_load_neither_parses_nor_summarises(kind, fill, monkeypatch):
    job = job_on(sharded(kind))
    uncached = outcome(replace(job, cache=None))
    assert fill(job) in (uncached, None)
    forbid_parsing_and_summarising(monkeypatch)
    assert outcome(job) == uncached


@pytest.mark.parametrize("kind", ["weighted", "sparse"])
def test_a_job_that_needs_other_bins_gets_its_own(kind):
    job = job_on(sharded(kind), max_bin=8)
    first_shard = replace(job.train, shards=job.train.shards[:1], assignment=[[0]])
    for other in (
        job,
        replace(job, params=job.params | {"max_bin": 32}),
        replace(job, keeps_zero_weights=True),
        replace(job, train=first_shard),
    ):
        assert outcome(other) == outcome(replace(other, cache=None))


def flipped(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize(
    "damage",
    [
        lambda own, other: flipped(own),
        lambda own, other: own[: len(own) // 2],
        lambda own, other: b"",
        lambda own, other: b"\xff" * 8 + own[8:],
        lambda own, other: other,
    ],
    ids=["a bit", "cut", "empty", "a length", "another entry"],
)
def test_a_damaged_entry_is_made_again(damage):
    job = job_on(sharded())
    first = outcome(job)
    whole = {path: path.read_bytes() for path in entries(job)}
    for path, other in zip(whole, np.roll(list(whole), 1), strict=True):
        path.write_bytes(damage(whole[path], whole[other]))
    assert outcome(job) == first
    assert {path: path.read_bytes() for path in entries(job)} == whole


def test_the_rows_of_a_damaged_shard_are_not_kept():
    job = job_on(sharded())
    shard = Path(job.train.shards[0].uri)
    shard.write_bytes(shard.read_bytes().replace(b"1", b"2", 1))
    with pytest.raises(DamagedShard):
        load(job, 0)
    assert entries(job) == []


def test_a_job_does_without_a_cache_that_cannot_be_written():
    job = job_on(sharded())
    first = outcome(job)
    shutil.rmtree(job.cache)
    Path(job.cache).touch()
    assert outcome(job) == first


def test_nothing_is_written_into_the_dataset():
    folder = Path((dataset := sharded()).location)
    before = sorted(folder.rglob("*"))
    outcome(job_on(dataset))
    assert sorted(folder.rglob("*")) == before


def test_a_dataset_that_would_crowd_the_disk_is_not_cached(monkeypatch):
    dataset, usage = sharded(), shutil.disk_usage(".")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=5 * X.nbytes))
    assert job_on(dataset).cache is None


def test_a_launch_deletes_the_caches_that_were_unused_for_a_day():
    old, recent, own = (Path(job_on(sharded(seed=seed)).cache) for seed in range(3))
    for folder in (old, own):
        os.utime(folder, (0, 0))
    job_on(sharded(seed=2))
    assert set(own.parent.iterdir()) == {recent, own}


def test_all_points_of_a_sweep_find_the_cache_filled_and_clean_deletes_it(workspace, monkeypatch):
    dataset, found = sharded(), []
    uncached = xgboost.Booster(model_file=outcome(replace(job_on(dataset), cache=None))[1])
    start = gbdtlaunch.Plan._start

    def list_and_start(plan):
        found.append({path: path.stat().st_mtime_ns for path in workspace.glob("cache/*/*")})
        start(plan)

    monkeypatch.setattr(gbdtlaunch.Plan, "_start", list_and_start)
    study = gbdtlaunch.sweep(dataset, instances=[1, 2], rounds=2, threads=1)
    assert len(found[0]) == len(dataset.manifest.shards) + 1
    assert found[1] == found[0] == {path: path.stat().st_mtime_ns for path in found[0]}
    for run in study.runs:
        assert run.record.resources.is_cached
        assert xgboost.Booster(model_file=run.model).get_dump() == uncached.get_dump()

    kept = {each["uri"] for each in cli_json("clean", "--older-than", "1h", "--yes")["kept"]}
    assert str(workspace / "cache" / dataset.id) in kept
    cli("clean", "--yes")
    assert not (workspace / "cache").exists()


def test_advice_expects_a_shorter_load_of_a_cached_dataset(workspace):
    dataset = sharded()

    def load_seconds():
        [option] = gbdtlaunch.advise(dataset, instances=[1], rounds=2, threads=1).options
        return option["load_seconds"]

    load_seconds()
    [path] = workspace.glob("probes/*.json")
    probed = Probe.load(path)
    timings = {
        name: getattr(probed, name).model_copy(
            update={"load_seconds": seconds, "cached_load_seconds": seconds / 2}
        )
        for name, seconds in [("small", 1.0), ("large", 4.0)]
    }
    assert probed.large.cached_load_seconds
    probed.model_copy(update=timings).save(path)
    first = load_seconds()
    outcome(job_on(dataset))
    assert load_seconds() == pytest.approx(first / 2)


def test_workers_summarise_together_if_only_one_of_them_finds_the_summary():
    job = job_on(sharded("binary"))
    outcome(job)
    Path("empty").mkdir()
    directory, found = RunDirectory("run"), {}

    def look(rank, cache):
        with joined(replace(job, instances=2), rank, directory):
            own = replace(job, cache=cache)
            settings = new_summary(own, job.layout, False).settings
            found[rank, cache] = CachedSummary(own, MergedSummary, settings).is_found

    for caches, expected in [([job.cache, "empty"], False), ([job.cache] * 2, True)]:
        directory.tracker.unlink(missing_ok=True)
        found.clear()
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(look, range(2), caches))
        assert list(found.values()) == [expected] * 2
