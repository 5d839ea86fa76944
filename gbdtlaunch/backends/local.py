"""The local backend: an instance is a process on this machine, under one supervisor."""

import fcntl
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from .. import machine
from ..aws.account import Account
from ..config.options import flag
from ..config.spec import SageMakerSpec, Spec
from ..data.dataset import Dataset
from ..data.transfer import download
from ..errors import Problem, refuse
from ..planning.notices import varying_model
from ..planning.objectives import APPROXIMATE_METRICS
from ..planning.order import Order
from ..planning.settings import Settings
from ..runs.record import RunRecord
from ..runs.status import Status, status_from_reports
from ..storage import workspace
from ..storage.s3 import is_s3
from ..text import count
from ..worker import supervisor
from ..worker.files import write_atomically
from ..worker.store import Outcome, Store, write_json
from .base import Draft

# Held by the supervisor for as long as it lives. Unlike a process id, it cannot be reused.
_LOCK = "supervisor.lock"
_VANISHED = "the supervisor ended without a result: it was killed, or the machine restarted"


class LocalLauncher:
    billed = False
    instances_at_once: int | None = 0  # runs side by side would spoil each other's times

    def __init__(self, spec: Spec, settings: Settings, account: Account) -> None:
        instances = max(spec.instance_counts)
        refuse(list(_problems(spec, settings, instances)))
        self._threads = settings.threads or max(1, machine.cores() // instances)
        self.cluster = spec.cluster.model_copy(update={"threads": self._threads})
        self.folder = workspace.absolute(spec.data.to or workspace.home())
        self.to = spec.data.to and str(self.folder)

    def accept(self, dataset: Dataset) -> Dataset:
        return download(dataset) if is_s3(dataset.location) else dataset

    def inexact_metrics(self, settings: Settings) -> list[str]:
        return [name for name in settings.params["eval_metric"] if name in APPROXIMATE_METRICS]

    def draft(self, order: Order) -> Draft:
        job = order.worker_job(self._threads, tracker_host="127.0.0.1")
        shared_cores = job.instances * job.threads > machine.cores()
        notices = list(varying_model(job, machine.xgboost_version()))
        return Draft(job.to_dict(), order.dataset.location, shared_cores, notices=notices)

    def stage(self, order: Order) -> None:
        """The workers read the shards where they are."""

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


def _problems(spec: Spec, settings: Settings, instances: int) -> Iterator[Problem]:
    switch = "Add --backend sagemaker, or leave this out."
    for name in SageMakerSpec.model_fields:
        if getattr(spec.cluster, name):
            yield Problem("the local backend has no use for this", flag(name), switch)
    if "://" in (spec.data.to or ""):
        yield Problem("a local run is stored in a folder", f"--to {spec.data.to}", switch)
    if settings.wants_gpu:
        place = f"-p device={settings.params['device']}"
        if (gpus := machine.gpus()) < instances:
            cause = (
                "gpu_hist and device=cuda need a GPU for each instance: "
                f"this machine has {gpus or 'none'} for {count(instances, 'instance')}"
            )
            yield Problem(cause, place, "Use tree_method=hist with device=cpu.")
        elif instances > 1 and settings.params["device"] != "cuda":
            yield Problem("instances cannot share one GPU", place, "Use device=cuda.")


class LocalFollower:
    billed = False
    poll_seconds = (0.02, 0.5)
    queue_seconds: float | None = None

    def __init__(self, folder: Path, record: RunRecord) -> None:
        self._store, self._record = Store(folder), record
        self._lines: list[str] = []
        self._read = [0] * record.cluster.instances

    def status(self) -> Status:
        store = self._store
        # The order matters: the job file appears under the lock, and the outcome before it ends.
        begun = any(path.exists() for path in (store.job, store.stop_request, store.outcome))
        ended = begun and not _is_locked(store.folder / _LOCK)
        outcome = (store.read_outcome() or Outcome("failed", _VANISHED)) if ended else None
        return status_from_reports(store, self._record, outcome)

    def logs(self) -> list[str]:
        for rank, start in enumerate(self._read):
            if self._store.log(rank).exists():
                with self._store.log(rank).open("rb") as log:
                    log.seek(start)
                    lines = log.read().split(b"\n")[:-1]  # the last may be half written
                self._read[rank] += sum(len(line) + 1 for line in lines)
                self._lines += [f"[{rank}] {line.decode(errors='replace')}" for line in lines]
        return self._lines

    def stop(self, reason: str) -> None:
        write_atomically(self._store.stop_request, reason.encode())


def _is_locked(path: Path) -> bool:
    try:
        with path.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False
