"""The status of any job, and the fuller one of a training, in the same terms on every backend."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ..common.text import count, size
from ..runtime.job import Job
from ..runtime.model_file.decision import Decision
from ..runtime.run_directory import OUTCOME, Event, Outcome, Report, RunDirectory
from ..runtime.util.memory import machine_bytes
from ..store.records import Record
from ..store.run_store import RunFiles
from .estimates.memory import peak_memory
from .record import RunRecord
from .strategies import strategy_of
from .strategies.experts import ExpertStatus, expert_notices, experts_of

State = Literal["pending", "running", "stopping", "completed", "failed", "stopped"]
ENDED: tuple[State, ...] = ("completed", "failed", "stopped")
JOB_STATUS = "table-result.json"  # a JobStatus: from the job's first instance, and the final one


class JobStatus(Record):
    """What a scheduler knows of a job."""

    # A job that runs a Task reports one of these two, as `--json` would print it.
    result: dict[str, Any] | None = None
    error: dict[str, Any] | None = None
    state: State = "running"
    reason: str | None = None
    phase: str | None = None
    seconds: float | None = None
    billable_seconds: int | None = None


@dataclass(frozen=True)
class Seconds:
    """A phase ends when the last worker is through it."""

    total: float | None
    startup: float | None
    load: float | None
    train: float | None


@dataclass(frozen=True)
class WorkerUse:
    rank: int
    rows: int | None = None
    pid: int | None = None
    peak_memory_bytes: int | None = None
    cpu_seconds: float | None = None
    sent_bytes: int | None = None
    memory_utilization: float | None = None  # the highest sample, in percent
    cpu_utilization: float | None = None  # the mean sample, in percent of one core


@dataclass(frozen=True)
class RefitStatus:
    """The second training of `--refit`. The rest of a Status is of the first."""

    rows: int
    rounds: int
    rounds_done: int

    def __str__(self) -> str:
        done = "" if self.rounds_done == self.rounds else f"{self.rounds_done:,} of "
        return f"{done}{count(self.rounds, 'round')} on all {count(self.rows, 'row')}"


@dataclass(frozen=True)
class Chosen:
    """The trials that a search's model is made from: the best, or several that are averaged."""

    trials: list[int]  # their numbers, best first
    rounds: list[int]  # that each has in the model, after any refit
    value: float  # their score together, before any refit
    folds: list[float] | None  # each fold's
    beaten: dict[str, Any] | None = None  # the `trials` and `value` of an average that lost


@dataclass(frozen=True)
class Status:
    """The status of a training. A value that is unknown is None, never 0."""

    state: State
    reason: str | None
    rounds: int
    best_round: int | None
    metrics: dict[str, float | None]
    seconds: Seconds
    workers: list[WorkerUse]
    model: str | None
    history: dict[str, list[float | None]]  # each metric, round by round
    rows_verified: bool  # every instance has reported the rows that the plan gave it
    artifact: str | None = None  # a model in a format that XGBoost no longer loads
    phase: str | None = None  # the backend's own word for what is going on
    billable_seconds: int | None = None
    cost_usd: float | None = None
    resumed: bool = False
    experts: list[ExpertStatus] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    trials: list[dict[str, Any]] = field(default_factory=list)  # of a search, as they ended
    chosen: Chosen | None = None  # once a search has completed. Earlier releases stored none
    decision: Decision | None = None  # with --threshold or --calibrate, once it has completed
    refit: RefitStatus | None = None  # once it has begun

    def worst(self, figure: Literal["peak_memory_bytes", "sent_bytes"]) -> int | None:
        """The highest value among the workers that have reported one."""
        amounts = (getattr(use, figure) for use in self.workers)
        return max((amount for amount in amounts if amount is not None), default=None)


def status_from_reports(
    directory: RunDirectory, record: RunRecord, outcome: Outcome | None
) -> Status:
    """The status of a run of our own workers. `outcome` is None while it goes on."""
    reports = [directory.read_report(rank) for rank in range(record.cluster.instances)]
    leader = reports[0] or Report(rank=0, pid=0)
    state: State = "running" if any(reports) else "pending"
    if outcome:
        state = outcome.state
    elif directory.stop_request.exists():
        state = "stopping"

    def last(event: Event) -> float | None:
        return last_to_reach(event, reports)

    history = {name: list(map(finite, values)) for name, values in leader.history.items()}
    rows = [report.rows for report in reports if report and report.rows is not None]
    restarts, experts = directory.read_restarts(), experts_of(reports)
    return Status(
        state=state,
        reason=reason_of(outcome, record, reports) if outcome else None,
        rounds=leader.rounds,
        best_round=leader.best_round,
        metrics=metrics_at(history, leader.best_round or leader.rounds),
        seconds=Seconds(
            total=_span(record.submitted, outcome.ended if outcome else time.time()),
            startup=_span(record.submitted, last("joined")),
            load=_span(last("joined"), last("loaded")),
            train=_span(last("loaded"), last("trained")),
        ),
        workers=[use_of(rank, report) for rank, report in enumerate(reports)],
        model=str(directory.model) if state == "completed" else None,
        history=history,
        resumed=bool(restarts) or record.launches > 1,
        experts=experts,
        trials=leader.trials,
        chosen=chosen_of(reports) if state == "completed" else None,
        decision=decision_of(reports) if state == "completed" else None,
        refit=refit_of(reports, record),
        notices=restart_notices(restarts)
        + list(expert_notices(experts))
        + [
            f"{name} is not a finite number. Check that it suits the labels and their scale."
            for name, values in history.items()
            if outcome and values[-1] is None
        ],
        rows_verified=strategy_of(record.workload).has_planned_rows(
            Job.from_dict(record.request), rows
        ),
    )


def chosen_of(reports: Sequence[Report | None]) -> Chosen | None:
    leader = reports[0] if reports else None
    return Chosen(**leader.chosen) if leader and leader.chosen else None


def decision_of(reports: Sequence[Report | None]) -> Decision | None:
    leader = reports[0] if reports else None
    return Decision.from_dict(leader.decision) if leader and leader.decision else None


def refit_of(reports: Sequence[Report | None], record: RunRecord) -> RefitStatus | None:
    """After cross-validation, the training on all rows is the run's only one."""
    leader = reports[0] if reports and not record.fold_ids else None
    return RefitStatus(**leader.refit) if leader and leader.refit else None


def read_outcome(files: RunFiles) -> Outcome | None:
    with files.checkout(OUTCOME) as folder:
        return RunDirectory(folder).read_outcome()


def last_to_reach(event: Event, reports: Sequence[Report | None]) -> float | None:
    times = [report.events[event] for report in reports if report and event in report.events]
    return max(times) if times and len(times) == len(reports) else None


def restart_notices(restarts: Sequence[str]) -> list[str]:
    return [
        f"Attempt {number} ended, and was retried: {why}" for number, why in enumerate(restarts, 1)
    ]


def reason_of(outcome: Outcome, record: RunRecord, reports: Sequence[Report | None]) -> str | None:
    """The outcome's reason. If memory ran out, it adds the instance count that would fit."""
    if not (room := outcome.exhausted_bytes):
        return outcome.reason
    if record.resources.is_here and room >= machine_bytes():
        return (
            f"{outcome.reason}. Instances here share this machine's memory, so more would not fit. "
            "--external-memory needs less, and `gbdtlaunch advise --backend sagemaker` gives the "
            "machines that would."
        )
    if record.study:
        return f"{outcome.reason}. Smaller trees in --space need less, as does --external-memory."
    if remedy := strategy_of(record.workload).memory_remedy:
        return f"{outcome.reason}. {remedy} --external-memory needs less."
    instances = record.cluster.instances
    needs = {
        n: peak_memory(record.workload, record.resources.model_copy(update={"instances": n})).value
        for n in record.instance_counts
    }
    if needs.get(instances, 0) <= room:  # other processes used the rest of the memory
        room = min(room, max((r.peak_memory_bytes or 0 for r in reports if r), default=room))
    fitting = [n for n, need in needs.items() if n > instances and need <= room]
    advice = (
        f"No count that divides the shards is estimated to fit in {size(room)} each; shard finer"
    )
    if fitting:
        advice = f"An estimated {min(fitting)} instances would fit, with {size(room)} for each"
    return f"{outcome.reason}. {advice}. --external-memory needs less."


def metrics_at(history: dict[str, list[float | None]], number: int) -> dict[str, float | None]:
    return {name: values[number - 1] for name, values in history.items() if len(values) >= number}


def use_of(rank: int, report: Report | None) -> WorkerUse:
    if report is None:
        return WorkerUse(rank)
    return WorkerUse(
        rank,
        report.rows,
        report.pid,
        report.peak_memory_bytes,
        report.cpu_seconds,
        report.sent_bytes,
    )


def _span(start: float | None, end: float | None) -> float | None:
    return None if start is None or end is None else end - start


def finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
