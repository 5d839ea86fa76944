"""`@NAME` goes wherever a model does, and a run keeps to the version that it started from."""

import json
import shutil
from pathlib import Path

import pytest

import gbdtlaunch
from gbdtlaunch import load, models, promote, train
from gbdtlaunch.cli import main
from gbdtlaunch.common.aws import Account
from gbdtlaunch.runs import named_models
from tests.backends.sagemaker.fixtures import STACK
from tests.handler import IMAGE
from tests.support import REPOSITORY, learnable, refusal, write, write_table


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.delenv("GBDTLAUNCH_HOME", raising=False)
        table = write_table(*learnable(rows=200))
        return folder, [train(table, rounds=rounds, shards=1).id for rounds in (1, 2)]


@pytest.fixture
def runs(trained):
    """The ids of two runs in the workspace, of one round and of two, on data.csv."""
    shutil.copytree(trained[0], ".", dirs_exist_ok=True)
    return trained[1]


@pytest.fixture
def command(capsys):
    def run(*arguments, status=0):
        assert main.run([*arguments, "--json"]) == status
        return json.loads(capsys.readouterr().out)

    return run


def rounds_of(model):
    return load(model).booster.num_boosted_rounds()


def test_promote_rollback_and_models_from_the_command_line(runs, command, capsys):
    assert command("models")["models"] == []
    command("promote", runs[0], "churn")
    second = command("promote", runs[1], "@churn")
    assert (second["name"], second["version"], second["run"]) == ("churn", 2, runs[1])
    assert rounds_of(second["model"]) == rounds_of("@churn") == 2

    back = command("promote", "churn", "--rollback")
    assert (back["version"], back["run"], rounds_of("@churn")) == (1, runs[0], 1)
    [listed] = command("models")["models"]
    assert listed == back
    assert [(each["run"], bool(each["rolled_back_by"])) for each in listed["history"]] == [
        (runs[0], False),
        (runs[1], True),
    ]
    main.run(["models"])
    assert "rolled back" in capsys.readouterr().out.splitlines()[1]


def test_a_name_serves_predict_export_report_and_promote(runs):
    named = promote(runs[1], "churn")
    ours, its = (gbdtlaunch.predict(m, "data.csv").to_pandas() for m in ("@churn", runs[1]))
    assert ours.equals(its)
    assert Path(gbdtlaunch.export("@churn", "model.tar.gz", image_version=IMAGE).archive).is_file()
    assert gbdtlaunch.report("@churn").to_dict()["run"] == runs[1]
    assert promote("@churn", "live").run == runs[1]
    assert rounds_of(named) == 2


def test_a_promoted_file_may_be_replaced_and_its_run_deleted(runs, workspace):
    promote(shutil.copy(gbdtlaunch.Run(runs[0]).model, "mine.ubj"), "churn")
    shutil.copy(gbdtlaunch.Run(runs[1]).model, "mine.ubj")
    shutil.rmtree(workspace / "runs")
    assert rounds_of("@churn") == 1


def test_a_run_from_a_name_is_replayed_from_the_version_that_it_meant(runs):
    first = promote(runs[0], "churn")
    child = train("data.csv", from_="@churn", rounds=3, shards=1)
    parent = child.to_dict()["parent"]
    assert (parent["run"], parent["model"]) == (runs[0], first.model)
    promote(runs[1], "churn")
    assert rounds_of(gbdtlaunch.replay(child)) == 1 + 3


def test_a_dataset_like_a_name_records_the_version(runs):
    named = promote(runs[0], "churn")
    dataset = gbdtlaunch.shard(write_table(*learnable(seed=1), "new.csv"), like="@churn", shards=1)
    assert dataset.manifest.command["like"] == named.model


def test_all_points_of_a_sweep_start_from_one_version(runs, command, monkeypatch):
    promote(runs[0], "churn")
    monkeypatch.setattr(named_models.log, "info", lambda *_: promote(runs[1], "churn"))
    planned = command("sweep", "data.csv", "--from=@churn", "--vary=eta=0.1,0.2", "--dry-run")
    assert {point["parent"]["run"] for point in planned["points"]} == {runs[0]}
    assert models()[0].version == 2


def test_a_colleague_uses_a_name_in_the_stacks_bucket(runs, aws, command, monkeypatch):
    for run in runs:
        promote(run, "churn", stack=STACK)
    assert list(models()) == []

    monkeypatch.setenv("GBDTLAUNCH_HOME", "colleague")
    assert command("predict", "@churn", "data.csv", "--out=a.csv", f"--stack={STACK}")["rows"]
    write(f"cluster: {{stack: {STACK}}}", "gbdtlaunch.yaml")
    assert rounds_of("@churn") == 2
    back = promote("churn", rollback=True)
    assert back.model.startswith(f"{aws.root}/models/churn/")
    assert back.history[1]["rolled_back_by"].endswith(Account().identity["Arn"])
    planned = gbdtlaunch.plan("data.csv", from_="@churn", shards=1)
    assert planned.to_dict()["parent"]["model"] == planned.spec.model.from_ == back.model


def test_the_shared_stores_name_outranks_the_workspaces(runs):
    promote(runs[0], "churn")
    promote(runs[0], "mine")
    write("data: {to: team}", "gbdtlaunch.yaml")
    promote(runs[1], "churn")
    assert (rounds_of("@churn"), rounds_of("@mine")) == (2, 1)


def test_what_is_no_model_or_no_name_is_refused_and_stores_nothing(runs, workspace):
    assert "cannot load" in refusal(promote, "data.csv", "churn").cause
    assert "needs a MODEL and a NAME" in refusal(promote, runs[0]).cause
    assert "no MODEL" in refusal(promote, runs[0], "churn", rollback=True).cause
    assert refusal(promote, "churn", rollback=True).place == "@churn"
    assert "promote MODEL churn" in refusal(load, "@churn").remedy
    assert not (workspace / "models").exists()


def test_a_file_whose_name_starts_with_an_at_sign_is_still_a_file(runs):
    assert rounds_of(shutil.copy(gbdtlaunch.Run(runs[1]).model, "@model.ubj")) == 2


def test_a_damaged_history_is_reported_and_never_overwritten(runs, workspace):
    for name in ("churn", "other"):
        promote(runs[0], name)
    history = write("{", workspace / "models/churn/history.json")
    listing = models()
    assert [each.name for each in listing] == ["other"]
    assert str(history) in listing.notices[0]
    assert "damaged" in refusal(promote, runs[1], "churn").cause
    assert history.read_text() == "{"


def test_the_first_releases_models_predict_the_same_without_their_records(workspace):
    release = REPOSITORY / "tests/formats/0.1.0"
    shutil.copytree(release / "workspace", workspace)
    files = sorted(workspace.glob("runs/*/model.ubj"))
    before = [load(file).booster.get_dump() for file in files]
    names = [promote(file, f"model-{number}").name for number, file in enumerate(files)]
    shutil.rmtree(workspace / "runs")
    assert files
    assert [load(f"@{name}").booster.get_dump() for name in names] == before
