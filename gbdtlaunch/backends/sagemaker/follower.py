"""Follows a training job, and collects its results once it has ended."""

import statistics
import time
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ...aws.account import Account, AwsError
from ...aws.instances import InstanceType
from ...runs.record import RunRecord
from ...runs.status import Seconds, State, Status, WorkerUse, metrics_at
from ...storage.records import Record
from ...worker.files import write_atomically
from ...worker.store import Store
from .api import TrainingJob
from .artifact import ARTIFACT, CONVERT, NoModel, fetch_model
from .cloudwatch import Logs, host_samples
from .context import Context
from .transcript import read_transcript
from .verdict import ended_at, status_of

RESULT = "result.json"

# Logs and metrics trail a job by minutes. Until they are in, its result is collected anew.
LATE_DATA_SECONDS, RECOLLECT_SECONDS = 600.0, 20.0
_CREATE_SECONDS = 600
_UNVERIFIED = (
    "Not every host's log has arrived, so the rows that it trained on are unverified. "
    "`gbdtlaunch status` looks again."
)


class Result(Record):
    """Kept because CloudWatch forgets. Paths in it are relative to the run's folder."""

    status: Status
    collected: float
    final: bool
    model_rounds: int | None


class SageMakerFollower:
    billed = True
    poll_seconds = (2.0, 15.0)
    # SageMaker's own limit on waiting is ignored for CPU instances.
    queue_seconds: float | None = 3600.0

    def __init__(self, folder: Path, record: RunRecord) -> None:
        self._folder, self._record, self._store = folder, record, Store(folder)
        self._account = Account(record.cluster.profile, record.cluster.region)
        self._job = TrainingJob(self._account, record.request["TrainingJobName"])
        self._logs = Logs(self._account, self._job.name)
        if record.cluster.spot:
            self.queue_seconds = None  # MaxWaitTimeInSeconds sees to it

    def logs(self) -> list[str]:
        return [f"[{rank}] {text}" for rank, text in self._logs.read()]

    def stop(self, reason: str) -> None:
        self._job.stop()
        write_atomically(self._store.stop_request, reason.encode())

    def status(self) -> Status:
        if refused := self._store.read_outcome():
            return self._blank(refused.state, refused.reason)
        path = self._folder / RESULT
        result = Result.load(path) if path.exists() else None
        if not (result and (result.final or time.time() < result.collected + RECOLLECT_SECONDS)):
            if job := self._job.describe():
                if ended_at(job) is None:
                    return self._judge(job, only_rank=0)
                result = self._collect(job, result)
                result.save(path)
            elif result is None:
                return self._absent()
        status = result.status
        return replace(
            status,
            model=status.model and str(self._folder / status.model),
            artifact=status.artifact and str(self._folder / status.artifact),
        )

    def _absent(self) -> Status:
        """The launcher may be creating the job at this moment, or may have died first."""
        if self._store.stop_request.exists():
            return self._blank("stopped", "it was stopped before SageMaker had the job")
        if time.time() < self._record.submitted + _CREATE_SECONDS:
            return self._blank("pending", None)
        return self._blank("failed", f"SageMaker has no job {self._job.name} in this account")

    def _blank(self, state: State, reason: str | None) -> Status:
        workers = [WorkerUse(rank) for rank in range(self._record.cluster.instances)]
        unknown = Seconds(None, None, None, None)
        return Status(state, reason, 0, None, {}, unknown, workers, None, {}, rows_verified=False)

    def _judge(self, job: dict[str, Any], only_rank: int | None = None) -> Status:
        notices = []
        try:
            self._logs.read(only_rank)
        except AwsError as error:
            notices.append(f"The logs could not be read: {error.cause}")
        stop = self._store.stop_request
        reason = stop.read_text() if stop.exists() else None
        status = status_of(job, read_transcript(self._logs.lines), self._record, reason)
        return replace(status, notices=notices)

    def _collect(self, job: dict[str, Any], earlier: Result | None) -> Result:
        ended = ended_at(job) or 0.0
        status = self._with_utilisation(self._judge(job), job["CreationTime"], ended)
        model_rounds = None
        if status.state == "completed":
            status, model_rounds = self._with_model(status, job, earlier)
        if status.state == "completed" and not status.rows_verified:
            status.notices.append(_UNVERIFIED)
        final = time.time() > ended + LATE_DATA_SECONDS and not any(
            "could not be read" in notice for notice in status.notices
        )
        return Result(status=status, collected=time.time(), final=final, model_rounds=model_rounds)

    def _with_model(
        self, status: Status, job: dict[str, Any], earlier: Result | None
    ) -> tuple[Status, int | None]:
        if earlier and (name := earlier.status.model or earlier.status.artifact):
            rounds = earlier.model_rounds
        else:
            try:
                if not (uri := job.get("ModelArtifacts", {}).get("S3ModelArtifacts")):
                    raise NoModel("it left no model")
                fetched = fetch_model(
                    self._account, uri, self._folder, Context(**self._record.context)
                )
            except NoModel as fault:
                return replace(
                    status, state="failed", reason=f"SageMaker reports success, but {fault}"
                ), None
            name, rounds = fetched.name, fetched.rounds
        if name == ARTIFACT:
            return replace(status, artifact=name, notices=[*status.notices, CONVERT]), None

        status = replace(status, model=name, rounds=max(status.rounds, rounds or 0))
        if rounds and "early_stopping_rounds" in self._record.request["HyperParameters"]:
            status = replace(status, best_round=rounds, metrics=metrics_at(status.history, rounds))
        elif rounds != self._record.rounds:
            reason = f"the model has {rounds} rounds, not {self._record.rounds}"
            status = replace(status, state="failed", reason=reason, model=None)
        return status, rounds

    def _with_utilisation(self, status: Status, start: datetime, ended: float) -> Status:
        try:
            end = datetime.fromtimestamp(ended, UTC)
            samples = host_samples(self._account, self._job.name, len(status.workers), start, end)
        except AwsError as error:
            status.notices.append(f"The hosts' metrics could not be read: {error.cause}")
            return status
        memory_bytes = InstanceType(self._record.cluster.instance_type or "").memory_bytes

        def measured(use: WorkerUse) -> WorkerUse:
            memory = max(samples[use.rank, "MemoryUtilization"], default=None)
            cpu = samples[use.rank, "CPUUtilization"]
            return replace(
                use,
                memory_utilization=memory,
                cpu_utilization=statistics.fmean(cpu) if cpu else None,
                peak_memory_bytes=round(memory / 100 * memory_bytes)
                if memory and memory_bytes
                else None,
            )

        return replace(status, workers=[measured(use) for use in status.workers])
