"""Shared by the local and Dask backends, whose supervisor is a process on this machine."""

import subprocess
import sys
import threading
from collections.abc import Mapping
from pathlib import Path

from ..common import machine
from ..config.spec import ClusterSpec, SageMakerSpec
from ..jobs.record import LAUNCH_LOCK, RunRecord
from ..jobs.status import ENDED, Status, status_from_reports
from ..jobs.workload import Resources
from ..runtime.run_directory import Outcome, RunDirectory, write_json
from ..runtime.util import memory
from ..runtime.util.files import write_atomically
from ..store.locks import file_lock, is_held
from .base import JobMonitor

_LOCK = "supervisor.lock"  # held by the supervisor for as long as it lives
_VANISHED = "the supervisor ended without a result: it was killed, or the machine restarted"


def local_resources(
    platform: str, instances: int, threads: int | None, startup: float
) -> Resources:
    threads = threads or machine.threads_each(instances)
    return Resources(
        platform=platform,
        instances=instances,
        threads=threads,
        cores=min(threads, machine.cores() / instances),
        memory_bytes=min(memory.process_bytes(), memory.machine_bytes() // instances),
        startup_seconds=startup,
        shared_cores=instances * threads > machine.cores(),
    )


def sagemaker_options(cluster: ClusterSpec) -> dict[str, tuple[str, str]]:
    """For `Capabilities.unsupported`."""
    cause = f"the {cluster.backend} backend has no use for this"
    remedy = "Add --backend sagemaker, or leave this out."
    return dict.fromkeys(SageMakerSpec.model_fields, (cause, remedy))


def start_supervisor(
    module: str, folder: Path, record: RunRecord, environment: Mapping[str, str] | None = None
) -> None:
    directory = RunDirectory(folder)
    with file_lock(folder / _LOCK) as lock, (folder / "supervisor.log").open("a") as log:
        write_json(directory.job, record.request)
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", module, directory.job],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=environment,
            pass_fds=[lock],
            start_new_session=True,  # it outlives this process and its terminal
        )
    threading.Thread(target=process.wait, daemon=True).start()  # leave no zombie


class SupervisedMonitor(JobMonitor):
    poll_seconds = (0.02, 0.5)

    def __init__(self, folder: Path, record: RunRecord) -> None:
        super().__init__(folder, record)
        self._lines: list[str] = []
        self._read = [0] * record.cluster.instances

    def status(self) -> Status:
        directory = self._directory
        # Check in this order: the launcher releases its lock after the supervisor takes its own.
        is_alive = is_held(directory.folder / LAUNCH_LOCK) or is_held(directory.folder / _LOCK)
        outcome = None if is_alive else directory.read_outcome() or Outcome("failed", _VANISHED)
        return status_from_reports(directory, self._record, outcome)

    def logs(self) -> list[str]:
        for rank, start in enumerate(self._read):
            if self._directory.log(rank).exists():
                with self._directory.log(rank).open("rb") as log:
                    log.seek(start)
                    lines = log.read().split(b"\n")[:-1]  # the last may be half written
                self._read[rank] += sum(len(line) + 1 for line in lines)
                self._lines += [f"[{rank}] {line.decode(errors='replace')}" for line in lines]
        return self._lines

    def stop(self, reason: str) -> None:
        if self.status().state not in ENDED:
            write_atomically(self._directory.stop_request, reason.encode())
