"""The local backend: an instance is a process on this machine, under one supervisor."""

import fcntl
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

from .. import machine
from ..runs.record import RunRecord
from ..runs.status import Status, status_from_reports
from ..text import count
from ..worker import supervisor
from ..worker.job import Job
from ..worker.store import Outcome, Store, write_json

# Held by the supervisor for as long as it lives. Unlike a process id, it cannot be reused.
_LOCK = "supervisor.lock"
_VANISHED = "the supervisor ended without a result: it was killed, or the machine restarted"


class LocalBackend:
    tracker_host = "127.0.0.1"

    def default_threads(self, instances: int) -> int:
        return max(1, machine.cores() // instances)

    def shares_cores(self, instances: int, threads: int) -> bool:
        return instances * threads > machine.cores()

    def lacks_gpus(self, instances: int) -> str | None:
        if (gpus := machine.gpus()) >= instances:
            return None
        return f"this machine has {gpus or 'none'} for {count(instances, 'instance')}"

    def request(self, job: Job) -> dict[str, Any]:
        return job.to_dict()

    def submit(self, folder: Path, record: RunRecord) -> None:
        store = Store(folder)
        with (folder / _LOCK).open("w") as lock, (folder / "supervisor.log").open("w") as log:
            fcntl.flock(lock, fcntl.LOCK_EX)
            write_json(store.job, record.request)
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", supervisor.__name__, store.job],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno()],
                start_new_session=True,  # it outlives this process and its terminal
            )
        threading.Thread(target=process.wait, daemon=True).start()  # leave no zombie

    def status(self, folder: Path, record: RunRecord) -> Status:
        store = Store(folder)
        # The order matters: the job file appears under the lock, and the outcome before it ends.
        begun = store.job.exists() or store.stop_request.exists()
        ended = begun and not _is_locked(folder / _LOCK)
        outcome = (store.read_outcome() or Outcome("failed", _VANISHED)) if ended else None
        return status_from_reports(store, record, outcome)

    def logs(self, folder: Path, record: RunRecord) -> str:
        logs = map(Store(folder).log, range(record.instances))
        return "".join(
            f"[{rank}] {line}\n"
            for rank, log in enumerate(logs)
            if log.exists()
            for line in log.read_text(errors="replace").splitlines()
        )

    def stop(self, folder: Path, record: RunRecord) -> None:
        Store(folder).stop_request.touch()


def _is_locked(path: Path) -> bool:
    try:
        with path.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False
