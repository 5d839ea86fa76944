"""Catching one of the campaign's own workers in a chosen phase."""

import os
import time
from contextlib import suppress
from pathlib import Path

import psutil

from gbdtlaunch.runtime.run_directory import RunDirectory

MARK = "FAULT_CAMPAIGN"  # a variable that only the campaign's own processes inherit
PHASES = ("start-up", "loading", "training", "checkpoint")


def marked_workers() -> list[psutil.Process]:
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            is_worker = process.cmdline()[-1:] == ["--lifeline"]
            if is_worker and process.environ().get(MARK) == os.environ[MARK]:
                found.append(process)
    return found


def _phase(store: RunDirectory, rank: int) -> tuple[str, int]:
    report = store.read_report(rank)
    if not report or "joined" not in report.events:
        return "start-up", 0
    if "loaded" not in report.events:
        return "loading", 0
    is_saving = rank == 0 and any(store.folder.glob(f".{store.checkpoint.name}.*"))
    return "checkpoint" if is_saving else "training", store.log(rank).read_text().count("\nround ")


def frozen_during(phase: str, rank: int, rounds: int) -> tuple[psutil.Process, str]:
    """Gives the worker, stopped, and the phase that it was really in: a short one can be missed."""
    deadline = time.monotonic() + 60
    while not (found := [each for each in marked_workers() if each.cmdline()[-2] == str(rank)]):
        if time.monotonic() > deadline:
            raise TimeoutError("no worker started")
        time.sleep(0.01)
    worker = found[0]
    store = RunDirectory(Path(worker.cmdline()[-3]).parent)
    while time.monotonic() < deadline:
        now, done = _phase(store, rank)
        is_due = now == phase and (done >= rounds or phase != "training")
        if is_due or done > (rounds + 30 if phase in PHASES[2:] else 0):
            worker.suspend()
            while worker.status() != psutil.STATUS_STOPPED:
                time.sleep(0.001)
            if (now := _phase(store, rank)[0]) == phase or phase != "checkpoint" or not is_due:
                return worker, now
            worker.resume()
        time.sleep(0.0005 if phase == "checkpoint" else 0.005)
    raise TimeoutError(f"the worker never reached {phase}")
