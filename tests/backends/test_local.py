"""Starting, following and ending local runs, well and badly."""

import json
import os
import signal
from pathlib import Path

import pytest

from gbdtlaunch import Run, RunFailed, plan
from tests.support import (
    cli_json,
    dataset_for,
    eventually,
    interruptible,
    is_alive,
    pids_once_training,
    refusal,
    slow_except,
)

FOREVER = 10**6


def launch(workspace, *arguments):
    dataset_for()
    command = interruptible(*arguments, "--rounds", FOREVER, "--json")
    [record] = eventually(lambda: list(workspace.glob("runs/*/run.json")))
    return command, Run(record.parent)


def test_a_plan_submits_its_very_request_once(workspace):
    planned = plan(dataset_for(), instances=2, rounds=3)
    run = planned.submit()
    assert planned.submit() is run
    assert json.loads((workspace / "runs" / planned.id / "job.json").read_text()) == planned.request
    status = Run(planned.id).wait().to_dict()
    assert (status["state"], status["rounds"], status["reason"]) == ("completed", 3, None)
    seconds = status["seconds"]
    assert 0 < seconds["startup"] + seconds["load"] + seconds["train"] <= seconds["total"]
    assert "[0] round 3 train-logloss=" in run.logs()


def test_an_unknown_run_is_refused():
    assert "no 'run-1'" in refusal(Run, "run-1").cause


@pytest.mark.slow
@pytest.mark.parametrize("rank", [0, 2])
def test_a_dead_worker_is_named_and_the_rest_are_ended(rank, workspace):
    command, run = launch(workspace, "train", "--instances", "4")
    pids = pids_once_training(run)
    os.kill(pids[1 + rank], signal.SIGKILL)
    status = json.loads(command.communicate(timeout=30)[0])
    assert command.returncode == 1
    assert (status["state"], status["model"]) == ("failed", None)
    assert status["reason"].startswith(
        f"worker {rank} (pid {pids[1 + rank]}) was killed by SIGKILL"
    )
    assert not any(map(is_alive, pids))


@pytest.mark.parametrize("replacement", slow_except([b"4", b"x"], b"4"))
def test_a_shard_damaged_after_planning_fails_the_run_by_name(replacement):
    planned = plan(dataset_for(), instances=4, preset="xgboost")
    shard = Path(planned.dataset.to_dict()["train"][6]["uri"])
    shard.write_bytes(shard.read_bytes().replace(b"3", replacement, 1))
    with pytest.raises(RunFailed, match=r"worker 2 .*part-00006.csv does not match") as failure:
        planned.submit().wait()
    assert failure.value.run.model is None


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments", [("train", "--instances", "2"), ("sweep", "--instances", "2,4")]
)
def test_ctrl_c_leaves_no_process_behind(arguments, workspace):
    command, run = launch(workspace, *arguments)
    pids = pids_once_training(run)
    os.killpg(command.pid, signal.SIGINT)
    assert json.loads(command.communicate(timeout=60)[0])["error"]["cause"] == "interrupted"
    assert command.returncode == 130
    assert not any(map(is_alive, pids))
    assert run.state == "stopped"
    assert len(list(workspace.glob("runs/*"))) == 1


def test_a_run_outlives_its_launcher_and_another_process_can_stop_it(workspace):
    command, run = launch(workspace, "train", "--instances", "2")
    pids = pids_once_training(run)
    command.kill()
    command.communicate()
    rounds = run.to_dict()["rounds"]
    eventually(lambda: run.to_dict()["rounds"] > rounds)
    run.stop()
    assert run.state == "stopped"
    assert not any(map(is_alive, pids[1:]))


def test_workers_do_not_outlive_a_killed_supervisor():
    run = plan(dataset_for(), instances=2, rounds=FOREVER).submit()
    pids = pids_once_training(run)
    os.kill(pids[0], signal.SIGKILL)
    with pytest.raises(RunFailed, match="supervisor ended without a result"):
        run.wait()
    eventually(lambda: not any(map(is_alive, pids)))


def test_files_in_the_current_folder_do_not_shadow_the_workers_imports():
    for name in ("xgboost.py", "json.py"):
        Path(name).write_text("raise SystemExit(9)")
    assert plan(dataset_for(), rounds=1).submit().wait().state == "completed"


def test_a_run_that_reaches_its_runtime_limit_has_failed():
    with pytest.raises(RunFailed, match="runtime limit of 1 s"):
        plan(dataset_for(), rounds=FOREVER, max_runtime="1s").submit().wait()


@pytest.mark.slow
def test_stopping_a_study_ends_its_run_and_starts_no_more(workspace):
    command, run = launch(workspace, "sweep", "--instances", "1,2")
    pids_once_training(run)
    [study] = workspace.glob("studies/*")
    assert [point["state"] for point in cli_json("stop", study.name)["points"]] == ["stopped"]
    assert len(json.loads(command.communicate(timeout=60)[0])["points"]) == 1
