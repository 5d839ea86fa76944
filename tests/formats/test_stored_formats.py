"""What a release stored must open in every later one. Never edit a sample; add another."""

import json
import shutil
from pathlib import Path

import pytest
import xgboost
import yaml

from gbdtlaunch import Dataset, Study, train
from gbdtlaunch.config.spec import Spec
from gbdtlaunch.worker.job import Job
from tests.support import predict


@pytest.fixture(autouse=True)
def _sample_workspace(workspace):
    shutil.copytree(Path(__file__).with_name("v1"), workspace)


def only(workspace, pattern):
    [path] = workspace.glob(pattern)
    return path


def test_a_stored_dataset_opens_and_trains(workspace):
    dataset = Dataset(only(workspace, "datasets/*"))
    assert (dataset.rows, dataset.classes, dataset.features) == (30, [-1, 1], ["size[m]", "age"])
    assert train(dataset, instances=2, rounds=1).state == "completed"


def test_a_stored_study_opens_with_its_run_and_model(workspace):
    study = Study(only(workspace, "studies/*").name)
    [run] = study.runs
    status = run.to_dict()
    assert (status["state"], status["instances"], status["rounds"]) == ("completed", 2, 2)
    assert [worker["rows"] for worker in status["workers"]] == [15, 15]
    assert 0 < status["metrics"]["validation-logloss"] < 0.69
    assert study.recommendation["instances"] == 2
    assert predict(run, [[1, 1], [39, 1]]).round().tolist() == [0, 1]
    assert json.loads(xgboost.Booster(model_file=run.model).attr("gbdtlaunch"))["classes"] == [
        -1,
        1,
    ]


def test_stored_configs_and_jobs_are_read(workspace):
    for pattern in ("runs/*/config.yaml", "studies/*/config.yaml"):
        assert Spec(**yaml.safe_load(only(workspace, pattern).read_text())).model.rounds == 2
    assert Job.from_json(only(workspace, "runs/*/job.json").read_bytes()).train.rows == 30
