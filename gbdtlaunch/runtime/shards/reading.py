"""Shard files, in a folder or on S3 -> tables of float32, label first."""

import tempfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from ..job import Job, ShardFile
from ..util.files import line_blocks
from . import s3, sparse
from .libsvm import cast_spans

Table = NDArray[np.float32]

_BLOCK_BYTES = 2**19


class DamagedShard(Exception):
    def __init__(self, shard: ShardFile) -> None:
        super().__init__(f"{shard.uri} does not match its checksum; shard the table again")


def is_binary(name: str) -> bool:
    """Whether a shard is rows of little-endian float32, and not CSV."""
    return name.endswith(".f32")


def blocks(shard: ShardFile, job: Job) -> Iterator[bytes]:
    """Whole rows, cut at places that depend on the shard alone."""
    crc32 = 0
    with _open(shard.uri, job) as file:
        for block in row_blocks(file, shard.uri, job.columns, _BLOCK_BYTES):
            crc32 = zlib.crc32(block, crc32)
            yield block
    if crc32 != shard.crc32:
        raise DamagedShard(shard)


def _open(uri: str, job: Job) -> BinaryIO:
    if not uri.startswith(s3.SCHEME):
        return Path(uri).open("rb")
    copy = tempfile.TemporaryFile(dir=job.storage)  # noqa: SIM115
    s3.download(uri, copy, job.region, job.profile)
    copy.flush()
    return copy


def check_readable(uri: str, region: str | None, profile: str | None = None) -> None:
    """Raise OSError if this machine cannot read the shard."""
    if uri.startswith(s3.SCHEME):
        s3.check_readable(uri, region, profile)
    else:
        with Path(uri).open("rb") as file:
            file.read(1)


def row_blocks(file: BinaryIO, name: str, columns: int, size: int) -> Iterator[bytes]:
    if name.endswith(sparse.PAIRS):
        return sparse.pair_blocks(file, size)
    if not is_binary(name):
        return line_blocks(file, 0, size)
    file.seek(0)
    return iter(partial(file.read, max(1, size // (4 * columns)) * 4 * columns), b"")


def parser(name: str, columns: int) -> Callable[[bytes], Table]:
    """For blocks of this shard. It raises ValueError for anything but whole rows of numbers."""
    if is_binary(name):
        return lambda block: np.frombuffer(block, "<f4").reshape(-1, columns)
    return partial(parse, columns=columns)


def parse(block: bytes, columns: int) -> Table:
    """Parse CSV, in two thirds of the time of Arrow's reader."""
    text = np.frombuffer(block, np.uint8)
    separators = np.flatnonzero((text == ord(",")) | (text == ord("\n")))
    starts = np.append(0, separators + 1)[:-1]
    return cast_spans(block, starts, separators, np.float32).reshape(-1, columns)
