import shutil

import pytest

from gbdtlaunch import diff, replay, sweep, train
from gbdtlaunch.api.launching import plan_replay
from gbdtlaunch.common import machine
from gbdtlaunch.runs import provenance
from tests.support import (
    cli_json,
    dataset_for,
    learnable,
    predict,
    write,
    write_table,
)


def test_a_replay_in_another_workspace_gives_the_same_model(monkeypatch, workspace):
    x = learnable()[1]
    run = train(dataset_for(validation=0.2, seed=3), rounds=3, params={"subsample": 0.5})
    expected, saved = predict(run, x).tolist(), shutil.copy(run.to_dict()["config"], "saved.yaml")
    shutil.rmtree(workspace)
    monkeypatch.setenv("GBDTLAUNCH_HOME", "elsewhere")
    again = train(config=saved)
    assert predict(again, x).tolist() == expected
    assert not again.to_dict()["notices"]
    assert diff(saved, again).settings == {}


def test_a_replay_says_what_is_not_as_it_was(monkeypatch, workspace):
    run = train(dataset_for(), rounds=1)
    shutil.rmtree(workspace / "datasets")
    write_table(*learnable(seed=9))
    versions = provenance.versions() | {"xgboost": "9.9"}
    monkeypatch.setattr(provenance, "versions", lambda: versions)
    said = " ".join(replay(run, instances=2).to_dict()["notices"])
    assert all(part in said for part in ("The data is not", "it is 2, and was 1", "xgboost is 9.9"))


@pytest.mark.slow
def test_a_study_is_replayed_as_a_study():
    study = sweep(dataset_for(), instances=1, vary={"max_depth": [1, 2]}, rounds=2)
    assert replay(study).to_pandas().loss.tolist() == study.to_pandas().loss.tolist()


@pytest.mark.slow
def test_diff_shows_settings_and_results():
    dataset = dataset_for()
    a, b = (train(dataset, rounds=2, params={"max_depth": depth}) for depth in (1, 4))
    found = cli_json("diff", a.id, b.id)
    assert found["settings"] == [{"key": "model.params.max_depth", "a": 1, "b": 4}]
    [loss] = [row for row in found["results"] if row["key"] == "metrics.train-logloss"]
    assert (loss["a"], loss["b"]) == (a.metrics["train-logloss"], b.metrics["train-logloss"])

    write("model: {params: {learning_rate: 0.1}}", "a.yaml")
    write("model: {rounds: 5, params: {eta: 0.1}}", "b.yaml")
    assert diff("a.yaml", "b.yaml").settings == {"model.rounds": (100, 5)}


@pytest.mark.slow
def test_diff_shows_scores_only_if_they_are_of_the_same_rows():
    table = write_table(*learnable(rows=300))
    options = {"rounds": 2, "shards": 1, "validation": 0.3}
    first, narrower, reshuffled = (
        train(table, **options | more) for more in ({}, {"drop": "x1"}, {"seed": 1})
    )
    same = diff(first, narrower)
    assert {"metrics.train-logloss", "metrics.validation-logloss"} <= same.results.keys()
    assert same.notices == []
    apart = diff(first, reshuffled)
    assert not [key for key in apart.results if key.startswith("metrics.")]
    assert "gbdtlaunch evaluate" in apart.to_dict()["notices"][0] in str(apart)


def test_a_replay_on_another_count_divides_the_cores_again_unless_threads_were_given(monkeypatch):
    monkeypatch.setattr(machine, "cores", lambda: 4)
    derived, given = (train(dataset_for(), rounds=1, threads=threads) for threads in (None, 1))
    assert [plan_replay(run, None, 2, {}).request["threads"] for run in (derived, given)] == [2, 1]


def test_a_replay_on_the_stored_dataset_tells_that_its_table_has_changed():
    run = train(dataset_for(), rounds=1)
    write_table(*learnable(seed=9))
    assert "data.csv has changed" in plan_replay(run, None, None, {}).notices[-1]
