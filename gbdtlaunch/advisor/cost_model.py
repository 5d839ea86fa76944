"""The cost model: from a probe's timings to the time and traffic of a whole job.

The job's strategy gives the work of a round and the traffic. This module adds what all
strategies share: the growth of trees with the rows, the speed of the cores, and the network.
"""

import math
from dataclasses import dataclass, replace
from statistics import fmean, median

from ..jobs.estimates.workload import Resources, Workload
from ..jobs.strategies import strategy_of
from ..jobs.strategies.base import RoundCosts
from ..runtime.job import Job, gains_from_threads
from .probe import Probe, Timing

# Fitted by `python -m experiments.advisor.check fitting`.
_COLD_CACHE = 1.03  # a row of the full data takes longer than a row of a sample
_STRAGGLER = 1.08  # with several workers, each step waits for the slowest
_SECONDS_PER_SENT_BYTE = 1.15e-9  # copying and adding, however fast the link
_STEP_SECONDS = 3e-4  # one step around the ring
_JOINING_SECONDS = 0.18

# Not fitted.
_SERIAL_FRACTION = 0.08  # the share of the work that threads cannot divide


@dataclass(frozen=True)
class Forecast:
    startup: float
    load: float
    compute: float
    exchange: float
    sent_bytes: float
    histograms: float  # of the largest tree

    @property
    def train(self) -> float:
        return self.compute + self.exchange

    @property
    def total(self) -> float:
        return self.startup + self.load + self.train


def forecast(work: Workload, probe: Probe, resources: Resources) -> Forecast:
    """A run counts all of a refit as training time, including that of loading its rows."""
    if not gains_from_threads(work.rows * work.factor, work.features):
        resources = resources.model_copy(update={"cores": min(resources.cores, 1)})
    first, *later = (_of_stage(stage, probe, resources) for stage in work.stages)
    return replace(
        first,
        compute=first.compute + sum(each.load + each.compute for each in later),
        exchange=first.exchange + sum(each.exchange for each in later),
        sent_bytes=first.sent_bytes + sum(each.sent_bytes for each in later),
        histograms=max(each.histograms for each in (first, *later)),
    )


def _of_stage(work: Workload, probe: Probe, resources: Resources) -> Forecast:
    instances = resources.instances
    histograms, most = _histograms(work, probe, instances)
    strategy, costs = strategy_of(work), RoundCosts(*_round_costs(probe), histograms)
    per_round = strategy.round_seconds(work, instances, costs)
    traffic = strategy.traffic(work, instances, histograms)
    slowdown = _slowdown(resources) * _COLD_CACHE
    if instances > 1:
        slowdown *= _STRAGGLER
    compute = work.rounds * per_round * slowdown

    # Around XGBoost's ring each worker sends every part to be summed, then all sums but one.
    ring = 2 - 1 / instances if instances > 1 else 0.0
    model_bytes = traffic.model_bytes * (1 + _checkpointed_models(compute, work.rounds))
    training_bytes = ring * (traffic.training_bytes + model_bytes)
    loading_bytes = ring * traffic.loading_bytes
    steps = 2 * (instances - 1) * traffic.allreduces
    oversubscription = max(1, 1 / resources.cores)
    # Loopback has no packets to cut and check, which halves the work.
    per_byte = _SECONDS_PER_SENT_BYTE * oversubscription / (1 if resources.gbit else 2)
    if resources.gbit:
        per_byte += 8e-9 / resources.gbit

    joining = _JOINING_SECONDS if instances > 1 else 0
    return Forecast(
        startup=resources.startup_seconds + probe.import_seconds * oversubscription + joining,
        load=_load_seconds(work, probe, resources) * slowdown + loading_bytes * per_byte,
        compute=compute,
        exchange=training_bytes * per_byte + steps * _STEP_SECONDS * oversubscription,
        sent_bytes=training_bytes + loading_bytes,
        histograms=most,
    )


def _checkpointed_models(seconds: float, rounds: int) -> float:
    """The total size of a run's checkpoints, as a multiple of its final model's size."""
    total, now = 0.0, max(Job.checkpoint_seconds, seconds / rounds)
    while now <= seconds:
        total += now / seconds
        backoff = max(1, min(now / 40, 30))  # as training/rounds.py spaces its checkpoints
        now += max(Job.checkpoint_seconds * backoff, seconds / rounds)
    return total


def _weighted_rows(timing: Timing) -> float:
    """A validation row is only scored, so it counts as half a training row."""
    return timing.rows + timing.validation_rows / 2


def _slowdown(resources: Resources) -> float:
    """Compute time relative to the probe's, which had one thread on one core."""
    return (
        1 / resources.cores
        if resources.cores < 1
        else _SERIAL_FRACTION + (1 - _SERIAL_FRACTION) / resources.cores
    )


def _round_costs(probe: Probe) -> tuple[float, float]:
    """Solve the probe's two timings for the seconds that a row and a histogram add to a round."""
    (rows_s, built_s, time_s), (rows_l, built_l, time_l) = (
        (_weighted_rows(timing), fmean(timing.histograms), median(timing.round_seconds))
        for timing in (probe.small, probe.large)
    )
    determinant = built_s * rows_l - built_l * rows_s
    # Where trees grow as fast as the rows, the two costs cannot be told apart.
    per_histogram = time_l / built_l / 2
    if determinant > built_s * rows_l / 10:
        per_histogram = (time_s * rows_l - time_l * rows_s) / determinant
    per_histogram = min(max(per_histogram, 0), 0.95 * time_l / built_l)
    return (time_l - per_histogram * built_l) / rows_l, per_histogram


def _histograms(work: Workload, probe: Probe, instances: int) -> tuple[float, float]:
    """Histograms built by the mean tree and by the largest. More rows grow fuller trees."""
    small, large, limit = probe.small, probe.large, work.most_histograms

    def odds(histograms: float) -> float:
        return histograms / max(limit - histograms, 0.01 * limit)

    both = min(len(small.histograms), len(large.histograms), work.rounds)
    on_small, on_large = (odds(fmean(timing.histograms[:both])) for timing in (small, large))
    slope = math.log(on_large / on_small) / math.log(max(large.rows / small.rows, 2))
    # Copies of rows let a tree split further, but less so than new rows would.
    strategy = strategy_of(work)
    rows = work.rows * math.sqrt(work.factor * strategy.row_copies(instances))
    growth = math.pow(rows / strategy.models / large.rows, min(max(slope, 0), 1))

    def grown(odds_now: float) -> float:
        return limit * odds_now * growth / (1 + odds_now * growth)

    # Rounds that only the small sample reached are scaled up; the rest are like its last ones.
    by_round = list(map(odds, large.histograms[: work.rounds]))
    later = small.histograms[len(by_round) : work.rounds]
    by_round += [odds(each) * on_large / on_small for each in later]
    known = list(map(grown, by_round))
    rest = fmean(known[-max(1, len(known) // 3) :]) * (work.rounds - len(known))
    return (sum(known) + rest) / work.rounds, grown(odds(large.most_histograms))


def _load_seconds(work: Workload, probe: Probe, resources: Resources) -> float:
    small, large = (timing.rows + timing.validation_rows for timing in (probe.small, probe.large))
    on_small, spent = (
        (resources.is_cached and timing.cached_load_seconds) or timing.load_seconds
        for timing in (probe.small, probe.large)
    )
    per_row = max((spent - on_small) / max(large - small, 1), spent / large / 4)
    rows = strategy_of(work).loading_rows(work, resources.instances)
    return max(spent - per_row * large, 0) + per_row * rows
