"""Polls and stops a training job."""

import shlex
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from ....common.aws import Account, AwsError, translate_aws_errors
from ....common.errors import Error
from ....jobs.record import LAUNCH_LOCK, RunRecord
from ....jobs.status import Seconds, State, Status, WorkerUse
from ....runtime.supervise.sagemaker import STATUS_PREFIX
from ....runtime.util.files import write_atomically
from ....store.locks import file_lock
from ...base import JobMonitor
from ..api import TrainingJob
from .cloudwatch import Logs
from .results import ResultCollector
from .status import ended_at

T = TypeVar("T")

_CREATE_SECONDS = 600  # how long a submitted job may be unknown to SageMaker


class SageMakerMonitor(JobMonitor):
    billed = True
    poll_seconds = (2.0, 15.0)
    # SageMaker's own limit on waiting is ignored for CPU instances.
    queue_seconds: float | None = 3600.0

    def __init__(self, folder: Path, record: RunRecord) -> None:
        super().__init__(folder, record)
        self._account = Account(record.cluster.profile, record.cluster.region)
        self._job = TrainingJob(self._account, record.request["TrainingJobName"])
        self._logs = Logs(self._account, self._job.name)
        self._results = ResultCollector(folder, record, self._account, self._logs)
        if record.cluster.spot:
            self.queue_seconds = None  # MaxWaitTimeInSeconds limits the wait

    def logs(self) -> list[str]:
        lines = self._with_credentials(self._logs.read)
        return [f"[{rank}] {text}" for rank, text, _ in lines if not text.startswith(STATUS_PREFIX)]

    def stop(self, reason: str) -> None:
        """Nothing is collected first, as a failure in that must not keep a job running."""
        if self._results.stored() or self._directory.outcome.exists():
            return
        with file_lock(self._folder / LAUNCH_LOCK):  # waits for a job that is being created
            if not self._with_credentials(self._job.stop):
                self._check_account()
        if not self._directory.stop_request.exists():
            write_atomically(self._directory.stop_request, reason.encode())

    def adopt(self) -> None:
        """Job names are unique, so a request still in flight cannot create a second job."""
        if not self._with_credentials(self._job.describe):
            self._job.create(self._record.request)

    def _with_credentials(self, action: Callable[[], T]) -> T:
        """Renew expired credentials, or explain that the job goes on under its own role."""
        try:
            return self._account.renewing(action)
        except AwsError as error:
            if not error.needs_sign_in:
                raise
            profile = self._record.cluster.profile
            login = shlex.join(
                ["aws", "sso", "login", *(["--profile", profile] if profile else [])]
            )
            expired = AwsError(
                f"the AWS credentials have expired, or are not valid ({error.cause})",
                self._record.id,
                "The job goes on without them, and is billed until it ends. Sign in again, with "
                f"`{login}` or new keys. Then `gbdtlaunch resume {self._record.id}` attaches to "
                f"it, and `gbdtlaunch stop {self._record.id}` ends it.",
            )
            expired.code, expired.answered = error.code, True  # waiting would not help
            raise expired from error

    def stored_status(self) -> Status | None:
        """Phase times that include the image pull are dropped, as they would skew calibration."""
        if not (result := self._results.stored()):
            return None
        if not result.load_includes_pull:
            return result.status
        return replace(
            result.status, seconds=Seconds(result.status.seconds.total, None, None, None)
        )

    def _check_account(self) -> None:
        """A job that we cannot find may be running, and billed, in another account."""
        with translate_aws_errors("credentials"):
            ours = self._account.client("sts").get_caller_identity()["Account"]
        if (theirs := self._record.request["RoleArn"].split(":")[4]) != ours:
            cause = f"the job is in account {theirs}, and these credentials are of {ours}"
            raise Error(cause, self._record.id, "Sign in to that account, or set AWS_PROFILE.")

    def status(self) -> Status:
        return self._with_credentials(self._status)

    def _status(self) -> Status:
        if refused := self._directory.read_outcome():
            return self._empty_status(refused.state, refused.reason)
        result = self._results.stored()
        if not (result and result.is_fresh):
            if job := self._job.describe():
                if ended_at(job) is None:
                    return self._results.status(job, only_rank=0)
                result = self._results.collect(job, result)
            elif result is None:
                return self._status_without_job()
        return self._results.with_paths(result)

    def _status_without_job(self) -> Status:
        """The launcher may be creating the job at this moment, or may have died first."""
        self._check_account()
        if self._directory.stop_request.exists():
            return self._empty_status("stopped", "it was stopped before SageMaker had the job")
        if time.time() < self._record.submitted + _CREATE_SECONDS:
            return self._empty_status("pending", None)
        return self._empty_status(
            "failed", f"SageMaker has no job {self._job.name} in this account"
        )

    def _empty_status(self, state: State, reason: str | None) -> Status:
        workers = [WorkerUse(rank) for rank in range(self._record.cluster.instances)]
        unknown = Seconds(None, None, None, None)
        cost = self._record.earlier_cost_usd
        return Status(state, reason, 0, None, {}, unknown, workers, None, {}, False, cost_usd=cost)
