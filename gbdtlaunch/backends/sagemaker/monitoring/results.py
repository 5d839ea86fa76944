"""Collects a job's logs, host metrics and model into a result in the run's folder."""

import statistics
import time
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, Self

from ....common.aws import Account, AwsError
from ....common.errors import Error, Refused
from ....jobs.record import RunRecord
from ....jobs.status import Status, WorkerUse, metrics_at
from ....models.tarball import NoModel
from ....runtime.run_directory import ID_TABLES, SAMPLE, STOP
from ....store.records import Record
from ....store.run_store import RunFiles
from ..account.instances import InstanceType
from .artifact import FetchedModel, corrected_copy, fetch_model, fetch_reports
from .cloudwatch import Logs, host_samples
from .log_parser import parse_logs
from .status import JobContext, ended_at, status_of
from .stored_log import StoredLog

RESULT = "result.json"

# Logs and metrics can arrive minutes after a job ends. Until then, its result is collected again.
LATE_DATA_SECONDS, RECOLLECT_SECONDS = 600.0, 20.0
_UNVERIFIED = "Not every host's log has arrived, so the rows that it trained on are unverified."
_UNCORRECTED = (
    "The built-in algorithm misreads some decimals, and no corrected copy of its model could be "
    "written to the run's folder. `gbdtlaunch predict` corrects the model as it loads it."
)
_LOOKS_AGAIN = " `gbdtlaunch status` looks again."


class Result(Record):
    """An ended job's status, stored as CloudWatch's data expires. Paths are relative to the run."""

    status: Status
    collected: float
    final: bool
    model_rounds: int | None
    model_notice: str | None = None
    launch: int = 1
    thresholds_checked: bool = False  # the first release kept a built-in model as it came
    load_includes_pull: bool = True  # the first release counted the image pull as load time
    is_unfetched: bool = False  # the job succeeded, and its model is still only on S3

    @classmethod
    def of_launch(cls, files: RunFiles, launch: int) -> Self | None:
        if not files.exists(RESULT) or (result := files.load(RESULT, cls)).launch != launch:
            return None
        status = result.status
        if status.state == "completed" and not (status.model or status.artifact):
            status = _unfetched(status, "it could not be read")  # as earlier releases stored it
            return result.model_copy(update={"status": status, "is_unfetched": True})
        return result

    @property
    def is_fresh(self) -> bool:
        is_recent = time.time() < self.collected + RECOLLECT_SECONDS
        return not self.is_unfetched and (self.final or is_recent)

    @property
    def is_provisional(self) -> bool:
        """Whether it lacks the model, or a part of the logs that may yet arrive."""
        status = self.status
        rounds = max(map(len, status.history.values()), default=0)
        is_whole = status.state != "completed" or (status.rows_verified and rounds >= status.rounds)
        return self.is_unfetched or not (self.final or is_whole)


def check_nothing_to_fetch(files: RunFiles, launch: int) -> None:
    """Refuse to pay for a second job while the model of the last one waits on S3."""
    if (result := Result.of_launch(files, launch)) and result.is_unfetched:
        remedy = f"Fix that, and resume again. `gbdtlaunch replay {files.id}` trains anew."
        raise Refused(result.status.reason or "", files.id, remedy)


def _unfetched(status: Status, cause: str) -> Status:
    reason = (
        f"the job finished, but its model was not fetched ({cause}). It stays on S3, and "
        "`status` or `resume` fetches it without another job"
    )
    return replace(status, state="failed", reason=reason)


class ResultCollector:
    def __init__(self, files: RunFiles, record: RunRecord, account: Account, logs: Logs) -> None:
        self._files, self._record, self._account, self._logs = files, record, account, logs
        self._folder = files.local_folder()
        self._stored_log = StoredLog(files, record.request["TrainingJobName"])

    def stored(self) -> Result | None:
        return Result.of_launch(self._files, self._record.launches)

    def with_paths(self, result: Result) -> Status:
        status = result.status
        if status.artifact:
            return replace(status, artifact=str(self._folder / status.artifact))
        if not status.model:
            return status
        model, notices = self._folder / status.model, status.notices
        if self._record.resources.is_builtin and not result.thresholds_checked:
            try:
                model = corrected_copy(model)
            except (OSError, ValueError):  # XGBoostError is a ValueError
                notices = [*notices, _UNCORRECTED]
        return replace(status, model=str(model), notices=notices)

    def status(self, job: dict[str, Any], only_rank: int | None = None) -> Status:
        notices = []
        try:
            self._logs.read(only_rank)
        except AwsError as error:
            notices.append(_unreadable("The logs", error))
        reason = stop.decode() if (stop := self._files.read(STOP)) else None
        lines = self._stored_log.merge(self._logs.lines) if ended_at(job) else self._logs.lines
        parsed, model_uri = parse_logs(lines), _model_uri(job)
        if model_uri and self._record.cluster.mode == "script" and ended_at(job):
            try:
                with self._files.checkout() as folder:
                    if reports := fetch_reports(self._account, model_uri, folder):
                        parsed.add_reports(reports)
            except AwsError as error:
                notices.append(_unreadable("The workers' reports", error))
        status = status_of(job, parsed, self._record, reason)
        return replace(status, notices=status.notices + notices)

    def collect(self, job: dict[str, Any], earlier: Result | None) -> Result:
        ended = ended_at(job) or 0.0
        status = self._with_utilisation(self.status(job), job["CreationTime"], ended)
        fetched, is_unfetched = None, False
        if status.state == "completed":
            try:
                fetched = self._fetch_model(job, earlier)
                status = self._with_model(status, fetched)
            except NoModel as fault:
                status = replace(
                    status, state="failed", reason=f"SageMaker reports success, but {fault}"
                )
            except Error as error:
                if isinstance(error, AwsError) and error.needs_sign_in:
                    raise
                status, is_unfetched = (
                    _unfetched(status, f"{error.place}: {error.cause}. {error.remedy}"),
                    True,
                )
        final = time.time() > ended + LATE_DATA_SECONDS and not any(
            "could not be read" in notice for notice in status.notices
        )
        if status.state == "completed" and not status.rows_verified:
            status.notices.append(_UNVERIFIED if final else _UNVERIFIED + _LOOKS_AGAIN)
        result = Result(
            status=status,
            collected=time.time(),
            final=final,
            model_rounds=fetched and fetched.rounds,
            model_notice=fetched and fetched.notice,
            launch=self._record.launches,
            thresholds_checked=bool(fetched and fetched.thresholds_checked),
            load_includes_pull=False,
            is_unfetched=is_unfetched,
        )
        self._files.save(RESULT, result)
        return result

    def _fetch_model(self, job: dict[str, Any], earlier: Result | None) -> FetchedModel:
        if earlier and (name := earlier.status.model or earlier.status.artifact):
            return FetchedModel(
                name, earlier.model_rounds, earlier.model_notice, earlier.thresholds_checked
            )
        if not (uri := _model_uri(job)):
            raise NoModel("it left no model")
        context, is_builtin = JobContext(**self._record.context), self._record.resources.is_builtin
        with self._files.checkout(ID_TABLES, SAMPLE) as folder:
            return fetch_model(self._account, uri, folder, context, is_builtin)

    def _with_model(self, status: Status, fetched: FetchedModel) -> Status:
        if fetched.notice:
            return replace(status, artifact=fetched.name, notices=[*status.notices, fetched.notice])
        parent = self._record.parent
        rounds = (fetched.rounds or 0) - (parent.rounds if parent else 0)
        if self._record.workload.refit_rounds:  # only the reports tell of the first training
            return replace(status, model=fetched.name)
        status = replace(status, model=fetched.name, rounds=max(status.rounds, rounds))
        if rounds and self._record.context.get("watched"):
            return replace(status, best_round=rounds, metrics=metrics_at(status.history, rounds))
        if rounds != self._record.rounds:
            raise NoModel(f"the model has {rounds} rounds, not {self._record.rounds}")
        return status

    def _with_utilisation(self, status: Status, start: datetime, ended: float) -> Status:
        try:
            end = datetime.fromtimestamp(ended, UTC)
            name = self._record.request["TrainingJobName"]
            samples = host_samples(self._account, name, len(status.workers), start, end)
        except AwsError as error:
            status.notices.append(_unreadable("The hosts' metrics", error))
            return status
        memory_bytes = InstanceType(self._record.cluster.instance_type or "").memory_bytes

        def measured(use: WorkerUse) -> WorkerUse:
            memory = max(samples[use.rank, "MemoryUtilization"], default=None)
            cpu = samples[use.rank, "CPUUtilization"]
            sampled = round(memory / 100 * memory_bytes) if memory and memory_bytes else None
            return replace(
                use,
                memory_utilization=memory,
                cpu_utilization=statistics.fmean(cpu) if cpu else None,
                peak_memory_bytes=use.peak_memory_bytes or sampled,
            )

        return replace(status, workers=[measured(use) for use in status.workers])


def _unreadable(what: str, error: AwsError) -> str:
    """The error as a notice. Expired credentials raise, so that they are renewed."""
    if error.needs_sign_in:
        raise error
    return f"{what} could not be read: {error.cause}"


def _model_uri(job: dict[str, Any]) -> str | None:
    uri: str | None = job.get("ModelArtifacts", {}).get("S3ModelArtifacts")
    return uri
