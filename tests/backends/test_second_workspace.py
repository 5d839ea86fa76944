"""On every backend, a colleague with only the stack's policy can take over a run or a study.

Local and Dask runs reach the bucket through the same mirror, so each test takes one of the two.
"""

import os
import shutil
from pathlib import Path

import pytest

import gbdtlaunch
from gbdtlaunch import Run, Search, Study
from gbdtlaunch.api.inventory import Overview
from gbdtlaunch.runs.ending import open_store
from gbdtlaunch.runs.plan import Plan
from tests.backends.conftest import options_of
from tests.backends.sagemaker.fixtures import STACK
from tests.support import eventually, write

pytestmark = pytest.mark.slow

TEAM = {"stack": STACK}
IDS = {"types": {"user": "count"}}


def table():
    rows = (f"{n % 3 == 0 or n % 7 == 0:d},{n % 17},user-{n % 39}\n" for n in range(400))
    return write("label,size,user\n" + "".join(rows))


def predictions(model):
    return gbdtlaunch.predict(model, table(), **TEAM).to_pandas().to_dict()


def listing():
    return Overview(open_store(TEAM), must_reach=True).to_dict()


@pytest.fixture
def launch(request, aws, monkeypatch, tmp_path):
    """The launcher's options, with an AWS profile that no colleague has."""
    keys = "aws_access_key_id=testing\naws_secret_access_key=testing\nregion=us-east-1\n"
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / write(f"[profile ana]\n{keys}", "aws")))
    monkeypatch.setenv("GBDTLAUNCH_OWNER", "ana")
    return options_of(request.param, request) | TEAM | {"profile": "ana", "yes": True}


@pytest.fixture
def hand_over(monkeypatch, tmp_path):
    """Go on as someone else, after the last person's table and workspace have been deleted."""
    monkeypatch.chdir(tmp_path)

    def to_a_colleague():
        shutil.rmtree(".gbdtlaunch", ignore_errors=True)
        Path("data.csv").unlink(missing_ok=True)
        (folder := tmp_path / os.urandom(4).hex()).mkdir()
        monkeypatch.chdir(folder)
        monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
        monkeypatch.setenv("GBDTLAUNCH_OWNER", "ben")

    return to_a_colleague


@pytest.mark.parametrize("launch", ["dask", "script"], indirect=True)
def test_a_run_is_stopped_and_resumed_to_the_undisturbed_model(
    launch, hand_over, held_after, eager_checkpoints
):
    parent = gbdtlaunch.train(table(), rounds=2, **IDS, **TEAM).id
    expected = predictions(gbdtlaunch.train(table(), from_=parent, rounds=8, **TEAM))
    with held_after(4):
        id = gbdtlaunch.train(table(), from_=parent, rounds=8, detach=True, **launch).id
        hand_over()
        eventually(lambda: Run(id, **TEAM).status().rounds)
        assert listing()["runs"][-1]["state"] == "running"
        Run(id, **TEAM).stop()
    hand_over()
    stopped = Run(id, **TEAM).to_dict()
    assert stopped["state"] == "stopped"
    assert stopped["parent"]["model"].endswith(f"/runs/{parent}/model.ubj")
    assert stopped["parent"]["model"].startswith("s3://")
    assert "train-logloss" in Run(id, **TEAM).logs()
    gbdtlaunch.resume(id, yes=True, detach=True, **TEAM)
    hand_over()
    done = Run(id, **TEAM).wait().to_dict()
    assert (done["owner"], done["resumed"], done["rounds"]) == ("ana", True, 8)
    assert Path(done["config"]).is_file()
    hand_over()
    assert predictions(id) == expected
    assert not [n for n in gbdtlaunch.report(id, **TEAM).to_dict()["notices"] if "lacks" in n]


@pytest.mark.parametrize("launch", ["local", "script"], indirect=True)
def test_a_search_is_stopped_resumed_and_reported(launch, hand_over, held_after):
    options = {"folds": 2, "trials": 2, "rounds": 4, "detach": True}
    with held_after(1):
        id = gbdtlaunch.tune(table(), **options, **IDS, **launch).id
        hand_over()
        assert (listing()["studies"], Search(id, **TEAM).state) == ([id], "running")
        Search(id, **TEAM).stop()
    hand_over()
    assert Search(id, **TEAM).state == "incomplete"
    gbdtlaunch.resume(id, yes=True, detach=True, **TEAM)
    hand_over()
    search = Search(id, **TEAM).wait()
    best, params = search.best.id, search.best.params
    assert (len(search.trials), search.to_dict()["owner"]) == (2, "ana")
    hand_over()
    assert listing()["runs"][0]["params"] == params
    assert Path(gbdtlaunch.report(id, **TEAM).report).with_name("trials.csv").is_file()
    assert len(predictions(best)["prediction"]) == 400


@pytest.mark.parametrize("launch", ["local", "builtin"], indirect=True)
def test_a_sweep_outlives_its_workspace_and_then_its_launcher(launch, hand_over, monkeypatch):
    submit, started = Plan.submit, []

    def losing_everything(plan, **options):
        if started:
            raise KeyboardInterrupt
        shutil.rmtree(".gbdtlaunch", ignore_errors=True)
        Path("data.csv").unlink(missing_ok=True)
        started.append(plan.id)
        return submit(plan, **options).wait()

    options = {"instances": [1], "vary": {"data.seed": [1, 2]}, "validation": 0.2, "rounds": 2}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Plan, "submit", losing_everything)
        gbdtlaunch.sweep(table(), **options, **IDS, **launch)
    hand_over()
    [id] = listing()["studies"]
    assert [run.state for run in Study(id, **TEAM).runs] == ["completed"]
    study = gbdtlaunch.resume(id, yes=True, **TEAM)
    assert (study.state, [run.id for run in study.runs][:1]) == ("completed", started)
    last = study.runs[-1].id
    hand_over()
    assert Path(gbdtlaunch.report(id, **TEAM).report).with_name("results.csv").is_file()
    assert len(predictions(last)["prediction"]) == 400
