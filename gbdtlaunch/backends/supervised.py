"""Shared by the local and Dask backends, whose supervisor is a process on this machine."""

import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from ..common import machine
from ..common.aws import Account
from ..common.errors import Refused
from ..config.spec import SageMakerSpec, Spec
from ..data.datasets import transfer
from ..data.datasets.dataset import Dataset
from ..jobs.estimates.workload import Resources
from ..jobs.record import JobRecord
from ..jobs.status import JobStatus, read_outcome
from ..runtime.run_directory import STOP, Outcome, RunDirectory, log_name, write_json
from ..runtime.util import memory
from ..store import open_root, workspace
from ..store.layout import LAUNCH_LOCK, SUPERVISOR_LOCK, SUPERVISOR_LOG
from ..store.locks import file_lock
from ..store.run_store import RunFiles
from ..store.s3_run_store import RunPrefix
from .base import Scheduler, TrainingPlanner, Why

_BUCKET_POLL_SECONDS = (0.25, 5.0)
_PROGRESS_SECONDS = 0.1
_MIRROR = f"{__package__}.mirror"  # runs a supervisor for a run in a bucket
VANISHED = "the supervisor ended without a result: it was killed, or the machine restarted"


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


class SupervisedPlanner(TrainingPlanner):
    """If the root is in a bucket, the shards are uploaded to it, and workers read them there."""

    def set_root(self, spec: Spec, account: Account) -> None:
        root = open_root(spec.data.to, account, spec.cluster.kms_key)
        self.bucket = None if root.local_path else root
        self.folder = root.local_path or workspace.home()
        self.to = spec.data.to and root.location
        self._uploaded: set[str] = set()

    def location_of(self, dataset: Dataset) -> str:
        if self.bucket and dataset.storage.local_path:
            return self.bucket.uri(f"datasets/{dataset.id}")
        return dataset.location

    def upload(self, dataset: Dataset) -> None:
        if self.bucket and dataset.storage.local_path and dataset.id not in self._uploaded:
            transfer.upload(dataset, self.bucket.within(f"datasets/{dataset.id}"))
            self._uploaded.add(dataset.id)


class SupervisedScheduler(Scheduler):
    """Runs `python -m SUPERVISOR job.json` in the background. `job.json` is the job's request."""

    supervisor: ClassVar[str]  # the module to run
    poll_seconds = (0.02, 0.5)

    def __init__(self, files: RunFiles, record: JobRecord) -> None:
        super().__init__(files, record)
        self._reaper: threading.Thread | None = None  # ends with a supervisor that we started
        self._lines: list[str] = []
        self._read = [0] * record.cluster.instances
        if files.is_remote:
            self.poll_seconds = _BUCKET_POLL_SECONDS

    def environment(self) -> Mapping[str, str] | None:
        """The supervisor's environment, or None for that of this process."""
        return None

    def submit(self) -> None:
        if isinstance(self.files, RunPrefix):
            self._submit_mirrored(self.files)
            return
        folder = self.files.local_folder()
        with file_lock(folder / SUPERVISOR_LOCK) as lock:
            self._start(folder, self.record.request, [self.supervisor], pass_fds=[lock])

    def _submit_mirrored(self, files: RunPrefix) -> None:
        """Return once the supervisor has its lease, so that the run never seems abandoned."""
        folder = Path(tempfile.mkdtemp(prefix=f"gbdtlaunch-{self.record.id}-"))
        request = self.record.request | {"storage": str(folder)}
        target = files.access.model_dump_json()
        command = [_MIRROR, self.supervisor, target, str(self.record.launches)]
        process = self._start(folder, request, command, stdout=subprocess.PIPE)
        assert process.stdout
        with process.stdout as pipe:
            if not pipe.readline():
                process.wait()
                why = (folder / SUPERVISOR_LOG).read_text().strip().rpartition("\n")[2]
                shutil.rmtree(folder)
                remedy = "Check this machine's access to the bucket, and run the command again."
                raise Refused(f"the supervisor could not start ({why})", files.location, remedy)

    def _start(
        self,
        folder: Path,
        request: object,
        command: list[str],
        stdout: int | None = None,
        pass_fds: Sequence[int] = (),
    ) -> "subprocess.Popen[bytes]":
        write_json(job := RunDirectory(folder).job, request)
        with (folder / SUPERVISOR_LOG).open("a") as log:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", *command, job],
                stdin=subprocess.DEVNULL,
                stderr=log,
                env=self.environment(),
                start_new_session=True,  # it outlives this process and its terminal
                stdout=stdout or log,
                pass_fds=pass_fds,
            )
        self._reaper = threading.Thread(target=process.wait, daemon=True)  # leave no zombie
        self._reaper.start()
        return process

    def pause(self, seconds: float) -> None:
        """Our own supervisor's exit ends the wait, so polls need only keep up the progress bar."""
        if not self._reaper:
            super().pause(seconds)
            return
        self._reaper.join(max(seconds, _PROGRESS_SECONDS))
        if not self._reaper.is_alive():
            self._reaper = None

    def describe(self) -> JobStatus:
        # Check in this order: the launcher releases its lock after the supervisor takes its own.
        if self.files.is_leased(LAUNCH_LOCK) or self.files.is_leased(SUPERVISOR_LOCK):
            return JobStatus(state="running")
        outcome = read_outcome(self.files) or Outcome("failed", VANISHED)
        return JobStatus(state=outcome.state, reason=outcome.reason)

    def logs(self) -> list[str]:
        for rank, start in enumerate(self._read):
            new = self.files.read_from(log_name(rank), start)
            lines = new.split(b"\n")[:-1]  # the last may be half written
            self._read[rank] += sum(len(line) + 1 for line in lines)
            self._lines += [f"[{rank}] {line.decode(errors='replace')}" for line in lines]
        return self._lines

    def cancel(self, reason: str) -> None:
        self.files.write(STOP, reason.encode())
