"""Sketch the rows of a table in a pass through it, or those of a Dataset from a sample."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ....common.executor import Executor
from ....runtime.shards.readers import reader_for
from ....runtime.shards.rows import Rows
from ....runtime.util.hashing import hash64
from ....store import Storage, workspace
from ...preprocess.encoder import Encoder
from ...preprocess.fitting.fit import Fitted
from ...preprocess.ids import IdTable, Keys
from ...preprocess.schema import Column, Schema, Step
from ...sources.files import Channel
from ..dataset import Dataset
from ..decoding import HoldOutReader, SplitWithOffsets
from ..holdout.rules import TRAIN, VALIDATION
from ..holdout.split_keys import MISSING
from ..holdout.splitter import TrainValidationSplit
from ..manifest import Shard
from ..shards.sampling import sample_lines
from .event_times import find_time_column, time_keys
from .row_sketch import RowSketch, row_hashes

_SAMPLED_ROWS_A_HASH, _SAMPLED_BYTES_A_HASH = 8, 2048
_MOST_HASHES, _BLOCK_BYTES = 2**20, 2**24


def size_for_model(rows: int) -> int:
    """How many hashes of its training rows every model carries."""
    return int(np.clip(rows // 16, 2**9, 2**13))


def size_for_ids(rows: int) -> int:
    """How many hashes to keep of the rows that a target encoding is fitted on.

    Even a small later table must have several rows in the sketch, if they are among these.
    """
    return int(np.clip(rows // 64, 2**12, 2**15))


def sketch_sample(sample: Rows, rows: int, schema: Schema, steps: Sequence[Step]) -> RowSketch:
    """Sketch a table of `rows` rows from an even sample, so that no stretch of it is left out."""
    sketch = RowSketch.of(_hashes(sample, schema), size_for_model(rows))
    return replace(sketch, sampled=len(sample.label) / rows, deduplicated=_deduplicated(steps))


def sketch_dataset(dataset: Dataset, share: float, channel: Channel = "train") -> RowSketch:
    """Sketch at least that share of a channel's rows, from whole shards. Ids are not hashed."""
    manifest, format, sketch, read = dataset.manifest, dataset.shard_format, RowSketch(), 0
    shards = manifest.train if channel == "train" else manifest.validation
    rows, steps = sum(each.rows for each in shards), manifest.steps
    size = min(math.ceil(share * rows), _MOST_HASHES)
    with workspace.temporary() as scratch:
        for shard in shards:
            dataset.storage.download(shard.path, scratch / "shard")
            with (scratch / "shard").open("rb") as file:
                for block in format.blocks(file, _BLOCK_BYTES):
                    hashes = _hashes(format.parse(block), manifest.encoding)
                    sketch = sketch.joined(RowSketch.of(hashes, size), size)
            read += shard.rows
            # Only a mixed shard is an even sample of the table.
            if read >= size and manifest.options.order == "mixed":
                break
    # Thinned shards are a sample too: they have every rare row, but few of the table's others.
    sampled = read / rows * (_share_kept_by("sample negatives", steps) if channel == "train" else 1)
    return replace(sketch, sampled=sampled, deduplicated=_deduplicated(steps))


def sketch_validation(dataset: Dataset) -> RowSketch:
    """The sketch of the validation rows that a model keeps once it has trained on them."""
    manifest, shards = dataset.manifest, dataset.manifest.validation
    if manifest.validation_rows:
        return RowSketch.unpack(manifest.validation_rows)
    size = size_for_model(sum(each.rows for each in shards))
    return sketch_shards(dataset.storage, shards, manifest.encoding, manifest.steps, size)


def _hashes(rows: Rows, schema: Schema) -> Keys:
    return row_hashes(schema, rows.label, rows.features)[rows.weight_or_ones > 0]


def sketch_shards(
    storage: Storage, shards: Sequence[Shard], schema: Schema, steps: Sequence[Step], size: int
) -> RowSketch:
    """Sketch a fixed-size sample of the shards' rows. Ids are not hashed, as shards lack them."""
    rows, row_bytes = sum(each.rows for each in shards), shards[0].bytes / shards[0].rows
    wanted = round(size * min(_SAMPLED_ROWS_A_HASH, max(_SAMPLED_BYTES_A_HASH / row_bytes, 0.25)))
    # The windows of a larger share would overlap, and their rows seem to repeat.
    lines = sample_lines(storage, shards, rows if rows <= 2 * wanted else wanted)
    if not lines:
        return RowSketch()
    sample = reader_for(shards[0].path, schema.layout).parse(b"".join(lines))
    sketch = RowSketch.of(_hashes(sample, schema), size)
    return replace(sketch, sampled=len(lines) / rows, deduplicated=_deduplicated(steps))


def sketch_table(
    fitted: Fitted,
    division: TrainValidationSplit,
    steps: Sequence[Step],
    executor: Executor,
    like: RowSketch | None = None,
) -> list[RowSketch]:
    """The sketches of all the training rows and of all the validation rows that have a weight.

    With `like`, they are made so that they can be compared with that one.
    """
    if like is None:
        with_ids, time = True, find_time_column(fitted, division.portions[0].split, executor)
    else:
        with_ids, time = like.has_ids, Column(*like.time_column) if like.time_column else None
    size = size_for_ids(int(division.strata["train"].sum()))
    task = _Task(division.reader, _encoder_for_hashing(fitted), with_ids, time, size)
    empty = RowSketch(deduplicated=_deduplicated(steps), has_ids=with_ids)
    sides = [_Side(empty, empty), _Side(empty, empty)]
    for _, more in executor.map_runs(task, division.portions, "Sketching rows"):
        sides = [ours.joined(theirs, size) for ours, theirs in zip(sides, more, strict=True)]
    # A parent's single time may be that of an export, which the same rows would not have again.
    fewest_times = 1 if like else 2
    return [
        replace(side.plain, timed=side.timed, time_column=(time.name, time.kind))
        if time and len(side.time_range) >= fewest_times
        else side.plain
        for side in sides
    ]


def _encoder_for_hashing(fitted: Fitted) -> Encoder:
    """Target encodings are not hashed, so empty tables spare their look-ups."""
    tables = dict(fitted.id_tables or {})
    for name in (each.name for each in fitted.schema.inputs if each.kind == "target"):
        tables[name] = IdTable(tables[name].keys[:0], tables[name].values[-1:])
    return Encoder(fitted.schema, tables)


@dataclass(frozen=True)
class _Side:
    """The training or the validation rows of some splits."""

    plain: RowSketch = field(default_factory=RowSketch)
    timed: RowSketch = field(default_factory=RowSketch)
    time_range: frozenset[int] = frozenset()  # the lowest and the highest key of a time

    def joined(self, other: "_Side", size: int) -> "_Side":
        times = sorted(self.time_range | other.time_range)
        return _Side(
            self.plain.joined(other.plain, size),
            self.timed.joined(other.timed, size),
            frozenset(times[:1] + times[-1:]),
        )


@dataclass(frozen=True)
class _Task:
    reader: HoldOutReader
    encoder: Encoder
    with_ids: bool
    time: Column | None
    size: int

    def __call__(self, portions: Sequence[SplitWithOffsets]) -> list[_Side]:
        """Sketch both sides of some splits. Bad rows are skipped; the last pass reports them."""
        schema, sides = self.encoder.schema, [_Side(), _Side()]
        names = [each.name for each in (*schema.inputs, self.time) if each]
        ids = [each.name for each in schema.inputs if self.with_ids and each.kind == "target"]
        for rows in (rows for each in portions for rows in self.reader.batches(each, names)):
            if not rows.decoder.good.any():
                continue
            keys = {name: rows.decoder.id_keys(name) for name in ids}
            with np.errstate(over="ignore"):  # such a label has a fault already
                labels = np.column_stack(rows.all_targets)
                hashes = row_hashes(schema, labels, self.encoder.matrix(rows.decoder), keys)
            times = time_keys(rows.decoder.batch, self.time) if self.time else None
            for side in (TRAIN, VALIDATION):
                is_here = (rows.sides == side) & rows.has_weight
                more = self._side(hashes[is_here], None if times is None else times[is_here])
                sides[side] = sides[side].joined(more, self.size)
        return sides

    def _side(self, hashes: Keys, times: Keys | None) -> _Side:
        plain = RowSketch.of(hashes, self.size)
        if times is None:
            return _Side(plain)
        known = times[times != MISSING]
        ends = frozenset([int(known.min()), int(known.max())] if len(known) else [])
        return _Side(plain, RowSketch.of(hash64(hashes, times), self.size), ends)


def _deduplicated(steps: Sequence[Step]) -> float:
    return 1 - _share_kept_by("dedup", steps)


def _share_kept_by(name: str, steps: Sequence[Step]) -> float:
    shares = (s.rows_out / s.rows_in for s in steps if (s.name, s.channel) == (name, "train"))
    return next(shares, 1.0)
