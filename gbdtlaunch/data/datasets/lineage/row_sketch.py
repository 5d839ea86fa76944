"""A small sketch of a table's rows, which tells whether another table has some of the same ones.

It is a bottom-k sketch: the smallest hashes of the rows, and how many rows have each. It holds no
value of any row. Models store sketches, so what `row_hashes` gives for a row must never change.
"""

import base64
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ....runtime.util.hashing import hash64
from ...preprocess.ids import Keys
from ...preprocess.schema import Kind, Schema
from ...readers.arrays import Integers

_LARGEST_HASH = 2**64 - 1
_LARGEST_COUNT = 255  # counts are stored in one byte
_COMMON = 32  # a more frequent row would be in any similar table, so it is no evidence
_FALSE_ALARMS = 1e-4  # at most this share of unrelated tables seem to overlap
_TILTS = np.geomspace(1e-3, 20, 64)[:, None]  # those tried for a Chernoff bound


def row_hashes(
    schema: Schema, labels: ArrayLike, matrix: Any, id_keys: Mapping[str, Keys] | None = None
) -> Keys:
    """A hash of each row's labels (or classes' codes) and features, which are dense or CSR.

    Features hash alike from any file format. A target encoding differs between
    training and later use, so it is left out, and its `id_keys` take its place if they are known.
    """
    sizes = [each.feature_count for each in schema.inputs]
    is_hashed = np.repeat([each.kind != "target" for each in schema.inputs], sizes)
    is_hashed.resize(schema.feature_count, refcheck=False)  # calendar features repeat their date
    if isinstance(matrix, np.ndarray):
        cells = hash64(np.arange(matrix.shape[1]), _bits(matrix))
        sums = np.where(is_hashed & ~np.isnan(matrix), cells, np.uint64(0)).sum(axis=1)
    else:
        cells = hash64(matrix.indices, _bits(matrix.data)) * is_hashed[matrix.indices]
        sums = np.diff(np.append(np.zeros(1, np.uint64), cells.cumsum())[matrix.indptr])
    keys = [id_keys[each.name] for each in schema.inputs if id_keys and each.kind == "target"]
    return hash64(sums, *np.atleast_2d(_bits(labels).T), *keys)


def _bits(numbers: ArrayLike) -> NDArray[np.uint32]:
    return (np.asarray(numbers, np.float32) + np.float32(0)).view(np.uint32)  # -0.0 becomes 0.0


@dataclass(frozen=True, eq=False)
class RowSketch:
    hashes: Keys = field(default_factory=lambda: np.empty(0, np.uint64))  # ascending
    counts: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    limit: int = _LARGEST_HASH  # every row whose hash is at most this is among them
    rows: int = 0  # the number of rows that were hashed
    sampled: float = 1.0  # the share of the table that was hashed
    deduplicated: float = 0.0  # the share of the table that --dedup had removed
    has_ids: bool = False  # whether the hashes cover the ids that are encoded by target
    # The rows hashed along with their times (see `event_times`), and that column's name and kind.
    timed: "RowSketch | None" = None
    time_column: tuple[str, Kind] | None = None

    @classmethod
    def of(cls, hashes: Keys, size: int) -> Self:
        return cls(*np.unique(hashes, return_counts=True), rows=len(hashes)).shrunk(size)

    def shrunk(self, size: int) -> Self:
        return self if len(self.hashes) <= size else self._up_to(int(self.hashes[size - 1]))

    def _up_to(self, limit: int) -> Self:
        kept = slice(self.hashes.searchsorted(np.uint64(limit), side="right"))
        return replace(self, hashes=self.hashes[kept], counts=self.counts[kept], limit=limit)

    def joined(self, other: "RowSketch", size: int) -> Self:
        """The sketch of the rows of both, which is the same in whatever order they are joined."""
        hashes, ours, theirs = self._aligned(other)
        limit, rows = min(self.limit, other.limit), self.rows + other.rows
        whole = replace(self, hashes=hashes, counts=ours + theirs, limit=limit, rows=rows)
        return whole.shrunk(size)

    def _aligned(self, other: "RowSketch") -> tuple[Keys, Integers, Integers]:
        """The hashes within both limits, and each sketch's counts of them."""
        both = [each._up_to(min(self.limit, other.limit)) for each in (self, other)]  # noqa: SLF001
        hashes, places = np.unique(np.concatenate([e.hashes for e in both]), return_inverse=True)
        counts = np.zeros((2, len(hashes)), np.int64)
        counts[0, places[: len(both[0].hashes)]] = both[0].counts
        counts[1, places[len(both[0].hashes) :]] = both[1].counts
        return hashes, counts[0], counts[1]

    @property
    def table_rows(self) -> int:
        return round(self.rows / self.sampled)

    @property
    def coverage(self) -> float:
        """The chance that a given row of the table is in the sketch."""
        return self.sampled * (self.limit + 1) / 2**64

    @property
    def unique_share(self) -> float:
        """The share of the rows that occur once."""
        return float((self.counts == 1).sum() / max(self.counts.sum(), 1))

    def share_of(self, other: "RowSketch") -> float:
        """Estimate the share of `other`'s rows that came from this table; 0 if chance explains it.

        Tables with few distinct rows have many in common without sharing any record. How often a
        table repeats its own rows tells how often that happens.
        """
        if self.timed and other.timed:
            return self.timed.share_of(other.timed)
        _, ours, theirs = self._aligned(other)
        ours, theirs = ours[ours <= _COMMON], theirs[ours <= _COMMON]
        if not (ours.any() and theirs.any()):
            return 0.0
        if _chance_of_sharing(ours, theirs, self.rows / (self.rows + other.rows)) > _FALSE_ALARMS:
            return 0.0
        # A new row equals an old one as often as an old one equals another (Good and Turing). At
        # most twice as many rows had an equal as --dedup has removed.
        by_chance = min(ours[ours > 1].sum() / ours.sum() + 2 * self.deduplicated, 0.99)
        found = theirs[ours > 0].sum() / theirs.sum()
        return float(np.clip((found - by_chance) / (1 - by_chance) / self.sampled, 0, 1))

    def matches_needed(self, rows: int) -> float:
        """How many of a table's `rows` this must be expected to hold, for `share_of` to find them.

        The smaller the table, the less likely a match is by chance, and so the fewer will do.
        """
        theirs = min(rows / (rows + max(self.rows, 1)), 0.5)
        beyond_chance = math.log(_FALSE_ALARMS, 2 * theirs * (1 - theirs)) + 1
        return beyond_chance + 2 * math.sqrt(beyond_chance) + 2  # room for a Poisson count's spread

    def pack(self) -> str:
        """Serialize as ASCII, since a manifest and a model's attributes must be text."""
        stored = {each.name: getattr(self, each.name) for each in fields(self)}
        stored["timed"] = self.timed and self.timed.pack()
        stored["hashes"] = base64.b64encode(self.hashes.astype("<u8").data).decode()
        counts = np.minimum(self.counts, _LARGEST_COUNT).astype(np.uint8)
        return json.dumps(stored | {"counts": base64.b64encode(counts.data).decode()})

    @classmethod
    def unpack(cls, packed: str) -> Self:
        """The inverse of `pack`. Raises ValueError for anything else."""
        try:
            stored = json.loads(packed)
            hashes = np.frombuffer(base64.b64decode(stored.pop("hashes")), "<u8")
            counts = np.frombuffer(base64.b64decode(stored.pop("counts")), np.uint8)
            stored["timed"] = stored["timed"] and cls.unpack(stored["timed"])
            return cls(hashes, counts.astype(np.int64).reshape(hashes.shape), **stored)
        except (AttributeError, KeyError, TypeError) as error:
            raise ValueError(f"the row sketch is malformed: {error!r}") from None


def _chance_of_sharing(ours: Integers, theirs: Integers, our_share: float) -> float:
    """A bound on the chance that two samples of one population share so many distinct rows.

    Each copy of a row would then be ours with the chance `our_share`, whatever the row is.
    """
    shared = np.count_nonzero((ours > 0) & (theirs > 0))
    copies, rows = np.unique(ours + theirs, return_counts=True)
    in_both = np.maximum(1 - our_share**copies - (1 - our_share) ** copies, 0) * (copies > 1)
    exponents = np.log1p(in_both * np.expm1(_TILTS)) @ rows - _TILTS[:, 0] * shared
    return float(np.exp(min(exponents.min(), 0)))
