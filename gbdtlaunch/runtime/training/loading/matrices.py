"""Build XGBoost's matrices from this worker's shards."""

from collections import deque
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from itertools import product

import pyarrow as pa
import xgboost

from ...job import Channel, Job
from ...shards.layout import RowLayout
from ...shards.reading import read_shard
from ...shards.rows import Rows
from ..checkpoint import Checkpoint
from ..parent import ParentModel
from ..row_sample import ShardSpan
from .intercept import LabelSummary, base_score
from .sparse_spool import SparseSpool
from .spool import DenseSpool, Spool, max_bin
from .summary import MergedSummary, Summary
from .summary_cache import CachedSummary


@dataclass(frozen=True)
class LoadedData:
    matrices: dict[str, xgboost.DMatrix]  # by channel
    base_score: float | str
    labels: LabelSummary
    rows: int  # the training rows that this worker has read
    spans: list[ShardSpan]  # where the rows of the training matrix came from
    weighted_bins: bool
    parent: ParentModel | None = None  # whose margins the matrices start from
    filler_rows: int = 0  # that end the training matrix; see `group_weights`

    def for_trial(self, job: Job) -> "LoadedData":
        """The same matrices, with the intercept that a trial's own parameters call for."""
        return replace(self, base_score=base_score(self.labels, job))


def load(job: Job, rank: int, resumed: Checkpoint | None = None) -> LoadedData:
    """Building a matrix is collective: every worker makes the same ones, in the same order."""
    # Trees score binned rows correctly only with the bins that they were grown on.
    weighted_bins = resumed.weighted_bins if resumed else job.weighted
    parent = ParentModel(job) if job.parent_categories else None
    margins = {}
    with _open_spool(job) as spool:
        summary = new_summary(job, spool.summarised_layout, weighted_bins)
        cached = CachedSummary(job, MergedSummary, summary.settings)
        spans = _fill(spool, job, job.train, rank, None if cached.is_found else summary)
        filler_rows = spool.balance_groups()
        if parent:  # before choosing the bins, after which a spool may round its values to them
            margins["train"] = parent.margins(spool)
        merged = cached.or_else(summary.merged)
        labels = LabelSummary.of(merged)
        reference = spool.choose_bins(merged)
        del summary, cached, merged  # free them before the matrix sets the memory peak
        matrices = {"train": spool.matrix(reference)}
    if job.validation:
        with _open_spool(job) as spool:
            _fill(spool, job, job.validation, rank)
            if parent:
                margins["validation"] = parent.margins(spool)
            matrices["validation"] = spool.matrix(matrices["train"])
    for channel, start in margins.items():
        matrices[channel].set_base_margin(start)
    intercept, rows = base_score(labels, job), job.train.rows_of(rank)
    return LoadedData(matrices, intercept, labels, rows, spans, weighted_bins, parent, filler_rows)


def fill_cache(job: Job) -> None:
    """Store all that `load` would, in this process alone and without building a matrix."""
    with _open_spool(job) as spool:
        summary = new_summary(job, spool.summarised_layout, job.weighted)
        if (cached := CachedSummary(job, MergedSummary, summary.settings)).is_found:
            return
        for shard in job.validation.shards if job.validation else ():
            with read_shard(job, shard) as blocks:
                deque(blocks, maxlen=0)
        shards = job.train.shards
        _fill(spool, job, Channel(shards, [list(range(len(shards)))], 1), 0, summary)
        spool.choose_bins(cached.or_else(summary.merged))


def new_summary(job: Job, layout: RowLayout, weighted_bins: bool) -> Summary:
    classes = job.params.get("num_class", 0)
    return Summary(job.train.rows, layout, classes, 2 * max_bin(job), weighted_bins)


def counted_rows(job: Job, rows: Rows) -> Rows:
    """Drop the rows of weight 0, if the job leaves them out."""
    if not job.drops_zero_weights:
        return rows
    counts = rows.weight_or_ones > 0
    return rows if counts.all() else rows[counts]


def _open_spool(job: Job) -> AbstractContextManager[Spool]:
    return (SparseSpool if job.sparse else DenseSpool).open(job)


def _fill(
    spool: Spool, job: Job, channel: Channel, rank: int, summary: Summary | None = None
) -> list[ShardSpan]:
    """Read this rank's shards into the spool. Each shard enters one rank's summary, once."""
    to_summarise = channel.summarised_by(rank)
    spans = []
    for copy, number in product(range(channel.copies), channel.assignment[rank]):
        spool.start_shard()
        earlier_rows = spool.rows
        with read_shard(job, channel.shards[number]) as blocks:
            for first_row, block in blocks:
                if not len(rows := counted_rows(job, block)):
                    continue
                place = (number, first_row) if number in to_summarise else None
                if summary and place:
                    summary.add(rows, *place)
                spool.append(rows, place)
        to_summarise.discard(number)
        spans.append(ShardSpan(number, copy, spool.rows - earlier_rows))
    pa.default_memory_pool().release_unused()
    return spans
