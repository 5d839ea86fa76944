"""`shard --on dask` makes the Dataset of a local run.

Most tests use workers in this process, which share its small splits. Tasks are still pickled.
"""

import errno
import gzip
import io
import json
import logging
import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from distributed import Client, LocalCluster

import gbdtlaunch
from gbdtlaunch.api.launching import plan_run, plan_sweep
from gbdtlaunch.backends.dask import executor, table_tasks
from gbdtlaunch.data.sources.files import RemoteContent
from gbdtlaunch.store.owners import OWNER_RECORD
from gbdtlaunch.store.s3 import S3Prefix
from tests.hosts import Host, dask_cluster
from tests.sparse import as_libsvm, learnable
from tests.support import cli_json, eventually, refusal, slow_except, write

ROWS = 300


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        memory_limit=None,
        local_directory=tmp_path_factory.mktemp("dask"),
        silence_logs=logging.CRITICAL,
    ) as cluster:
        yield cluster.scheduler_address


@pytest.fixture
def on_dask(scheduler, small_splits):
    return {"on": "dask", "scheduler": scheduler, "shards": 4}


def frame():
    """With repeated rows, and notes whose lines look like rows and fill whole splits."""
    random = np.random.default_rng(0)
    notes = ["plain", 'a "quote",\nand a line', "1,2,3,4,5\n" * 120]
    rows = pl.DataFrame(
        {
            "label": random.choice(3, ROWS, p=[0.7, 0.2, 0.1]),
            "x": random.normal(size=ROWS).round(3),
            "n": random.integers(0, 9, ROWS),
            "shop": random.choice([f"shop {n}" for n in range(30)], ROWS),
            "note": random.choice(notes, ROWS, p=[0.8, 0.19, 0.01]),
        }
    )
    return pl.concat([rows, rows[::7]])


def as_parquet(rows):
    rows.write_parquet(buffer := io.BytesIO(), row_group_size=50)
    return buffer.getvalue()


def parts(suffix, encode):
    return {f"{n}.{suffix}": encode(rows) for n, rows in enumerate(frame().iter_slices(120))}


SOURCES = {
    "csv": lambda: {"all.csv": frame().write_csv().encode()},
    "faulty": lambda: {"all.csv": (frame().write_csv() + "1,2\n,0.5,1,shop 1,plain\n").encode()},
    "gzip": lambda: parts("csv.gz", lambda rows: gzip.compress(rows.write_csv().encode())),
    "parquet": lambda: parts("parquet", as_parquet),
    "libsvm": lambda: {"all.svm": (as_libsvm(*learnable(200)) + "1 3:red\n").encode()},
    "jsonl": lambda: parts("jsonl", lambda rows: rows.write_ndjson().encode()),
}


def table(kind="csv"):
    for name, content in SOURCES[kind]().items():
        write(content, f"table/{name}")
    return "table"


def contents(root):
    """Without the record of the owner, which differs between a folder and a bucket."""
    files = [p for p in Path(root, "datasets").rglob("*") if p.is_file() and p.name != OWNER_RECORD]
    return {str(p.relative_to(root)): p.read_bytes() for p in files if p.suffix != ".lock"}


def made_locally(source, **options):
    gbdtlaunch.shard(source, to="here", **{"shards": 4} | options)
    return contents("here")


@pytest.mark.parametrize(
    ("kind", "options"),
    slow_except(
        [
            ("csv", {"validation": 0.2}),
            ("libsvm", {"validation": 0.2, "bad_rows": "skip"}),
            (
                "faulty",
                {
                    "validation": 0.2,
                    "split_by": "n",
                    "offset": "x",
                    "task": "regression",
                    "bad_rows": "skip",
                },
            ),
            ("parquet", {"validation": 0.3, "split_group": "shop"}),
            ("csv", {"validation_where": "n > 6", "drop": "n"}),
            ("gzip", {"order": "keep", "validation": "table/0.csv.gz"}),
            ("parquet", {"shard_format": "binary", "dedup": True}),
            ("jsonl", {"where": "n > 1", "sample": 0.8}),
            ("csv", {"derive": {"n": "n // 2", "z": "x * n"}, "where": "n > 1"}),
            ("faulty", {"bad_rows": "skip"}),
            ("csv", {"types": {"shop": "target", "n": "count"}, "min_count": 9, "validation": 0.2}),
            ("parquet", {"types": {"shop": "target"}, "label": "x", "weight": "n"}),
            ("parquet", {"group": "shop", "task": "ranking", "validation": 0.3}),
            ("parquet", {"steps": [lambda rows: rows.with_columns(z=pl.col("x") * 2)]}),
        ],
        "csv",
    ),
)
def test_every_file_is_that_of_a_local_run(on_dask, kind, options, monkeypatch):
    monkeypatch.setattr("gbdtlaunch.data.preprocess.shuffle._BUFFER_BYTES", 1000)
    monkeypatch.setattr("gbdtlaunch.data.preprocess.steps.duplicates._ROWS_OF_A_BUCKET", 200)
    monkeypatch.setattr("gbdtlaunch.data.sources.files.HASHED_BYTES", 4000)

    gbdtlaunch.shard(table(kind), to="there", **on_dask | options)

    assert contents("there") == made_locally("table", **options)


def test_one_of_the_workers_makes_the_same_dataset_alone(on_dask, monkeypatch):
    threads, load = set(), table_tasks._function
    monkeypatch.setattr(
        table_tasks, "_function", lambda *a: threads.add(threading.get_ident()) or load(*a)
    )

    gbdtlaunch.shard(table(), to="there", workers=1, **on_dask)

    assert len(threads) == 1
    assert contents("there") == made_locally("table")


def test_both_workers_are_given_tasks_from_the_start(scheduler, tmp_path):
    """Each task waits for the other, and Dask may not move either to the idle worker."""

    def meet(name):
        (tmp_path / name).touch()
        eventually(lambda: len(list(tmp_path.glob("task-*"))) == 2)
        return threading.get_ident()

    async def steal(is_on, dask_scheduler):
        stealing = dask_scheduler.extensions["stealing"]
        await (stealing.start() if is_on else stealing.stop())

    with Client(scheduler, set_as_default=False) as client, client.as_current():
        tasks = executor.DaskExecutor(client, tmp_path, tmp_path, client.nthreads(), False)
        client.run_on_scheduler(steal, False)
        try:
            assert len(set(tasks.map(meet, ["task-1", "task-2"], "Meeting"))) == 2
        finally:
            client.run_on_scheduler(steal, True)


def test_a_function_that_is_sent_once_gives_the_same_dataset(on_dask, monkeypatch):
    monkeypatch.setattr(executor, "_INLINE_BYTES", 0)

    gbdtlaunch.shard(table(), to="there", **on_dask)

    assert contents("there") == made_locally("table")


def test_tasks_that_run_twice_change_nothing(on_dask, monkeypatch):
    run = table_tasks.run
    monkeypatch.setattr(table_tasks, "run", twice := lambda *a: run(*a) and run(*a))
    twice.__module__, twice.__name__ = run.__module__, run.__name__
    options = {"dedup": True, "validation": 0.2}

    gbdtlaunch.shard(table("gzip"), to="there", **on_dask | options)

    assert contents("there") == made_locally("table", **options)


@pytest.mark.parametrize(
    "kind", ["csv", *(pytest.param(k, marks=pytest.mark.slow) for k in ("parquet", "gzip"))]
)
def test_only_workers_read_and_write_rows_in_s3(on_dask, aws, kind, monkeypatch):
    monkeypatch.setattr("gbdtlaunch.data.readers.base.SPLIT_BYTES", 4000)
    for name, content in SOURCES[kind]().items():
        aws.put(f"datasets/raw/{name}", content)
    source, options = f"{aws.root}/datasets/raw/", {"dedup": True, "validation": 0.2, "shards": 2}
    expected = made_locally(source, **options)
    own, call = [], S3Prefix.call

    def recording(store, operation, name, **arguments):
        # moto, unlike S3 and MinIO, does not give our checksum back, so verifying reads a file.
        is_verified = "/part-" in name or name == "sample.npz"
        verifies = operation == "get_object" and not arguments and is_verified
        is_launcher = threading.current_thread() is threading.main_thread()
        if is_launcher and operation != "head_object" and not verifies:
            own.append((operation, name))
        return call(store, operation, name, **arguments)

    monkeypatch.setattr(S3Prefix, "call", recording)
    monkeypatch.setattr(S3Prefix, "threads", 1)
    monkeypatch.setattr(table_tasks, "unreachable", passing := lambda contents: None)
    passing.__module__, passing.__name__ = table_tasks.__name__, "unreachable"

    gbdtlaunch.shard(source, to=aws.root, **on_dask | options)

    keys = [key for key in aws.keys("") if "/raw/" not in key and not key.endswith(OWNER_RECORD)]
    stored = {k: aws.s3.get_object(Bucket=aws.bucket, Key=k)["Body"].read() for k in keys}
    assert stored == expected
    others = [operation for operation, name in own if name not in ("manifest.json", OWNER_RECORD)]
    assert others == ["put_object"]
    puts = [arguments["Key"] for name, arguments in aws.writes() if name == "PutObject"]
    assert puts[-1].endswith("manifest.json")


def test_an_object_that_changes_between_reads_is_refused(aws):
    aws.put("datasets/a.csv", b"1,2\n")
    store = S3Prefix(f"{aws.root}/datasets", gbdtlaunch.common.aws.Account())
    content = RemoteContent(store, "a.csv", "a.csv", *store.listing("")["a.csv"][:2])
    assert content.read(2, 99) == b"2\n"

    aws.put("datasets/a.csv", b"3,4\n")

    assert "changed while" in refusal(content.read, 0, 1).cause


@pytest.mark.parametrize("faults", [1, 40])
def test_a_faulty_cell_is_named_as_locally_and_nothing_is_left(on_dask, faults):
    rows = frame().write_csv() + "1,oops,1,shop 1,plain\n" * faults
    options = {"types": {"x": "number"}}

    error = refusal(gbdtlaunch.shard, write(rows), to="there", **on_dask | options)

    assert error.to_dict() == refusal(gbdtlaunch.shard, "data.csv", **options).to_dict()
    assert f"line {rows.count(chr(10)) - faults + 1}, column 1" in error.place
    assert contents("there") == {}


def test_an_interrupt_cancels_the_tasks_and_leaves_nothing(on_dask, scheduler):
    source, calls = table("parquet"), str(Path("calls").absolute())

    def interrupting(rows):
        if not Path(calls).exists():
            Path(calls).touch()
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return rows

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            gbdtlaunch.shard(source, to="there", steps=[interrupting], **on_dask)
    finally:
        signal.signal(signal.SIGINT, previous)

    assert not table_tasks.is_running("gbdtlaunch")
    assert list(Path("there/datasets").iterdir()) == []
    with Client(scheduler, set_as_default=False) as client:
        eventually(lambda: not any(client.processing().values()))


def test_what_only_this_process_has_is_refused_by_name(on_dask):
    assert refusal(gbdtlaunch.shard, frame(), **on_dask).place == "the DataFrame"
    lock = threading.Lock()
    error = refusal(gbdtlaunch.shard, table(), steps=[lambda rows: lock and rows], **on_dask)
    assert "a step cannot be sent" in error.cause


def test_options_without_an_effect_and_too_many_workers_are_refused(on_dask, scheduler):
    assert refusal(gbdtlaunch.shard, table(), workers=2).place == "--workers"
    assert refusal(gbdtlaunch.shard, "table", scheduler=scheduler).place == "--scheduler"
    assert "has 2 workers" in refusal(gbdtlaunch.shard, "table", workers=3, **on_dask).cause


def test_a_worker_that_does_not_see_the_table_is_refused(on_dask, monkeypatch):
    check = executor._check

    def after_unmounting(*arguments):
        Path("table").rename("elsewhere")
        check(*arguments)

    monkeypatch.setattr(executor, "_check", after_unmounting)

    error = refusal(gbdtlaunch.shard, table(), **on_dask)

    assert "cannot read table/all.csv (it is missing there" in error.cause
    assert error.place.startswith("tcp://127.0.0.1")


def test_a_worker_that_cannot_write_is_refused(on_dask, monkeypatch):
    def read_only(*arguments):
        raise OSError(errno.EROFS, "Read-only file system", "/mnt/out")

    monkeypatch.setattr(table_tasks, "stored", read_only)

    assert "cannot write /mnt/out (Read-only" in refusal(gbdtlaunch.shard, table(), **on_dask).cause


@pytest.mark.slow
@pytest.mark.parametrize(
    ("package", "cause"),
    [
        ("raise ModuleNotFoundError('No module named gbdtlaunch')", "cannot run this gbdtlaunch"),
        (
            f"__path__ = {list(gbdtlaunch.__path__)}\n"
            "from .common import version; version.__version__ = '0.0.1'",
            "has gbdtlaunch 0.0.1",
        ),
    ],
    ids=["absent", "older"],
)
def test_a_worker_without_our_version_is_refused(package, cause):
    write(package, "site/gbdtlaunch/__init__.py")
    with dask_cluster([Host()], PYTHONPATH=str(Path("site").absolute())) as address:
        assert cause in refusal(gbdtlaunch.shard, table(), on="dask", scheduler=address).cause


@pytest.mark.slow
def test_a_worker_that_is_killed_in_a_task_changes_nothing():
    fuse = Path(write("", "fuse")).absolute()

    def dying_once(rows):
        with suppress(FileNotFoundError):
            fuse.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return rows

    options = {"steps": [dying_once], "dedup": True, "shards": 4}
    with dask_cluster([Host()] * 2, PYTHONPATH=os.pathsep.join(sys.path)) as address:
        gbdtlaunch.shard(table("gzip"), to="there", on="dask", scheduler=address, **options)

    assert not fuse.exists()
    assert contents("there") == made_locally("table", **options)


@pytest.mark.slow
def test_without_a_scheduler_the_command_starts_a_cluster():
    cli_json("shard", table(), "--to", "there", "--shards", 4, "--on", "dask", "--workers", 1)

    assert contents("there") == made_locally("table")


def test_train_can_shard_on_dask_and_train_elsewhere(on_dask, monkeypatch):
    opened, open_dask = [], executor.open_dask
    monkeypatch.setattr(executor, "open_dask", lambda *a: opened.append(a) or open_dask(*a))

    planned = gbdtlaunch.plan(table("parquet"), rounds=1, **on_dask).to_dict()

    assert len(opened) == 1
    assert on_dask["scheduler"] not in json.dumps(planned)


def test_a_dry_run_does_not_let_workers_write_to_s3(on_dask, aws):
    error = refusal(gbdtlaunch.plan, table(), backend="dask", to=aws.root, **on_dask)

    assert "gbdtlaunch shard" in error.remedy
    assert aws.writes() == []


@pytest.mark.parametrize(
    "plan_of",
    [
        lambda data, options: plan_run(data, 2, options | {"rounds": 2}),
        lambda data, options: plan_sweep(data, {"instances": [1, 2]}, options).plans[0],
    ],
    ids=["train", "sweep"],
)
def test_a_raw_table_is_sharded_by_the_workers_before_training(on_dask, monkeypatch, plan_of):
    data = table()
    with monkeypatch.context() as patch:
        patch.delattr("gbdtlaunch.common.executor.Threads.map")
        plan = plan_of(data, on_dask)
    assert plan.dataset.id == gbdtlaunch.shard(data, shards=4, to="here").id
