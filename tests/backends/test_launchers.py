"""Launchers that die, are stopped, or work side by side."""

import json
import os
import signal
import subprocess
import threading
from pathlib import Path

import pytest

from gbdtlaunch import Plan, Run, Study, plan, resume, sweep
from gbdtlaunch.api.launching import plan_resumption
from gbdtlaunch.backends.sagemaker.api import TrainingJob
from gbdtlaunch.store import leases
from tests.backends.sagemaker.fake.job import Faults
from tests.backends.sagemaker.fake.pacing import start_jobs_when
from tests.backends.sagemaker.fixtures import STACK
from tests.support import (
    COMMAND,
    cli_json,
    dataset_for,
    eventually,
    interruptible,
    learnable,
    predict,
    refusal,
    write_table,
)

X = learnable(seed=5)[1]


@pytest.mark.slow
def test_a_study_whose_launcher_was_killed_runs_only_its_missing_points(workspace, held_after):
    dataset_for()
    with held_after(1, from_rank=1):  # the first point has only rank 0
        launcher = interruptible("sweep", "--instances", "1,2,4", "--rounds", 4, "--threads", 1)
        eventually(lambda: len(list(workspace.glob("runs/*/workers/1.json"))) == 1)
        [folder] = workspace.glob("studies/*")
        study = Study(folder.name)
        assert "another command" in refusal(resume, study.id).cause
        launcher.kill()
        launcher.communicate()
        first, second = study.runs
        before = first.to_dict()
        os.kill(second.to_dict()["workers"][1]["pid"], signal.SIGKILL)
        eventually(lambda: study.state == "incomplete")

    after = cli_json("resume", study.id)
    assert after["points"][0] == before | {"variant": None}
    assert [(p["state"], p["resumed"]) for p in after["points"]] == [
        ("completed", False),
        ("completed", True),
        ("completed", False),
    ]
    assert after["summary"][1]["speedup"] is None


@pytest.mark.slow
def test_a_point_that_fails_does_not_take_the_others_with_it(workspace, held_after):
    dataset_for()
    with held_after(1):
        command = interruptible("sweep", "--instances", "1,2", "--rounds", 3, "--json")
        [record] = eventually(lambda: list(workspace.glob("runs/*/run.json")))
        pid = eventually(lambda: Run(record.parent).to_dict()["workers"][0]["pid"])
        os.kill(pid, signal.SIGKILL)
    study = json.loads(command.communicate(timeout=120)[0])
    assert command.returncode == 1
    assert [point["state"] for point in study["points"]] == ["failed", "completed"]
    assert "failed" in Path(study["report"]).read_text()


@pytest.mark.slow
def test_a_resumed_study_adopts_the_cloud_jobs_that_still_run(aws, workspace, monkeypatch):
    aws.fake.quota, is_resumed = 3, threading.Event()
    start_jobs_when(
        lambda: is_resumed.is_set() and aws.fake.calls["DescribeTrainingJob"], monkeypatch
    )
    dataset_for(shards=6)
    job = ["--backend", "sagemaker", "--stack", STACK, "--rounds", 2, "--yes"]
    launcher = interruptible("sweep", "--instances", "1,2,3", *job)
    eventually(lambda: len(aws.fake.jobs) == 2)
    launcher.kill()
    launcher.communicate()
    [folder] = workspace.glob("studies/*")
    with monkeypatch.context() as patch:  # `resume` waits for the dead launcher's lease to lapse
        patch.setattr(leases, "LAPSE_SECONDS", 1)
        patch.setattr(leases, "RENEW_SECONDS", 0.2)
        assert "costs money" in refusal(resume, folder.name).cause
    aws.fake.calls.clear()
    is_resumed.set()
    study = resume(folder.name, yes=True)
    assert [run.to_dict()["resumed"] for run in study.runs] == [False] * 3
    assert (study.state, len(aws.fake.jobs)) == ("completed", 3)


@pytest.mark.slow
def test_commands_in_one_workspace_do_not_harm_each_other(workspace):
    write_table(*learnable())
    command = [*COMMAND, "train", "data.csv", "--rounds", "3", "--json"]
    both = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
    runs = [Run(json.loads(each.communicate(timeout=120)[0])["run"]) for each in both]
    assert len({run.id for run in runs}) == 3
    assert len({tuple(predict(run, X)) for run in runs}) == 1
    assert len(list(workspace.glob("datasets/[!.]*"))) == 1


@pytest.mark.slow
def test_a_cap_on_resuming_a_study_is_for_all_its_points_and_can_buy_more_time(aws):
    aws.fake.faults = Faults(no_capacity=True)
    job = {"backend": "sagemaker", "stack": STACK, "price": 0.5, "max_cost": 1}
    study = sweep(dataset_for(), instances=[1, 2, 4], **job)
    again = plan_resumption(study, {"max_cost": 3})
    assert 2.99 < again.max_cost_usd <= 3
    other_type = plan_resumption(study.runs[0], {"instance_type": "ml.c5.xlarge"})
    assert "$0.204 an instance-hour" in str(other_type)


@pytest.mark.slow
def test_a_study_that_is_stopped_during_its_upload_leaves_no_job_running(
    aws, workspace, monkeypatch
):
    aws.fake.faults, upload = Faults(never_starts=True), Plan.upload

    def stopped_meanwhile(planned):
        upload(planned)
        Study(next(workspace.glob("studies/*"))).stop()

    monkeypatch.setattr(Plan, "upload", stopped_meanwhile)
    sweep(dataset_for(), instances=[1, 2, 4], backend="sagemaker", stack=STACK, yes=True)
    assert not aws.job.is_active


def test_a_stop_waits_for_a_job_that_is_being_created(aws, monkeypatch):
    aws.fake.faults, create = Faults(never_starts=True), TrainingJob.create
    planned = plan(dataset_for(), backend="sagemaker", stack=STACK, preset="xgboost")
    stopper = threading.Thread(target=lambda: Run(planned.id).stop())

    def slowly(job, request):
        stopper.start()
        stopper.join(1)
        create(job, request)

    monkeypatch.setattr(TrainingJob, "create", slowly)
    planned.submit(yes=True)
    stopper.join()
    assert not aws.job.is_active
