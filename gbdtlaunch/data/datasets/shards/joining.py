"""Write shards on a cluster: some tasks store the pieces, and others join them into shards."""

import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np

from ....common.executor import Shared
from ....store import Storage
from ...preprocess.shuffle import Spill, SpillWriter, gather
from ...readers.arrays import Integers
from ...readers.batch import MAX_FAULTS, RowFault
from ...sources.files import temporary_path
from ..fitting.label_scale import TargetTallies
from ..manifest import Shard
from ..profile_sample import SampledRows
from .formats import ShardFormat
from .pieces import Piece

T = TypeVar("T")


@dataclass
class StoredPieces:
    rows: Integers  # of each shard
    spills: list[Spill] = field(default_factory=list)
    faults: list[RowFault] = field(default_factory=list)
    large: set[str] = field(default_factory=set)
    scale: TargetTallies = field(default_factory=TargetTallies)
    sampled: list[SampledRows] = field(default_factory=list)


def store_pieces(
    pieces_of: Callable[[T], Iterable[Piece]], shared: Shared, shards: int, run: Sequence[T]
) -> StoredPieces:
    stored, writer = StoredPieces(np.zeros(shards, np.int64)), SpillWriter(shared, shards)
    for piece in (piece for item in run for piece in pieces_of(item)):
        stored.faults += piece.faults
        if len(stored.faults) > MAX_FAULTS:  # the table will be refused
            return stored
        stored.large |= piece.large
        stored.scale.merge(piece.scale)
        stored.sampled += piece.sampled
        stored.rows[: len(piece.rows)] += np.array(piece.rows, np.int64)
        writer.add(piece.data, piece.cuts)
    stored.spills = writer.flush()
    return stored


@dataclass(frozen=True)
class Joiner:
    """Joins one shard's pieces. The file appears whole or not at all, so a task can be retried."""

    spills: Sequence[Spill]
    format: ShardFormat
    shared: Shared
    destination: Storage
    finish: Callable[[Path, Shard], Shard] | None  # may rewrite the whole file

    def __call__(self, item: tuple[int, str, int]) -> Shard:
        number, name, rows = item
        size = crc32 = missing = 0
        with temporary_path(self.shared) as path:
            with path.open("wb") as file:
                for chunk in gather(self.spills, number):
                    size += file.write(chunk)
                    crc32 = zlib.crc32(chunk, crc32)
                    missing += self.format.count_missing(chunk)
            shard = Shard(path=name, rows=rows, bytes=size, crc32=crc32, missing=missing)
            if self.finish:
                shard = self.finish(path, shard)
            self.destination.put(name, path)
        return shard
