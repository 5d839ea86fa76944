"""`clean` deletes nothing that is in use at the moment when it deletes."""

import json
import logging
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from gbdtlaunch import Dataset, Plan, Run, plan, resume, shard, sweep, train
from gbdtlaunch.api.cleaning import plan_cleaning
from gbdtlaunch.cli import main
from gbdtlaunch.cli.commands import clean
from gbdtlaunch.data.datasets import reuse
from gbdtlaunch.store import leases
from gbdtlaunch.store.locks import file_lock
from tests.backends.sagemaker.fake.job import Faults
from tests.backends.sagemaker.fixtures import STACK
from tests.support import dataset_for, eventually, refusal, write


@pytest.fixture
def cleaned(monkeypatch, capsys):
    """Runs `clean`, and calls `meanwhile` while it waits for the answer."""

    def run(*arguments, meanwhile=lambda: None):
        monkeypatch.setattr(clean, "confirm", lambda *_: meanwhile())
        assert main.run(["clean", *arguments, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


@pytest.mark.parametrize("to", [None, "link"])
def test_a_run_that_starts_while_clean_asks_keeps_its_dataset(cleaned, to):
    Path("real").mkdir()
    Path("link").symlink_to("real")
    idle, planned = dataset_for(seed=1, to=to), plan(dataset_for(to=to), rounds=10**6)
    try:
        document = cleaned(*(["--to", "real"] if to else []), meanwhile=planned.submit)
        planned.dataset.verify()
    finally:
        planned.submit().stop()
    assert [Path(uri).name for uri in document["in_use"]] == [planned.dataset.id]
    assert [Path(item["uri"]).name for item in document["items"]] == [idle.id]
    assert "came into use" in document["notices"][0]
    assert not Path(idle.location).exists()


def test_a_job_that_starts_elsewhere_while_clean_asks_keeps_its_dataset(aws, cleaned, monkeypatch):
    aws.fake.faults = Faults(never_starts=True)
    planned = plan(dataset_for(), backend="sagemaker", stack=STACK, preset="xgboost")
    planned.upload()
    before = aws.keys()

    def launch():
        planned.submit(yes=True)
        monkeypatch.setenv("GBDTLAUNCH_HOME", "another")

    assert cleaned("--stack", STACK, meanwhile=launch)["items"] == []
    assert aws.keys() == before + aws.keys(f"runs/{planned.id}/")


def test_a_study_between_two_points_keeps_everything(cleaned, workspace):
    dataset = dataset_for()
    study = sweep(dataset, instances=[1], rounds=1)
    with ExitStack() as launcher:
        lock = file_lock(workspace / "studies" / study.id / "launch.lock")
        document = cleaned(meanwhile=lambda: launcher.enter_context(lock))
    assert (len(document["in_use"]), document["items"]) == (3, [])
    assert study.state == "completed"
    dataset.verify()


def test_a_run_with_a_damaged_record_keeps_its_dataset_while_it_goes_on(cleaned, workspace):
    dataset = dataset_for()
    run = plan(dataset, rounds=10**6).submit()
    record = workspace / "runs" / run.id / "run.json"
    whole = record.read_bytes()
    record.write_text("{")
    try:
        assert cleaned()["items"] == []
    finally:
        record.write_bytes(whole)
        run.stop()
    dataset.verify()


def test_a_run_that_is_resumed_and_ends_while_clean_asks_is_kept_whole(cleaned, workspace):
    run = train(dataset_for(), rounds=1)
    folder = workspace / "runs" / run.id
    for name in ("outcome.json", "model.ubj"):  # as if the machine had restarted
        (folder / name).unlink()
    document = cleaned(meanwhile=lambda: resume(run))
    assert str(folder) in document["in_use"]
    assert Path(Run(run.id).model).is_file()


def test_a_study_whose_record_is_not_yet_written_keeps_its_dataset(cleaned, workspace):
    dataset = dataset_for()
    with file_lock(workspace / "studies/study-20260101-000000-abcdef/launch.lock"):
        assert cleaned()["items"] == []
    dataset.verify()


def test_clean_waits_for_a_launch_that_is_uploading(aws, cleaned, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "gbdtlaunch")
    aws.fake.faults = Faults(never_starts=True)
    planned, upload = (
        plan(dataset_for(), backend="sagemaker", stack=STACK, preset="xgboost"),
        Plan.upload,
    )
    with ThreadPoolExecutor() as pool:
        cleanings = []

        def upload_then_clean(planned):
            upload(planned)
            cleanings.append(pool.submit(cleaned, "--stack", STACK))
            eventually(lambda: "Waiting for" in caplog.text or cleanings[0].done())

        monkeypatch.setattr(Plan, "upload", upload_then_clean)
        planned.submit(yes=True)
    assert cleanings[0].result()["items"] == []
    Dataset(planned.to_dict()["dataset"]).verify()


def test_no_job_starts_on_a_dataset_that_another_machine_is_deleting(aws, caplog, monkeypatch):
    monkeypatch.setattr(leases, "RENEW_SECONDS", 0.25)
    planned = plan(dataset_for(), backend="sagemaker", stack=STACK, preset="xgboost")
    planned.upload()
    cleaning, launches = plan_cleaning(stack=STACK), []
    delete = cleaning._delete_listed

    def launch_then_delete():  # after `clean` has found that nothing uses the Dataset
        launches.append(pool.submit(refusal, planned.submit, yes=True))
        eventually(lambda: "Waiting for" in caplog.text or launches[0].done())
        delete()

    monkeypatch.setattr(cleaning, "_delete_listed", launch_then_delete)
    monkeypatch.setattr("gbdtlaunch.store.workspace.cleaning", lambda *roots: ExitStack())
    with caplog.at_level(logging.INFO), ThreadPoolExecutor(1) as pool:
        cleaning.delete()
    assert "has been deleted" in launches[0].result().cause
    assert aws.keys("runs/") == aws.keys("datasets/") == []


def test_a_plan_whose_dataset_was_cleaned_is_refused_before_it_starts(cleaned, workspace):
    planned = plan(dataset_for(), preset="xgboost")
    cleaned()
    assert "has been deleted" in refusal(planned.submit).cause
    assert not list(workspace.glob("runs/*"))


def test_reuse_records_go_with_their_datasets(aws, cleaned, workspace, monkeypatch):
    def remembered():
        return {reuse.ReuseRecord.load(path).root for path in workspace.glob("reuse/*")}

    monkeypatch.setattr(reuse, "_TICK_NS", -(10**18))
    aws.beyond_the_stack = True
    table, bucket = write("y,a\n0,5\n1,7\n"), f"s3://{aws.bucket}/reused"
    for to in (None, "kept", "removed", bucket):
        shard(table, to=to, shards=1)
    shutil.rmtree("removed")
    cleaned("--dry-run")
    assert len(remembered()) == 4
    cleaned()
    assert remembered() == {str(Path("kept").absolute()), bucket}
    cleaned("--to", bucket)
    shutil.rmtree("kept")
    assert cleaned()["items"] == []
    assert remembered() == set()
