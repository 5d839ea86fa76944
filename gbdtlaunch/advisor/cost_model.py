"""The cost model: from a probe's timings to the time and traffic of a whole job.

    by row:    a round = row work / instances + histogram work + all-reduce of histograms
    by class:  a round = (row work + histogram work) x share of the classes + margins
    experts:   a round = (row work / experts + histogram work) x experts on the busiest worker

By row, the first term falls as instances are added, the second stays, and the third grows.
"""

import math
from dataclasses import dataclass
from statistics import fmean, median

from ..jobs.workload import Resources, Workload
from ..runtime.job import Job
from .probe import Probe, Timing

_BIN_BYTES = 16  # sums of gradients and of hessians, as doubles
_SAMPLE_BYTES = 8 * 2**20  # the rows from which workers agree on bins
_SKETCH_BYTES = 128  # for each bin, which `approx` sends before every tree
_TREE_BYTES, _NODE_BYTES = 700, 34  # in UBJSON

# Fitted by `experiments/advisor_check.py fitting`.
_COLD_CACHE = 1.03  # a row of the full data takes longer than a row of a sample
_STRAGGLER = 1.08  # with several workers, each step waits for the slowest
_SECONDS_PER_SENT_BYTE = 1.3e-9  # copying and adding, however fast the link
_STEP_SECONDS = 3e-4  # one step around the ring
_JOINING_SECONDS = 0.25
_SECONDS_PER_MARGIN = 5e-8  # by class, every worker takes the softmax of all classes
_PARSING, _BINNING = 0.37, 0.6  # shares of the time to load a row
_GATE_LOADS = 2.5  # growing the gate, in times that its sample takes to load

# Not fitted.
_SERIAL_FRACTION = 0.08  # the share of the work that threads cannot divide
_NEW_BOOSTERS = 1.2  # by class with sampling, each tree is grown by a new booster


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


@dataclass(frozen=True)
class _Traffic:
    """What each worker puts into all-reduces."""

    loading_bytes: float
    training_bytes: float
    allreduces: float  # in training
    model_bytes: float = 0  # if each checkpoint gathers the model


def forecast(work: Workload, probe: Probe, resources: Resources) -> Forecast:
    instances = resources.instances
    histograms, most = _histograms(work, probe, instances)
    costs = _among_experts if work.experts else _by_class if work.by_class else _by_row
    per_round, traffic = costs(work, probe, instances, histograms)
    slowdown = _slowdown(resources) * _COLD_CACHE
    if instances > 1:
        slowdown *= _STRAGGLER
    compute = work.rounds * per_round * slowdown

    # Around XGBoost's ring each worker sends every part to be summed, then all sums but one.
    ring = 2 - 1 / instances if instances > 1 else 0.0
    checkpoint_bytes = traffic.model_bytes * _checkpointed_models(compute, work.rounds)
    training_bytes = ring * (traffic.training_bytes + checkpoint_bytes)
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
        load=_load_seconds(work, probe, instances) * slowdown + loading_bytes * per_byte,
        compute=compute,
        exchange=training_bytes * per_byte + steps * _STEP_SECONDS * oversubscription,
        sent_bytes=training_bytes + loading_bytes,
        histograms=most,
    )


def _by_row(
    work: Workload, probe: Probe, instances: int, histograms: float
) -> tuple[float, _Traffic]:
    """The seconds of a round on one core, and the traffic."""
    trees = work.rounds * work.trees
    sketch_bytes = _SKETCH_BYTES * instances if work.method == "approx" else 0
    return _round_seconds(work, probe, instances, histograms), _Traffic(
        loading_bytes=_summary_bytes(work, instances),
        training_bytes=trees * work.bins * (histograms * _BIN_BYTES + sketch_bytes),
        allreduces=trees * (min(work.depth, histograms) + 1),
    )


def _by_class(
    work: Workload, probe: Probe, instances: int, histograms: float
) -> tuple[float, _Traffic]:
    margins = (work.rows_each(instances) + work.validation_rows) * work.outputs
    share = work.outputs_each(instances) / work.outputs
    growing = share * _round_seconds(work, probe, instances, histograms)
    if work.growth.is_sampled:
        growing *= _NEW_BOOSTERS
    return growing + margins * _SECONDS_PER_MARGIN, _Traffic(
        loading_bytes=0,
        training_bytes=work.rounds * (4 * margins + work.trees * _tree_bytes(work, histograms)),
        allreduces=6 * work.rounds,
    )


def _among_experts(
    work: Workload, probe: Probe, instances: int, histograms: float
) -> tuple[float, _Traffic]:
    per_row, per_histogram = _round_costs(probe)
    own, is_uniform = work.experts_each(instances), work.gate == "uniform"
    # With the uniform gate every expert scores all validation rows, and their margins are summed.
    held_out = work.validation_rows_each(instances) * (own if is_uniform else 1)
    margin_bytes = 8 * work.validation_rows * work.outputs if is_uniform else 0
    gate_sample = 4 * work.features * _gate_rows(work)
    seconds = per_row * (work.rows_each(instances) + held_out / 2)
    return seconds + per_histogram * histograms * own, _Traffic(
        loading_bytes=_summary_bytes(work, instances) + gate_sample,
        training_bytes=work.rounds * margin_bytes,
        allreduces=3 * work.rounds,
        model_bytes=work.rounds * work.experts * work.trees * _tree_bytes(work, histograms),
    )


def _gate_rows(work: Workload) -> float:
    """The size of the gate's sample, as worker.expert_loading takes it."""
    wanted = max(min(_SAMPLE_BYTES / 4 / work.features, 2**15), 1024 * work.experts)
    return 0 if work.gate == "uniform" else min(work.rows, wanted)


def _checkpointed_models(seconds: float, rounds: int) -> float:
    """All of a run's checkpoints together, in sizes of its final model."""
    total, now = 0.0, max(Job.checkpoint_seconds, seconds / rounds)
    while now <= seconds:
        total += now / seconds
        backoff = max(1, min(now / 40, 30))  # as worker.training spaces its checkpoints
        now += max(Job.checkpoint_seconds * backoff, seconds / rounds)
    return total


def _round_seconds(work: Workload, probe: Probe, instances: int, histograms: float) -> float:
    """For all of a round's trees, on one worker's rows."""
    per_row, per_histogram = _round_costs(probe)
    rows = work.rows_each(instances) + work.validation_rows_each(instances) / 2
    return per_row * rows + per_histogram * histograms


def _summary_bytes(work: Workload, instances: int) -> float:
    if work.sparse:  # the workers merge XGBoost's sketches, and count each feature's cells
        sketches = min(instances * work.bins, work.rows * work.row_cells)
        return _BIN_BYTES * (sketches + instances * work.features)
    sampled = min(work.rows, max(_SAMPLE_BYTES / 4 / work.features, 4096), 2**16)
    return work.features * (4 * sampled + instances * 8 * work.widest_bins)


def _tree_bytes(work: Workload, histograms: float) -> float:
    return _TREE_BYTES + _NODE_BYTES * (1 + 2 * work.splits(histograms))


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
    """The seconds that a row and a histogram add to a round: two samples, two unknowns."""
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
    rows = work.rows * math.sqrt(work.factor * (instances if work.replicated else 1))
    growth = math.pow(rows / (work.experts or 1) / large.rows, min(max(slope, 0), 1))

    def grown(odds_now: float) -> float:
        return limit * odds_now * growth / (1 + odds_now * growth)

    # Rounds that only the small sample reached are scaled up; the rest are like its last ones.
    by_round = list(map(odds, large.histograms[: work.rounds]))
    later = small.histograms[len(by_round) : work.rounds]
    by_round += [odds(each) * on_large / on_small for each in later]
    known = list(map(grown, by_round))
    rest = fmean(known[-max(1, len(known) // 3) :]) * (work.rounds - len(known))
    return (sum(known) + rest) / work.rounds, grown(odds(large.most_histograms))


def _load_seconds(work: Workload, probe: Probe, instances: int) -> float:
    small, large = (timing.rows + timing.validation_rows for timing in (probe.small, probe.large))
    spent = probe.large.load_seconds
    per_row = max((spent - probe.small.load_seconds) / max(large - small, 1), spent / large / 4)
    rows = work.rows_each(instances) + work.validation_rows_each(instances)
    if work.experts:  # a share of the shards is summarised, all are parsed, and own rows binned
        parsed = work.rows * work.factor + work.validation_rows
        rows = _BINNING * rows + (1 - _BINNING) * work.rows / instances + _PARSING * parsed
        rows += _GATE_LOADS * _gate_rows(work)
    return max(spent - per_row * large, 0) + per_row * rows
