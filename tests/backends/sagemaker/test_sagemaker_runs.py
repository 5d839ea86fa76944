import io
import json
import os
import pty
import signal
import subprocess
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gbdtlaunch import Error, Run, RunFailed, plan, sweep, train
from gbdtlaunch.backends.sagemaker.api import TrainingJob
from gbdtlaunch.backends.sagemaker.monitoring import results
from gbdtlaunch.backends.sagemaker.monitoring.cloudwatch import Line
from gbdtlaunch.backends.sagemaker.monitoring.log_parser import parse_logs
from gbdtlaunch.backends.sagemaker.scheduler import SageMakerScheduler
from gbdtlaunch.common import machine
from gbdtlaunch.common.aws import AwsError
from tests.backends.sagemaker.fake.job import Faults
from tests.backends.sagemaker.fake.pacing import start_jobs_when
from tests.backends.sagemaker.fixtures import STACK
from tests.support import COMMAND, cli, dataset_for, eventually, interruptible, refusal

CLOUD = {"backend": "sagemaker", "stack": STACK, "rounds": 3}
FLAGS = ["--backend", "sagemaker", "--stack", STACK]


def trained(**options):
    return train(dataset_for(validation=0.2), **{**CLOUD, "instances": 2, "yes": True} | options)


def failure(**options):
    with pytest.raises(RunFailed) as caught:
        trained(**options)
    status = caught.value.run.to_dict()
    assert (status["state"], status["model"]) == ("failed", None)
    return status


@pytest.mark.slow
def test_cost_and_each_hosts_use_are_collected_and_kept(aws, monkeypatch):
    monkeypatch.setattr(results, "LATE_DATA_SECONDS", -1)
    run = trained()
    status = run.to_dict()
    billable = aws.job.described["BillableTimeInSeconds"]
    assert status["cost_usd"] == pytest.approx(billable * 2 * 0.25 / 3600)
    assert [use["memory_utilization"] for use in status["workers"]] == [10, 20]
    assert status["workers"][1]["peak_memory_bytes"] == round(0.2 * 16 * 2**30)
    assert status["workers"][1]["cpu_utilization"] == 150
    assert status["workers"][1]["sent_bytes"] is None
    aws.calls.clear()
    assert Run(run.id).to_dict() == status
    assert not aws.calls


@pytest.mark.slow
def test_what_has_not_arrived_is_unknown_and_is_collected_later(aws, monkeypatch):
    aws.fake.faults = Faults(late_logs=True, no_metrics=True)
    run = trained()
    status = run.to_dict()
    assert (status["state"], status["rows_verified"], status["rounds"]) == ("completed", False, 3)
    assert status["workers"][0]["rows"] is status["workers"][0]["peak_memory_bytes"] is None
    assert "unverified" in status["notices"][-1]
    aws.job.release_logs()
    monkeypatch.setattr(results, "RECOLLECT_SECONDS", 0)
    assert Run(run.id).to_dict()["rows_verified"]


def test_logs_and_metrics_that_may_not_be_read_do_not_fail_a_run(aws):
    aws.fake.denied |= {"GetLogEvents", "GetMetricData", "ListServiceQuotas"}
    status = trained().to_dict()
    assert (status["state"], status["rows_verified"]) == ("completed", False)
    assert sum("could not be read" in notice for notice in status["notices"]) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("faults", "words"),
    [
        (Faults(times_out=True), "runtime limit of 4h"),
        (Faults(no_capacity=True), "no such instances free"),
        (Faults(dropped_host=1), "algo-2 took no part"),
        (Faults(lost_object=True), "trained on 1,400 rows, and the plan gave them 1,600"),
        (Faults(crashing_host=1), "algo-2: UserError: label must be in [0, num_class)"),
        (Faults(archive=b"\x1f\x8bnot all here"), "not a whole archive"),
    ],
)
def test_a_job_that_went_wrong_has_failed_with_its_real_cause(aws, faults, words):
    aws.fake.faults = faults
    status = failure()
    assert words in status["reason"]
    assert (status["cost_usd"] is None) == faults.no_capacity


@pytest.mark.slow
def test_nothing_in_an_archive_but_the_model_file_is_touched(aws, tmp_path):
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:gz") as members:
        members.addfile(tarfile.TarInfo("../../../escaped"))
        link = tarfile.TarInfo("xgboost-model")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "data.csv")
        members.addfile(link)
    aws.fake.faults = Faults(archive=archive.getvalue())
    assert "holds no xgboost-model" in failure(instances=1)["reason"]
    assert not list(tmp_path.rglob("escaped"))


def test_an_old_images_model_is_an_artifact_with_a_way_to_convert_it(aws):
    status = trained(image_version="1.7-1", instances=1).to_dict()
    assert (status["state"], status["model"]) == ("completed", None)
    assert Path(status["artifact"]).read_bytes().startswith(b"binf")
    assert "xgboost==3.0.5" in status["notices"][-1]


@pytest.mark.slow
def test_an_interrupted_spot_job_is_marked_and_its_phases_are_summed(aws):
    aws.fake.faults = Faults(interrupted=True)
    status = trained(spot=True, instances=1).to_dict()
    assert (status["state"], status["resumed"], status["rounds"]) == ("completed", True, 3)
    training = [s["EndTime"] - s["StartTime"] for s in aws.job.steps if s["Status"] == "Training"]
    assert len(training) == 2
    assert status["seconds"]["train"] == pytest.approx(sum(training), abs=0.01)


def test_a_job_that_never_gets_instances_is_stopped(aws, monkeypatch):
    monkeypatch.setattr(SageMakerScheduler, "queue_seconds", 1)
    aws.fake.faults = Faults(never_starts=True)
    with pytest.raises(RunFailed, match="no instances within 1s"):
        trained()
    assert not aws.job.is_active


@pytest.mark.parametrize("quota", [20, 1])
def test_a_create_that_is_retried_makes_one_job(aws, quota):
    aws.fake.lost_answers, aws.fake.quota = 1, quota
    aws.fake.faults = Faults(never_starts=True)
    run = trained(instances=1, detach=True)
    assert aws.fake.calls["CreateTrainingJob"] == 2
    assert (len(aws.fake.jobs), run.state) == (1, "pending")


def test_throttled_calls_are_retried(aws):
    operations = ["CreateTrainingJob", "DescribeTrainingJob", "GetLogEvents", "GetMetricData"]
    aws.fake.throttled.update(operations)
    assert trained(instances=1).to_dict()["rows_verified"]
    assert not +aws.fake.throttled


def test_a_create_that_is_refused_leaves_no_run(aws, workspace):
    aws.fake.used_by_others = 19
    assert "Wait for other jobs" in refusal(trained).remedy
    aws.fake.refused_counts = {1}
    assert "assume the role" in refusal(trained, instances=1).remedy
    assert not list(workspace.glob("runs/*"))


@pytest.mark.slow
def test_several_status_calls_at_once_collect_one_whole_result(aws):
    run = trained(detach=True)
    eventually(lambda: not aws.job.is_active)
    with ThreadPoolExecutor(4) as pool:
        documents = list(pool.map(lambda _: Run(run.id).to_dict(), range(4)))
    assert documents[0]["state"] == "completed"
    assert all(document == documents[0] for document in documents)


@pytest.mark.parametrize("verb", [["train"], ["sweep", "--instances", "1,2"]])
@pytest.mark.slow
def test_ctrl_c_says_what_is_still_billed_and_how_to_stop_it(aws, verb):
    aws.fake.faults = Faults(never_starts=True)
    dataset_for()
    command = interruptible(*verb, *FLAGS, "--yes", "--json")
    eventually(lambda: aws.fake.calls["DescribeTrainingJob"])
    os.killpg(command.pid, signal.SIGINT)
    remedy = json.loads(command.communicate(timeout=60)[0])["error"]["remedy"]
    assert command.returncode == 130
    for name, job in aws.fake.jobs.items():
        assert job.is_active
        assert f"gbdtlaunch stop {(run := name.removeprefix('gbdtlaunch-'))}" in remedy
        assert "(stopped)" in cli("stop", run).stdout


@pytest.mark.parametrize(("answer", "jobs"), [(b"n\n", 0), (b"y\n", 1)])
def test_on_a_terminal_a_launch_shows_its_cost_and_asks(aws, answer, jobs):
    dataset_for()
    ours, theirs = pty.openpty()
    os.write(ours, answer)
    done = subprocess.run(
        [*COMMAND, "train", *FLAGS, "--detach"], stdin=theirs, capture_output=True
    )
    assert b"at most $1.01. Launch?" in done.stderr
    assert (done.returncode, len(aws.fake.jobs)) == (0 if jobs else 2, jobs)


@pytest.mark.slow
@pytest.mark.parametrize("knows_quota", [True, False])
def test_a_sweep_runs_points_side_by_side_within_the_quota(aws, knows_quota, monkeypatch):
    aws.fake.quota = 4
    # A sweep looks at its jobs only once it has started all that it can.
    start_jobs_when(lambda: aws.fake.calls["DescribeTrainingJob"], monkeypatch)
    aws.fake.denied |= set() if knows_quota else {"ListServiceQuotas"}
    study = sweep(dataset_for(), instances=[1, 2], factors=[1, 2], max_cost=5, **CLOUD)
    points = study.to_dict()["points"]
    assert [point["state"] for point in points] == ["completed"] * 4
    assert [sum(use["rows"] for use in point["workers"]) for point in points] == [2000] * 2 + [
        4000
    ] * 2
    assert aws.fake.most_used == 4
    assert (aws.fake.calls["CreateTrainingJob"] == 4) == knows_quota
    assert "Cost" in str(study)


@pytest.mark.slow
def test_a_sweep_waits_for_other_peoples_jobs(aws):
    aws.fake.used_by_others = 20

    def free_the_quota():
        eventually(lambda: aws.fake.calls["CreateTrainingJob"] > 1)
        aws.fake.used_by_others = 0

    threading.Thread(target=free_the_quota).start()
    assert sweep(dataset_for(), instances=[1], yes=True, **CLOUD).runs[0].state == "completed"


@pytest.mark.slow
def test_a_sweep_keeps_its_finished_points_when_others_fail(aws):
    aws.fake.faults_by_count, aws.fake.refused_counts = {2: Faults(no_capacity=True)}, {4}
    study = sweep(dataset_for(), instances=[1, 2, 4], yes=True, **CLOUD)
    assert [run.state for run in study.runs] == ["completed", "failed", "failed"]
    assert study.recommendation["instances"] == 1


def test_the_plan_sends_the_very_request_that_it_shows(aws):
    planned = plan(dataset_for(), max_cost=1, **CLOUD)
    assert planned.submit() is planned.submit()
    assert aws.job.request == planned.request


def test_every_images_log_format_is_read():
    lines = [
        (1, "[2026-12-25:09:06:30:INFO] Train matrix has 1500 rows and 6 columns"),
        (0, "[0]\ttrain-logloss:0.50000\tvalidation-error@0.7:0.34280"),
        (0, "[2026-12-25:09:06:37:INFO] [1]#011train-logloss:0.40000#011validation-error@0.7:nan"),
        (0, "[09:06:44] [2]\tvalidation-error@0.7:0.20000\ttrain-logloss:0.30000"),
        (0, "[09:06:45] WARNING: socket.cc:141: Failed to connect to:algo-1:9099 Error:"),
        (0, "xgboost.core.XGBoostError: Allreduce failed"),
        (
            2,
            "toolkit.exceptions.AlgorithmError: XGB train call failed with exception:",
        ),
        (2, " label must be in [0,1] for logistic regression"),
    ]
    found = parse_logs([Line(rank, text, 0) for rank, text in lines])
    assert found.rows == {1: 1500}
    assert found.history == {
        "train-logloss": [0.5, 0.4, 0.3],
        "validation-error@0.7": [0.3428, None, 0.2],
    }
    assert found.errors[2].startswith("AlgorithmError")
    assert found.errors[2].endswith("for logistic regression")


@pytest.mark.slow
def test_an_outage_while_waiting_is_sat_out(aws, monkeypatch):
    run = trained(detach=True)
    describe, failures = TrainingJob.describe, [AwsError("no route", "SageMaker", "Wait.")] * 3

    def flaky(job):
        if failures:
            raise failures.pop()
        return describe(job)

    monkeypatch.setattr(TrainingJob, "describe", flaky)
    assert (run.wait().state, failures) == ("completed", [])


def test_a_job_in_another_account_is_not_taken_for_one_that_never_started(aws):
    run = trained(role="arn:aws:iam::999999999999:role/theirs", detach=True)
    aws.beyond_the_stack = True
    aws.fake.reset()
    for action in (run.to_dict, run.stop):
        with pytest.raises(Error, match="in account 999999999999"):
            action()


@pytest.mark.slow
def test_a_model_that_this_xgboost_would_misread_is_kept_as_an_artifact(aws, monkeypatch):
    monkeypatch.setattr(machine, "xgboost_version", lambda: (3, 0))
    status = trained().to_dict()
    assert status["model"] is None
    assert Path(status["artifact"]).is_file()
    assert "3.1 or later" in " ".join(status["notices"])
