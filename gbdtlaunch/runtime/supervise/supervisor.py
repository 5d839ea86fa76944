"""Starts a job's workers, terminates them together, and starts them again if retries are left.

XGBoost cannot recover from a lost worker, and does not always tell the others that it is gone.
The supervisor is a process of its own, which outlives the command that started it.
"""

import math
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from ..job import Job
from ..run_directory import Outcome, Report, RunDirectory, write_json
from .process import WorkerExit, WorkerProcess, log_tail

_POLL_SECONDS, _WATCHDOG_SECONDS = 0.02, 0.25
# When a worker dies its peers fail too, and may be seen to end before it.
_SETTLE_SECONDS = 1.0


class WorkerHandle(Protocol):
    """One worker of one attempt, whose report and log appear in the run directory."""

    place: str  # such as " on algo-2"
    progress: int  # grows while a remote worker is queued or sending files, to show that it lives

    def poll(self) -> WorkerExit | None: ...

    def terminate(self) -> None: ...


class CannotStart(Exception):
    """The workers of this attempt could not be started."""


Starter = Callable[[Job, RunDirectory], Iterable[WorkerHandle]]


class Watchdog:
    """Tells frozen or deadlocked workers from slow ones, by the supervisor's clock alone."""

    def __init__(self, silence_seconds: float) -> None:
        self._limit = silence_seconds
        self._seen: dict[int | str, tuple[object, float]] = {}

    def _unchanged_for(self, key: int | str, value: object, now: float) -> float:
        if key not in self._seen or self._seen[key][0] != value:
            self._seen[key] = value, now
        return now - self._seen[key][1]

    def is_silent(self, rank: int, activity: object, now: float) -> bool:
        """Whether heartbeats have stopped. A thread sends them, however long a round takes."""
        return self._unchanged_for(rank, activity, now) > self._limit

    def is_stalled(self, reports: Sequence[Report | None], now: float) -> bool:
        """Whether no worker computes, sends or receives. `is_silent` fires before this."""
        work = [(r.busy_beats, r.rounds) for r in reports if r and "ready" in r.events]
        if all(r and "finished" in r.events for r in reports):  # the model is on its way
            return False
        activity = work if len(work) == len(reports) else now
        return self._unchanged_for("group", activity, now) > 2 * self._limit


def supervise(job: Job, directory: RunDirectory, start: Starter) -> Outcome:
    """Run the job, with retries from the last checkpoint. All attempts share the runtime limit."""
    began = time.monotonic()
    deadline = began + (job.max_seconds or math.inf)
    for retries_left in range(job.retries, -1, -1):
        directory.clear_attempt()
        outcome = _attempt(job, directory, start, deadline)
        is_final = outcome.exhausted_bytes or time.monotonic() > deadline
        if outcome.state != "failed" or is_final or not retries_left:
            break
        directory.add_restart(outcome.reason or "", time.monotonic() - began)
    directory.clear_scratch()
    return replace(outcome, ended=time.time())


def _attempt(job: Job, directory: RunDirectory, start: Starter, deadline: float) -> Outcome:
    workers: list[WorkerHandle] = []
    try:
        workers.extend(start(job, directory))
        watchdog, next_check = Watchdog(job.silence_seconds), 0.0
        while True:
            exits, now = [worker.poll() for worker in workers], time.monotonic()
            if all(exited and not exited.fault for exited in exits):
                directory.attach_id_tables()
                return Outcome("completed")
            if directory.stop_request.exists():
                return Outcome(
                    "stopped", directory.stop_request.read_text() or "the system ended it"
                )
            if any(exited and exited.fault for exited in exits):
                return _root_cause(job, workers, directory, watchdog)
            if now > deadline:
                return Outcome("failed", f"it reached the runtime limit of {job.max_seconds} s")
            if now > next_check:
                next_check = now + _WATCHDOG_SECONDS
                if reason := _detect_hang(job, workers, directory, watchdog):
                    return Outcome("failed", reason)
            time.sleep(_POLL_SECONDS)
    except (CannotStart, OSError) as error:
        return Outcome("failed", f"the workers could not be run: {error}")
    finally:
        with ThreadPoolExecutor(len(workers) or 1) as pool:
            list(pool.map(lambda worker: worker.terminate(), workers))


def _detect_hang(
    job: Job, workers: Sequence[WorkerHandle], directory: RunDirectory, watchdog: Watchdog
) -> str | None:
    """Why the workers make no progress, or None if they do."""
    reports, now = [directory.read_report(rank) for rank in range(len(workers))], time.monotonic()
    for rank, (worker, report) in enumerate(zip(workers, reports, strict=True)):
        activity = report and report.heartbeat, worker.progress
        if not worker.poll() and watchdog.is_silent(rank, activity, now):
            fault = f"froze or was cut off: it sent no heartbeat for {job.silence_seconds:g} s"
            return _describe_fault(rank, worker, fault, directory)
    if watchdog.is_stalled(reports, now):
        last = min(range(len(workers)), key=lambda r: getattr(reports[r], "rounds", 0))
        fault = (
            f"and its peers have neither computed nor exchanged anything for "
            f"{2 * job.silence_seconds:g} s: a link between them may be cut"
        )
        return _describe_fault(last, workers[last], fault, directory)
    return None


def _root_cause(
    job: Job, workers: Sequence[WorkerHandle], directory: RunDirectory, watchdog: Watchdog
) -> Outcome:
    """Blame a worker that was killed or lost, or else the one that failed first."""
    began = time.monotonic()
    while True:
        exits = dict(enumerate(worker.poll() for worker in workers))
        failed = {rank: exited for rank, exited in exits.items() if exited and exited.fault}
        rank = min(failed, key=lambda rank: failed[rank].failed_at or 0)
        # Peers notice a lost host at once; the supervisor must wait for the heartbeat timeout.
        caused_by_peer = failed[rank].failed_at == math.inf
        if caused_by_peer and (reason := _detect_hang(job, workers, directory, watchdog)):
            return Outcome("failed", reason)
        deadline = began + _SETTLE_SECONDS + (job.silence_seconds if caused_by_peer else 0)
        if not failed[rank].failed_at or all(exits.values()) or time.monotonic() > deadline:
            reason = _describe_fault(rank, workers[rank], failed[rank].fault, directory)
            return Outcome("failed", reason, exhausted_bytes=failed[rank].exhausted_bytes)
        time.sleep(_POLL_SECONDS)


def _describe_fault(
    rank: int, worker: WorkerHandle, fault: str | None, directory: RunDirectory
) -> str:
    report = directory.read_report(rank)
    tail = "" if report and report.error else log_tail(directory, rank)  # or its traceback again
    name = f"worker {rank}{f' (pid {report.pid})' if report else ''}{worker.place}"
    return f"{name} {fault}" + (f". Its log ends: {tail}" if tail else "")


def serve(job_file: str, start: Starter) -> None:
    """Supervise the job in its own run directory, and store the outcome there."""
    job = Job.from_json(Path(job_file).read_bytes())
    directory = RunDirectory(job.storage)
    signal.signal(signal.SIGTERM, lambda *_: directory.stop_request.touch())
    outcome = supervise(job, directory, start)
    write_json(directory.outcome, vars(outcome))
    if outcome.state == "completed":
        directory.checkpoint.unlink(missing_ok=True)
        directory.id_tables.unlink(missing_ok=True)
        directory.sample.unlink(missing_ok=True)


def _start_locally(job: Job, directory: RunDirectory) -> Iterator[WorkerHandle]:
    return (WorkerProcess(job, rank, directory) for rank in range(job.instances))


if __name__ == "__main__":
    serve(sys.argv[1], _start_locally)
