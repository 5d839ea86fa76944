"""Tell whether a table has rows that a model was trained on."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ...common.aws import Account
from ...common.errors import RESTORE_IT, Error, Refused
from ...data.datasets.dataset import Dataset
from ...data.datasets.lineage.event_times import time_keys
from ...data.datasets.lineage.leaks import fitted_rows
from ...data.datasets.lineage.row_sketch import RowSketch, row_hashes
from ...data.datasets.lineage.sketching import sketch_dataset
from ...data.preprocess.features import Features
from ...data.preprocess.schema import Column, Schema
from ...data.preprocess.template import Template
from ...data.readers.batch import Batch
from ...data.sources.files import Channel
from ...runtime.refit import ATTRIBUTE as REFIT_ATTRIBUTE
from ...runtime.util.hashing import hash64
from ...store.run_store import RunStore
from ..evaluation.losses import Doubles
from ..predicting.predictor import Predictor
from .row_file import RowFile

# A row's hashes, for a sketch without ids, for one with them, and for one with times as well.
HASHES = np.dtype([("plain", "u8"), ("with_ids", "u8"), ("timed", "u8")])
HARMLESS_SHARE = 0.01
_TABLE_HASHES = 2**20
# If a sketch would recognise so many of a table of training rows, a twentieth of the table shows.
_AMPLE_MATCHES = 400
_QUICKLY_READ_ROWS = 2**16


def hashes_of(
    schema: Schema, labels: Doubles, features: Features, batch: Batch, time: Column | None
) -> Any:
    """`labels` are values, or numbers among the model's own classes."""
    found = np.zeros(len(labels), HASHES)
    with np.errstate(over="ignore"):
        found["plain"] = found["with_ids"] = row_hashes(schema, labels, features.matrix)
        if features.id_keys:
            found["with_ids"] = row_hashes(schema, labels, features.matrix, features.id_keys)
    if time:
        found["timed"] = hash64(found["with_ids"], time_keys(batch, time))
    return found


@dataclass(frozen=True)
class Overlap:
    share: float  # of the table's rows, that were found to be training rows
    fewest: float  # rows that a table needs, for even a complete overlap to be sure to show

    def known_share(self, rows: int) -> float | None:
        return self.share if self.share >= HARMLESS_SHARE or rows >= self.fewest else None


@dataclass(frozen=True)
class TrainingRows:
    """What is known of the rows that a model, its parents and its encodings were fitted on."""

    sketches: Sequence[RowSketch]
    datasets: Sequence[str]  # where its Dataset may be, besides the shared store
    dataset_id: str
    store: RunStore
    account: Account
    is_recorded: bool  # False for a model of a release that kept no sketch of its training rows
    refitted: RowSketch | None = None  # the validation rows, if it was refitted on them

    @classmethod
    def of(cls, model: Predictor, template: Template, store: RunStore, account: Account) -> Self:
        about, packed = model.about, model.booster.attr(REFIT_ATTRIBUTE)
        try:
            refitted = RowSketch.unpack(packed) if packed else None
            sketches = list(map(RowSketch.unpack, about.training_rows or []))
        except ValueError:
            cause = "the file is damaged (its sketch of training rows cannot be read)"
            raise Refused(cause, template.place, RESTORE_IT) from None
        sketches += filter(None, [fitted_rows(template)])
        is_recorded = about.training_rows is not None
        return cls(
            sketches, template.datasets, about.dataset, store, account, is_recorded, refitted
        )

    @property
    def time_column(self) -> Column | None:
        """The column that tells a new event from an old one that is otherwise the same."""
        return next((Column(*s.time_column) for s in self.sketches if s.time_column), None)

    @property
    def dataset_helps(self) -> bool:
        """A Dataset gives a finer sketch, but one without the ids that tell its rows apart."""
        return not any(each.has_ids for each in self.sketches)

    def overlap_with(self, table: RowFile, has_times: bool) -> Overlap:
        found = self._in_channel("train", self.sketches, table, has_times)
        if not self.refitted:
            return found
        more = self._in_channel("validation", [self.refitted], table, has_times)
        return Overlap(min(found.share + more.share, 1.0), max(found.fewest, more.fewest))

    def _in_channel(
        self, channel: Channel, sketches: Sequence[RowSketch], table: RowFile, has_times: bool
    ) -> Overlap:
        """Every sketch must be able to show an overlap, or one of them must have shown it.

        The last sketch is of the model's own Dataset, and the others are of its parents'.
        """
        found = [_compared(each, table, has_times) for each in sketches]
        if self.dataset_helps and (not found or _is_coarse(sketches[-1], found[-1], table)):
            for sketch in self._from_dataset(channel, min(_AMPLE_MATCHES / table.rows, 1)):
                finer = _compared(sketch, table, has_times)
                own = found.pop() if found else finer
                found.append(Overlap(max(own.share, finer.share), min(own.fewest, finer.fewest)))
        fewest = max((each.fewest for each in found), default=math.inf)
        return Overlap(max((each.share for each in found), default=0.0), fewest)

    def _from_dataset(self, channel: Channel, share: float) -> Iterator[RowSketch]:
        for location in self._locations():
            with suppress(Error, OSError, ValueError):
                yield sketch_dataset(Dataset.at(location, self.account), share, channel)
                return

    def _locations(self) -> Iterator[str]:
        yield from self.datasets
        if shared := self.store.shared:
            yield f"{shared.location}/datasets/{self.dataset_id}"


def _is_coarse(sketch: RowSketch, found: Overlap, table: RowFile) -> bool:
    """Whether the sketch cannot check this table, or its Dataset would quickly give a finer one."""
    is_sparse = sketch.coverage < min(_AMPLE_MATCHES / table.rows, 1)
    return found.fewest > table.rows or (is_sparse and sketch.table_rows <= _QUICKLY_READ_ROWS)


def _compared(training: RowSketch, table: RowFile, has_times: bool) -> Overlap:
    field = "with_ids" if training.has_ids else "plain"
    if training.timed and has_times:
        training, field = training.timed, "timed"
    # The limit is set beforehand, since joining large sketches block by block is slow.
    limit = min(training.limit, 2**64 * _TABLE_HASHES // table.rows)
    blocks = (block["hashes"][field] for block in table.blocks())
    kept = [np.unique(each[each <= np.uint64(limit)], return_counts=True) for each in blocks]
    repeated, counts = map(np.concatenate, zip(*kept, strict=True))
    hashes, places = np.unique(repeated, return_inverse=True)
    ours = RowSketch(hashes, np.bincount(places, counts).astype(np.int64), limit, table.rows)
    coverage = replace(training, limit=ours.limit).coverage
    fewest = 1  # for a sketch of every row. A sample needs enough matches to rule out chance.
    while coverage < 1 and (needed := training.matches_needed(fewest) / coverage) > fewest:
        fewest = math.ceil(needed)
    return Overlap(training.share_of(ours), fewest)
