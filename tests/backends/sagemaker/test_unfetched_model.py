"""A job that SageMaker completed, whose model cannot be read from S3."""

import json

import pytest

import gbdtlaunch
from gbdtlaunch.cli.main import run
from tests.backends.sagemaker.fixtures import STACK
from tests.support import dataset_for, refusal


def deny_reading_outputs(aws):
    all_but = {"Effect": "Allow", "Action": "*", "NotResource": "*/output/model.tar.gz"}
    aws.enforced = {"Statement": [all_but]}


def test_the_run_fails_and_is_collected_later_without_a_second_job(aws, capsys):
    dataset = dataset_for(rows=100, shards=1)
    deny_reading_outputs(aws)
    job = ["--backend=sagemaker", f"--stack={STACK}", "--rounds=2", "--yes", "--json"]
    assert run(["train", dataset.location, *job]) == 1
    name = json.loads(capsys.readouterr().out)["run"]
    failed = gbdtlaunch.Run(name).status()
    assert (failed.state, failed.model) == ("failed", None)
    assert "AccessDenied" in failed.reason
    assert "was not fetched" in refusal(gbdtlaunch.resume, name, yes=True).cause

    stored = gbdtlaunch.Run(name).folder / "result.json"
    stored.with_name("bucket.json").unlink()  # a released run is in the workspace alone
    as_released = json.loads(stored.read_text())
    del as_released["is_unfetched"]
    as_released["status"] |= {"state": "completed", "reason": None}
    stored.write_text(json.dumps(as_released))
    assert gbdtlaunch.Run(name).stored_status().state == "failed"

    aws.enforced = None
    collected = gbdtlaunch.resume(name)
    assert collected.state == "completed"
    assert gbdtlaunch.predict(collected, "data.csv").rows == 100
    assert len(aws.fake.jobs) == 1


@pytest.mark.slow
def test_a_study_collects_such_points_when_it_is_resumed(aws):
    deny_reading_outputs(aws)
    job = {"backend": "sagemaker", "stack": STACK, "rounds": 2, "yes": True}
    study = gbdtlaunch.sweep(dataset_for(rows=100, shards=1), instances=[1], **job)
    assert [each.state for each in study.runs] == ["failed"]
    aws.enforced = None
    assert [each.state for each in gbdtlaunch.resume(study).runs] == ["completed"]
    assert len(aws.fake.jobs) == 1
