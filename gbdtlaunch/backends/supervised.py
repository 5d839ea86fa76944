"""Shared by the local and Dask backends, whose supervisor is a process on this machine."""

import subprocess
import sys
import threading
from collections.abc import Mapping
from typing import ClassVar

from ..common import machine
from ..config.spec import SageMakerSpec
from ..jobs.estimates.workload import Resources
from ..jobs.record import JobRecord
from ..jobs.status import JobStatus
from ..runtime.run_directory import Outcome, RunDirectory, write_json
from ..runtime.util import memory
from ..runtime.util.files import write_atomically
from ..store.layout import LAUNCH_LOCK
from ..store.locks import file_lock, is_held
from ..store.run_store import RunFiles
from .base import Scheduler, Why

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


def sagemaker_options() -> dict[str, Why]:
    """The refusals of SageMaker's options, for `Capabilities.unsupported`."""
    why = "this option requires --backend sagemaker", "Add --backend sagemaker, or leave this out."
    return dict.fromkeys(SageMakerSpec.model_fields, why)


class SupervisedScheduler(Scheduler):
    """Runs `python -m SUPERVISOR job.json` in the background. `job.json` is the job's request."""

    supervisor: ClassVar[str]  # the module to run
    poll_seconds = (0.02, 0.5)

    def __init__(self, files: RunFiles, record: JobRecord) -> None:
        super().__init__(files, record)
        self._directory = RunDirectory(files.local_folder())
        self._lines: list[str] = []
        self._read = [0] * record.cluster.instances

    def environment(self) -> Mapping[str, str] | None:
        """The supervisor's environment, or None for that of this process."""
        return None

    def submit(self) -> None:
        folder, job = self._directory.folder, self._directory.job
        with file_lock(folder / _LOCK) as lock, (folder / "supervisor.log").open("a") as log:
            write_json(job, self.record.request)
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", self.supervisor, job],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self.environment(),
                pass_fds=[lock],
                start_new_session=True,  # it outlives this process and its terminal
            )
        threading.Thread(target=process.wait, daemon=True).start()  # leave no zombie

    def describe(self) -> JobStatus:
        # Check in this order: the launcher releases its lock after the supervisor takes its own.
        if self.files.is_leased(LAUNCH_LOCK) or is_held(self._directory.folder / _LOCK):
            return JobStatus(state="running")
        outcome = self._directory.read_outcome() or Outcome("failed", _VANISHED)
        return JobStatus(state=outcome.state, reason=outcome.reason)

    def logs(self) -> list[str]:
        for rank, start in enumerate(self._read):
            if self._directory.log(rank).exists():
                with self._directory.log(rank).open("rb") as log:
                    log.seek(start)
                    lines = log.read().split(b"\n")[:-1]  # the last may be half written
                self._read[rank] += sum(len(line) + 1 for line in lines)
                self._lines += [f"[{rank}] {line.decode(errors='replace')}" for line in lines]
        return self._lines

    def cancel(self, reason: str) -> None:
        write_atomically(self._directory.stop_request, reason.encode())
