"""Where a run stands, in the same terms for every backend."""

import math
import time
from dataclasses import dataclass
from typing import Literal

from ..worker.store import Event, Outcome, Report, Store
from .record import RunRecord

State = Literal["pending", "running", "stopping", "completed", "failed", "stopped"]
ENDED: tuple[State, ...] = ("completed", "failed", "stopped")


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


@dataclass(frozen=True)
class Status:
    """What is unknown is None, never 0."""

    state: State
    reason: str | None
    rounds: int
    best_round: int | None
    metrics: dict[str, float | None]
    seconds: Seconds
    workers: list[WorkerUse]
    model: str | None
    cost_usd: float | None = None
    resumed: bool = False


def status_from_reports(store: Store, record: RunRecord, outcome: Outcome | None) -> Status:
    """The status of a run of our own workers. `outcome` is None while it goes on."""
    reports = [store.read_report(rank) for rank in range(record.instances)]
    leader = reports[0] or Report(rank=0, pid=0)
    state: State = "running" if any(reports) else "pending"
    if outcome:
        state = outcome.state
    elif store.stop_request.exists():
        state = "stopping"

    def last(event: Event) -> float | None:
        times = [report.events[event] for report in reports if report and event in report.events]
        return max(times) if len(times) == len(reports) else None

    described = (leader.best_round or leader.rounds) - 1
    return Status(
        state=state,
        reason=outcome.reason if outcome else None,
        rounds=leader.rounds,
        best_round=leader.best_round,
        metrics={name: _finite(values[described]) for name, values in leader.history.items()},
        seconds=Seconds(
            total=_span(record.submitted, outcome.ended if outcome else time.time()),
            startup=_span(record.submitted, last("joined")),
            load=_span(last("joined"), last("loaded")),
            train=_span(last("loaded"), last("trained")),
        ),
        workers=[_use(rank, report) for rank, report in enumerate(reports)],
        model=str(store.model) if state == "completed" else None,
    )


def _use(rank: int, report: Report | None) -> WorkerUse:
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


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
