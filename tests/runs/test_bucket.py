"""With a root in a bucket, a run is whole there, and any workspace can use it."""

import gzip
import json
import logging
import math
import os
import shutil
import signal
from collections import Counter
from pathlib import Path

import pytest
from botocore.client import BaseClient

import gbdtlaunch
from gbdtlaunch.api.inventory import Overview
from gbdtlaunch.backends.sagemaker.monitoring import results
from gbdtlaunch.runs.ending import open_store
from gbdtlaunch.store import leases
from gbdtlaunch.store.layout import owner_of
from tests.backends.sagemaker.fake.job import Faults
from tests.handler import IMAGE
from tests.support import (
    cli,
    cli_json,
    eventually,
    is_alive,
    pids_once_training,
    refusal,
    slow_except,
    write,
)

ENDLESS = 1_000_000


@pytest.fixture
def table():
    rows = (f"{n % 3 == 0:d},{n % 17},user-{n % 39}\n" for n in range(400))
    return write("label,size,user\n" + "".join(rows))


@pytest.fixture
def move(monkeypatch, tmp_path):
    """Lose the workspace, and go on in another."""

    def to_another_workspace():
        shutil.rmtree(os.environ.get("GBDTLAUNCH_HOME", ".gbdtlaunch"), ignore_errors=True)
        monkeypatch.setenv("GBDTLAUNCH_HOME", str(tmp_path / os.urandom(4).hex()))

    return to_another_workspace


@pytest.fixture
def requests(monkeypatch):
    """Counts the calls to AWS, by operation."""
    counts, call = Counter(), BaseClient._make_api_call

    def counting(client, operation, arguments):
        counts[operation] += 1
        return call(client, operation, arguments)

    monkeypatch.setattr(BaseClient, "_make_api_call", counting)
    return counts


def predictions(model, table, **options):
    return gbdtlaunch.predict(model, table, **options).to_pandas().to_dict()


def listing(**options):
    return Overview(open_store(options), must_reach=True).to_dict()


def test_a_local_run_is_whole_in_its_bucket(minio, table, move, requests):
    options = {"types": {"user": "count"}, "params": {"max_depth": 3}, "rounds": 3}
    expected = predictions(gbdtlaunch.train(table, **options), table)
    run = gbdtlaunch.train(table, to=minio.root, **options)
    before, logs = run.to_dict(), run.logs()
    requests.clear()
    assert gbdtlaunch.Run(run.id).to_dict() == before
    assert not requests  # a completed run opens from the cache
    move()

    assert "--to or --stack" in refusal(gbdtlaunch.Run, run.id).remedy
    found = gbdtlaunch.Run(run.id, to=minio.root)
    assert found.to_dict() == before | {
        "model": found.model,
        "config": str(found.folder / "config.yaml"),
    }
    assert (found.params["max_depth"], found.logs()) == (3, logs)
    for model in (run.id, f"{minio.root}/runs/{run.id}/model.ubj"):
        move()
        assert predictions(model, table, to=minio.root) == expected
    Path(table).unlink()
    assert Path(gbdtlaunch.report(run.id, to=minio.root).path).is_file()
    assert gbdtlaunch.replay(run.id, to=minio.root).metrics == before["metrics"]


def test_a_run_outlives_its_workspace_and_is_stopped_and_resumed_from_others(
    minio, table, move, monkeypatch
):
    write(f"data: {{to: {minio.root}}}", "gbdtlaunch.yaml")
    run = gbdtlaunch.train(table, rounds=ENDLESS, detach=True)
    try:
        pids_once_training(run)
        move()
        Path(table).unlink()
        eventually(lambda: f"runs/{run.id}/checkpoint.zip" in minio.keys("runs/"))
        assert [each["state"] for each in listing()["runs"]] == ["running"]
        assert cli_json("stop", run.id)["state"] == "stopped"
        assert [each["state"] for each in listing()["runs"]] == ["stopped"]
        move()

        run = gbdtlaunch.resume(run.id, detach=True)
        supervisor, *workers = pids_once_training(run)
        assert [each["state"] for each in listing()["runs"]] == ["running"]  # not the index's
        with run.files.checkout("workers/0.json") as folder:
            assert json.loads((folder / "workers/0.json").read_text())["resumed_at"] > 0
        os.kill(supervisor, signal.SIGKILL)
        eventually(lambda: not any(map(is_alive, workers)))
        monkeypatch.setattr(leases, "LAPSE_SECONDS", 0.2)
        monkeypatch.setattr(leases, "RENEW_SECONDS", 0.05)
        assert "the supervisor ended without a result" in run.follow().reason
    finally:
        run.stop()


def test_a_supervisor_that_has_lost_its_lease_stops_and_writes_no_outcome(minio, table):
    run = gbdtlaunch.train(table, to=minio.root, rounds=ENDLESS, detach=True)
    pids = pids_once_training(run)
    minio.s3.put_object(Bucket=minio.name, Key=f"runs/{run.id}/supervisor.lock", Body=b"another")
    eventually(lambda: not any(map(is_alive, pids)))
    assert not run.files.exists("outcome.json")


@pytest.mark.parametrize("mode", slow_except(["builtin", "script"], "builtin"))
def test_a_sagemaker_job_is_collected_by_whoever_asks_first(aws, table, move, mode):
    options = {"backend": "sagemaker", "mode": mode, "types": {"user": "count"}, "rounds": 3}
    run = gbdtlaunch.train(table, stack="gbdt", yes=True, detach=True, **options)
    move()
    expected = predictions(gbdtlaunch.Run(run.id, stack="gbdt").wait(), table)
    assert f"runs/{run.id}/model.ubj" in aws.keys("runs/")

    [archive] = [key for key in aws.keys("runs/") if key.endswith("/model.tar.gz")]
    move()
    assert predictions(f"{aws.root}/{archive}", table) == expected
    move()
    aws.s3.download_file(aws.bucket, archive, "model.tar.gz")
    if mode == "script":
        assert "tables that encode its ids" in refusal(predictions, "model.tar.gz", table).cause
    else:
        assert "the run's id" in refusal(predictions, "model.tar.gz", table).remedy
    assert predictions("model.tar.gz", table, stack="gbdt") == expected


def test_a_sagemaker_result_and_its_log_outlast_cloudwatch(aws, table, move, monkeypatch):
    monkeypatch.setattr(results, "RECOLLECT_SECONDS", 0)
    aws.fake.faults = Faults(late_logs=True)
    options = {"backend": "sagemaker", "mode": "builtin", "types": {"user": "count"}, "rounds": 3}
    run = gbdtlaunch.train(table, stack="gbdt", yes=True, **options)
    assert not listing(stack="gbdt")["runs"][0]["rows_verified"]
    aws.job.release_logs()
    move()
    assert listing(stack="gbdt")["runs"][0]["rows_verified"]  # the index kept no partial result
    logs = run.logs()
    assert logs.count("train-logloss") == 3
    assert all(owner_of(key) for key in aws.keys(f"runs/{run.id}/"))

    aws.clients["logs"].delete_log_group(logGroupName="/aws/sagemaker/TrainingJobs")
    move()
    found = gbdtlaunch.Run(run.id, stack="gbdt")
    assert (found.logs(), len(found.status().history["train-logloss"])) == (logs, 3)


def test_a_model_or_its_export_is_read_from_any_place_in_s3(minio, table):
    run = gbdtlaunch.train(table, rounds=2)
    minio.s3.upload_file(run.model, minio.name, "kept/best.ubj")
    archive = gbdtlaunch.export(run, "model.tar.gz", image_version=IMAGE).archive
    minio.s3.upload_file(archive, minio.name, "model.tar.gz")
    for model in (f"{minio.root}/kept/best.ubj", f"{minio.root}/model.tar.gz", archive):
        assert predictions(model, table) == predictions(run, table)

    like = gbdtlaunch.shard(table, like=f"{minio.root}/model.tar.gz")
    assert like.manifest.encoding.inputs == gbdtlaunch.shard(table).manifest.encoding.inputs
    assert gbdtlaunch.report(f"{minio.root}/model.tar.gz").to_dict()["run"] == run.id

    longer = gbdtlaunch.train(table, from_=f"{minio.root}/kept/best.ubj", rounds=2)
    minio.s3.upload_file(longer.model, minio.name, "kept/best.ubj")
    assert gbdtlaunch.load(f"{minio.root}/kept/best.ubj").booster.num_boosted_rounds() == 4
    assert "no such object" in refusal(gbdtlaunch.load, f"{minio.root}/kept/best").cause
    Path("cut.tar.gz").write_bytes(Path(archive).read_bytes()[:40])
    assert "not a whole archive" in refusal(gbdtlaunch.load, "cut.tar.gz").cause


@pytest.mark.slow
def test_studies_are_in_the_bucket_too(minio, table, move):
    options = {"to": minio.root, "validation": 0.2, "rounds": 3}
    study = gbdtlaunch.sweep(table, instances=[1, 2], **options)
    search = gbdtlaunch.tune(table, trials=2, **options)
    best, params, rows = search.best_params, search.best.params, study.to_dict()["summary"]
    move()
    assert listing(to=minio.root)["studies"] == sorted([study.id, search.id])
    found = gbdtlaunch.resume(study.id, to=minio.root)
    assert found.to_dict()["summary"] == rows
    assert Path(found.report).with_name("results.csv").is_file()
    found = gbdtlaunch.report(search.id, to=minio.root)
    assert (found.best_params, Path(found.report).is_file()) == (best, True)
    assert found.best.params == params


def copy_run(minio, id, count):
    """Store copies of a run and of its entry in the index, as that many launches would."""
    index = json.loads(gzip.decompress(stored(minio, "runs/index.json.gz")))
    objects = {name: stored(minio, f"runs/{id}/{name}") for name in ("run.json", "end.json")}
    for number in range(count):
        entry = json.loads(json.dumps(index["entries"][id]).replace(id, f"copy-{number}"))
        index["entries"][f"copy-{number}"] = entry
        for name, content in objects.items():
            minio.s3.put_object(Bucket=minio.name, Key=f"runs/copy-{number}/{name}", Body=content)
    content = gzip.compress(json.dumps(index).encode())
    minio.s3.put_object(Bucket=minio.name, Key="runs/index.json.gz", Body=content)


def stored(minio, key):
    return minio.s3.get_object(Bucket=minio.name, Key=key)["Body"].read()


@pytest.mark.parametrize("count", [30, pytest.param(1000, marks=pytest.mark.slow)])
def test_a_listing_takes_a_few_requests_however_many_runs_there_are(
    minio, table, move, requests, count
):
    run = gbdtlaunch.train(table, to=minio.root, rounds=2)
    copy_run(minio, run.id, count - 1)
    move()
    pages = math.ceil(len(minio.keys("runs/")) / 1000)
    requests.clear()
    runs = listing(to=minio.root)["runs"]
    assert requests.total() == pages + 4  # two for the index, and the studies and the endpoints
    assert len({each["run"] for each in runs}) == count
    assert {each["state"] for each in runs} == {"completed"}


def test_runs_that_the_workspace_launched_are_listed_from_the_index_too(minio, table, requests):
    run = gbdtlaunch.train(table, to=minio.root, rounds=2)
    copy_run(minio, run.id, 30)
    store = open_store()
    for number in range(20):  # as launches with --detach leave them
        store.register(run.files.store.files("runs", f"copy-{number}"))
    requests.clear()
    assert [each["state"] for each in listing()["runs"]] == ["completed"] * 21
    assert requests.total() <= 6

    marker = write("{", f".gbdtlaunch/runs/{run.id}/bucket.json")
    assert "only a cache" in refusal(gbdtlaunch.Run, run.id).remedy
    assert len(listing()["runs"]) == 20
    shutil.rmtree(Path(marker).parent)
    assert gbdtlaunch.Run(run.id, to=minio.root).state == "completed"


def test_a_lease_is_surely_held_only_while_it_is_renewed(minio, monkeypatch):
    monkeypatch.setattr(leases, "RENEW_SECONDS", 0.05)
    files = open_store().under(minio.root).files("studies", "one")
    with files.lease("launch.lock"):
        assert files.is_surely_leased("launch.lock")
    files.write("launch.lock", b"of a launcher that was killed")
    assert files.is_leased("launch.lock")
    monkeypatch.setattr(leases, "LAPSE_SECONDS", 1)
    assert not files.is_surely_leased("launch.lock")


def test_a_damaged_index_is_made_again_and_a_damaged_run_hides_no_other(
    minio, table, move, requests
):
    run = gbdtlaunch.train(table, to=minio.root, rounds=2)
    move()
    [before] = listing(to=minio.root)["runs"]
    assert before["model"] == f"{minio.root}/runs/{run.id}/model.ubj"
    minio.s3.put_object(Bucket=minio.name, Key="runs/index.json.gz", Body=b"junk")
    assert listing(to=minio.root)["runs"] == [before]
    requests.clear()
    assert listing(to=minio.root)["runs"] == [before]
    assert requests["GetObject"] == 1
    minio.s3.put_object(Bucket=minio.name, Key="runs/broken/run.json", Body=b"{")
    assert [each["state"] for each in listing(to=minio.root)["runs"]] == [None, "completed"]


def test_a_run_in_the_workspace_needs_neither_aws_nor_a_valid_config(table, requests, caplog):
    with caplog.at_level(logging.INFO, "gbdtlaunch"):
        run = gbdtlaunch.train(table, rounds=2, detach=True)
    assert f"Run {run.id}" in caplog.messages
    run.wait()
    write("nonsense: [", "gbdtlaunch.yaml")
    assert gbdtlaunch.Run(run.id).to_dict()["params"] == run.params
    assert not requests


def test_a_wrong_bucket_fails_a_listing_only_if_it_was_asked_for(minio):
    assert "NoSuchBucket" in cli("runs", "--to", "s3://not-there", status=2).stderr
    write("data: {to: 's3://not-there'}", "gbdtlaunch.yaml")
    assert "NoSuchBucket" in cli_json("runs")["notices"][0]
