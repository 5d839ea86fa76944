"""Polls and stops a table job, in any process, from its record alone."""

import time
from pathlib import Path
from typing import Any

from ....common.aws import Account
from ....common.errors import Error
from ....common.text import duration
from ....jobs.record import LAUNCH_LOCK
from ....runtime.util.files import write_atomically
from ....store.locks import file_lock
from ....store.s3 import S3Prefix
from ..api import TrainingJob
from ..monitoring.cloudwatch import Logs
from ..monitoring.status import WAITING, ended_at
from .record import OUTCOME, Outcome, TableJobRecord

_CREATE_SECONDS = 600  # how long a submitted job may be unknown to SageMaker


class TableJobMonitor:
    def __init__(self, folder: Path, record: TableJobRecord) -> None:
        self._folder, self._record, self._stop_request = folder, record, folder / "stop"
        self.account = Account(record.cluster.profile, record.cluster.region)
        self._job = TrainingJob(self.account, record.request["TrainingJobName"])
        self._logs = Logs(self.account, self._job.name)

    def logs(self) -> list[str]:
        return [f"[{rank}] {text}" for rank, text, _ in self.account.renewing(self._logs.read)]

    def adopt(self) -> None:
        """Start the job if the process that was submitting it died first."""
        if not self._stop_request.exists() and not self._job.describe():
            self._job.create(self._record.request)

    def stop(self, reason: str) -> None:
        if (self._folder / OUTCOME).exists():
            return
        with file_lock(self._folder / LAUNCH_LOCK):  # waits for a job that is being created
            if not self._job.stop():
                self._check_account()
        write_atomically(self._stop_request, reason.encode())

    def status(self) -> Outcome:
        if (stored := self._folder / OUTCOME).exists():
            return Outcome.load(stored)
        if (job := self._job.describe()) is None:
            return self._without_job()
        ended = ended_at(job)
        outcome = self._ended(job) if ended else self._unfinished(job)
        seconds = (ended or time.time()) - job["CreationTime"].timestamp()
        times = {"seconds": seconds, "billable_seconds": job.get("BillableTimeInSeconds")}
        outcome = outcome.model_copy(update=times)
        if ended:
            outcome.save(stored)
        return outcome

    def _unfinished(self, job: dict[str, Any]) -> Outcome:
        phase = job.get("SecondaryStatus")
        if job["TrainingJobStatus"] != "InProgress":
            return Outcome(state="stopping")
        if phase in WAITING:
            return Outcome(state="pending", phase="waiting for instances")
        return Outcome(phase="working" if phase == "Training" else str(phase).lower())

    def _ended(self, job: dict[str, Any]) -> Outcome:
        """A result that the first host has written stands, whatever then became of the job."""
        storage = S3Prefix(self._record.storage, self.account)
        content = self.account.renewing(lambda: storage.read(OUTCOME))
        said = Outcome.parse(content, storage.uri(OUTCOME)) if content else Outcome()
        steps = [step["Status"] for step in job.get("SecondaryStatusTransitions", [])]
        if said.result:
            return Outcome(state="completed", result=said.result)
        if "MaxRuntimeExceeded" in (job.get("SecondaryStatus"), *steps):
            limit = duration(self._record.cluster.max_runtime or 0)
            reason = f"it reached the runtime limit of {limit}; see --max-runtime and --max-cost"
        elif job["TrainingJobStatus"] == "Stopped":
            return Outcome(state="stopped", reason=self._why_stopped())
        elif said.error:
            reason = f"{said.error['place']}: {said.error['cause']}"
        else:
            reason = job.get("FailureReason", "the job ended, and left no result")
        return Outcome(state="failed", reason=reason, error=said.error)

    def _why_stopped(self) -> str:
        is_ours = self._stop_request.exists()
        return self._stop_request.read_text() if is_ours else "it was stopped from elsewhere"

    def _without_job(self) -> Outcome:
        self._check_account()
        if self._stop_request.exists():
            return Outcome(state="stopped", reason="it was stopped before SageMaker had the job")
        if time.time() < self._record.submitted + _CREATE_SECONDS:
            return Outcome(state="pending")
        return Outcome(state="failed", reason=f"SageMaker has no job {self._job.name}")

    def _check_account(self) -> None:
        """A job that we cannot find may be running, and billed, in another account."""
        ours, theirs = (
            self.account.identity["Account"],
            self._record.request["RoleArn"].split(":")[4],
        )
        if ours != theirs:
            cause = f"the job is in account {theirs}, and these credentials are of {ours}"
            raise Error(cause, self._record.id, "Sign in to that account, or set AWS_PROFILE.")
