"""Submits, describes and cancels a job of any kind as a SageMaker training job."""

import shlex
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from ...common.aws import Account, AwsError
from ...common.errors import Error
from ...common.text import duration
from ...config.spec import ClusterSpec
from ...jobs.definition import JobDef
from ...jobs.record import JobRecord
from ...jobs.status import ENDED, JOB_STATUS, JobStatus
from ...runtime.run_directory import OUTCOME, STOP
from ...runtime.supervise.sagemaker import STATUS_PREFIX
from ...store.layout import LAUNCH_LOCK
from ...store.run_store import RunFiles
from ...store.s3 import S3Prefix
from ..base import Capabilities, DryRun, Scheduler
from .account.instances import InstanceType
from .api import TrainingJob
from .images import xgboost_of
from .monitoring.cloudwatch import Logs
from .monitoring.status import WAITING, ended_at
from .monitoring.stored_log import StoredLog
from .tables.planning import plan_task
from .training.modes import MODES

T = TypeVar("T")

_CREATE_SECONDS = 600  # how long a submitted job may be unknown to SageMaker


class SageMakerScheduler(Scheduler):
    billed = True
    poll_seconds = (2.0, 15.0)
    # SageMaker's own limit on waiting is ignored for CPU instances.
    queue_seconds: float | None = 3600.0

    def __init__(self, files: RunFiles, record: JobRecord) -> None:
        super().__init__(files, record)
        self.account = Account(record.cluster.profile, record.cluster.region)
        self.job = TrainingJob(self.account, record.request["TrainingJobName"])
        self.cloudwatch = Logs(self.account, self.job.name)
        self.stored_log = StoredLog(files, self.job.name)
        if record.cluster.spot:
            self.queue_seconds = None  # MaxWaitTimeInSeconds limits the wait

    @staticmethod
    def capabilities(cluster: ClusterSpec) -> Capabilities:
        mode = MODES["builtin" if cluster.mode == "builtin" else "script"]
        return replace(mode.capabilities, xgboost=xgboost_of(cluster.image_version))

    @staticmethod
    def dry_run(job: JobDef) -> DryRun:
        return plan_task(job)

    @staticmethod
    def cluster_for_tasks(cluster: ClusterSpec) -> ClusterSpec:
        changes: dict[str, Any] = {"image_version": None}
        if cluster.instance_type and InstanceType(cluster.instance_type).has_accelerator:
            changes |= {"instance_type": None, "price": None}
        return cluster.model_copy(update=changes)

    def submit(self) -> None:
        self.job.create(self.record.request)

    def adopt(self) -> None:
        """Job names are unique, so a request still in flight cannot create a second job."""
        if not self.with_credentials(self.job.describe):
            self.submit()

    def logs(self) -> list[str]:
        lines = self.with_credentials(self.stored_log.read)
        try:
            lines = max(self.with_credentials(self.cloudwatch.read), lines, key=len)
        except AwsError:
            if not lines:
                raise
        return [f"[{rank}] {text}" for rank, text, _ in lines if not text.startswith(STATUS_PREFIX)]

    def cancel(self, reason: str) -> None:
        """Nothing is collected first, as a failure in that must not keep a job running."""
        self.with_credentials(lambda: self._cancel(reason))

    def _cancel(self, reason: str) -> None:
        if self.files.exists(OUTCOME) or self._final_status():
            return
        with self.files.lease(LAUNCH_LOCK):  # waits for a job that is being created
            if not self.job.stop():
                self._check_account()
        if not self.files.exists(STOP):
            self.files.write(STOP, reason.encode())

    def describe(self) -> JobStatus:
        """The final status is stored, so that an ended job opens without AWS."""
        return self.with_credentials(lambda: self._final_status() or self._describe())

    def _final_status(self) -> JobStatus | None:
        """In a bucket, the file is first the instance's report, which has no state."""
        stored = self.files.load(JOB_STATUS, JobStatus) if self.files.exists(JOB_STATUS) else None
        return stored if stored and (stored.state in ENDED or not self.files.is_remote) else None

    def _describe(self) -> JobStatus:
        if (job := self.job.describe()) is None:
            return self.status_without_job()
        ended = ended_at(job)
        seconds = (ended or time.time()) - job["CreationTime"].timestamp()
        times = {"seconds": seconds, "billable_seconds": job.get("BillableTimeInSeconds")}
        status = (self._ended(job) if ended else _unfinished(job)).model_copy(update=times)
        if ended:
            with suppress(AwsError):  # a log that cannot be read must not hide the result
                self.stored_log.merge(self.cloudwatch.read())
            self.files.save(JOB_STATUS, status)
        return status

    def _ended(self, job: dict[str, Any]) -> JobStatus:
        """If the first host wrote a result, the job completed, whatever became of it later."""
        storage = S3Prefix(self.record.request["OutputDataConfig"]["S3OutputPath"], self.account)
        content = storage.read(JOB_STATUS)
        reported = JobStatus.parse(content, storage.uri(JOB_STATUS)) if content else JobStatus()
        steps = [step["Status"] for step in job.get("SecondaryStatusTransitions", [])]
        if reported.result:
            return JobStatus(state="completed", result=reported.result)
        if "MaxRuntimeExceeded" in (job.get("SecondaryStatus"), *steps):
            limit = duration(self.record.cluster.max_runtime or 0)
            reason = f"it reached the runtime limit of {limit}; see --max-runtime and --max-cost"
        elif job["TrainingJobStatus"] == "Stopped":
            why = self.files.read(STOP) or b"it was stopped from elsewhere"
            return JobStatus(state="stopped", reason=why.decode())
        elif reported.error:
            reason = f"{reported.error['place']}: {reported.error['cause']}"
        else:
            reason = job.get("FailureReason", "the job ended, and left no result")
        return JobStatus(state="failed", reason=reason, error=reported.error)

    def status_without_job(self) -> JobStatus:
        """The launcher may be creating the job at this moment, or may have died first."""
        self._check_account()
        if self.files.exists(STOP):
            return JobStatus(state="stopped", reason="it was stopped before SageMaker had the job")
        if time.time() < self.record.submitted + _CREATE_SECONDS:
            return JobStatus(state="pending")
        reason = f"SageMaker has no job {self.job.name} in this account"
        return JobStatus(state="failed", reason=reason)

    def _check_account(self) -> None:
        """A job that we cannot find may be running, and billed, in another account."""
        ours = self.account.identity["Account"]
        if (theirs := self.record.request["RoleArn"].split(":")[4]) != ours:
            cause = f"the job is in account {theirs}, and these credentials are of {ours}"
            raise Error(cause, self.record.id, "Sign in to that account, or set AWS_PROFILE.")

    def with_credentials(self, action: Callable[[], T]) -> T:
        """Renew expired credentials, or explain that the job goes on under its own role."""
        try:
            return self.account.renewing(action)
        except AwsError as error:
            if not error.needs_sign_in or error.place == self.record.id:  # explained already
                raise
            name, profile = self.record.id, self.record.cluster.profile
            login = shlex.join(
                ["aws", "sso", "login", *(["--profile", profile] if profile else [])]
            )
            expired = AwsError(
                f"the AWS credentials have expired, or are not valid ({error.cause})",
                name,
                "The job goes on without them, and is billed until it ends. Sign in again, with "
                f"`{login}` or new keys. Then `gbdtlaunch resume {name}` attaches to "
                f"it, and `gbdtlaunch stop {name}` ends it.",
            )
            expired.code, expired.answered = error.code, True  # waiting would not help
            raise expired from error


def _unfinished(job: dict[str, Any]) -> JobStatus:
    phase = job.get("SecondaryStatus")
    if job["TrainingJobStatus"] != "InProgress":
        return JobStatus(state="stopping")
    if phase in WAITING:
        return JobStatus(state="pending", phase="waiting for instances")
    return JobStatus(phase="working" if phase == "Training" else str(phase).lower())
