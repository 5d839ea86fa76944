"""The image pull is start-up, wherever SageMaker files it."""

import shutil
from datetime import UTC, datetime

import pytest

from gbdtlaunch import Run
from gbdtlaunch.advisor.calibration import Calibration
from gbdtlaunch.backends.sagemaker.monitoring.cloudwatch import Line
from gbdtlaunch.backends.sagemaker.monitoring.log_parser import parse_logs
from gbdtlaunch.backends.sagemaker.monitoring.status import status_of
from gbdtlaunch.jobs.status import Seconds
from gbdtlaunch.runs.ending import open_store
from tests.backends.sagemaker.fake.job import Faults
from tests.backends.sagemaker.test_sagemaker_runs import trained
from tests.support import REPOSITORY

CREATED = 1_800_000_000


@pytest.fixture
def stored(workspace):
    """The first release's built-in run, of two rounds."""
    shutil.copytree(REPOSITORY / "tests/formats/v1", workspace)
    [result] = workspace.glob("runs/*/result.json")
    return Run(result.parent)


def completed_job(training_from):
    def at(seconds):
        return datetime.fromtimestamp(CREATED + seconds, UTC)

    steps = [
        ("Starting", 0, 40),
        ("Downloading", 40, training_from),
        ("Training", training_from, 190),
    ]
    return {
        "TrainingJobStatus": "Completed",
        "CreationTime": at(0),
        "TrainingEndTime": at(200),
        "SecondaryStatusTransitions": [
            {"Status": status, "StartTime": at(start), "EndTime": at(end)}
            for status, start, end in steps
        ],
    }


def log_lines(hosts, rounds=2):
    timed = [(140, "Running XGBoost Sagemaker"), (150, "Train matrix has 15 rows and 2 columns")]
    lines = [Line(rank, text, CREATED + at) for rank in range(hosts) for at, text in timed]
    return lines + [Line(0, f"[{n}]\ttrain-rmse:1", CREATED + 165 + 15 * n) for n in range(rounds)]


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["builtin", "script"])
def test_the_pull_counts_as_start_up(aws, mode):
    aws.fake.faults = Faults(pull_seconds=1)
    run = trained(instances=1, mode=mode)
    took = run.to_dict()["seconds"]
    pulled = next(step["EndTime"] for step in aws.job.steps if step["Status"] == "Downloading")
    assert took["startup"] > pulled - aws.job.described["CreationTime"]
    assert 0 < took["load"] < took["total"] - took["startup"]
    assert Calibration(open_store()).measured(run.record.workload, run.record.resources)[
        "load_seconds"
    ]


@pytest.mark.parametrize("training_from", [138, 55], ids=["under Downloading", "under Training"])
def test_the_hosts_own_times_divide_the_phases(stored, training_from):
    record = stored.record
    found = parse_logs(log_lines(record.cluster.instances))
    status = status_of(completed_job(training_from), found, record, None)
    assert status.seconds == Seconds(total=200, startup=140, load=10, train=30)


def test_the_load_time_is_unknown_while_the_logs_trail(stored):
    record = stored.record
    found = parse_logs(log_lines(record.cluster.instances, rounds=1))
    status = status_of(completed_job(138), found, record, None)
    assert status.seconds == Seconds(total=200, startup=138, load=None, train=52)


def test_the_advisor_does_not_learn_from_phases_that_the_first_release_stored(stored):
    measured = Calibration(open_store()).measured(stored.record.workload, stored.record.resources)
    assert measured["seconds"].value == stored.to_dict()["seconds"]["total"]
    assert not measured.keys() & {"startup_seconds", "load_seconds", "train_seconds"}
