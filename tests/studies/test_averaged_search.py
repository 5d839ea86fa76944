"""`tune` at its defaults, whose model is the refitted average of its best trials."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import xgboost

import gbdtlaunch
from gbdtlaunch import Search, replay
from gbdtlaunch.api.launching import plan_replay, plan_run
from gbdtlaunch.runtime.job import Job
from gbdtlaunch.runtime.objectives.defaults import with_defaults
from tests.support import cli, learnable, predict, write_table

X = learnable(rows=200, seed=3)[1]


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("average")
    table = write_table(*learnable(rows=1500), folder / "data.csv")
    options = ["--validation", 0.25, "--shards", 1, "--instances", 2, "--rounds", 60]
    done = cli("tune", table, "--trials", 7, *options, "--json", cwd=folder)
    return folder, json.loads(done.stdout)


@pytest.fixture
def document(searched, monkeypatch):
    monkeypatch.chdir(searched[0])
    return searched[1]


def test_the_json_has_the_members_and_the_score_that_they_had_together(document):
    average, run = document["average"], document["best"]
    completed = [trial for trial in document["trials"] if trial["state"] == "completed"]
    best = sorted(completed, key=lambda trial: trial["value"])[:4]
    assert average["members"] == [
        {"trial": t["number"], "params": t["params"], "rounds": min(60, round(t["rounds"] * 4 / 3))}
        for t in best
    ]
    assert average["value"] < best[0]["value"]
    assert run["metrics"] == {"validation-logloss": pytest.approx(average["value"])}
    rounds = [member["rounds"] for member in run["members"]]
    assert rounds == [member["rounds"] for member in average["members"]]
    model = xgboost.Booster(model_file=run["model"])
    assert model.num_boosted_rounds() == sum(rounds) == run["refit"]["rounds"]
    assert model.attr("best_iteration") is None

    held = np.loadtxt(next(Path(run["dataset"], "validation").iterdir()), delimiter=",")
    before = xgboost.Booster(model_file=Path(run["model"]).with_name("before-refit.ubj"))
    chances = before.inplace_predict(held[:, 1:], validate_features=False)
    loss = -np.log(np.where(held[:, 0] == 1, chances, 1 - chances)).mean()
    assert loss == pytest.approx(average["value"], rel=1e-5)


def test_the_result_and_both_reports_say_what_was_delivered(document):
    search = Search(document["study"])
    assert search.average == document["average"]
    assert search.best_params == search.average["members"][0]["params"]
    for shown in (str(search), Path(search.report).read_text()):
        assert "The average of trials" in shown
        assert "from before the refit" in shown
    assert search.best.facts()["Rounds"].endswith("of all the members together")
    page = Path(gbdtlaunch.report(search.best).path).read_text()
    assert "the average of the 4 best trials" in page


def test_a_search_says_that_its_average_lost_to_the_best_trial():
    table = write_table(*learnable(rows=300))
    options = {"validation": 0.3, "shards": 1, "rounds": 10, "refit": False}
    search = gbdtlaunch.tune(table, trials=2, space={"eta": [0.001]}, **options)
    assert search.average is None
    for shown in (str(search), Path(search.report).read_text()):
        [value] = re.findall(r"average of trials 0 and 1 gave ([\d.]+), which is no better", shown)
        assert search.trials[0]["value"] < float(value) < search.trials[1]["value"]


def test_the_best_run_replays_to_the_same_model_or_to_its_best_trial_alone(document):
    best = Search(document["study"]).best
    assert np.array_equal(predict(replay(best), X), predict(best, X))
    alone = plan_replay(best, None, None, {"set": {"model.members": []}})
    assert Search(document["study"]).best_params.items() <= with_defaults(alone.params).items()
    assert alone.record.rounds == document["average"]["members"][0]["rounds"]


def test_the_search_replays_with_its_portfolio_and_from_continues_with_the_best_trial(document):
    search = Search(document["study"])
    again = plan_replay(search.id, None, None, {})
    settings = [Job.from_dict(each.request).search for each in (again, search.run.record)]
    assert settings[0] == settings[1]
    assert settings[0].portfolio
    child = plan_run(write_table(X[:, 0] > 0, X, "new.csv"), None, {"from_": search.best.id})
    assert search.best_params.items() <= with_defaults(child.params).items()
    assert child.request["members"] == []
