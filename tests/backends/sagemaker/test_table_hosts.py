"""The real entry point of a table job, as several hosts with only the image's packages and the
rights of the stack's role. `make test-image` prepares both the packages and the wheels.
"""

import gzip
import json
import os
from pathlib import Path

import pytest

import gbdtlaunch
from gbdtlaunch.api.inventory import table_jobs
from gbdtlaunch.cli.main import run
from gbdtlaunch.runs.ending import open_store
from tests.backends.sagemaker.fixtures import STACK
from tests.support import write

pytestmark = pytest.mark.skipif("IMAGE_WHEELS" not in os.environ, reason="see `make test-image`")

ON = {"on": "sagemaker", "stack": STACK, "max_cost": 2}


def rows(start, end):
    lines = (
        f'{n % 23}.25,"{("Oslo", "Rome", "New" + chr(10) + "York")[n % 3]}",{"yn"[n % 23 > 9]}\n'
        for n in range(start, end)
    )
    return ("age,town,label\n" + "".join(lines)).encode()


@pytest.fixture
def table(aws, monkeypatch, workspace):
    """The same files are in tables/ here."""
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", os.environ["IMAGE_WHEELS"])
    files = {"a.csv": rows(0, 900), "b.csv.gz": gzip.compress(rows(900, 1500))}
    for name, content in files.items():
        aws.put(write(content, f"tables/{name}"), content)
    yield f"{aws.root}/tables/"
    for job in table_jobs(open_store()).opened.values():  # shown if the test has failed
        print(*job.scheduler.logs(), sep="\n")


def content(aws, uri):
    return aws.s3.get_object(Bucket=aws.bucket, Key=aws.key_of(uri))["Body"].read()


def test_two_hosts_write_the_shards_of_a_local_run(aws, table, capsys):
    options = {"validation": 0.2, "shards": 4, "where": "age > 1", "types": {"town": "text"}}
    aws.fake.faults.late_host = 0  # the others must wait for its scheduler
    there = gbdtlaunch.shard(table, workers=2, **ON, **options)
    here = gbdtlaunch.shard("tables", **options)

    assert there.location == f"{aws.root}/datasets/{here.id}"
    for shard in here.manifest.shards:
        assert content(aws, there.uri(shard)) == Path(here.uri(shard)).read_bytes()
    assert not aws.keys("datasets/.scratch")

    assert run(["runs", "--json"]) == 0
    [job] = json.loads(capsys.readouterr().out)["table_jobs"]
    assert (job["state"], job["dataset"]) == ("completed", there.location)
    assert job["cost_usd"] == pytest.approx(2 * 0.25 * job["billable_seconds"] / 3600)
    assert aws.job.describe()["TrainingJobStatus"] == "Completed"
    assert run(["logs", job["run"]]) == 0
    assert "[0] 2 workers have joined." in capsys.readouterr().out


def test_two_hosts_write_the_local_predictions(aws, table):
    model, out = gbdtlaunch.train("tables", rounds=3).model, f"{aws.root}/scores/a.parquet/"
    asked = {"carry": ["town", "age"], "threshold": 0.7, "contributions": True}
    there = gbdtlaunch.predict(model, table, out=out, workers=2, **ON, **asked)
    here = gbdtlaunch.predict(model, "tables", **asked)
    assert there.to_polars().equals(here.to_polars())
    assert (there.path, there.rows, there.scores) == (out, 1500, pytest.approx(here.scores))
    assert not [key for key in aws.keys("scores/") if ".scratch" in key]


def test_a_bad_row_fails_the_job_with_its_place_and_leaves_no_dataset(aws, table):
    aws.put("tables/c.csv", rows(0, 2) + b"1,Oslo\n")
    with pytest.raises(gbdtlaunch.Error) as caught:
        gbdtlaunch.shard(table, **ON)
    assert caught.value.place.startswith(f"{table}c.csv, line 4")
    assert not isinstance(caught.value, gbdtlaunch.Refused)  # it was started, and is billed
    assert caught.value.cause in aws.job.describe()["FailureReason"]
    assert not aws.keys("datasets/")


def test_a_job_prepares_a_table_like_a_model_that_is_sent_with_it(aws, table):
    earlier = write("age,town,label\n1,Rome,y\n2,Zug,n\n", "earlier.csv")
    model = gbdtlaunch.train(earlier, rounds=1, shards=1)
    there = gbdtlaunch.shard(table, like=model, **ON)
    assert there.id == gbdtlaunch.shard("tables", like=model).id
    assert there.manifest.encoding.inputs[1].categories[:2] == ["Rome", "Zug"]


def test_train_shards_a_raw_table_first_under_the_one_cap(aws, table):
    options = {"backend": "sagemaker", "rounds": 2, "validation": 0.2}
    trained = gbdtlaunch.train(table, **ON, **options)
    assert (trained.state, trained.record.cluster.mode) == ("completed", "script")  # categories
    assert trained.record.dataset_id == gbdtlaunch.shard("tables", validation=0.2).id

    sharding, _ = (job.describe() for job in aws.fake.jobs.values())
    assert 0.25 * sharding["StoppingCondition"]["MaxRuntimeInSeconds"] / 3600 <= 1
    spent = 0.25 * sharding["BillableTimeInSeconds"] / 3600
    assert trained.record.cluster.max_cost == pytest.approx(2 - spent)


def test_the_preset_stops_on_rows_that_the_job_set_aside_and_refits_on_all(aws, table):
    status = gbdtlaunch.train(table, backend="sagemaker", preset="auto", rounds=5, **ON).to_dict()
    assert status["dataset"].endswith(gbdtlaunch.plan("tables").dataset.id)
    assert status["refit"]["rows"] == 1500


def test_rounds_are_added_on_a_raw_table_that_a_job_prepares_like_the_parent(aws, table):
    earlier = write("age,town,label\n1,Rome,y\n2,Zug,n\n", "earlier.csv")
    parent = gbdtlaunch.train(earlier, rounds=1, shards=1, missing=["-"])
    options = {"from_": parent, "rounds": 2, "validation_where": "age > 20", "shards": 2}
    there = gbdtlaunch.train(table, backend="sagemaker", mode="script", **ON, **options)
    here = gbdtlaunch.train("tables", **options)
    assert there.record.dataset_id == here.record.dataset_id
    assert there.metrics == pytest.approx(here.metrics, rel=1e-4)
