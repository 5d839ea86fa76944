"""`clean` deletes only the caller's items, and nothing that a kept item or a name needs."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest

from gbdtlaunch import Dataset, load, plan, promote, resume, sweep, train, tune
from gbdtlaunch.backends.sagemaker.serving.record import EndpointFiles, EndpointRecord, Revision
from gbdtlaunch.cli import main
from gbdtlaunch.cli.commands import clean as clean_command
from gbdtlaunch.common.aws import Account
from gbdtlaunch.store import open_storage, owners
from gbdtlaunch.store.s3 import S3Prefix
from tests.backends.sagemaker.fixtures import STACK
from tests.support import REPOSITORY, dataset_for, eventually


@pytest.fixture(autouse=True)
def log_in(monkeypatch):
    """Become this user, with a workspace of their own if `elsewhere`."""

    def become(login, elsewhere=False):
        monkeypatch.setenv("LOGNAME", login)
        if elsewhere:
            monkeypatch.setenv("GBDTLAUNCH_HOME", login)

    become("ana")
    return become


@pytest.fixture
def clean(capsys):
    """Runs `clean`, and gives the ids that it deleted, and the reasons of those that it kept."""

    def run(*arguments):
        capsys.readouterr()
        assert main.run(["clean", *arguments, "--yes", "--json"]) == 0
        document = json.loads(capsys.readouterr().out)
        deleted = {Path(item["uri"]).name for item in document["items"]}
        return deleted, {Path(item["uri"]).name: item["reason"] for item in document["kept"]}

    return run


def small(seed=0, **options):
    return dataset_for(rows=100, shards=1, seed=seed, **options)


def test_the_reports_of_evaluate_are_cleaned_by_age(workspace, clean):
    old, new = (f"evaluation-2026123{day}-000000-abcdef.html" for day in (0, 1))
    (folder := workspace / "evaluations").mkdir(parents=True)
    for name in (old, new, "mine.html"):
        (folder / name).touch()
    os.utime(folder / old, (0, 0))
    assert clean("--older-than", "1d") == ({old}, {new: "recent"})
    assert {path.name for path in folder.iterdir()} == {new, "mine.html"}


def test_a_colleagues_run_stays_and_so_does_my_dataset_that_it_uses(log_in, clean):
    used, idle = small(), small(seed=1)
    log_in("bo")
    run, theirs = train(small(), rounds=1), small(seed=2)
    assert run.to_dict()["owner"] == "bo"
    log_in("ana")
    kept = {run.id: "other owner", theirs.id: "other owner", used.id: "needed"}
    assert clean() == ({idle.id}, kept)
    used.verify()
    assert clean("--all") == (set(kept), {})


def test_a_colleagues_sweep_and_search_stay_whole(log_in, clean):
    dataset = small(validation=0.3)
    studies = [sweep(dataset, instances=[1], rounds=1), tune(dataset, trials=1, rounds=1)]
    log_in("bo")
    deleted, kept = clean()
    assert (deleted, len(kept)) == (set(), 5)
    assert {kept[study.id] for study in studies} == {"other owner"}


def test_resuming_a_colleagues_run_does_not_make_it_mine(log_in):
    run = train(small(), rounds=1)
    for name in ("outcome.json", "model.ubj"):  # as if the machine had restarted
        (run.folder / name).unlink()
    log_in("bo")
    assert resume(run.id).to_dict()["owner"] == "ana"


def test_every_version_of_a_name_outlasts_clean_all(clean, workspace):
    dataset = small()
    first, second, other = (train(dataset, rounds=rounds) for rounds in (1, 2, 3))
    for run in (first, second):
        promote(run, "churn")
    promote("churn", rollback=True)
    kept = {first.id: "promoted", second.id: "promoted", dataset.id: "needed"}
    assert clean("--all") == ({other.id}, kept)
    assert load("@churn").booster.num_boosted_rounds() == 1

    (workspace / "models/churn/history.json").write_text("{")
    assert clean("--all")[0] == set()


def test_a_run_that_is_promoted_while_clean_asks_is_kept(clean, monkeypatch):
    run = train(small(), rounds=1)
    monkeypatch.setattr(clean_command, "confirm", lambda *_: promote(run, "churn"))
    deleted, kept = clean()
    assert (deleted, kept[run.id]) == (set(), "promoted")


def test_older_than_keeps_recent_runs_and_the_old_datasets_that_they_use(clean, workspace, capsys):
    used, idle = small(), small(seed=1)
    old = train(idle, rounds=1)
    for path in workspace.rglob("*"):
        os.utime(path, (time.time() - 3 * 86_400,) * 2)
    (old.folder / "report.html").write_text("a report does not make a run new")
    new = train(used, rounds=1)
    assert clean("--older-than=4d")[0] == set()
    assert clean("--older-than=2d") == ({old.id, idle.id}, {new.id: "recent", used.id: "needed"})
    assert main.run(["clean", "--older-than=soon", "--yes"]) == 2
    assert "30d" in capsys.readouterr().err


def test_a_run_in_another_folder_keeps_its_dataset_in_the_workspace(clean):
    dataset = small()
    run = train(dataset, rounds=1, to="elsewhere")
    assert clean() == (set(), {dataset.id: "needed"})
    assert clean("--to=elsewhere")[0] == {run.id}
    assert clean()[0] == {dataset.id}


def test_in_a_folder_an_earlier_releases_items_are_the_callers(clean, workspace):
    shutil.copytree(REPOSITORY / "tests/formats/v1", workspace)
    deleted, kept = clean()
    assert deleted
    assert "other owner" not in kept.values()


def test_a_local_run_and_its_cleaning_do_not_call_aws(clean, monkeypatch):
    monkeypatch.setattr(Account, "client", lambda *_, **__: pytest.fail("AWS was called"))
    run = train(small(), rounds=1)
    assert run.id in clean()[0]


def test_in_a_bucket_the_login_and_the_identity_must_both_match(aws, log_in, clean, monkeypatch):
    dataset, arn = small(stack=STACK), Account().identity["Arn"]
    run = train(dataset, rounds=1, stack=STACK)
    assert run.to_dict()["owner"] == f"ana as {arn}"
    aws.put("datasets/0123456789abcdef/train/part-00000.csv")  # as an earlier release left it
    ours, before = {dataset.id, run.id}, aws.keys("datasets/") + aws.keys(f"runs/{run.id}")

    log_in("bo", elsewhere=True)
    assert clean("--stack", STACK)[0] == set()
    log_in("ana", elsewhere=True)
    with monkeypatch.context() as patch:
        patch.setattr(Account, "identity", {"Arn": f"{arn}-2", "Account": "123456789012"})
        assert clean("--stack", STACK)[0] == set()
    assert set(before) <= set(aws.keys())

    assert clean("--stack", STACK, "--older-than=1h")[0] == set()
    assert clean("--stack", STACK) == (ours, {"0123456789abcdef": "other owner"})
    assert not aws.keys(f"runs/{run.id}")
    assert clean("--stack", STACK, "--all")[0] == {"0123456789abcdef"}
    assert not aws.keys("datasets/")


def test_a_run_that_is_going_on_another_machine_outlasts_clean_all(minio, log_in, clean):
    dataset = small(to=minio.root)
    run = plan(dataset, rounds=10**6, to=minio.root).submit()
    try:
        eventually(lambda: run.status().rounds)
        log_in("bo", elsewhere=True)
        kept = {run.id: "in use", dataset.id: "needed"}
        assert clean("--to", minio.root, "--all") == (set(), kept)
    finally:
        log_in("ana")
        run.stop()
    Dataset(dataset.location).verify()
    assert clean("--to", minio.root, "--all")[0] == set(kept)
    assert not minio.keys(f"runs/{run.id}")


def test_what_an_endpoint_reads_outlasts_clean_all(aws, clean):
    dataset = small(stack=STACK)
    run, files = train(dataset, rounds=1, stack=STACK), EndpointFiles(aws.root, "churn", Account())
    fleet = {"instance_type": "ml.m5.large", "instances": 1, "usd_per_instance_hour": 1}
    served = Revision(name="a", run=run.id, archive=files.archive_uri("ab"), digest="ab", **fleet)
    aws.put(aws.key_of(served.archive))
    record = EndpointRecord(endpoint="churn", account="1", region="r", revisions=(served,))
    aws.put(aws.key_of(files.record_uri), record.dump())  # a launcher may not write it
    assert clean("--stack", STACK, "--all") == (set(), {run.id: "deployed", dataset.id: "needed"})
    assert len(aws.keys("endpoints/")) == 2


def test_an_interrupted_upload_or_clean_is_still_its_owners(aws, clean, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("gbdtlaunch.store.s3.Upload.commit", interrupt)
        with pytest.raises(KeyboardInterrupt):
            small(stack=STACK)
    assert len(clean("--stack", STACK)[0]) == 1

    dataset, delete = small(stack=STACK), S3Prefix.delete
    with monkeypatch.context() as patch:
        patch.setattr(S3Prefix, "delete", lambda *arguments: interrupt(delete(*arguments)))
        assert main.run(["clean", "--stack", STACK, "--yes"]) == 130
    assert clean("--stack", STACK)[0] == {dataset.id}
    assert not aws.keys()


def test_without_sagemaker_only_items_with_an_owner_are_deleted(minio, clean, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_SAGEMAKER", minio.endpoint)
    monkeypatch.setenv("AWS_ENDPOINT_URL_STS", minio.endpoint)
    dataset = small(to=minio.root)
    assert owners.recorded_owner(dataset.storage) == "ana"
    minio.s3.put_object(Bucket=minio.name, Key="datasets/0123456789abcdef/train/part-00000.csv")
    assert main.run(["clean", "--to", minio.root, "--all", "--yes"]) == 2
    assert clean("--to", minio.root)[0] == {dataset.id}


@pytest.mark.parametrize(
    ("sessions", "are_one"),
    [(["botocore-session-1700000000", "botocore-session-1700000060"], True), (["a", "b"], False)],
)
def test_a_roles_session_counts_unless_it_is_named_after_the_time(sessions, are_one):
    callers = set()
    for session in sessions:
        account = Account()
        account.identity = {"Arn": f"arn:aws:sts::123456789012:assumed-role/team/{session}"}
        callers.add(owners.caller(open_storage("s3://bucket", account)))
    assert (len(callers) == 1) == are_one


def test_a_scheduler_can_name_its_owner(log_in, clean, monkeypatch):
    monkeypatch.setenv("GBDTLAUNCH_OWNER", "nightly")
    dataset = small()
    log_in("another-pod")
    assert clean()[0] == {dataset.id}
