"""Checkpoints, memory, and launchers that die."""

import json
import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from gbdtlaunch import Run, RunFailed, Study, machine, plan, resume, train
from gbdtlaunch.worker import usage
from gbdtlaunch.worker.store import Report, Store
from gbdtlaunch.worker.watch import Watch
from tests.aws.fixtures import STACK
from tests.support import (
    COMMAND,
    cli,
    cli_json,
    dataset_for,
    eventually,
    interruptible,
    learnable,
    predict,
    refusal,
    write_table,
)

X = learnable(seed=5)[1]


def stopped_after(rounds, dataset, **options):
    run = train(dataset, detach=True, **options)
    eventually(lambda: run.to_dict()["rounds"] >= rounds)
    run.stop()
    assert run.state == "stopped"
    return run


@pytest.mark.usefixtures("eager_checkpoints")
def test_early_stopping_remembers_a_best_round_from_before_the_restart():
    dataset = dataset_for(rows=600, validation=0.3)
    job = {"rounds": 10**5, "params": {"early_stopping_rounds": 1500, "eta": 1}}
    calm = train(dataset, **job).to_dict()
    run = resume(stopped_after(calm["best_round"] + 5, dataset, instances=2, **job), instances=1)
    status = run.to_dict()
    assert (status["best_round"], status["rounds"]) == (calm["best_round"], calm["rounds"])
    assert status["metrics"] == pytest.approx(calm["metrics"], abs=1e-5)


@pytest.mark.usefixtures("eager_checkpoints")
def test_a_checkpoint_of_another_run_is_refused_and_a_damaged_one_is_not_used(workspace):
    dataset = dataset_for()
    first, second = (stopped_after(3, dataset, rounds=600) for _ in range(2))
    theirs, ours = (Store(workspace / "runs" / run.id).checkpoint for run in (first, second))
    shutil.copy(theirs, ours)
    with pytest.raises(RunFailed, match=f"belongs to {first.id}"):
        resume(second)
    ours.write_bytes(ours.read_bytes()[:-100])
    assert "starts at round 0" in resume(second).logs()
    assert predict(second, X) == pytest.approx(predict(resume(first), X), abs=1e-5)


def test_a_round_longer_than_the_timeout_is_no_freeze():
    watch = Watch(silence_seconds=2)
    for beat in range(100):
        report = Report(0, 1, heartbeat=beat, events={"ready": 0}, busy_beats=beat)
        assert not watch.is_silent(0, report.heartbeat, beat)
        assert not watch.is_stalled([report], beat)
    assert watch.is_stalled([report], 104)
    assert watch.is_silent(0, report.heartbeat, 102)


def test_heartbeats_go_on_inside_one_long_round(workspace):
    run = train(dataset_for(), rounds=1, params={"num_parallel_tree": 10**6}, detach=True)
    store = Store(workspace / "runs" / run.id)
    eventually(lambda: run.to_dict()["seconds"]["load"])
    beats = store.read_report(0).busy_beats
    eventually(lambda: store.read_report(0).busy_beats > beats + 3)
    assert (run.state, run.to_dict()["rounds"]) == ("running", 0)


def test_heartbeats_leave_no_file_open():
    before = len(list(Path("/proc/self/fd").iterdir()))
    for _ in range(5):
        usage.moved_bytes()
    assert len(list(Path("/proc/self/fd").iterdir())) <= before


def under_cap(mib, *arguments, status):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (mib * 2**20, mib * 2**20))

    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = cli(*arguments, "--json", status=status, preexec_fn=cap, env=environment)
    return json.loads(done.stdout)


def test_what_cannot_fit_is_refused_then_fails_as_such_and_then_trains_from_disk():
    random = np.random.default_rng(0)
    x = random.integers(9, size=(40_000, 100)).astype(float)
    x[:, 7] = np.where(x[:, 7] == 0, np.nan, x[:, 7])
    cli("shard", write_table(x[:, 0] > 4, x), "--shards", 8)
    job = ["train", "--factor", 24, "--rounds", 1, "--threads", 1, "-p", "max_depth=2"]

    refused = under_cap(450, *job, status=2)["error"]
    assert "needs an estimated" in refused["cause"]
    assert "2 instances would fit" in refused["remedy"]
    failed = under_cap(450, *job, "--ignore-memory", "--retries", 3, status=1)
    assert "ran out of memory" in failed["reason"]
    assert "2 instances would fit" in failed["reason"]
    assert not failed["resumed"]
    done = under_cap(450, *job, "--external-memory", status=0)
    assert (done["state"], done["workers"][0]["rows"]) == ("completed", 960_000)


def test_external_memory_trains_the_same_model_and_leaves_no_cache(workspace):
    dataset = dataset_for("multiclass", validation=0.2)
    in_memory = train(dataset, rounds=4)
    from_disk = train(dataset, rounds=4, instances=2, external_memory=True)
    assert predict(from_disk, X) == pytest.approx(predict(in_memory, X), abs=1e-5)
    assert not Store(workspace / "runs" / from_disk.id).scratch.exists()
    assert "hist" in refusal(plan, external_memory=True, params={"tree_method": "approx"}).cause


def test_a_study_whose_launcher_was_killed_runs_only_its_missing_points(workspace):
    dataset_for()
    launcher = interruptible("sweep", "--instances", "1,2,4", "--rounds", 400, "--threads", 1)
    eventually(lambda: len(list(workspace.glob("runs/*/job.json"))) == 2)
    [folder] = workspace.glob("studies/*")
    study = Study(folder.name)
    assert "another command" in refusal(resume, study.id).cause
    launcher.kill()
    launcher.communicate()
    first, second = study.runs
    before = first.to_dict()
    os.kill(eventually(lambda: second.to_dict()["workers"][1]["pid"]), signal.SIGKILL)
    eventually(lambda: study.state == "incomplete")

    after = cli_json("resume", study.id)
    assert after["points"][0] == before | {"variant": None}
    assert [(p["state"], p["resumed"]) for p in after["points"]] == [
        ("completed", False),
        ("completed", True),
        ("completed", False),
    ]
    assert after["summary"][1]["speedup"] is None


def test_a_resumed_study_adopts_the_cloud_jobs_that_still_run(aws, workspace):
    aws.fake.quota = 3
    dataset_for(shards=6)
    job = ["--backend", "sagemaker", "--stack", STACK, "--rounds", 200, "--yes"]
    launcher = interruptible("sweep", "--instances", "1,2,3", *job)
    eventually(lambda: len(aws.fake.jobs) == 2)
    launcher.kill()
    launcher.communicate()
    [folder] = workspace.glob("studies/*")
    assert "costs money" in refusal(resume, folder.name).cause
    study = resume(folder.name, yes=True)
    assert [run.to_dict()["resumed"] for run in study.runs] == [False] * 3
    assert (study.state, len(aws.fake.jobs)) == ("completed", 3)


def test_commands_in_one_workspace_do_not_harm_each_other(workspace):
    write_table(*learnable())
    command = [*COMMAND, "train", "data.csv", "--rounds", "3", "--json"]
    both = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
    runs = [Run(json.loads(each.communicate(timeout=120)[0])["run"]) for each in both]
    assert len({run.id for run in runs}) == 3
    assert len({tuple(predict(run, X)) for run in runs}) == 1
    assert len(list(workspace.glob("datasets/[!.]*"))) == 1


@pytest.mark.skipif(not machine.gpus(), reason="this machine has no GPU")
def test_a_gpu_trains_about_as_well_as_a_processor():
    dataset = dataset_for(rows=20_000, validation=0.2)
    on_gpu = train(dataset, rounds=20, params={"device": "cuda"})
    assert on_gpu.metrics == pytest.approx(train(dataset, rounds=20).metrics, abs=0.02)
