"""The measured points of a study, and what follows from them."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..runs.record import RunRecord
from ..runs.status import Status
from ..text import count, score
from ..worker.job import is_maximised
from .record import PlannedPoint

_NEAR_FASTEST = 1.10
_MEDIANS = (
    *("total_seconds", "startup_seconds", "load_seconds", "train_seconds"),
    *("loss", "peak_memory_bytes", "sent_bytes", "cost_usd"),
)


@dataclass(frozen=True)
class Point:
    """A row of results: the median of its repeats. Memory and traffic are the worst worker's."""

    factor: int
    instances: int
    state: str  # a run's, or "not started"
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
    repeats: int = 0  # the completed runs behind the figures
    fastest_seconds: float | None = None
    slowest_seconds: float | None = None
    predicted_seconds: float | None = None
    predicted_memory_bytes: int | None = None
    loss_metric: str = ""
    history: dict[str, list[float | None]] = field(default_factory=dict)  # of its first run

    @property
    def series(self) -> tuple[str, int]:
        """Points that differ only in their instances."""
        return self.variant, self.factor

    @property
    def fair_seconds(self) -> float | None:
        """The total time, if it may be compared with other points'."""
        return None if self.shared_cores or self.resumed else self.total_seconds

    def as_row(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "history"}


@dataclass(frozen=True)
class Recommendation:
    instances: int | None
    why: str
    variant: str | None = None


def point_of(planned: PlannedPoint, found: tuple[RunRecord, Status] | None) -> Point:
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
        shared_cores=record.fleet.shared_cores,
        resumed=status.resumed,
        cost_usd=status.cost_usd,
        run=record.id,
        loss_metric=record.loss,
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
    """Resumed runs count only where no other has completed."""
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
    """Compare each fair time with that of the fewest instances in its series."""

    def compared(point: Point) -> Point:
        if not point.fair_seconds:
            return point
        fewest, seconds = min(
            (p.instances, p.fair_seconds)
            for p in points
            if p.series == point.series and p.fair_seconds
        )
        speedup = seconds / point.fair_seconds
        return replace(point, speedup=speedup, efficiency=speedup * fewest / point.instances)

    return [compared(point) for point in points]


def recommend(points: Sequence[Point]) -> Recommendation:
    """At the largest factor, the fewest instances within 10% of the fastest total time."""
    factor = max((point.factor for point in points), default=1)
    largest = [point for point in points if point.factor == factor]
    times = {(p.instances, p.variant): p.fair_seconds for p in largest if p.fair_seconds}
    where = f" at factor {factor}" if factor > 1 else ""
    if not times:
        return Recommendation(
            None, f"No point{where} completed undisturbed, with cores of its own."
        )

    def name(key: tuple[int, str]) -> str:
        return f"{key[0]} with {key[1]}" if key[1] else str(key[0])

    fastest = min(times, key=times.__getitem__)
    near = [key for key, seconds in times.items() if seconds <= _NEAR_FASTEST * times[fastest]]
    instances, variant = choice = min(near, key=lambda key: (key[0], times[key]))
    why = count(instances, "instance") + f" with {variant}" * bool(variant)
    why += f" took {times[choice]:.1f} s{where}"
    if len(times) == 1:
        why += ", with no other count to compare it with."
    elif choice != fastest:
        why += f", within 10% of the fastest ({times[fastest]:.1f} s on {name(fastest)})."
    else:
        rival = min((key for key in times if key != choice), key=times.__getitem__)
        why += f", against {times[rival]:.1f} s on {name(rival)}."
    if ignored := dict.fromkeys(str(p.instances) for p in largest if not p.fair_seconds):
        why += f" Left out, with no fair time: {', '.join(ignored)}."
    chosen = next(p for p in largest if (p.instances, p.variant) == choice)
    return Recommendation(instances, why + _forgone(chosen, largest), variant or None)


def _forgone(chosen: Point, points: Sequence[Point]) -> str:
    """What another variant would gain in loss, if it is over 1%."""
    metric, sign = chosen.loss_metric, -1 if is_maximised(chosen.loss_metric) else 1
    rivals = [p for p in points if p.variant != chosen.variant and p.loss_metric == metric]
    losses = {sign * p.loss: p for p in rivals if p.loss is not None}
    if (
        chosen.loss is None
        or not losses
        or min(losses) > sign * chosen.loss - abs(chosen.loss) / 100
    ):
        return ""
    best = losses[min(losses)]
    return (
        f" That goes by time alone: its {metric} is {score(chosen.loss)}, against "
        f"{score(best.loss)} with {best.variant}."
    )
