"""Build a matrix for each of this worker's experts, from all the shards.

In a first pass the workers divide the shards, and agree on the bins, the intercept and the gate.
In a second, each streams every shard and keeps its own experts' rows. Rows are read in the same
order everywhere, so an expert's matrix does not depend on which worker builds it.
"""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import xgboost
from numpy.typing import NDArray

from ...job import Channel, Job
from ...objectives.objective import objective_of
from ...shards.reading import read_shard
from ...shards.rows import Rows, Table
from ...util.hashing import hash64
from ..collective import Caller, allgather
from ..loading.intercept import LabelSummary, base_score
from ..loading.matrices import counted_rows, new_summary
from ..loading.spool import DenseSpool, reference_matrix
from .gate import Gate, Sample, learn_gate, route

_SAMPLE_CELLS, _MAX_SAMPLE_ROWS = 2**21, 2**15
_SAMPLE_ROWS_PER_EXPERT = 1024  # at least; a share then has a standard error of 3%
_UNPOOLED_METRICS = {"auc", "aucpr"}  # these rank rows, so they cannot be averaged

Keys = NDArray[np.uint64]
Router = Callable[[Rows, Keys], NDArray[Any]]  # gives the expert of each row


@dataclass(frozen=True)
class AllRows:
    """A channel without its features, for metrics that cannot be pooled from the experts' own."""

    labels: Table
    weights: Table | None
    experts: NDArray[Any] | None  # of each row; None if every expert scores every row


@dataclass(frozen=True)
class RoutedChannel:
    matrices: dict[int, xgboost.DMatrix]  # of this worker's experts, if they have rows
    rows: list[int]  # each expert's number of rows
    weights: list[float]  # each expert's total weight
    all_rows: AllRows | None
    rows_read: int  # the rows routed to this worker's experts, including those of weight 0


@dataclass(frozen=True)
class ExpertData:
    channels: dict[str, RoutedChannel]
    gate: Gate | None  # None for the uniform gate
    base_score: float | str
    labels: LabelSummary
    outputs: int  # classes, or quantiles

    @property
    def rows(self) -> int:
        return self.channels["train"].rows_read


def load_experts(job: Job, rank: int, collectively: Caller, gate: Gate | None = None) -> ExpertData:
    """`gate` is that of a checkpoint, which a resumed run must keep."""
    summary, sample = new_summary(job, job.layout, job.weighted), _GateSample(job)
    learns_gate = job.gate == "learned" and gate is None
    for number in range(rank, len(job.train.shards), job.instances):
        with read_shard(job, job.train.shards[number]) as blocks:
            for first_row, block in blocks:
                if len(rows := counted_rows(job, block)):
                    summary.add(rows, number, first_row)
                if learns_gate:
                    sample.add(block, _row_keys(job, number, first_row, len(block)))
    merged = collectively(summary.merged)
    labels = LabelSummary.of(merged)
    reference = reference_matrix(job, merged)
    if learns_gate:
        # Crossing to another expert could move a prediction against its constraint.
        monotone = {n for n, sign in enumerate(job.params.get("monotone_constraints", [])) if sign}
        gate = learn_gate(collectively(sample.merged), job.experts, job.categories, monotone)
    del summary, merged, sample  # free them before the matrices set the memory peak

    def router(rows: Rows, keys: Keys) -> NDArray[Any]:
        if gate is None:
            return (keys % np.uint64(job.experts)).astype(np.int16)
        return route(gate, rows.features)

    own = range(rank, job.experts, job.instances)
    channels = {"train": _routed(job, job.train, own, router, reference)}
    if job.validation and gate is None:
        channels["validation"] = _shared(job, job.validation, own, reference)
    elif job.validation:
        channels["validation"] = _routed(job, job.validation, own, router, reference)
    outputs = objective_of(job.params).output_count(job.params)
    return ExpertData(channels, gate, base_score(labels, job), labels, outputs)


def _routed(
    job: Job, channel: Channel, own: range, router: Router, reference: xgboost.DMatrix
) -> RoutedChannel:
    keeps_all_rows = not _UNPOOLED_METRICS.isdisjoint(job.params["eval_metric"])
    rows, weights = np.zeros(job.experts, np.int64), np.zeros(job.experts)
    rows_read, labels, row_weights, routes = rows.copy(), [], [], []
    with ExitStack() as stack:
        spools = {expert: stack.enter_context(DenseSpool.open(job)) for expert in own}
        for number in list(range(len(channel.shards))) * channel.copies:
            with read_shard(job, channel.shards[number]) as blocks:
                for first_row, block in blocks:
                    experts = router(block, _row_keys(job, number, first_row, len(block)))
                    rows_read += np.bincount(experts, minlength=job.experts)
                    if job.drops_zero_weights:
                        counts = block.weight_or_ones > 0
                        block, experts = block[counts], experts[counts]
                    for expert, spool in spools.items():
                        spool.append(block[experts == expert])
                    rows += np.bincount(experts, minlength=job.experts)
                    weights += np.bincount(experts, block.weight, job.experts)
                    if keeps_all_rows:
                        labels.append(block.label.copy())
                        row_weights += [] if block.weight is None else [block.weight.copy()]
                        routes.append(experts)
        pa.default_memory_pool().release_unused()
        matrices = {k: spool.matrix(reference) for k, spool in spools.items() if rows[k]}
    all_rows = None
    if keeps_all_rows:
        all_weights = np.concatenate(row_weights) if job.weighted else None
        all_rows = AllRows(np.concatenate(labels), all_weights, np.concatenate(routes))
    return RoutedChannel(
        matrices, rows.tolist(), weights.tolist(), all_rows, int(rows_read[list(own)].sum())
    )


def _shared(job: Job, channel: Channel, own: range, reference: xgboost.DMatrix) -> RoutedChannel:
    """Build one matrix of all the rows, for every expert to score."""
    with DenseSpool.open(job) as spool:
        for shard in channel.shards:
            with read_shard(job, shard) as blocks:
                for _, block in blocks:
                    spool.append(counted_rows(job, block))
        matrix = spool.matrix(reference)
    weights = matrix.get_weight() if job.weighted else None
    total = channel.rows if weights is None else float(weights.sum())
    return RoutedChannel(
        dict.fromkeys(own, matrix),
        [spool.rows] * job.experts,
        [total] * job.experts,
        AllRows(matrix.get_label(), weights, experts=None),
        channel.rows,
    )


def _row_keys(job: Job, shard: int, first_row: int, rows: int) -> Keys:
    return hash64(job.params.get("seed", 0), shard, np.arange(first_row, first_row + rows))


class _GateSample:
    """Samples the rows of lowest key. It ignores weights, since every row costs the same time."""

    def __init__(self, job: Job) -> None:
        affordable = min(_SAMPLE_CELLS // job.layout.width, _MAX_SAMPLE_ROWS)
        wanted = max(affordable, _SAMPLE_ROWS_PER_EXPERT * job.experts)
        self._job, self._sampled_below = job, wanted / job.train.rows * 2.0**64
        self._tables = [np.empty((0, job.layout.width), np.float32)]
        self._keys = [np.empty(0, np.uint64)]

    def add(self, rows: Rows, keys: Keys) -> None:
        sampled = keys < self._sampled_below
        if self._job.drops_zero_weights:
            sampled &= rows.weight_or_ones > 0
        self._tables.append(rows.table[sampled])
        self._keys.append(keys[sampled])

    def merged(self) -> Sample:
        """The rows of all the workers, in the order of their keys. A collective call."""
        job, keys = self._job, np.concatenate(list(allgather(np.concatenate(self._keys))))
        table = np.vstack(list(allgather(np.vstack(self._tables))))[np.argsort(keys)]
        rows, classes = Rows(job.layout, table), job.params.get("num_class", 0)
        return Sample(rows.features, rows.label, rows.weight_or_ones, classes)
