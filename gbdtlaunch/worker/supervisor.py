"""Runs all of a job's workers on this machine, and ends them together.

XGBoost does not tell workers when a peer on their own host has failed, so someone must.
This is a process of its own, which outlives the command that started it.
"""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from .job import Job
from .store import Outcome, Store, write_json

Worker = subprocess.Popen[bytes]

_POLL_SECONDS = 0.02
# When a worker dies its peers fail too, and may be seen to end before it.
_SETTLE_SECONDS = 0.2


def supervise(job: Job, store: Store) -> Outcome:
    workers: list[Worker] = []
    began = time.monotonic()
    try:
        for rank in range(job.instances):
            workers.append(_start(job, rank, store))
        while True:
            codes = [worker.poll() for worker in workers]
            if all(code == 0 for code in codes):
                return Outcome("completed")
            if any(codes):
                time.sleep(_SETTLE_SECONDS)
                return Outcome("failed", _blame(workers, store))
            if store.stop_request.exists():
                return Outcome("stopped", store.stop_request.read_text() or "the system ended it")
            if job.max_seconds and time.monotonic() - began > job.max_seconds:
                return Outcome("failed", f"it reached the runtime limit of {job.max_seconds} s")
            time.sleep(_POLL_SECONDS)
    except OSError as error:
        return Outcome("failed", f"worker {len(workers)} could not be started: {error}")
    finally:
        for worker in workers:
            worker.kill()
        for worker in workers:
            worker.wait()


def _start(job: Job, rank: int, store: Store) -> Worker:
    environment = os.environ | {"OMP_NUM_THREADS": str(job.threads), "OPENBLAS_NUM_THREADS": "1"}
    store.log(rank).parent.mkdir(exist_ok=True)
    with store.log(rank).open("ab") as log:
        return subprocess.Popen(
            [sys.executable, "-u", "-m", str(__package__), store.job, str(rank), "--lifeline"],
            stdin=subprocess.PIPE,  # closes if this process is killed
            stdout=log,
            stderr=log,
            env=environment,
            cwd=store.folder,
        )


def _blame(workers: list[Worker], store: Store) -> str:
    """Name the first cause: a worker that was killed, else the one that failed first."""
    suspects = []
    for rank, worker in enumerate(workers):
        if not (code := worker.poll()):
            continue
        report = store.read_report(rank)
        if code < 0:
            when, what = 0.0, f"was killed by {signal.Signals(-code).name}"
            if code == -signal.SIGKILL:
                what += ", which is also how the system ends a process when memory runs out"
        elif report and report.error:
            when, what = report.events.get("failed", time.time()), f"failed: {report.error}"
        else:
            last_words = store.log(rank).read_text(errors="replace").strip().rpartition("\n")[2]
            when, what = time.time(), f"exited with status {code}: {last_words}"
        suspects.append((when, f"worker {rank} (pid {worker.pid}) {what}"))
    return min(suspects)[1]


def main() -> None:
    job = Job.from_json(Path(sys.argv[1]).read_bytes())
    store = Store(job.storage)
    signal.signal(signal.SIGTERM, lambda *_: store.stop_request.touch())
    outcome = supervise(job, store)
    write_json(store.outcome, vars(outcome) | {"ended": time.time()})


if __name__ == "__main__":
    main()
