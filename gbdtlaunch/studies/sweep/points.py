"""The measured points of a study, with their medians and speed-ups."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ...jobs.record import RunRecord
from ...jobs.status import Status
from .record import PlannedPoint
from .scoring import Scoring

_MEDIANS = (
    *("total_seconds", "startup_seconds", "load_seconds", "train_seconds"),
    *("loss", "peak_memory_bytes", "sent_bytes", "cost_usd"),
)


@dataclass(frozen=True)
class Point:
    """One row of results: medians over the repeats. Memory and traffic are the worst worker's."""

    factor: int
    instances: int
    state: str  # the run's state, or "not started"
    shared_cores: bool = False
    resumed: bool = False
    total_seconds: float | None = None
    startup_seconds: float | None = None
    load_seconds: float | None = None
    train_seconds: float | None = None
    speedup: float | None = None
    efficiency: float | None = None
    loss: float | None = None
    peak_memory_bytes: int | None = None
    sent_bytes: int | None = None
    cost_usd: float | None = None
    run: str = ""  # the ids of its runs, with spaces between them
    variant: str = ""
    repeats: int = 0  # how many completed runs the figures come from
    fastest_seconds: float | None = None
    slowest_seconds: float | None = None
    predicted_seconds: float | None = None
    predicted_memory_bytes: int | None = None
    scoring: Scoring = field(default_factory=Scoring)
    history: dict[str, list[float | None]] = field(default_factory=dict)  # of its first run

    @property
    def loss_metric(self) -> str:
        return self.scoring.metric

    @property
    def series(self) -> tuple[str, int]:
        """The key shared by points that differ only in their instance count."""
        return self.variant, self.factor

    @property
    def comparable_seconds(self) -> float | None:
        """The total time, if it may be compared with other points'."""
        return None if self.shared_cores or self.resumed else self.total_seconds

    def as_row(self) -> dict[str, Any]:
        row = {name: v for name, v in vars(self).items() if name not in ("scoring", "history")}
        return row | {"loss_metric": self.loss_metric + self.scoring.caveat}


def loss_heading(points: Sequence[Point], loss: str) -> str:
    """What a table or an axis calls the points' losses."""
    return loss + max((point.scoring.caveat for point in points), default="")


def point_of(planned: PlannedPoint, found: tuple[RunRecord, Status] | None) -> Point:
    """The results of one run. `found` is None if it has not started."""
    point = Point(
        planned.factor,
        planned.instances,
        "not started",
        variant=planned.variant,
        predicted_seconds=planned.predicted_seconds,
        predicted_memory_bytes=planned.predicted_memory_bytes,
    )
    if found is None:
        return point
    record, status = found
    point = replace(
        point,
        instances=record.cluster.instances,
        state=status.state,
        shared_cores=record.resources.shared_cores,
        resumed=status.resumed,
        cost_usd=status.cost_usd,
        run=record.id,
        scoring=Scoring.of(record.loss, planned.config),
    )
    if status.state != "completed":
        return point
    return replace(
        point,
        total_seconds=status.seconds.total,
        startup_seconds=status.seconds.startup,
        load_seconds=status.seconds.load,
        train_seconds=status.seconds.train,
        loss=status.metrics.get(record.loss),
        peak_memory_bytes=status.worst("peak_memory_bytes"),
        sent_bytes=status.worst("sent_bytes"),
        history=status.history,
    )


def with_repeats_merged(runs: Sequence[Point]) -> list[Point]:
    repeats: dict[object, list[Point]] = {}
    for run in runs:
        repeats.setdefault((run.series, run.instances), []).append(run)
    return [_median_of(each) for each in repeats.values()]


def _median_of(runs: Sequence[Point]) -> Point:
    """The median of a point's repeats. Resumed runs count only if no other has completed."""
    completed = [run for run in runs if run.state == "completed"]
    if not (usable := [run for run in completed if not run.resumed] or completed):
        return runs[0]
    medians: dict[str, Any] = {}
    for name in _MEDIANS:
        if known := [value for run in usable if (value := getattr(run, name)) is not None]:
            middle = statistics.median(known)
            medians[name] = round(middle) if name.endswith("bytes") else middle
    times = [run.total_seconds for run in usable if run.total_seconds is not None]
    return replace(
        usable[0],
        **medians,
        run=" ".join(run.run for run in usable),
        repeats=len(usable),
        fastest_seconds=min(times, default=None),
        slowest_seconds=max(times, default=None),
    )


def with_speedups(points: Sequence[Point]) -> list[Point]:
    """Add each point's speed-up over the fewest instances in its series."""

    def compared(point: Point) -> Point:
        if not point.comparable_seconds:
            return point
        fewest, seconds = min(
            (p.instances, p.comparable_seconds)
            for p in points
            if p.series == point.series and p.comparable_seconds
        )
        speedup = seconds / point.comparable_seconds
        return replace(point, speedup=speedup, efficiency=speedup * fewest / point.instances)

    return [compared(point) for point in points]
