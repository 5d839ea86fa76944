"""Shard files -> tables of float32, label first."""

import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv

from .job import ShardFile

Table = NDArray[np.float32]

_BLOCK_BYTES = 2**20


class DamagedShard(Exception):
    def __init__(self, shard: ShardFile) -> None:
        super().__init__(f"{shard.uri} does not match its checksum; shard the table again")


def blocks(shard: ShardFile) -> Iterator[bytes]:
    """Whole lines, cut at places that depend on the shard alone."""
    crc32 = 0
    with Path(shard.uri).open("rb") as file:
        while block := file.read(_BLOCK_BYTES) + file.readline():
            crc32 = zlib.crc32(block, crc32)
            yield block
    if crc32 != shard.crc32:
        raise DamagedShard(shard)


class Parser:
    def __init__(self, columns: int) -> None:
        self._names = [str(column) for column in range(columns)]
        types = dict.fromkeys(self._names, pa.float32())
        self._convert = csv.ConvertOptions(column_types=types, null_values=[])

    def parse(self, block: bytes) -> Table:
        read = csv.ReadOptions(column_names=self._names, use_threads=False, block_size=len(block))
        plain = csv.ParseOptions(quote_char=False)
        [batch] = csv.read_csv(pa.py_buffer(block), read, plain, self._convert).to_batches()
        table: Table = batch.to_tensor().to_numpy()
        return table
