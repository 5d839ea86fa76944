"""Correcting the cost model's forecasts with the measurements of finished runs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from operator import attrgetter
from statistics import median

from ..common.errors import Error
from ..jobs.estimates.estimate import Estimate
from ..jobs.estimates.memory import peak_memory
from ..jobs.estimates.workload import Resources, Workload
from ..jobs.record import RunRecord
from ..jobs.status import Status
from ..jobs.strategies import strategy_of
from ..runs.run import Run
from ..store.layout import RUN_RECORD
from ..store.run_store import RunStore
from .cost_model import forecast
from .probe import Probe, stored_probe

Figures = dict[str, Estimate]  # under the keys of `advise --json`

PHASES = ("startup_seconds", "load_seconds", "train_seconds")
_LATEST_RUNS = 200
_SAVE_SECONDS = 0.2  # storing the model
# The factor by which an estimate may be off: times on this machine, times elsewhere, and traffic.
_LOCAL_ERROR, _REMOTE_ERROR, _TRAFFIC_ERROR = 1.35, 2.5, 1.3
_hardware = attrgetter("platform", "instance_type", "instances", "threads", "gbit", "is_cached")


class Calibration:
    """Scales each estimate by the median of measured over forecast in the most similar runs."""

    def __init__(self, store: RunStore) -> None:
        self._finished = list(_finished_runs(store))

    def runs_on(self, platform: str) -> int:
        return sum(record.resources.platform == platform for record, _, _ in self._finished)

    def estimated(self, work: Workload, probe: Probe, resources: Resources) -> Figures:
        figures = _uncalibrated(work, probe, resources)
        for name, figure in figures.items():
            if ratios := self._ratios(name, work, resources):
                middle = median(ratios)
                spread = max(max(ratios) / middle, middle / min(ratios), _LOCAL_ERROR)
                if name in PHASES:
                    figures[name] = Estimate.within(figure.value * middle, spread)
                else:
                    figures[name] = figure * middle
        startup, load, train = (figures[phase] for phase in PHASES)
        total = startup + load + train + Estimate.within(_SAVE_SECONDS, _LOCAL_ERROR)
        figures["seconds"] = total
        if resources.usd_per_hour:
            # The wait for instances is not billed, but no source says how long it is.
            figures["cost_usd"] = total * (resources.usd_per_hour * resources.instances / 3600)
        return figures

    def measured(self, work: Workload, resources: Resources) -> Figures:
        """The medians of finished runs of the same job on the same hardware."""
        same = [
            measured
            for record, measured, _ in self._finished
            if record.workload.is_same_job(work)
            and _hardware(record.resources) == _hardware(resources)
        ]
        known = {name: [f[name] for f in same if name in f] for run in same for name in run}
        return {n: Estimate(median(v), min(v), max(v), "measured") for n, v in known.items()}

    def finished_like(self, work: Workload) -> Workload | None:
        """What a finished run did that had this workload as its limit."""
        for record, _, _ in reversed(self._finished):
            done = record.workload
            limits = {"rounds": record.rounds, "refit_rounds": done.refit_rounds and record.rounds}
            if done.model_copy(update=limits) == work:
                return done
        return None

    def _ratios(self, name: str, work: Workload, resources: Resources) -> list[float]:
        usable = [
            (record, measured[name] / expected[name].value)
            for record, measured, expected in self._finished
            if record.resources.platform == resources.platform
            and measured.get(name)
            and name in expected
            and expected[name].value
            and (name not in PHASES or record.resources.shared_cores == resources.shared_cores)
            and (name == PHASES[0] or _is_divided_alike(record, work, name))
        ]
        similarities: Sequence[Callable[[RunRecord], bool]] = (
            lambda other: other.workload.key == work.key,
            lambda other: (other.resources.instances > 1) == (resources.instances > 1),
            lambda other: other.resources.instance_type == resources.instance_type,
        )
        for is_similar in similarities:
            usable = [pair for pair in usable if is_similar(pair[0])] or usable
        if name not in PHASES:  # errors in memory and traffic belong to the data, not the platform
            usable = [pair for pair in usable if pair[0].workload.key == work.key]
        return [ratio for _, ratio in usable]


def _is_divided_alike(record: RunRecord, work: Workload, figure: str) -> bool:
    """Each strategy's estimates have their own errors, but one machine's speed applies to all."""
    theirs = strategy_of(record.workload)
    is_baseline = figure in PHASES and record.resources.instances == 1 and not theirs.changes_model
    return is_baseline or theirs.calibration_key == strategy_of(work).calibration_key


def _uncalibrated(work: Workload, probe: Probe, resources: Resources) -> Figures:
    expected = forecast(work, probe, resources)
    error = _LOCAL_ERROR if resources.is_here else _REMOTE_ERROR
    phases = zip(PHASES, (expected.startup, expected.load, expected.train), strict=True)
    return {name: Estimate.within(seconds, error) for name, seconds in phases} | {
        "peak_memory_bytes": peak_memory(work, resources, expected.histograms, probe.import_bytes),
        "sent_bytes": Estimate.within(expected.sent_bytes, _TRAFFIC_ERROR),
    }


def _finished_runs(store: RunStore) -> Iterator[tuple[RunRecord, dict[str, float], Figures]]:
    """Each completed run's record, its measurements, and its uncalibrated estimates."""
    at_hand = [files for files in store.list("runs") if not files.needs_network]
    recorded = [files for files in at_hand if files.exists(RUN_RECORD)]
    for files in recorded[-_LATEST_RUNS:]:
        with suppress(Error, OSError):  # skip a damaged run
            run = Run(files)
            record, status = run.record, run.stored_status()
            if status and status.state == "completed" and not (status.resumed or record.study):
                done = {
                    "rounds": status.rounds,
                    "refit_rounds": status.refit.rounds if status.refit else 0,
                }
                work = record.workload.model_copy(update=done)
                expected = {PHASES[0]: Estimate.within(record.resources.startup_seconds, 1)}
                if probe := stored_probe(work):
                    expected = _uncalibrated(work, probe, record.resources)
                elif record.resources.is_here:  # start-up here is mostly what the probe measures
                    expected = {}
                record = record.model_copy(update={"workload": work})
                yield record, _measurements(record, status), expected


def _measurements(record: RunRecord, status: Status) -> dict[str, float]:
    seconds = status.seconds
    measured = {
        "seconds": seconds.total,
        **dict(zip(PHASES, (seconds.startup, seconds.load, seconds.train), strict=True)),
        "sent_bytes": status.worst("sent_bytes"),
        "cost_usd": None if record.cluster.spot else status.cost_usd,
    }
    # The built-in algorithm's memory is sampled once a minute, which can miss the peak.
    if not record.resources.is_builtin:
        measured["peak_memory_bytes"] = status.worst("peak_memory_bytes")
    return {name: value for name, value in measured.items() if value is not None}
