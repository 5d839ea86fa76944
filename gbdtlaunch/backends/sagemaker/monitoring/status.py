"""A job's status from its description and logs. The logs can turn a success into a failure."""

import time
from typing import Any

from ....common.text import duration
from ....jobs.record import RunRecord
from ....jobs.status import (
    Seconds,
    State,
    Status,
    WorkerUse,
    chosen_of,
    decision_of,
    last_to_reach,
    metrics_at,
    reason_of,
    refit_of,
    restart_notices,
    use_of,
)
from ....jobs.strategies.experts import expert_notices, experts_of
from ....runtime.job import is_maximised
from ....runtime.run_directory import Event
from ....store.records import Frozen
from .failures import failure_reason
from .log_parser import ParsedLogs

WAITING = ("Starting", "Pending", "LaunchingMLInstances", "PreparingTrainingStack")
# "Downloading" covers both the data and the image pull, and SageMaker does not time them apart.
_STARTING = (*WAITING, "Downloading", "DownloadingTrainingImage")
_EVENTS: tuple[Event, ...] = ("joined", "loaded", "trained")


class JobContext(Frozen):
    """What the status reader needs besides the request. It is stored in the run's record."""

    usd_per_hour: float | None
    rows: int  # on all hosts together, as SageMaker does not say which gets which object
    features: int
    feature_names: list[str] | None
    model_attributes: dict[str, str]
    watched: str | None = None  # the metric of early stopping
    maximize: bool = False  # higher is better for that metric, which is the user's own
    padded: bool = False  # the last of the features is the constant of libsvm shards
    has_true_scores: bool = True  # the built-in algorithm's ranking metrics depend on row order


def status_of(
    job: dict[str, Any], parsed: ParsedLogs, record: RunRecord, stop_reason: str | None
) -> Status:
    context, hosts = JobContext(**record.context), record.cluster.instances
    state, reason = _state(job, parsed, record, stop_reason)
    if state == "completed" and (fault := _data_mismatch(parsed, context, hosts)):
        state, reason = "failed", f"SageMaker reports success, but {fault}"
    best_round = _best_round(parsed, context) if state == "completed" else None
    billable = job.get("BillableTimeInSeconds")
    price = None if billable is None else context.usd_per_hour
    earlier, experts = record.earlier_cost_usd, experts_of(parsed.reports)
    return Status(
        state=state,
        reason=reason,
        rounds=parsed.rounds,
        best_round=best_round,
        metrics=_metrics(job, parsed, record, best_round) if context.has_true_scores else {},
        seconds=_seconds(job, parsed, record),
        workers=[use_of(rank, report) for rank, report in enumerate(parsed.reports)]
        or [WorkerUse(rank, parsed.rows.get(rank)) for rank in range(hosts)],
        model=None,
        history=parsed.history if context.has_true_scores else {},
        rows_verified=len(parsed.rows) == hosts and not _data_mismatch(parsed, context, hosts),
        phase=job.get("SecondaryStatus"),
        billable_seconds=billable,
        # With spot the billable time is already discounted, so the on-demand price applies.
        cost_usd=price * hosts * (billable or 0) / 3600 + (earlier or 0) if price else earlier,
        resumed=_was_interrupted(job) or parsed.restarted or record.launches > 1,
        experts=experts,
        trials=list(parsed.trials.values()),
        chosen=chosen_of(parsed.reports) if state == "completed" else None,
        decision=decision_of(parsed.reports) if state == "completed" else None,
        refit=refit_of(parsed.reports, record),
        notices=[*restart_notices(parsed.restarts), *expert_notices(experts)],
    )


def _state(
    job: dict[str, Any], parsed: ParsedLogs, record: RunRecord, stop_reason: str | None
) -> tuple[State, str | None]:
    primary, secondary = job["TrainingJobStatus"], job.get("SecondaryStatus")
    passed = {secondary, *(step["Status"] for step in _steps(job))}
    if primary == "Completed":
        return "completed", None
    if primary == "Failed" and parsed.outcome and parsed.outcome.reason:
        return "failed", reason_of(parsed.outcome, record, parsed.reports)
    if primary == "Failed":
        reported = job.get("FailureReason", "SageMaker gave no reason")
        return "failed", failure_reason(reported, parsed.errors, not record.resources.is_builtin)
    if primary == "Stopped":
        if "MaxRuntimeExceeded" in passed:
            limit = duration(record.cluster.max_runtime or 0)
            return "failed", f"it reached the runtime limit of {limit}; see --max-runtime"
        if "MaxWaitTimeExceeded" in passed:
            return "failed", "it waited too long for spot instances"
        return "stopped", stop_reason or "it was stopped from elsewhere"
    if primary in ("Stopping", "Deleting"):
        return "stopping", stop_reason
    return "pending" if passed <= {*WAITING, None} else "running", None


def _data_mismatch(parsed: ParsedLogs, context: JobContext, hosts: int) -> str | None:
    """How the data that the hosts read differs from the plan, among hosts whose logs arrived."""
    if parsed.dropped:
        names = ", ".join(f"algo-{rank + 1}" for rank in sorted(parsed.dropped))
        return f"{names} took no part, so the model lacks their rows"
    for rank, columns in parsed.columns.items():
        if columns != context.features:
            return f"algo-{rank + 1} read {columns} features, not {context.features}"
    rows = sum(parsed.rows.values())
    if len(parsed.rows) == hosts and rows != context.rows:
        return f"the hosts trained on {rows:,} rows, and the plan gave them {context.rows:,}"
    return None


def _best_round(parsed: ParsedLogs, context: JobContext) -> int | None:
    """The best round by the logs' rounded scores, until the fetched model gives its own."""
    if not (watched := context.watched):
        return None
    if parsed.reports and (leader := parsed.reports[0]) and leader.best_round:
        return leader.best_round  # an average keeps all its rounds, whichever scores best
    sign = -1 if is_maximised(watched, context.maximize) else 1
    scores = parsed.history.get(f"validation-{watched}", [])
    ranked = [(sign * score, n) for n, score in enumerate(scores, 1) if score is not None]
    return min(ranked)[1] if ranked else None


def _metrics(
    job: dict[str, Any], parsed: ParsedLogs, record: RunRecord, best_round: int | None
) -> dict[str, float | None]:
    """If a completed job's logs are incomplete, their last round is not the model's."""
    if job["TrainingJobStatus"] != "Completed" or parsed.rounds >= record.rounds:
        return metrics_at(parsed.history, best_round or parsed.rounds)
    if record.context.get("watched"):
        return metrics_at(parsed.history, best_round) if best_round else {}
    listed = job.get("FinalMetricDataList", [])
    return {metric["MetricName"].replace(":", "-"): metric["Value"] for metric in listed}


def _steps(job: dict[str, Any]) -> list[dict[str, Any]]:
    return list(job.get("SecondaryStatusTransitions", []))


def ended_at(job: dict[str, Any]) -> float | None:
    if job["TrainingJobStatus"] not in ("Completed", "Failed", "Stopped"):
        return None
    moment = job.get("TrainingEndTime") or job.get("LastModifiedTime") or job["CreationTime"]
    return float(moment.timestamp())


def _seconds(job: dict[str, Any], parsed: ParsedLogs, record: RunRecord) -> Seconds:
    """The hosts' own times where they are known. SageMaker's phases do not time loading."""
    created = job["CreationTime"].timestamp()
    total = (ended_at(job) or time.time()) - created
    started, loaded, trained = _milestones(job, parsed, record)
    if started and loaded and trained and not (parsed.restarted or _was_interrupted(job)):
        return Seconds(total, started - created, loaded - started, max(0.0, trained - loaded))
    return Seconds(total, _time_in(_STARTING, job), None, _time_in(("Training",), job))


def _milestones(job: dict[str, Any], parsed: ParsedLogs, record: RunRecord) -> list[float | None]:
    """When the last host had started, loaded its rows, and trained."""
    if not record.resources.is_builtin:
        return [last_to_reach(event, parsed.reports) for event in _EVENTS]
    rounds_trail = (
        job["TrainingJobStatus"] == "Completed"
        and parsed.rounds < record.rounds
        and not record.context.get("watched")
    )
    if rounds_trail or len(parsed.loaded) < record.cluster.instances:
        return [None, None, None]
    loaded, trained = max(parsed.loaded.values()), parsed.trained
    if trained and trained <= loaded:  # the logs' times are too coarse for so short a training
        trained = _end_of_training(job)
    return [max(parsed.started.values()), loaded, trained]


def _end_of_training(job: dict[str, Any]) -> float | None:
    ends = [step.get("EndTime") for step in _steps(job) if step["Status"] == "Training"]
    return float(ends[-1].timestamp()) if ends and ends[-1] else None


def _time_in(statuses: tuple[str, ...], job: dict[str, Any]) -> float | None:
    """Phases repeat after an interruption, so their times are summed."""
    lengths = [
        (step["EndTime"] - step["StartTime"]).total_seconds()
        for step in _steps(job)
        if step["Status"] in statuses and "EndTime" in step
    ]
    return sum(lengths) if lengths else None


def _was_interrupted(job: dict[str, Any]) -> bool:
    return any(step["Status"] == "Interrupted" for step in _steps(job))
