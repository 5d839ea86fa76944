"""Shard files -> tables of float32, label first."""

import zlib
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from . import fetching
from .files import line_blocks
from .job import Job, ShardFile

Table = NDArray[np.float32]

_BLOCK_BYTES = 2**19


class DamagedShard(Exception):
    def __init__(self, shard: ShardFile) -> None:
        super().__init__(f"{shard.uri} does not match its checksum; shard the table again")


def blocks(shard: ShardFile, job: Job) -> Iterator[bytes]:
    """Whole lines, cut at places that depend on the shard alone."""
    crc32 = 0
    with fetching.opened(shard.uri, job) as file:
        for block in line_blocks(file, 0, _BLOCK_BYTES):
            crc32 = zlib.crc32(block, crc32)
            yield block
    if crc32 != shard.crc32:
        raise DamagedShard(shard)


def parse(block: bytes, columns: int) -> Table:
    """Raises ValueError for anything but rows of numbers.

    The block is viewed as one Arrow array of cells, with each separator as a null between
    them. Casting that takes two thirds of the time of Arrow's CSV reader, and gives rows.
    """
    text = np.frombuffer(block, np.uint8)
    separators = np.flatnonzero((text == ord(",")) | (text == ord("\n")))
    offsets = np.zeros(2 * len(separators) + 1, np.int32)
    offsets[1::2] = separators
    offsets[2::2] = offsets[1::2] + 1
    every_other = b"\x55" * (len(offsets) // 8 + 1)
    buffers = [pa.py_buffer(each) for each in (every_other, offsets, block)]
    cells = pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)
    numbers = np.frombuffer(cells.cast(pa.float32()).buffers()[1], np.float32, len(cells))
    return numbers[::2].copy().reshape(-1, columns)
