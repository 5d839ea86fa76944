"""This worker's shards -> XGBoost's matrices."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import xgboost

from . import bins, intercept, shards
from .job import Channel, Job
from .parallel import ordered_map
from .spool import Spool
from .summary import Summary

_DEFAULT_MAX_BIN = 256


@dataclass(frozen=True)
class Loaded:
    matrices: dict[str, xgboost.DMatrix]  # by channel
    base_score: float | str


def load(job: Job, rank: int) -> Loaded:
    """Building a matrix is collective: every worker makes the same ones, in the same order."""
    max_bin = job.params.get("max_bin", _DEFAULT_MAX_BIN)
    summary = Summary(job.train.rows, job.features + 1, job.params.get("num_class", 0), 2 * max_bin)

    def matrix(spool: Spool, like: xgboost.DMatrix | None) -> xgboost.DMatrix:
        if job.params["tree_method"] == "hist":
            return xgboost.QuantileDMatrix(spool, ref=like, max_bin=max_bin, nthread=job.threads)
        table = spool.whole()
        return xgboost.DMatrix(table[:, 1:], label=table[:, 0], nthread=job.threads)

    with _spooled(job, job.train, rank, summary) as spool:
        merged = summary.merged()
        base_score = intercept.base_score(merged, job.params)
        points = bins.reference_rows(merged, max_bin)
        del summary, merged  # the matrix is about to set the peak of memory
        reference = xgboost.QuantileDMatrix(points, max_bin=max_bin, nthread=job.threads)
        matrices = {"train": matrix(spool, reference)}
    if job.validation:
        with _spooled(job, job.validation, rank) as spool:
            matrices["validation"] = matrix(spool, matrices["train"])
    return Loaded(matrices, base_score)


@contextmanager
def _spooled(
    job: Job, channel: Channel, rank: int, summary: Summary | None = None
) -> Iterator[Spool]:
    parse = partial(shards.parse, columns=job.features + 1)
    to_summarise = channel.summarised_by(rank)
    # Beside the run, since the system's temporary folder may be in memory.
    with tempfile.TemporaryFile(dir=job.storage) as file:
        spool = Spool(file, job.features + 1)
        for number in channel.assignment[rank] * channel.copies:
            shard, first_row = channel.shards[number], spool.rows
            try:
                for table in ordered_map(parse, shards.blocks(shard), job.threads):
                    if summary and number in to_summarise:
                        summary.add(table, number, spool.rows - first_row)
                    spool.append(table)
            except (ValueError, IndexError) as error:
                raise shards.DamagedShard(shard) from error
            to_summarise.discard(number)
        del summary
        pa.default_memory_pool().release_unused()
        yield spool
