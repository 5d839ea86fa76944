"""Tell whether a table has rows that a model was trained on."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ...common.aws import Account
from ...common.errors import RESTORE_IT, Error, Refused
from ...data.datasets.dataset import Dataset
from ...data.datasets.lineage.event_times import time_keys
from ...data.datasets.lineage.leaks import fitted_rows, sketch_of
from ...data.datasets.lineage.row_sketch import RowSketch, row_hashes
from ...data.preprocess.features import Features
from ...data.preprocess.schema import Column, Schema
from ...data.preprocess.template import Template
from ...data.readers.batch import Batch
from ...runtime.util.hashing import hash64
from ..description import Description
from ..evaluation.losses import Doubles
from .row_file import RowFile

# A row's hashes, for a sketch without ids, for one with them, and for one with times as well.
HASHES = np.dtype([("plain", "u8"), ("with_ids", "u8"), ("timed", "u8")])
HARMLESS_SHARE = 0.01
_TABLE_HASHES = 2**20
# How many rows a sketch would recognise if the whole table were training rows. With fewer than the
# first, even that could pass for chance. With the second, a twentieth of the table shows.
_FEWEST_MATCHES, _AMPLE_MATCHES = 20, 400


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
class TrainingRows:
    """What is known of the rows that a model, its parents and its encodings were fitted on."""

    sketches: Sequence[RowSketch]
    datasets: Sequence[str]  # where its Dataset may be
    account: Account

    @classmethod
    def of(cls, about: Description, template: Template, account: Account) -> Self:
        try:
            sketches = list(map(RowSketch.unpack, about.training_rows or []))
        except ValueError:
            cause = "the file is damaged (its sketch of training rows cannot be read)"
            raise Refused(cause, template.place, RESTORE_IT) from None
        return cls([*sketches, *filter(None, [fitted_rows(template)])], template.datasets, account)

    @property
    def time_column(self) -> Column | None:
        """The column that tells a new event from an old one that is otherwise the same."""
        return next((Column(*s.time_column) for s in self.sketches if s.time_column), None)

    def share_of(self, table: RowFile, has_times: bool) -> float | None:
        """The estimated share of the table's rows that are among these. None if it is unknown."""
        shares, matches = [0.0], [0.0]
        for share, expected in (_compared(each, table, has_times) for each in self.sketches):
            shares.append(share)
            matches.append(expected)
        # The Dataset gives a larger sketch, but one without the ids that tell its rows apart.
        has_ids = any(each.has_ids for each in self.sketches)
        is_coarse = min(matches[1:], default=0) < min(_AMPLE_MATCHES, table.rows)
        for sketch in self._from_dataset() if is_coarse and not has_ids else []:
            share, expected = _compared(sketch, table, has_times)
            shares.append(share)
            matches.append(expected)
        is_known = max(shares) or max(matches) >= min(_FEWEST_MATCHES, table.rows)
        return max(shares) if is_known else None

    def _from_dataset(self) -> Iterator[RowSketch]:
        for location in self.datasets:
            with suppress(Error, OSError, ValueError):
                yield sketch_of(Dataset.at(location, self.account))
                return


def _compared(training: RowSketch, table: RowFile, has_times: bool) -> tuple[float, float]:
    """The share of the table in the sketch's rows, and how many would match if that were all."""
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
    return training.share_of(ours), coverage * min(table.rows, training.table_rows)
