"""Sketch the rows of a table in a pass through it, or those of a Dataset from a sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..common.executor import Executor
from ..preprocess.encoder import Encoder
from ..preprocess.fitting import Fitted
from ..preprocess.schema import Schema, Step
from ..storage import Storage
from ..worker import sparse
from ..worker.shards import parser
from .division import Division
from .encoding import HoldOutReader, Portion
from .holdout import TRAIN, VALIDATION
from .manifest import Shard
from .row_sketch import RowSketch, row_hashes
from .sampling import sample_lines

SMALL_SIZE = 512  # hashes, in the sketch of training rows that every model carries
_SAMPLED_ROWS_A_HASH, _SAMPLED_BYTES_A_HASH = 8, 2048


def size_for_ids(rows: int) -> int:
    """How many hashes to keep of the rows that a target encoding is fitted on.

    Even a small later table must have several rows in the sketch, if they are among these.
    """
    return int(np.clip(rows // 64, 2**12, 2**15))


def sketch_shards(
    storage: Storage, shards: Sequence[Shard], schema: Schema, steps: Sequence[Step], size: int
) -> RowSketch:
    """The sketch of a sample, which costs the same for any table. Shards hold no ids."""
    rows, row_bytes = sum(each.rows for each in shards), shards[0].bytes / shards[0].rows
    wanted = round(size * min(_SAMPLED_ROWS_A_HASH, max(_SAMPLED_BYTES_A_HASH / row_bytes, 0.25)))
    # The windows of a larger share would overlap, and their rows seem to repeat.
    lines = sample_lines(storage, shards, rows if rows <= 2 * wanted else wanted)
    if not lines:
        return RowSketch()
    data, leading = b"".join(lines), len(schema.leading)
    if schema.is_sparse:
        stored = sparse.parser(shards[0].path, schema.width, leading)(data)
        first, matrix = stored.leading, stored.features
    else:
        table = parser(shards[0].path, schema.width)(data)
        first, matrix = table[:, :leading], table[:, leading:]
    hashes = row_hashes(schema, first[:, 0], matrix)
    sketch = RowSketch.of(hashes if schema.weight is None else hashes[first[:, 1] > 0], size)
    return replace(sketch, sampled=len(lines) / rows, deduplicated=_deduplicated(steps))


def sketch_table(
    fitted: Fitted,
    division: Division,
    steps: Sequence[Step],
    executor: Executor,
    with_ids: bool = True,
) -> list[RowSketch]:
    """The sketches of all the training rows and of all the validation rows that have a weight."""
    size = size_for_ids(int(division.strata["train"].sum()))
    task = _Task(division.reader, Encoder(fitted.schema, fitted.id_tables), with_ids, size)
    sides = [RowSketch(deduplicated=_deduplicated(steps), has_ids=with_ids)] * 2
    for _, more in executor.map_runs(task, division.portions, "Sketching rows"):
        sides = [ours.joined(theirs, size) for ours, theirs in zip(sides, more, strict=True)]
    return sides


@dataclass(frozen=True)
class _Task:
    reader: HoldOutReader
    encoder: Encoder
    with_ids: bool
    size: int

    def __call__(self, portions: Sequence[Portion]) -> list[RowSketch]:
        """Faulty rows are passed over: the pass that writes the shards lists them."""
        schema, sides = self.encoder.schema, [RowSketch(), RowSketch()]
        names = [each.name for each in schema.inputs]
        ids = [each.name for each in schema.inputs if self.with_ids and each.kind == "target"]
        for rows in (rows for each in portions for rows in self.reader.batches(each, names)):
            if not rows.decoder.good.any():
                continue
            keys = {name: rows.decoder.id_keys(name) for name in ids}
            with np.errstate(over="ignore"):  # such a label has a fault already
                hashes = row_hashes(schema, rows.targets, self.encoder.matrix(rows.decoder), keys)
            for side in (TRAIN, VALIDATION):
                more = RowSketch.of(hashes[(rows.sides == side) & rows.has_weight], self.size)
                sides[side] = sides[side].joined(more, self.size)
        return sides


def _deduplicated(steps: Sequence[Step]) -> float:
    shares = (
        1 - s.rows_out / s.rows_in for s in steps if (s.name, s.channel) == ("dedup", "train")
    )
    return next(shares, 0.0)
