"""The measured points of a study, and what follows from them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from ..runs.record import RunRecord
from ..runs.status import State, Status
from ..text import count

_NEAR_FASTEST = 1.10


@dataclass(frozen=True)
class Point:
    """One row of the results. Memory and traffic are the worst worker's."""

    factor: int
    instances: int
    state: State
    shared_cores: bool
    resumed: bool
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
    run: str = ""

    @property
    def fair_seconds(self) -> float | None:
        """The total time, if it may be compared with other points'."""
        return None if self.shared_cores or self.resumed else self.total_seconds


@dataclass(frozen=True)
class Recommendation:
    instances: int | None
    why: str


def point_of(record: RunRecord, status: Status) -> Point:
    point = Point(
        record.cluster.factor,
        record.cluster.instances,
        status.state,
        record.shared_cores,
        status.resumed,
        cost_usd=status.cost_usd,
        run=record.id,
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
        peak_memory_bytes=_worst(use.peak_memory_bytes for use in status.workers),
        sent_bytes=_worst(use.sent_bytes for use in status.workers),
    )


def _worst(amounts: Iterable[int | None]) -> int | None:
    return max((amount for amount in amounts if amount is not None), default=None)


def _fair_times(points: Sequence[Point], factor: int) -> dict[int, float]:
    return {p.instances: p.fair_seconds for p in points if p.factor == factor and p.fair_seconds}


def with_speedups(points: Sequence[Point]) -> list[Point]:
    """Compare each fair time with that of the fewest instances at the same factor."""

    def compared(point: Point) -> Point:
        if not point.fair_seconds:
            return point
        fewest, seconds = min(_fair_times(points, point.factor).items())
        speedup = seconds / point.fair_seconds
        return replace(point, speedup=speedup, efficiency=speedup * fewest / point.instances)

    return [compared(point) for point in points]


def recommend(points: Sequence[Point]) -> Recommendation:
    """At the largest factor, the fewest instances within 10% of the fastest total time."""
    factor = max((point.factor for point in points), default=1)
    times = _fair_times(points, factor)
    where = f" at factor {factor}" if factor > 1 else ""
    if not times:
        return Recommendation(None, f"No point{where} completed with cores of its own.")

    fastest = min(times, key=times.__getitem__)
    choice = min(n for n, seconds in times.items() if seconds <= _NEAR_FASTEST * times[fastest])
    why = f"{count(choice, 'instance')} took {times[choice]:.1f} s{where}"
    if len(times) == 1:
        why += ", with no other count to compare it with."
    elif choice != fastest:
        why += f", within 10% of the fastest ({times[fastest]:.1f} s on {fastest})."
    else:
        rival = min((n for n in times if n != choice), key=times.__getitem__)
        why += f", against {times[rival]:.1f} s on {rival}."
    if ignored := [p.instances for p in points if p.factor == factor and p.instances not in times]:
        why += f" Left out, with no fair time: {', '.join(map(str, ignored))}."
    return Recommendation(choice, why)
