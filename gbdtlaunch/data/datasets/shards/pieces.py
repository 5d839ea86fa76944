"""Encode a split's rows in a shard format, and cut them into a piece for each shard."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import call

import numpy as np

from ....runtime.util.parallel import ordered_map
from ...preprocess.bounds import count_censoring
from ...readers import arrays
from ...readers.arrays import Integers
from ...readers.batch import RowFault
from ..decoding import DecodedRows, HoldOutReader, SplitWithOffsets
from ..fitting.cross_fitting import CrossFit
from ..fitting.label_scale import ScaleTally, TargetTallies
from ..holdout.rules import TRAIN, UNUSED, VALIDATION
from ..profile_sample import RowSampler, SampledRows
from .formats import ShardFormat
from .partitioning import Partitioner
from .thinning import Thinning


@dataclass(frozen=True)
class Piece:
    """One batch's encoded rows, grouped by shard."""

    data: memoryview
    cuts: list[int]  # shard i has data[cuts[i]:cuts[i + 1]]
    rows: list[int]  # the number of rows for each shard
    faults: list[RowFault]
    large: set[str]  # columns with integers that a float32 cannot tell apart
    scale: TargetTallies = field(default_factory=TargetTallies)
    sampled: list[SampledRows] = field(default_factory=list)


@dataclass(frozen=True)
class PieceEncoder:
    """The last pass over a split. It is a pure function, so any executor can map it."""

    reader: HoldOutReader
    partitioners: Sequence[Partitioner]  # training's, and then any for validation
    format: ShardFormat
    cross_fit: CrossFit | None
    sampler: RowSampler
    thinning: Thinning | None

    def __call__(self, split: SplitWithOffsets, threads: int = 1) -> Iterator[Piece]:
        """The caller's thread reads the batches, and `threads` encode them."""
        return ordered_map(call, self._tasks(split), threads)

    def _tasks(self, split: SplitWithOffsets) -> Iterator[Callable[[], Piece]]:
        skips_faults, is_refused = self.reader.row_decoder.fault_limit is None, False
        for rows in self.reader.batches(split, with_features=True):
            is_refused |= bool(rows.decoder.faults) and not skips_faults
            if is_refused:  # the counts that partitioning relies on no longer hold
                yield partial(Piece, memoryview(b""), [], [], rows.decoder.faults, set())
            elif (rows.sides != UNUSED).any():
                yield partial(self._piece, rows)

    def _piece(self, decoded: DecodedRows) -> Piece:
        rows = (
            replace(decoded, blocks=self.cross_fit.blocks(decoded)) if self.cross_fit else decoded
        )
        rows = self.thinning.applied_to(rows) if self.thinning else rows
        kept = np.flatnonzero(rows.sides != UNUSED)
        shards = self._shards(rows)[kept]
        order = kept[np.argsort(shards.astype(np.int16), kind="stable")]
        blocks = self.reader.row_decoder.features.looked_up(rows.blocks)
        encoded = self.format.encode(blocks, rows.decoder.batch)
        grouped, sampled = arrays.pick(encoded, order), self.sampler.sample(decoded, encoded)
        sizes = np.bincount(shards)
        cuts = arrays.offsets(grouped)[np.append(0, np.cumsum(sizes))].tolist()
        data, large = arrays.content(grouped), rows.decoder.large
        return Piece(data, cuts, sizes.tolist(), [], large, _training_scale(rows), sampled)

    def _shards(self, rows: DecodedRows) -> Integers:
        """Find each row's shard. Validation's shards are numbered after training's."""
        shards, first = np.zeros(len(rows.sides), np.int64), 0
        for side, partitioner in enumerate(self.partitioners):
            is_here = rows.sides == side
            shards[is_here] = first + partitioner.assign(rows.strata[is_here], rows.before[side])
            first += partitioner.shards
        return shards


def _training_scale(rows: DecodedRows) -> TargetTallies:
    is_training = rows.sides == TRAIN
    weights = None if rows.weights is None else arrays.floats(rows.weights)[is_training]
    targets, first_row = rows.all_targets, int(rows.before[TRAIN].sum())
    scales = [ScaleTally.of(each[is_training], weights, first_row) for each in targets]
    if rows.uppers is not None:
        bounds = targets[0][rows.trained], arrays.floats(rows.uppers)[rows.trained]
        return TargetTallies(scales, censoring=count_censoring(*bounds))
    if len(targets) == 1:
        return TargetTallies(scales)
    is_held = rows.sides == VALIDATION
    return TargetTallies(scales, np.array([is_held.sum(), *(t[is_held].sum() for t in targets)]))
