"""What a release stored must open in every later one. Never edit a sample; add another."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
import xgboost

import gbdtlaunch
from gbdtlaunch import Dataset, Run, Study, train
from gbdtlaunch.advisor.probe import Probe
from gbdtlaunch.config.options import build_spec
from gbdtlaunch.runtime.job import Job


@pytest.fixture(autouse=True)
def _sample_workspace(workspace):
    shutil.copytree(Path(__file__).with_name("v1"), workspace)


def only(workspace, pattern):
    [path] = workspace.glob(pattern)
    return path


def test_a_stored_dataset_opens_and_trains(workspace):
    dataset = Dataset(folder := only(workspace, "datasets/*"))
    assert (dataset.rows, dataset.classes) == (30, [-1, 1])
    assert dataset.features == ["size[m]", "colour"]
    assert json.loads((folder / "rejected.jsonl").read_text())["line"] == 42
    assert train(dataset, instances=2, rounds=1).state == "completed"


def test_a_stored_study_opens_with_its_run_and_model(workspace):
    study = Study(only(workspace, "studies/*").name)
    [run] = study.runs
    status = run.to_dict()
    assert (status["state"], status["instances"], status["rounds"]) == ("completed", 2, 2)
    assert [worker["rows"] for worker in status["workers"]] == [15, 15]
    assert 0 < status["metrics"]["validation-logloss"] < 0.69
    assert study.recommendation["instances"] == 2
    assert study.to_pandas().predicted_seconds[0] > 0
    table = pl.DataFrame({"colour": ["red", "blue"], "size[m]": [1, 39]})
    assert gbdtlaunch.predict(run.model, table).to_polars()["prediction"].to_list() == [-1, 1]


@pytest.mark.slow
def test_a_stored_checkpoint_is_resumed(workspace):
    run = Run(only(workspace, "runs/*/checkpoint.zip").parent)
    assert "Attempt 1 ended" in run.to_dict()["notices"][-1]
    assert "going on from the checkpoint" in gbdtlaunch.resume(run, instances=1).logs()
    assert xgboost.Booster(model_file=run.model).num_boosted_rounds() == 900


def test_a_stored_cloud_result_opens_without_the_network(workspace):
    run = Run(only(workspace, "runs/*/result.json").parent)
    status = run.to_dict()
    assert (status["state"], status["backend"], status["rounds"]) == ("completed", "sagemaker", 2)
    assert status["cost_usd"] > 0
    assert xgboost.Booster(model_file=run.model).num_boosted_rounds() == 2


def test_stored_configs_jobs_and_probes_are_read(workspace):
    configs = [build_spec({"config": path}) for path in workspace.glob("*/*/config.yaml")]
    assert sorted(spec.model.rounds for spec in configs) == [2, 2, 2, 900]
    jobs = [Job.from_json(path.read_bytes()) for path in workspace.glob("runs/*/job.json")]
    assert [job.train.rows for job in jobs] == [30, 30]
    assert Probe.load(only(workspace, "probes/*")).large.rows == 30
