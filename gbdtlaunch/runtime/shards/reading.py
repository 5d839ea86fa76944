"""Stream a job's shards from a folder or from S3, and check them against their checksums."""

import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ..cache import CacheEntry
from ..job import Job, ShardFile
from ..util.parallel import ordered_map
from . import s3
from .readers import BinaryReader, CsvReader, ShardReader, reader_for
from .rows import Rows

_BLOCK_BYTES = 2**19


class DamagedShard(Exception):
    def __init__(self, shard: ShardFile) -> None:
        super().__init__(f"{shard.uri} does not match its checksum; shard the table again")


@contextmanager
def read_shard(job: Job, shard: ShardFile) -> Iterator[Iterator[tuple[int, Rows]]]:
    """Give the shard's rows in blocks, each with the number of its first row.

    The blocks are the same on any worker. The checksum is known only after the last one, so an
    error in the caller's use of a block is reported as damage too.
    """
    reader = reader_for(shard.uri, job.layout)

    def numbered_blocks() -> Iterator[tuple[int, Rows]]:
        first_row = 0
        for rows in _blocks(job, shard, reader):
            yield first_row, rows
            first_row += len(rows)

    try:
        yield numbered_blocks()
    except (ValueError, IndexError) as error:
        raise DamagedShard(shard) from error


def check_readable(uri: str, region: str | None, profile: str | None = None) -> None:
    """Raise OSError if this machine cannot read the shard."""
    if uri.startswith(s3.SCHEME):
        s3.check_readable(uri, region, profile)
    else:
        with Path(uri).open("rb") as file:
            file.read(1)


def _blocks(job: Job, shard: ShardFile, reader: ShardReader) -> Iterator[Rows]:
    parsed = ordered_map(reader.parse, _checked_blocks(job, shard, reader), job.threads)
    if not (job.cache and isinstance(reader, CsvReader)):
        return parsed
    entry = CacheEntry(job.cache, "rows", job.dataset, shard, job.layout)
    return _cached_blocks(entry, parsed, BinaryReader(job.layout), shard.rows)


def _cached_blocks(
    entry: CacheEntry, parsed: Iterator[Rows], binary: BinaryReader, count: int
) -> Iterator[Rows]:
    """Give the entry's blocks. If it lacks some of `count` rows, go on with `parsed` and store it.

    The blocks keep their sizes, as sums over them would otherwise round differently.
    """
    given = 0
    for rows in map(binary.parse, entry.records()):
        given += len(rows)
        yield rows
    if given < count:
        with entry.writing() as append:
            for rows in parsed:
                append(rows.table.astype(binary.CELL, copy=False).tobytes())
                if (given := given - len(rows)) < 0:
                    yield rows


def _checked_blocks(job: Job, shard: ShardFile, reader: ShardReader) -> Iterator[bytes]:
    crc32 = 0
    with _open(job, shard.uri) as file:
        for block in reader.blocks(file, _BLOCK_BYTES):
            crc32 = zlib.crc32(block, crc32)
            yield block
    if crc32 != shard.crc32:
        raise DamagedShard(shard)


def _open(job: Job, uri: str) -> BinaryIO:
    if not uri.startswith(s3.SCHEME):
        return Path(uri).open("rb")
    copy = tempfile.TemporaryFile(dir=job.storage)  # noqa: SIM115
    s3.download(uri, copy, job.region, job.profile)
    copy.seek(0)
    return copy
