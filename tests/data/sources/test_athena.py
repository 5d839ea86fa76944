"""Athena, against a simulation. Every call must be one that the stack's policies allow."""

import json
import logging
from datetime import datetime, timedelta
from types import SimpleNamespace
from unittest.mock import Mock

import pyarrow as pa
import pytest

import gbdtlaunch
from gbdtlaunch.api.once import launch
from gbdtlaunch.backends.sagemaker.tables import shipping
from gbdtlaunch.cli.main import run as command
from gbdtlaunch.common.errors import Error
from gbdtlaunch.data.sources import athena as source
from tests.backends.sagemaker.fake.athena import SCANNED_BYTES
from tests.backends.sagemaker.fixtures import STACK
from tests.backends.sagemaker.policy import grants, role_policy
from tests.support import refusal, write

ROWS, URL = 400, "athena://shop"
ORDERS = pa.table(
    {
        "label": [int(n % 7 > 3) for n in range(ROWS)],
        "price": [n % 7 + n / 1000 for n in range(ROWS)],
        "at": [datetime(2024, 1, 1) + timedelta(hours=n) for n in range(ROWS)],
    }
)
QUERY = {"query": "SELECT * FROM orders;", "stack": STACK}
FLAGS = ["--query", QUERY["query"], "--stack", STACK]


def outputs(aws):
    [stack] = aws.clients["cloudformation"].describe_stacks(StackName=STACK)["Stacks"]
    return {output["OutputKey"]: output["OutputValue"] for output in stack["Outputs"]}


@pytest.fixture
def athena(aws, monkeypatch):
    monkeypatch.setattr(source, "POLL_SECONDS", 0)
    arn = outputs(aws)["AthenaPolicyArn"]
    version = aws.clients["iam"].get_policy_version(PolicyArn=arn, VersionId="v1")
    aws.policy["Statement"] += version["PolicyVersion"]["Document"]["Statement"]
    aws.fake.athena.databases["shop"] = {"orders": ORDERS}
    return aws.fake.athena


def test_a_query_is_unloaded_once_and_its_own_files_are_read(aws, athena, caplog):
    athena.lost_answers, athena.leaves_a_stray_file = 1, True
    with caplog.at_level(logging.INFO):
        dataset = gbdtlaunch.shard(URL, yes=True, kms_key="key", shards=2, **QUERY)
    [query] = athena.queries.values()
    assert dataset.to_dict()["rows_in"] == ROWS
    assert sorted(each.name for each in dataset.manifest.sources) == sorted(query.written)
    assert [each.kind for each in dataset.manifest.encoding.inputs] == ["number", "date"]
    assert query.request["ResultConfiguration"]["EncryptionConfiguration"]["KmsKey"] == "key"
    assert f"{SCANNED_BYTES:,} bytes" in caplog.text


def test_no_query_starts_without_a_yes_or_for_a_plan_or_a_mistake(aws, athena, capsys):
    assert refusal(gbdtlaunch.shard, URL, **QUERY).place == "yes"
    assert refusal(gbdtlaunch.train, URL, max_cost=5, backend="sagemaker", **QUERY).place == "yes"
    assert refusal(gbdtlaunch.train, URL, name="nightly", **QUERY).place == "yes"
    assert "no dry run" in refusal(gbdtlaunch.plan, URL, **QUERY).cause
    assert "no dry run" in refusal(gbdtlaunch.advise, URL, query=QUERY["query"]).cause
    for words, said in [
        (["shard", URL], "--max-cost does not"),
        (["train", URL, "--dry-run", "--yes"], "no dry run"),
        (["shard", URL, "--on=sagemaker", "--dry-run", "--yes"], "no dry run"),
        (["train", URL, "-p", "max_dept=3", "--yes"], "max_depth"),
        (["predict", "none.ubj", URL, "--out=a.csv", "--yes"], "none.ubj"),
        (["sweep", URL, "--vary=data.query=a,b", "--yes"], "only one Athena query"),
        (["tune", URL, "--folds=2", "--out=a.csv", "--carry=order", "--yes"], "names no column"),
        (["tune", URL, "--folds=2", "--out=a.csv", "--carry=fold", "--yes"], "of their own"),
        (["shard", URL, "data.csv", "--yes"], "whole of DATA"),
        (["shard", f"{URL}?work_group=a", "--yes"], "?workgroup=NAME"),
        (["shard", f"{URL}?workgroup=none", "--yes"], "is not found"),
        (["shard", "athena://key:hunter2@shop", "--yes"], "not the URL"),
    ]:
        assert command([*words, *FLAGS]) in (1, 2)
        assert said in (printed := capsys.readouterr().err)
        assert "hunter2" not in printed
    assert "bucket" in refusal(gbdtlaunch.shard, URL, query="SELECT 1", yes=True).cause
    assert (athena.queries, aws.keys("unloads/")) == ({}, [])


def test_a_query_that_fails_or_gives_nothing_leaves_no_files(aws, athena):
    def failure(query):
        with pytest.raises(Error) as caught:
            gbdtlaunch.shard(URL, yes=True, query=query, stack=STACK)
        assert aws.keys() == []
        return caught.value

    assert "no rows" in failure("SELECT * FROM orders WHERE false").cause
    assert "nothing" in failure("SELECT nothing FROM orders").cause
    athena.failure = "Query exhausted resources at this scale factor"
    error = failure(QUERY["query"])
    assert athena.failure in error.cause
    assert f"{SCANNED_BYTES:,} bytes" in error.remedy


def interrupt_once(monkeypatch):
    def sleep(seconds):
        monkeypatch.setattr(source, "time", SimpleNamespace(sleep=lambda seconds: None))
        raise KeyboardInterrupt

    monkeypatch.setattr(source, "time", SimpleNamespace(sleep=sleep))


def test_an_interrupt_stops_the_query_and_removes_its_files(aws, athena, monkeypatch, capsys):
    interrupt_once(monkeypatch)
    assert command(["shard", URL, *FLAGS, "--yes"]) == 130
    [query] = athena.queries.values()
    assert (query.state, len(query.written), aws.keys()) == ("CANCELLED", 2, [])
    assert f"{SCANNED_BYTES:,} bytes" in capsys.readouterr().err

    interrupt_once(monkeypatch)
    aws.fake.denied.add("StopQueryExecution")
    assert command(["shard", URL, *FLAGS, "--yes"]) == 130
    running = list(athena.queries.values())[-1]
    assert f"--query-execution-id {running.id}" in capsys.readouterr().err


def test_with_on_sagemaker_no_row_comes_here_and_the_job_may_read_them(aws, athena, capsys):
    aws.put(f"{shipping.wheels_name()}/a.whl")
    aws.put(f"{shipping.wheels_name()}/wheels.txt", b"a.whl\n")
    aws.fake.faults.never_starts = True
    athena.workgroups["team"] = f"{aws.root}/tables/team-results/"
    words = ["shard", f"{URL}?workgroup=team", *FLAGS, "--on=sagemaker", "--detach", "--yes"]
    assert command(words) == 0, capsys.readouterr().err

    [query] = athena.queries.values()
    fetched = [arguments["Key"] for _, name, arguments in aws.calls if name == "GetObject"]
    assert not [key for key in fetched if "/rows/" in key]
    policy = role_policy(aws.clients["iam"], aws.job.request["RoleArn"])
    assert grants(policy, "s3:GetObject", query.written[0].replace("s3://", "arn:aws:s3:::"))
    assert query.written[0].rpartition("/")[0] in json.dumps(aws.job.request) + str(aws.writes())


def test_a_retry_of_an_attempt_that_died_while_sharding_reads_its_files(aws, athena, monkeypatch):
    def attempt(error, **options):
        monkeypatch.setattr(launch, "sharded_first", Mock(side_effect=error))
        with pytest.raises(type(error)):
            gbdtlaunch.train(URL, name="nightly", yes=True, **QUERY, **options)
        return launch.sharded_first.call_args.args[0]["data"]["source"]

    assert attempt(MemoryError()) == attempt(MemoryError())
    [query] = athena.queries.values()
    bucket, _, key = sorted(query.written)[0].removeprefix("s3://").partition("/")
    aws.clients["s3"].delete_object(Bucket=bucket, Key=key)  # as the lifecycle rule does
    attempt(gbdtlaunch.Refused("the table has no such label", "--label", "Name another."))
    assert len(athena.queries) == 2
    attempt(MemoryError(), label="price")  # a refusal leaves the name free for other settings


@pytest.mark.slow
def test_a_named_run_queries_once_and_its_model_scores_queries(athena, capsys):
    write(f"data: {{source: '{URL}', query: '{QUERY['query']}'}}", "shop.yaml")
    options = {"config": "shop.yaml", "stack": STACK, "name": "nightly", "rounds": 3, "shards": 2}
    run = gbdtlaunch.train(yes=True, **options)
    assert gbdtlaunch.train(**options).id == run.id
    gbdtlaunch.replay(run, seed=1)
    for wrong in (
        {"out": "scores.xlsx"},
        {"out": "shop.yaml/scores.csv"},
        {"out": "./"},
        {"out": "scores.csv", "on": "sagemaker"},
        {"threshold": 2},
    ):
        refusal(gbdtlaunch.predict, run, URL, yes=True, **QUERY, **wrong)
    assert command(["predict", run.id, URL, "--out=scores.xlsx", *FLAGS, "--yes"]) in (1, 2)
    assert len(athena.queries) == 1

    assert refusal(gbdtlaunch.evaluate, run, URL, **QUERY).place == "yes"
    assert len(gbdtlaunch.predict(run, URL, yes=True, **QUERY).to_pandas()) == ROWS
    assert command(["evaluate", run.id, URL, *FLAGS, "--yes", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["rows"] == ROWS
    assert len(athena.queries) == 3
