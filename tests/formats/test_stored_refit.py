from dataclasses import replace
from pathlib import Path

import xgboost

import gbdtlaunch
from gbdtlaunch.models.description import ATTRIBUTE, Description
from gbdtlaunch.runtime.job import Job
from gbdtlaunch.runtime.training import checkpoint

SAMPLE = Path(__file__).with_name("refit")


def test_a_stored_refitted_model_knows_that_it_trained_on_its_validation_rows():
    assert gbdtlaunch.evaluate(SAMPLE / "model.ubj", SAMPLE / "validation.csv").overlap == 1


def test_a_stored_checkpoint_has_both_stages():
    about = Description.of(xgboost.Booster(model_file=SAMPLE / "model.ubj").attr(ATTRIBUTE), "")
    [any_job] = SAMPLE.parent.glob("search/runs/*/job.json")
    job = replace(Job.from_json(any_job.read_bytes()), run=about.run, dataset=about.dataset)
    stored = checkpoint.load(SAMPLE / "checkpoint.zip", job)
    assert list(stored.history) == ["train-rmse", "validation-rmse"]
    assert (stored.refit.rounds, list(stored.refit.checkpoint.history)) == (2, ["train-rmse"])
    assert xgboost.Booster(model_file=stored.refit.checkpoint.model).num_boosted_rounds() == 2
