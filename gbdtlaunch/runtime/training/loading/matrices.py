"""This worker's shards -> XGBoost's matrices."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import xgboost

from ...job import Channel, Job, ShardFile
from ...objectives.defaults import TREE_DEFAULTS
from ...shards import reading as shards
from ...shards import sparse
from ...util.parallel import ordered_map
from ..checkpoint import Checkpoint
from ..parent import ParentModel
from . import bins
from .intercept import LabelSummary, base_score
from .sparse_bins import find_edges
from .sparse_spool import SparseSpool
from .spool import Spool, feature_types
from .summary import MergedSummary, Summary


@dataclass(frozen=True)
class LoadedData:
    matrices: dict[str, xgboost.DMatrix]  # by channel
    base_score: float | str
    labels: LabelSummary
    rows: int  # the training rows that this worker has read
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
    summary = new_summary(job, weighted_bins)
    parent = ParentModel(job) if job.parent_categories else None
    margins = {}
    with _spooled(job, job.train, rank, summary) as spool:
        filler_rows = spool.balance_groups()
        if parent:  # before a sparse spool rounds its values to our bins
            margins["train"] = parent.margins(spool)
        merged = summary.merged()
        labels = LabelSummary.of(merged)
        reference = None if job.sparse else reference_matrix(job, merged)
        if isinstance(spool, SparseSpool) and job.params["tree_method"] == "hist":
            spool.edges = find_edges(job, spool.own_blocks, _max_bin(job))
        del summary, merged  # free them before the matrix sets the memory peak
        matrices = {"train": build_matrix(job, spool, reference)}
    if job.validation:
        with _spooled(job, job.validation, rank) as spool:
            if parent:
                margins["validation"] = parent.margins(spool)
            matrices["validation"] = build_matrix(job, spool, matrices["train"])
    for channel, start in margins.items():
        matrices[channel].set_base_margin(start)
    intercept, rows = base_score(labels, job), job.train.rows_of(rank)
    return LoadedData(matrices, intercept, labels, rows, weighted_bins, parent, filler_rows)


def new_summary(job: Job, weighted_bins: bool) -> Summary:
    classes, distinct = job.params.get("num_class", 0), 2 * _max_bin(job)
    columns = job.leading if job.sparse else job.columns  # see `sparse_bins`
    return Summary(job.train.rows, columns, classes, distinct, job.leading, weighted_bins)


def reference_matrix(job: Job, summary: MergedSummary) -> xgboost.DMatrix:
    """A small matrix whose bins all others take."""
    max_bin = _max_bin(job)
    points = bins.reference_rows(summary, max_bin, job.categories)
    return xgboost.QuantileDMatrix(
        points, max_bin=max_bin, feature_types=feature_types(job), **_options(job)
    )


def build_matrix(job: Job, spool: Spool, reference: xgboost.DMatrix | None) -> xgboost.DMatrix:
    max_bin, options = _max_bin(job), _options(job)
    built: xgboost.DMatrix
    if isinstance(spool, SparseSpool):
        built = spool.matrix(options)
    elif job.external_memory:
        built = xgboost.ExtMemQuantileDMatrix(spool, ref=reference, max_bin=max_bin, **options)
    elif job.params["tree_method"] == "hist":
        built = xgboost.QuantileDMatrix(spool, ref=reference, max_bin=max_bin, **options)
    else:
        built = xgboost.DMatrix(**spool.arguments(spool.read_all()), **options)
    spool.set_groups(built)
    return built


@contextmanager
def reading(job: Job, shard: ShardFile) -> Iterator[Iterator[tuple[int, Any]]]:
    """The shard's rows in blocks, each a Table or a SparseTable, with its first row's number.

    The checksum is known only at the end, so damage can also show as an error in using a block.
    """

    parse: Callable[[bytes], Any] = shards.parser(shard.uri, job.columns)
    if job.sparse:
        parse = sparse.parser(shard.uri, job.columns, job.leading)

    def blocks() -> Iterator[tuple[int, Any]]:
        first_row = 0
        for table in ordered_map(parse, shards.blocks(shard, job), job.threads):
            yield first_row, table
            first_row += len(table)

    try:
        yield blocks()
    except (ValueError, IndexError) as error:
        raise shards.DamagedShard(shard) from error


def counted_rows(job: Job, block: Any) -> Any:
    """A Table or a SparseTable without its rows of weight 0."""
    if not job.drops_zero_weights:
        return block
    counts = (block.leading if job.sparse else block)[:, 1] > 0
    return block if counts.all() else block[counts]


def _max_bin(job: Job) -> int:
    return int(job.params.get("max_bin", TREE_DEFAULTS["max_bin"]))


def _options(job: Job) -> dict[str, Any]:
    return {"nthread": job.threads, "enable_categorical": True}


@contextmanager
def _spooled(
    job: Job, channel: Channel, rank: int, summary: Summary | None = None
) -> Iterator[Spool]:
    to_summarise = channel.summarised_by(rank)
    # In the run directory, since the system's temporary folder may be in memory.
    with tempfile.TemporaryFile(dir=job.storage) as file:
        spool = SparseSpool(file, job) if job.sparse else Spool(file, job)
        for number in channel.assignment[rank] * channel.copies:
            with reading(job, channel.shards[number]) as blocks:
                starts_shard = True
                for first_row, block in blocks:
                    if not len(table := counted_rows(job, block)):
                        continue
                    if isinstance(spool, SparseSpool):
                        place = (number, first_row) if number in to_summarise else None
                        spool.add_features(table.features, place)
                        table = table.leading
                    if summary and number in to_summarise:
                        summary.add(table, number, first_row)
                    spool.append(table, starts_shard)
                    starts_shard = False
            to_summarise.discard(number)
        del summary
        pa.default_memory_pool().release_unused()
        yield spool
