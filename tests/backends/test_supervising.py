"""Checkpoints and heartbeats."""

import shutil
import time
from dataclasses import replace
from pathlib import Path

import pytest

from gbdtlaunch import RunFailed, plan, resume, train
from gbdtlaunch.common import machine
from gbdtlaunch.runtime.job import Job
from gbdtlaunch.runtime.run_directory import Report, RunDirectory
from gbdtlaunch.runtime.supervise.process import gpu_environment
from gbdtlaunch.runtime.supervise.remote import RemoteWorker
from gbdtlaunch.runtime.supervise.supervisor import Watchdog, supervise
from gbdtlaunch.runtime.util import usage
from tests.support import dataset_for, eventually, learnable, predict

X = learnable(seed=5)[1]


@pytest.fixture
def stopped_after(held_after, eager_checkpoints):
    def stopped(done, dataset, **options):
        with held_after(done):
            run = train(dataset, detach=True, **options)
            eventually(lambda: run.to_dict()["rounds"] == done)
            run.stop()
        assert run.state == "stopped"
        return run

    return stopped


@pytest.mark.slow
def test_a_resumed_run_goes_on_with_the_presets_choice_and_rows(stopped_after):
    dataset, job = dataset_for(rows=300, shards=2), {"preset": "auto", "rounds": 20, "threads": 1}
    calm = train(dataset, **job).to_dict()
    status = resume(stopped_after(5, dataset, **job)).to_dict()
    for key in ("dataset", "params", "best_round", "refit", "metrics"):
        assert status[key] == calm[key]
    assert status["refit"]["rows"] == 300


def test_early_stopping_remembers_a_best_round_from_before_the_restart(stopped_after):
    dataset = dataset_for(rows=600, validation=0.3)
    job = {"rounds": 999, "params": {"early_stopping_rounds": 10, "eta": 1, "max_bin": 16}}
    calm = train(dataset, **job).to_dict()
    run = resume(stopped_after(calm["best_round"] + 5, dataset, instances=2, **job), instances=1)
    status = run.to_dict()
    assert (status["best_round"], status["rounds"]) == (calm["best_round"], calm["rounds"])
    assert status["metrics"] == pytest.approx(calm["metrics"], abs=1e-5)


def test_a_checkpoint_of_another_run_is_refused_and_a_damaged_one_is_not_used(
    workspace, stopped_after
):
    dataset = dataset_for()
    first, second = (stopped_after(5, dataset, rounds=10) for _ in range(2))
    theirs, ours = (RunDirectory(workspace / "runs" / run.id).checkpoint for run in (first, second))
    shutil.copy(theirs, ours)
    with pytest.raises(RunFailed, match=f"belongs to {first.id}"):
        resume(second)
    ours.write_bytes(ours.read_bytes()[:-100])
    assert "starts at round 0" in resume(second).logs()
    assert predict(second, X) == pytest.approx(predict(resume(first), X), abs=1e-5)


def test_a_round_longer_than_the_timeout_is_no_freeze():
    watchdog = Watchdog(silence_seconds=2)
    for beat in range(100):
        report = Report(0, 1, heartbeat=beat, events={"ready": 0}, busy_beats=beat)
        assert not watchdog.is_silent(0, report.heartbeat, beat)
        assert not watchdog.is_stalled([report], beat)
    assert watchdog.is_stalled([report], 104)
    assert watchdog.is_silent(0, report.heartbeat, 102)


def test_heartbeats_go_on_inside_one_long_round(workspace):
    run = train(dataset_for(), rounds=1, params={"num_parallel_tree": 10**6}, detach=True)
    store = RunDirectory(workspace / "runs" / run.id)
    eventually(lambda: run.to_dict()["seconds"]["load"])
    beats = store.read_report(0).busy_beats
    eventually(lambda: store.read_report(0).busy_beats > beats + 3)
    assert (run.state, run.to_dict()["rounds"]) == ("running", 0)


def test_heartbeats_leave_no_file_open():
    before = len(list(Path("/proc/self/fd").iterdir()))
    for _ in range(5):
        usage.moved_bytes()
    assert len(list(Path("/proc/self/fd").iterdir())) <= before


def test_workers_on_one_host_each_see_a_gpu_of_their_own(monkeypatch):
    monkeypatch.setattr(machine, "gpus", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    job = Job.from_dict(plan(dataset_for(), instances=2, params={"device": "cuda"}).request)
    assert [gpu_environment(job, rank)["CUDA_VISIBLE_DEVICES"] for rank in (0, 1)] == ["5", "7"]


def test_a_model_that_is_slow_to_arrive_is_no_freeze(tmp_path):
    job = replace(Job.from_dict(plan(dataset_for()).request), silence_seconds=1)
    report = vars(Report(0, 1, events={"ready": 0, "finished": 0}))
    replies = iter(range(12, -1, -1))

    def slow_link(message):
        time.sleep(0.25)
        left = next(replies, 0)
        chunk = {"of": "model.ubj", "bytes": "eA==", "is_last": left == 1} if left else None
        exited = None if left else {"fault": None}
        return {
            "now": 0,
            "report": report,
            "log": "",
            "tracker": None,
            "chunk": chunk,
            "exit": exited,
        }

    store = RunDirectory(tmp_path)
    outcome = supervise(job, store, lambda *_: [RemoteWorker(0, store, "far", slow_link)])
    assert (outcome.state, store.model.read_bytes()) == ("completed", b"x" * 12)
