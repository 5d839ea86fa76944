"""`--name`: one run, however often and from wherever its command is repeated."""

import json
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import pyarrow as pa
import pytest
from pyarrow import csv
from scipy import sparse

import gbdtlaunch
from gbdtlaunch.api.once.inputs import Inputs, change
from gbdtlaunch.api.once.launch import plan_launch
from gbdtlaunch.backends.local import LocalScheduler
from gbdtlaunch.backends.sagemaker.tables import shipping
from gbdtlaunch.cli import main
from gbdtlaunch.common.aws import Account
from gbdtlaunch.config.options import build_spec
from gbdtlaunch.runtime.run_directory import OUTCOME
from gbdtlaunch.store import leases, open_storage
from gbdtlaunch.store.names import Name, NameRecord
from tests.backends.sagemaker.fake.job import Faults
from tests.backends.sagemaker.fixtures import STACK
from tests.support import (
    COMMAND,
    cli_json,
    eventually,
    is_alive,
    learnable,
    pids_once_training,
    refusal,
    write,
    write_table,
)

LOCAL = {"name": "nightly", "rounds": 3, "shards": 2}
CLOUD = {**LOCAL, "backend": "sagemaker", "stack": STACK, "yes": True}
ENDLESS = ["data.csv", "--name=nightly", "--rounds=1000000", "--shards=2", "--threads=1"]
# Runs a command, and ends its process without any clean-up as soon as one method has returned.
KILLED_AFTER = """
import os, pkgutil, sys
from gbdtlaunch.cli.main import run
owner, method = sys.argv[1].rsplit(".", 1)
real = getattr(owner := pkgutil.resolve_name(owner), method)
setattr(owner, method, lambda *given, **named: (real(*given, **named), os._exit(9)))
run(sys.argv[2:])
"""
NAMED = "gbdtlaunch.store.names.Name.save"
RECORDED = "gbdtlaunch.runs.job_plan.JobPlan._save"
SUBMITTED = "gbdtlaunch.runs.job_plan.JobPlan.submit"


@pytest.fixture(autouse=True)
def table():
    return write_table(*learnable(rows=200))


@pytest.fixture
def waiting(aws):
    """AWS, where a job waits for instances until it is stopped."""
    aws.fake.faults.never_starts = True
    return aws


@pytest.fixture
def failing(monkeypatch):
    """The local backend, where a run fails before it starts any process."""
    outcome = b'{"state": "failed", "reason": "a worker crashed"}'
    monkeypatch.setattr(LocalScheduler, "submit", lambda self: self.files.write(OUTCOME, outcome))


def flags(options):
    return [f"--{key}" if v is True else f"--{key}={v}" for key, v in options.items()]


def kill_after(step, *words, **options):
    command = [sys.executable, "-c", KILLED_AFTER, step, *words]
    done = subprocess.run(command, capture_output=True, timeout=240, **options)
    assert done.returncode == 9, done.stderr


def runs_in(root):
    return [path.parent.name for path in Path(root).glob("runs/*/run.json")]


def bill(aws, usd):
    """Stop the job that is waiting, as if it had cost this much."""
    [job] = [job for job in aws.fake.jobs.values() if job.is_active]
    job.described["BillableTimeInSeconds"] = round(usd / 0.25 * 3600 / len(job.hosts))
    eventually(job.is_alive)  # the fake lists a job just before it starts its thread
    job.stop()
    job.join()


def worst_case(job):
    seconds = job.request["StoppingCondition"]["MaxRuntimeInSeconds"] + 120
    return 0.25 * len(job.hosts) * seconds / 3600


def test_a_completed_run_is_returned_however_its_settings_are_spelt(table, workspace, capsys):
    first = gbdtlaunch.train(table, **LOCAL, params={"eta": 0.1})
    moved = shutil.copy(table, "moved.csv")
    again = cli_json("train", moved, *flags(LOCAL), "-p", "learning_rate=.10", "--retries=2")
    assert (first.to_dict()["name"], first.to_dict()["reused"]) == ("nightly", False)
    assert (again["run"], again["name"], again["reused"]) == (first.id, "nightly", True)
    assert (again["state"], again["resumed"], runs_in(workspace)) == (
        "completed",
        False,
        [first.id],
    )
    assert main.run(["train", table, *flags(LOCAL), "-p", "eta=0.1", "--dry-run"]) == 0
    assert f"{first.id} (completed)" in capsys.readouterr().out
    assert gbdtlaunch.replay(first).to_dict()["name"] is None


def test_other_settings_and_other_files_are_refused_by_name(failing):
    for part in "ab":
        write("label,x\n0,1\n1,2\n", f"parts/{part}.csv")
    gbdtlaunch.train("parts", **LOCAL, detach=True)

    error = refusal(gbdtlaunch.train, "parts", **LOCAL | {"rounds": 4})
    assert error.place == "model.rounds"
    assert error.cause == "it is 4, and was 3 under the name 'nightly'"
    assert "was used with train" in refusal(gbdtlaunch.sweep, "parts", **LOCAL).cause

    write("label,x\n0,1\n1,3\n", "parts/b.csv")
    write("label,x\n0,1\n1,2\n", "parts/c.csv")
    error = refusal(gbdtlaunch.train, "parts", **LOCAL, params={"max_depth": 2}, seed=1)
    found = {problem.place: problem.cause for problem in error.problems}
    assert found.keys() == {"data.seed", "model.params.max_depth", "DATA"}
    assert "changed: 'parts/b.csv'; added: 'parts/c.csv'" in found["DATA"]
    assert len(runs_in(".gbdtlaunch")) == 1


def test_an_object_is_compared_by_its_etag(minio):
    def named(content):
        minio.s3.put_object(Bucket=minio.name, Key="tables/a.csv", Body=content)
        minio.s3.put_object(Bucket=minio.name, Key="model.ubj", Body=content)
        spec = build_spec({"source": f"{minio.root}/tables/", "from_": f"{minio.root}/model.ubj"})
        return Inputs(spec, Account()).named

    first, same, other = map(named, [b"0,1\n", b"0,1\n", b"0,2\n"])
    for key, name in {"data.source": "tables/a.csv", "model.from": "model.ubj"}.items():
        assert change(first[key], same[key]) is None
        assert f"changed: '{minio.root}/{name}'" in change(first[key], other[key])


def difference(*sources):
    specs = (build_spec({"source": each}) for each in sources)
    return change(*(Inputs(spec, Account()).named["data.source"] for spec in specs))


@pytest.mark.parametrize("make", [lambda rows: rows, pa.Table.to_pandas, pl.from_arrow])
def test_a_frame_is_compared_by_its_cells_however_it_is_chunked(make, monkeypatch):
    monkeypatch.setattr("gbdtlaunch.api.once.inputs._HASHED_ROWS", 16)
    cells = {"x": [None, *range(49)], "word": ["a", "bb"] * 25, "flag": [True, False] * 25}
    rows = pa.table(cells)
    chunked = pa.concat_tables([rows[:7], rows[7:]])
    assert difference(make(rows), make(chunked)) is None
    assert "changed" in difference(make(rows), make(pa.table(cells | {"x": [0, *range(49)]})))
    assert "changed" in difference(make(rows), make(rows.rename_columns(["y", "word", "flag"])))


def test_categories_sparse_cells_and_their_labels_are_compared():
    one, other = (pa.table({"c": pa.array([word]).dictionary_encode()}) for word in "ab")
    assert difference(one, other)
    matrix, labels = sparse.eye(3).tocsr(), np.array([0, 1, 0])
    assert difference((matrix, labels), (matrix.tocoo(), labels.copy())) is None
    assert difference((matrix, labels), (2 * matrix, labels))
    assert difference((matrix, labels), (matrix, 1 - labels))


def test_a_stream_does_not_hide_the_files_beside_it():
    write("label,x\n0,1\n", "other.csv")
    assert difference(["-", "data.csv"], ["-", "data.csv"]) is None
    assert "added: 'other.csv'" in difference(["-", "data.csv"], ["-", "other.csv"])


@pytest.mark.parametrize("name", ["", " ", "a\nb", "x" * 201])
def test_a_name_must_be_short_printable_text(table, name):
    assert refusal(gbdtlaunch.train, table, name=name).place == "--name"


def test_a_name_cannot_lead_out_of_its_folder(tmp_path):
    name = Name(open_storage("root", Account()), "../../2026-12-30T00:00+01:00")
    assert Path(name.location).parent == tmp_path / "root/names"


@pytest.mark.slow
def test_a_refused_command_leaves_its_name_free(table, waiting):
    refusal(gbdtlaunch.train, table, **CLOUD, label="nothing")
    waiting.fake.refused_counts = {2}
    refusal(gbdtlaunch.train, table, **CLOUD, instances=2)
    assert not gbdtlaunch.train(table, **CLOUD, detach=True).reused


def test_the_name_of_a_deleted_run_is_free(table, failing):
    first = gbdtlaunch.train(table, **LOCAL, detach=True)
    shutil.rmtree(first.folder)
    assert gbdtlaunch.train(table, **LOCAL | {"rounds": 2}, detach=True).id != first.id


def test_runs_shows_names_and_clean_deletes_those_of_deleted_runs(
    table, failing, workspace, monkeypatch, capsys
):
    gbdtlaunch.train(table, **LOCAL | {"name": "mine/1"}, detach=True)
    with monkeypatch.context() as patch:
        patch.setenv("GBDTLAUNCH_OWNER", "ben")
        theirs = gbdtlaunch.train(table, **LOCAL, detach=True)
    write("[]", workspace / "names/not-ours.json")
    assert main.run(["runs"]) == 0
    assert f"{theirs.id}  nightly  failed" in capsys.readouterr().out
    assert main.run(["clean", "--yes"]) == 0
    assert {path.name for path in workspace.glob("names/*")} == {"nightly.json", "not-ours.json"}


@pytest.mark.parametrize("why", ["leased", "has a Dataset"])
def test_clean_keeps_a_name_whose_run_may_yet_start(table, workspace, why):
    dataset = gbdtlaunch.shard(table, to="elsewhere").location
    name, fields = (
        Name(open_storage(str(workspace), Account()), "a"),
        {"settings": {}, "inputs": {}},
    )
    name.save(NameRecord(name="a", command="train", location="runs/a", dataset=dataset, **fields))
    if why == "leased":
        shutil.rmtree(dataset)
    with name.lease() if why == "leased" else nullcontext():
        assert main.run(["clean", "--yes"]) == 0
    assert name.read()
    shutil.rmtree("elsewhere")
    assert main.run(["clean", "--yes"]) == 0
    assert not name.read()


def test_a_cached_run_is_not_returned_once_a_colleague_has_cleaned_it(table, minio, monkeypatch):
    first = gbdtlaunch.train(table, **LOCAL, to=minio.root)
    with monkeypatch.context() as patch:
        patch.setenv("GBDTLAUNCH_HOME", "colleague")
        assert main.run(["clean", "--to", minio.root, "--all", "--yes"]) == 0
    assert not minio.keys("names/")
    assert gbdtlaunch.train(table, **LOCAL, to=minio.root).id != first.id


def test_a_dry_run_binds_no_name_and_plan_refuses_one(table, waiting):
    assert main.run(["train", table, *flags(CLOUD), "--dry-run"]) == 0
    assert waiting.writes() == []
    assert refusal(gbdtlaunch.plan, table, name="nightly").place == "name"


def test_a_retry_from_another_workspace_reads_no_stream(table, waiting, workspace, caplog):
    first = gbdtlaunch.train(csv.read_csv(table).to_reader(), **CLOUD, detach=True)
    first.stop()
    shutil.rmtree(workspace)
    rows = csv.read_csv(table)
    stream = pa.RecordBatchReader.from_batches(rows.schema, rows.to_batches())
    again = gbdtlaunch.train(stream, **CLOUD, detach=True)
    assert (again.id, again.reused, again.state) == (first.id, True, "pending")
    assert stream.read_all().num_rows == 200
    assert "was not read or compared" in caplog.text
    one, two = (job.request["InputDataConfig"] for job in waiting.fake.jobs.values())
    assert one == two


def test_a_retry_does_without_a_file_that_is_gone_but_not_with_another(table, failing):
    first = gbdtlaunch.train(table, **LOCAL, detach=True)
    Path(table).unlink()
    assert gbdtlaunch.train(table, **LOCAL, detach=True).id == first.id
    assert (
        "it is 'typo.csv', and was 'data.csv'"
        in refusal(gbdtlaunch.train, "typo.csv", **LOCAL).cause
    )


@pytest.mark.slow
def test_the_cap_covers_all_attempts(table, waiting):
    def attempt(**cap):
        gbdtlaunch.train(table, **CLOUD, detach=True, **cap)
        return worst_case(list(waiting.fake.jobs.values())[-1])

    assert 0.99 < attempt(max_cost=1) <= 1
    bill(waiting, 0.4)
    assert 0.59 < attempt(max_cost=1) <= 0.6
    bill(waiting, 0.3)
    assert 0.29 < attempt() <= 0.3  # the name keeps its cap
    bill(waiting, 0.29)
    error = refusal(gbdtlaunch.train, table, **CLOUD, max_cost=1)
    assert (error.place, len(waiting.fake.jobs)) == ("--max-cost", 3)
    assert "have cost $0.99 of $1.00" in error.cause
    assert 0.5 < attempt(max_cost=1.5) <= 0.51


def test_paying_again_needs_consent_or_a_cap_that_can_be_kept(table, waiting, monkeypatch):
    run = gbdtlaunch.train(table, **CLOUD, detach=True)
    bill(waiting, 0.4)
    assert refusal(gbdtlaunch.train, table, **CLOUD | {"yes": False}).place == "yes"
    unpriced = replace(run.status(), cost_usd=None)
    monkeypatch.setattr(gbdtlaunch.Run, "status", lambda _: unpriced)
    assert "no known price" in refusal(gbdtlaunch.train, table, **CLOUD, max_cost=1).cause
    assert len(waiting.fake.jobs) == 1


@pytest.mark.slow
def test_the_cap_covers_all_attempts_of_a_sweep(table, waiting):
    def attempt(usd):
        with ThreadPoolExecutor(1) as pool:
            study = pool.submit(gbdtlaunch.sweep, table, **CLOUD, instances=[2], max_cost=1)
            eventually(lambda: study.done() or any(j.is_active for j in waiting.fake.jobs.values()))
            assert not study.done(), study.result()
            bill(waiting, usd)
        return study.result(), worst_case(list(waiting.fake.jobs.values())[-1])

    (first, whole), (second, rest) = attempt(0.75), attempt(0.25)
    assert (second.id, second.reused, second.state) == (first.id, True, "incomplete")
    assert 0.99 < whole <= 1
    assert 0.24 < rest <= 0.25
    assert refusal(gbdtlaunch.sweep, table, **CLOUD, instances=[2]).place == "--max-cost"


@pytest.mark.slow
def test_a_retry_takes_up_the_sharding_job_and_counts_its_cost(waiting, monkeypatch):
    waiting.put("tables/a.csv", b"label,x\n1,2\n0,3\n")
    waiting.put(f"{shipping.wheels_name()}/a.whl")
    waiting.put(f"{shipping.wheels_name()}/wheels.txt", b"a.whl\n")
    source, options = f"{waiting.root}/tables/", CLOUD | {"on": "sagemaker"}
    kill_after(SUBMITTED, "train", source, *flags(options), "--max-cost=1")
    monkeypatch.setattr(leases, "LAPSE_SECONDS", 0)
    with ThreadPoolExecutor(1) as pool:
        described = waiting.fake.calls["DescribeTrainingJob"]
        retry = pool.submit(gbdtlaunch.train, source, **options, max_cost=1)
        eventually(
            lambda: retry.done() or waiting.fake.calls["DescribeTrainingJob"] > described + 2
        )
        assert len(waiting.fake.jobs) == 1
        waiting.fake.faults = Faults(no_capacity=True)
        bill(waiting, 0.4)
        assert "CapacityError" in str(retry.exception())
    _, second = waiting.fake.jobs.values()
    assert 0.29 < worst_case(second) <= 0.3  # sharding may have half of what is left


@pytest.mark.slow
@pytest.mark.parametrize("step", [NAMED, RECORDED], ids=["named", "recorded"])
def test_a_launcher_killed_at_any_step_leaves_one_job(table, waiting, workspace, monkeypatch, step):
    kill_after(step, "train", table, *flags(CLOUD))
    shutil.rmtree(workspace)
    monkeypatch.setattr(leases, "LAPSE_SECONDS", 0)
    run = gbdtlaunch.train(table, **CLOUD, detach=True)
    assert waiting.job.job_name.endswith(run.id)
    assert [key for key in waiting.keys("") if key.endswith("/run.json")] == [
        f"runs/{run.id}/run.json"
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "step"),
    [
        (["train"], RECORDED),
        (["tune", "--trials=2", "--validation=0.2"], NAMED),
        (["sweep", "--instances=1"], NAMED),
    ],
    ids=["train", "tune", "sweep"],
)
def test_a_killed_launchers_work_is_finished_from_its_dataset(table, workspace, words, step):
    command = [*words, "-", *flags(LOCAL), "--to=shared"]
    kill_after(step, *command, input=Path(table).read_bytes())
    shutil.rmtree(workspace)
    result = cli_json(*command)  # pytest's standard input raises if it is read
    assert (result["state"], result["name"], len(runs_in("shared"))) == ("completed", "nightly", 1)
    assert cli_json("status", result.get("study") or result["run"])["name"] == "nightly"


@pytest.mark.slow
def test_a_search_that_has_completed_is_returned(table):
    first, again = (gbdtlaunch.tune(table, **LOCAL, trials=2, validation=0.2) for _ in range(2))
    assert (again.id, again.to_dict()["reused"]) == (first.id, True)
    assert (first.to_dict()["name"], first.to_dict()["reused"]) == ("nightly", False)


def race(launch, launchers):
    with ThreadPoolExecutor(launchers) as pool:
        return list(pool.map(lambda _: launch(), range(launchers)))


def test_of_twenty_launchers_in_one_folder_one_starts_a_job(table, workspace):
    runs = race(lambda: gbdtlaunch.train(table, **LOCAL), 20)
    assert sorted(run.reused for run in runs) == [False] + [True] * 19
    assert {(run.id, run.record.launches) for run in runs} == {(*runs_in(workspace), 1)}


@pytest.mark.slow
def test_of_twenty_launchers_on_one_bucket_one_starts_a_job(table, minio):
    runs = race(lambda: gbdtlaunch.train(table, **LOCAL, to=minio.root), 20)
    assert sorted(run.reused for run in runs) == [False] + [True] * 19
    [(run, launches)] = {(run.id, run.record.launches) for run in runs}
    assert launches == 1
    assert [key for key in minio.keys("") if key.endswith("/run.json")] == [f"runs/{run}/run.json"]


@pytest.mark.parametrize("command", ["train", "sweep"])
def test_a_launcher_that_lost_the_race_reports_a_failure_and_does_not_repeat_it(
    table, workspace, failing, monkeypatch, command
):
    monkeypatch.setattr("gbdtlaunch.studies.sweep.plan._predictions", lambda *_: {})
    monkeypatch.setattr(gbdtlaunch.Study, "write_report", lambda _: None)

    def launcher():
        return plan_launch(command, table, None if command == "train" else [1], LOCAL, bool)

    def launches_after(planned):
        assert planned.launch(yes=True, detach=command == "train").state in ("failed", "incomplete")
        return gbdtlaunch.Run(*runs_in(workspace)).record.launches

    winner, loser = launcher(), launcher()
    assert [launches_after(winner), launches_after(loser), launches_after(launcher())] == [1, 1, 2]


def test_of_launchers_that_all_believe_they_hold_the_lease_one_writes_the_name(minio):
    root = open_storage(minio.root, Account())
    for _ in ("created", "replaced"):
        names = [Name(root, "nightly") for _ in range(20)]
        for name in names:
            name.read()
        records = [
            NameRecord(name="nightly", command="train", settings={}, inputs={}, location=str(n))
            for n in range(20)
        ]
        with ThreadPoolExecutor(20) as pool:
            saves = [pool.submit(n.save, record) for n, record in zip(names, records, strict=True)]
        [winner] = [n for n, save in enumerate(saves) if not save.exception()]
        assert Name(root, "nightly").read().location == str(winner)


@pytest.mark.slow
def test_sigterm_stops_only_a_run_that_the_command_started_and_a_retry_resumes_it(workspace):
    def launcher():
        command = [*COMMAND, "train", *ENDLESS, "--json"]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def terminate(process):
        process.send_signal(signal.SIGTERM)
        error = json.loads(process.communicate()[0])["error"]
        assert (process.returncode, error["cause"]) == (143, "terminated")

    starter = launcher()
    run = gbdtlaunch.Run(eventually(lambda: runs_in(workspace))[0])
    try:
        pids = pids_once_training(run)
        follower = launcher()
        assert any("attaching" in line for line in follower.stderr)
        terminate(follower)
        assert run.state == "running"
        terminate(starter)
        assert run.state == "stopped"
        eventually(lambda: not any(map(is_alive, pids)))
        again = cli_json("train", *ENDLESS, "--detach")
        assert (again["run"], again["reused"], again["resumed"]) == (run.id, True, True)
    finally:
        run.stop()


@pytest.mark.slow
def test_sigterm_leaves_a_billed_job_going(table, waiting):
    launcher = subprocess.Popen([*COMMAND, "train", table, *flags(CLOUD)], stderr=subprocess.PIPE)
    eventually(lambda: waiting.fake.calls["DescribeTrainingJob"] and waiting.fake.jobs)
    launcher.send_signal(signal.SIGTERM)
    assert b"may still be running" in launcher.communicate()[1]
    assert (launcher.returncode, waiting.job.is_active) == (143, True)
    assert not [key for key in waiting.keys("") if key.endswith(".lock")]


@pytest.mark.slow
def test_a_command_that_is_attached_takes_over_a_run_whose_machine_is_lost():
    run = gbdtlaunch.Run(cli_json("train", *ENDLESS, "--detach")["run"])
    supervisor, _ = pids_once_training(run)
    follower = subprocess.Popen([*COMMAND, "train", *ENDLESS], stderr=subprocess.PIPE, text=True)
    try:
        assert any("attaching" in line for line in follower.stderr)
        psutil.Process(supervisor).kill()
        eventually(lambda: follower.poll() is not None or run.to_dict()["resumed"])
        assert follower.poll() is None
    finally:
        run.stop()
        follower.communicate()
    assert follower.returncode == 1  # a stop ends the task, and is not undone
